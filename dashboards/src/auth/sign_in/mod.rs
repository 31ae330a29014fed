//! Signing in and out: by OpenID Connect, or with a token where there is no provider.

mod provider;

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use axum_extra::extract::CookieJar;
use serde::{Deserialize, Serialize};
use uptake_schemas::{Scope, Timestamp};
use uptake_store::Identity;

use crate::AppState;
use crate::auth::cookies::{self, SESSION};
use crate::problem::Problem;
use crate::view::frame::{Frame, render};
pub use provider::Provider;

const ATTEMPT_LENGTH: Duration = Duration::from_mins(15);

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    frame: Frame,
    has_provider: bool,
    back: &'a str,
    mistake: Option<&'a str>,
}

/// A sign-in that is under way. Only the browser holds it, so that any web node can finish it.
#[derive(Serialize, Deserialize)]
struct Attempt {
    secrets: provider::Secrets,
    back: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Fields {
    /// The path to return to.
    back: String,
    token: String,
    code: String,
    state: String,
    error: Option<String>,
}

pub(crate) fn page(app: &AppState, frame: Frame, back: &str, mistake: Option<&str>) -> Response {
    let page = SignIn { frame, has_provider: app.provider.is_some(), back, mistake };
    ([(header::WWW_AUTHENTICATE, "Bearer")], render(StatusCode::UNAUTHORIZED, &page))
        .into_response()
}

fn provider_of(app: &AppState) -> Result<&Provider, Problem> {
    app.provider
        .as_ref()
        .ok_or(Problem::new(StatusCode::NOT_FOUND, "no sign-in provider is set up"))
}

/// The path to return to after signing in. Anything that could lead to another site becomes `/`.
fn own_path(path: &str) -> &str {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && path.starts_with('/') && !path.starts_with("//") { path } else { "/" }
}

async fn begin(app: &AppState, identity: Identity, back: &str) -> Result<Response, Problem> {
    let now = Timestamp::now();
    let secret = app.store.begin_session(identity, now, now + app.session_length).await?;
    let cookies = CookieJar::new().add(SESSION.set(app, secret, app.session_length));
    let back = Redirect::to(&format!("{}{}", app.root(), own_path(back)));
    Ok((cookies, back).into_response())
}

pub(crate) async fn start(
    State(app): State<Arc<AppState>>,
    Query(Fields { back, .. }): Query<Fields>,
) -> Result<Response, Problem> {
    let (url, secrets) = provider_of(&app)?.start().await?;
    let cookie = cookies::of_attempt(&secrets.state);
    let attempt = serde_json::to_string(&Attempt { secrets, back }).map_err(Problem::internal)?;
    let cookies = CookieJar::new().add(cookie.set(&app, attempt, ATTEMPT_LENGTH));
    Ok((cookies, Redirect::to(url.as_str())).into_response())
}

pub(crate) async fn finish(
    State(app): State<Arc<AppState>>,
    Extension(frame): Extension<Frame>,
    headers: HeaderMap,
    Query(Fields { code, state, error, .. }): Query<Fields>,
) -> Result<Response, Problem> {
    let cookie = cookies::of_attempt(&state);
    let attempt = cookie.read(&headers).and_then(|it| serde_json::from_str::<Attempt>(&it).ok());
    let Some(Attempt { secrets, back }) = attempt.filter(|it| it.secrets.state == state) else {
        return Ok(page(
            &app,
            frame,
            "/",
            Some("This sign-in is too old, or began in another browser."),
        ));
    };
    let identity = match error {
        Some(error) => Err(format!("the provider answered `{error}`")),
        None => provider_of(&app)?.finish(code, secrets).await?,
    };
    match identity {
        Ok(identity) => {
            let used = CookieJar::new().add(cookie.clear(&app));
            Ok((used, begin(&app, identity, &back).await?).into_response())
        }
        Err(reason) => {
            tracing::warn!(reason, "a sign-in was refused");
            Ok(page(&app, frame, &back, Some(&format!("You are not signed in: {reason}."))))
        }
    }
}

pub(crate) async fn with_token(
    State(app): State<Arc<AppState>>,
    Extension(frame): Extension<Frame>,
    Form(Fields { token, back, .. }): Form<Fields>,
) -> Result<Response, Problem> {
    if let Some(fingerprint) = app.admin_fingerprint().filter(|_| app.is_admin_token(token.trim()))
    {
        return begin(&app, Identity::SiteAdmin { fingerprint }, &back).await;
    }
    match app.store.authenticate(token.trim()).await?.filter(|(_, it)| it.scope != Scope::Ingest) {
        Some((project, token)) => {
            begin(&app, Identity::Token { project: project.id().clone(), id: token.id }, &back)
                .await
        }
        None => Ok(page(
            &app,
            frame,
            &back,
            Some("That is not a read or admin token, or it is revoked."),
        )),
    }
}

pub(crate) async fn sign_out(
    State(app): State<Arc<AppState>>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    if let Some(secret) = SESSION.read(&headers) {
        app.store.end_session(&secret).await?;
    }
    let home = Redirect::to(&format!("{}/", app.root()));
    Ok((CookieJar::new().add(SESSION.clear(&app)), home).into_response())
}
