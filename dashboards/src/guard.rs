//! What stands before every handler: the access check, the deadline, and one way to fail.

use std::sync::Arc;
use std::time::Instant;

use axum::RequestExt;
use axum::extract::{RawPathParams, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use tokio_util::task::AbortOnDropHandle;
use uptake_analytics::{QueryError, deadline};
use uptake_schemas::{Plan, Role, Scope};
use uptake_store::Project;

use crate::caller::{Caller, bearer};
use crate::page::Frame;
use crate::problem::Problem;
use crate::{Need, Site, sign_in};

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; \
                      base-uri 'none'; frame-ancestors 'none'";

/// A request that may use its project.
#[derive(Clone)]
pub(crate) struct Visit {
    pub site: Arc<Site>,
    pub caller: Caller,
    pub project: Project,
    pub role: Role,
    pub frame: Frame,
}

impl Visit {
    pub async fn plan(&self) -> Result<Option<Plan>, QueryError> {
        self.site.plan_source(self.project.id()).load(&self.project).await
    }
}

pub(crate) async fn guard(
    State((site, need)): State<(Arc<Site>, Need)>,
    mut request: Request,
    next: Next,
) -> Response {
    let (started, method, uri) = (Instant::now(), request.method().clone(), request.uri().clone());
    // The query is never logged: it may hold SQL, or a sign-in's code.
    let path = uri.path();
    let is_page = !["/api/", "/mcp", "/metrics"].iter().any(|start| path.starts_with(start));
    let mut frame = Frame { root: site.root().into(), ..Frame::default() };
    let admitted = admit(&site, need, &mut request, &mut frame).await;
    let caller = request.extensions().get::<Caller>().map(Caller::name);
    let meters = request.extensions().get::<Visit>().map(|it| it.project.meters.clone());
    let mut response = match admitted {
        Ok(true) => run(&site, request, next).await,
        Ok(false) if is_page => Redirect::to(&format!("{}/projects", site.root())).into_response(),
        Ok(false) => Problem::forbidden("you are in no project").into_response(),
        Err(problem) => problem.into_response(),
    };

    if let Some(problem) = response.extensions_mut().remove::<Problem>() {
        if let Some(Ok(mut suspects)) = meters.as_ref().map(|it| it.suspects.lock()) {
            suspects.extend(problem.damage.clone());
        }
        if problem.status.is_server_error() {
            tracing::error!(path, reason = problem.message, "a request failed");
        }
        if is_page && problem.status == StatusCode::UNAUTHORIZED {
            let back =
                uri.path_and_query().filter(|_| method.is_safe()).map_or("/", |it| it.as_str());
            response = sign_in::page(&site, frame, back, None);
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
    let (status, ms) = (response.status().as_u16(), started.elapsed().as_millis() as u64);
    tracing::info!(target: "uptake_access", %method, path, status, ms, caller, "request");
    response
}

/// False if the route is for the caller's first project, and they have none.
async fn admit(
    site: &Arc<Site>,
    need: Need,
    request: &mut Request,
    frame: &mut Frame,
) -> Result<bool, Problem> {
    let (headers, is_safe) = (request.headers(), request.method().is_safe());
    let has_token = bearer(headers).is_some();
    let caller = match need {
        Need::Nothing => Caller::Stranger,
        _ => Caller::of(site, headers).await?,
    };
    let has_session = !has_token && matches!(caller, Caller::Token { .. } | Caller::Person { .. });
    frame.signed_in_as = has_session.then(|| caller.name());
    // A foreign Origin is refused before this. Browsers always send one, so none is refused too.
    if has_session && !is_safe && !headers.contains_key(header::ORIGIN) {
        return Err(Problem::forbidden(
            "a change made with a session must come from our own pages",
        ));
    }
    request.extensions_mut().insert(caller.clone());
    request.extensions_mut().insert(frame.clone());

    let least = match (need, &caller) {
        (Need::Nothing, _) | (Need::Monitor, Caller::Monitor) => return Ok(true),
        (_, Caller::Stranger) => {
            let advice = "send a token as `Authorization: Bearer`; `uptake token create` makes one";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, advice));
        }
        (_, Caller::Monitor) => return Err(Problem::forbidden("this token is for /metrics alone")),
        (_, Caller::Token { token, .. }) if token.scope == Scope::Ingest => {
            return Err(Problem::forbidden("this token is for ingest, and can only send spans"));
        }
        (Need::SiteAdmin, _) if !caller.is_site_admin() => {
            return Err(Problem::forbidden("only the site's admins can do this"));
        }
        (Need::Anyone | Need::Monitor | Need::SiteAdmin, _) => return Ok(true),
        (Need::Viewer, _) => Role::Viewer,
        (Need::Admin, _) => Role::Admin,
    };
    let parameters: RawPathParams = request.extract_parts().await.map_err(Problem::invalid)?;
    let (project, role) = match parameters.iter().find(|(key, _)| *key == "project") {
        Some((_, name)) => named(site, &caller, name).await?,
        None => match caller.projects(site).await?.into_iter().next() {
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
    request.extensions_mut().insert(Visit {
        site: site.clone(),
        caller,
        project,
        role,
        frame: frame.clone(),
    });
    Ok(true)
}

/// Only a site's admin can tell a project that is missing from one that is another team's.
async fn named(site: &Site, caller: &Caller, name: &str) -> Result<(Project, Role), Problem> {
    let id = name.parse().map_err(Problem::invalid)?;
    let refusal = || Problem::forbidden(format!("you have no access to a project `{id}`"));
    match site.store.find(&id).await? {
        Some(project) => {
            Ok((project.clone(), caller.role_in(&project).await?.ok_or_else(refusal)?))
        }
        None if caller.is_site_admin() => {
            Err(Problem::new(StatusCode::NOT_FOUND, format!("there is no project `{id}`")))
        }
        None => Err(refusal()),
    }
}

/// A failure shows its reason, never partial figures.
async fn run(site: &Site, request: Request, next: Next) -> Response {
    let running =
        site.queries.spawn(async { tokio::time::timeout(deadline(), next.run(request)).await });
    // A reader who leaves takes the queries along.
    let response = match AbortOnDropHandle::new(running).await {
        Ok(Ok(response)) => response,
        Ok(Err(_)) => {
            let advice = "the queries took too long; choose a shorter range";
            return Problem::new(StatusCode::GATEWAY_TIMEOUT, advice).into_response();
        }
        Err(error) => return Problem::internal(error).into_response(),
    };
    // Axum's extractors refuse in plain text.
    let (status, kind) = (response.status(), response.headers().get(header::CONTENT_TYPE));
    if status.as_u16() < 400 || kind.is_some_and(|it| !it.as_bytes().starts_with(b"text/plain")) {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default();
    Problem::new(status, String::from_utf8_lossy(&text)).into_response()
}
