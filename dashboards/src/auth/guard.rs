//! The middleware around every handler: it checks access, sets the deadline, and gives errors one
//! shape.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::RequestExt;
use axum::extract::{RawPathParams, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use tokio_util::task::AbortOnDropHandle;
use uptake_query::Turn;
use uptake_schemas::{Role, Scope};
use uptake_store::Project;

use crate::auth::caller::{Caller, bearer};
use crate::auth::sign_in;
use crate::auth::visit::ProjectAccess;
use crate::pages::settings;
use crate::problem::{Problem, is_from_browser};
use crate::view::frame::Frame;
use crate::{AppState, RequiredAccess};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
                      img-src data:; form-action 'self'; \
                      base-uri 'none'; frame-ancestors 'none'";

/// The time allowed for reading the caller's token, session and roles.
const LONGEST_ACCESS_CHECK: Duration = Duration::from_secs(15);

pub(crate) async fn guard(
    State((app, access)): State<(Arc<AppState>, RequiredAccess)>,
    mut request: Request,
    next: Next,
) -> Response {
    let started = Instant::now();
    let method = request.method().clone();
    let uri = request.uri().clone();
    // The query is never logged: it may hold SQL, or a sign-in's code.
    let path = uri.path();
    let is_for_programs = ["/api/", "/mcp", "/metrics"].iter().any(|start| path.starts_with(start));
    let is_page = !is_for_programs || is_from_browser(request.headers());

    let mut frame = Frame { root: app.root().into(), ..Frame::default() };
    let admitted =
        tokio::time::timeout(LONGEST_ACCESS_CHECK, admit(&app, access, &mut request, &mut frame))
            .await;
    let admitted =
        admitted.unwrap_or_else(|_| Err(Problem::unavailable("the storage does not answer")));
    let caller = request.extensions().get::<Caller>().map(Caller::name);
    let visit = request.extensions().get::<ProjectAccess>().cloned();
    let mut response = match admitted {
        // Health and monitoring must answer while every query thread is busy.
        Ok(true) if matches!(access, RequiredAccess::Nothing | RequiredAccess::Monitor) => {
            in_our_shape(next.run(request).await).await
        }
        Ok(true) => run(&app, request, next).await,
        Ok(false) if is_page => Redirect::to(&format!("{}/projects", app.root())).into_response(),
        Ok(false) => Problem::forbidden("you are in no project").into_response(),
        Err(problem) if access == RequiredAccess::Admin && !is_for_programs => {
            settings::keep_typed_plan(request, problem, frame.clone()).await
        }
        Err(problem) => problem.into_response(),
    };

    if let Some(mut problem) = response.extensions_mut().remove::<Problem>() {
        if let Some(visit) = visit {
            visit.project.meters.suspect(problem.damage.clone());
            if problem.is_over_limit && visit.turn.get().is_some_and(Turn::was_crowded) {
                problem = Problem::unavailable(format!(
                    "other queries ran at the same time, so try again. If this repeats, {}",
                    problem.message
                ));
                response = problem.clone().into_response();
            }
        }
        match problem.status {
            StatusCode::SERVICE_UNAVAILABLE => {
                tracing::warn!(path, reason = problem.message, "a request must be retried")
            }
            status if status.is_server_error() => {
                tracing::error!(path, reason = problem.message, "a request failed")
            }
            _ => {}
        }
        if is_page && problem.status == StatusCode::UNAUTHORIZED {
            let back =
                uri.path_and_query().filter(|_| method.is_safe()).map_or("/", |it| it.as_str());
            response = sign_in::page(&app, frame, back, None);
        } else if is_page {
            response = problem.as_page(frame);
        }
    }
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    let status = response.status().as_u16();
    let ms = started.elapsed().as_millis() as u64;
    tracing::info!(target: "uptake_access", %method, path, status, ms, caller, "request");
    response
}

/// Checks that the caller may use the route. Returns false if the route is for the caller's first
/// project and there is none to show.
async fn admit(
    app: &Arc<AppState>,
    access: RequiredAccess,
    request: &mut Request,
    frame: &mut Frame,
) -> Result<bool, Problem> {
    let headers = request.headers();
    let is_safe = request.method().is_safe();
    let has_token = bearer(headers).is_some();
    let caller = match access {
        RequiredAccess::Nothing => Caller::Anonymous,
        _ => Caller::of(app, headers).await?,
    };
    let has_session = !has_token
        && matches!(caller, Caller::Token { .. } | Caller::Person { .. } | Caller::SiteAdmin);
    frame.signed_in_as = has_session.then(|| caller.name());
    frame.lacks_groups = matches!(caller, Caller::Person { lacks_groups: true, .. });
    // A foreign Origin is refused before this. Browsers always send one, so none is refused too.
    if has_session && !is_safe && !headers.contains_key(header::ORIGIN) {
        return Err(Problem::forbidden(
            "a change made with a session must come from our own pages",
        ));
    }
    request.extensions_mut().insert(caller.clone());
    request.extensions_mut().insert(frame.clone());

    let least = match (access, &caller) {
        (RequiredAccess::Nothing, _) | (RequiredAccess::Monitor, Caller::Monitor) => {
            return Ok(true);
        }
        (_, Caller::Anonymous) => {
            let advice = "send a token as `Authorization: Bearer`; `uptake token create` makes one";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, advice));
        }
        (_, Caller::Monitor) => return Err(Problem::forbidden("this token is for /metrics alone")),
        (_, Caller::Token { token, .. }) if token.scope == Scope::Ingest => {
            return Err(Problem::forbidden("this token is for ingest, and can only send spans"));
        }
        (RequiredAccess::SiteAdmin, _) if !caller.is_site_admin() => {
            return Err(Problem::forbidden("only the site's admins can do this"));
        }
        (RequiredAccess::Anyone | RequiredAccess::Monitor | RequiredAccess::SiteAdmin, _) => {
            return Ok(true);
        }
        (RequiredAccess::Viewer, _) => Role::Viewer,
        (RequiredAccess::Admin, _) => Role::Admin,
    };
    let parameters: RawPathParams = request.extract_parts().await.map_err(Problem::invalid)?;
    let (project, role) = match parameters.iter().find(|(key, _)| *key == "project") {
        Some((_, name)) => named(app, &caller, name).await?,
        None => match first_project(app, &caller).await? {
            Some(first) => first,
            None => return Ok(false),
        },
    };
    (frame.project, frame.is_admin) = (Some(project.id().to_string()), role == Role::Admin);
    if role < least {
        return Err(Problem::forbidden(
            "only the project's admins, or an admin token, can do this",
        ));
    }
    let site_url = site_url(app, request);
    request.extensions_mut().insert(ProjectAccess {
        site_url,
        turn: Arc::default(),
        app: app.clone(),
        caller,
        project,
        role,
        frame: frame.clone(),
    });
    Ok(true)
}

/// The project that `/` shows. There is none if it is unreadable and the caller has others to choose.
async fn first_project(
    app: &AppState,
    caller: &Caller,
) -> Result<Option<(Project, Role)>, Problem> {
    let own = caller.projects(app).await?.own;
    if own.len() > 1 && own[0].0.metadata().await.is_err() {
        return Ok(None);
    }
    Ok(own.into_iter().next())
}

/// The public URL, or else the address that this request was sent to.
fn site_url(app: &AppState, request: &Request) -> Option<String> {
    if let Some(url) = &app.public_url {
        return Some(url.to_string());
    }
    let host = || request.headers().get(header::HOST)?.to_str().ok()?.parse().ok();
    let authority: axum::http::uri::Authority = request.uri().authority().cloned().or_else(host)?;
    Some(format!("{}://{authority}", if app.is_https { "https" } else { "http" }))
}

/// Finds the project that a path names, and the caller's role in it. Only a site admin can tell a
/// missing project from another team's.
async fn named(app: &AppState, caller: &Caller, name: &str) -> Result<(Project, Role), Problem> {
    let id = name.parse().map_err(Problem::invalid)?;
    let refusal = || Problem::forbidden(format!("you have no access to a project `{id}`"));
    match app.store.find(&id).await? {
        Some(project) => {
            Ok((project.clone(), caller.role_in(&project).await?.ok_or_else(refusal)?))
        }
        None if caller.is_site_admin() => {
            Err(Problem::new(StatusCode::NOT_FOUND, format!("there is no project `{id}`")))
        }
        None => Err(refusal()),
    }
}

/// Runs the handler on the query runtime, within the deadline. A failure shows its reason, and
/// never partial figures.
async fn run(app: &AppState, request: Request, next: Next) -> Response {
    let deadline = app.engine.limits().deadline();
    let running =
        app.queries.spawn(async move { tokio::time::timeout(deadline, next.run(request)).await });
    // If the client disconnects, its queries are cancelled.
    match AbortOnDropHandle::new(running).await {
        Ok(Ok(response)) => in_our_shape(response).await,
        Ok(Err(_)) => {
            let advice = "the queries took too long; choose a shorter range";
            Problem::new(StatusCode::GATEWAY_TIMEOUT, advice).into_response()
        }
        Err(error) => Problem::internal(error).into_response(),
    }
}

/// Turns the plain-text errors of Axum's extractors into a [`Problem`].
async fn in_our_shape(response: Response) -> Response {
    let status = response.status();
    let kind = response.headers().get(header::CONTENT_TYPE);
    if !status.is_client_error() || kind.is_some_and(|it| !it.as_bytes().starts_with(b"text/plain"))
    {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default();
    Problem::new(status, String::from_utf8_lossy(&text)).into_response()
}
