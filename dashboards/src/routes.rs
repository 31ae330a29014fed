//! Every route, and who may use it. The router, the OpenAPI document and the test of access are all
//! made from this table, and `clippy.toml` forbids adding a route in another way.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::handler::Handler;
use axum::http::{Method, StatusCode};
use axum::middleware::{from_fn, from_fn_with_state, map_request};
use axum::routing::{MethodFilter, MethodRouter, any, on};

use crate::api::{self, Operation, mcp, monitor, ready};
use crate::auth::guard::guard;
use crate::auth::sign_in;
use crate::pages::{projects, settings};
use crate::problem::Problem;
use crate::view::frame;
use crate::{AppState, pages};

const MAX_BODY_BYTES: usize = 8 << 20;
const MAX_PUBLIC_BODY_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequiredAccess {
    Nothing,
    /// Anyone who can read. The handler shows them only their own projects.
    Anyone,
    /// As `Anyone`, or the metrics token.
    Monitor,
    /// Of the project in the path, else of the caller's first.
    Viewer,
    Admin,
    SiteAdmin,
}

pub struct Route {
    pub method: Method,
    pub path: String,
    pub access: RequiredAccess,
    handler: MethodRouter<Arc<AppState>>,
    pub(crate) operation: Option<Operation>,
    pub(crate) is_upload: bool,
}

impl Route {
    pub(crate) fn takes_a_file(self) -> Self {
        Self { is_upload: true, ..self }
    }
}

pub(crate) fn route<T: 'static>(
    method: Method,
    path: &str,
    access: RequiredAccess,
    handler: impl Handler<T, Arc<AppState>>,
) -> Route {
    let handler = on(MethodFilter::try_from(method.clone()).expect("a usual method"), handler);
    Route { method, path: path.into(), access, handler, operation: None, is_upload: false }
}

pub fn routes() -> Vec<Route> {
    use RequiredAccess::*;
    let get = || Method::GET;
    let post = || Method::POST;
    let mut routes = vec![
        route(get(), "/healthz", Nothing, async || "ok\n"),
        route(get(), "/readyz", Nothing, ready::show),
        route(get(), "/style.css", Nothing, frame::style),
        route(get(), "/script.js", Nothing, frame::script),
        route(post(), "/sign-in/token", Nothing, sign_in::with_token),
        route(get(), "/sign-in/start", Nothing, sign_in::start),
        route(get(), "/sign-in/callback", Nothing, sign_in::finish),
        route(post(), "/sign-out", Nothing, sign_in::sign_out),
        route(get(), "/metrics", Monitor, monitor::show),
        route(get(), "/", Viewer, pages::home),
        route(get(), "/projects", Anyone, projects::show),
        route(post(), "/projects", SiteAdmin, projects::create),
        route(get(), "/projects/{project}/settings", Admin, settings::show),
        route(post(), "/projects/{project}/settings", Admin, settings::change),
        route(post(), "/projects/{project}/gateway", Viewer, pages::upload).takes_a_file(),
        route(post(), "/projects/{project}/gateway/delete", Admin, pages::delete_run),
        route(post(), "/projects/{project}/sql", Viewer, pages::run_sql),
        route(get(), "/projects/{project}/suggestions", Viewer, pages::suggestions),
        route(post(), "/mcp", Viewer, mcp::serve),
        route(post(), "/api/v1/projects/{project}/mcp", Viewer, mcp::serve),
    ];
    routes.extend(pages::routes().chain(api::routes()));
    routes
}

#[expect(clippy::disallowed_methods, reason = "this is the one place")]
pub fn router(app: AppState) -> Router {
    let app = Arc::new(app);
    let mut router = Router::new();
    let is_served = |route: &Route| {
        app.has_pages || ["/healthz", "/readyz", "/metrics"].contains(&&*route.path)
    };
    for Route { path, access, handler, is_upload, .. } in routes().into_iter().filter(is_served) {
        let most = match access {
            RequiredAccess::Nothing => MAX_PUBLIC_BODY_BYTES,
            _ if is_upload => api::correlate::MAX_UPLOAD_BYTES,
            _ => MAX_BODY_BYTES,
        };
        let mut handler = handler.route_layer(DefaultBodyLimit::max(most));
        if is_upload {
            handler = handler.route_layer(from_fn(api::correlate::in_turn));
        }
        router = router
            .route(&path, handler.route_layer(from_fn_with_state((app.clone(), access), guard)));
    }
    let advice = match app.has_pages {
        true => {
            "nothing is served at this path; /api/v1/openapi.json lists the API, and spans go to another port"
        }
        false => "this node lacks the role `web`, and serves only /healthz, /readyz and /metrics",
    };
    let not_found = any(async move || Problem::new(StatusCode::NOT_FOUND, advice))
        .layer::<_, std::convert::Infallible>(from_fn_with_state(
        (app.clone(), RequiredAccess::Nothing),
        guard,
    ));
    let wrong_method = async |method: Method| {
        Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("this path takes no {method}"))
    };
    let router = router
        .fallback_service(not_found)
        .method_not_allowed_fallback(
            wrong_method.layer(from_fn_with_state((app.clone(), RequiredAccess::Nothing), guard)),
        )
        .with_state(app.clone());
    Router::new()
        .fallback_service(router)
        .layer(map_request(move |request| std::future::ready(without_root(app.root(), request))))
}

/// Removes the public path's prefix, which a reverse proxy may pass on or strip, and any slash at
/// the end.
fn without_root(root: &str, mut request: Request) -> Request {
    let path = request.uri().path();
    let query = request.uri().query();
    let rest = path.strip_prefix(root).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let mut parts = request.uri().clone().into_parts();
    let query = query.map(|query| format!("?{query}")).unwrap_or_default();
    parts.path_and_query =
        format!("/{}{query}", rest.unwrap_or(path).trim_matches('/')).parse().ok();
    if let Ok(uri) = parts.try_into() {
        *request.uri_mut() = uri;
    }
    request
}
