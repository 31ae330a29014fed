//! What every page shares: its headers, its deadline and its way to fail.

use askama::Template;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use uptake_analytics::{DEADLINE, QueryError};

use crate::Site;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'";

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem {
    title: &'static str,
    detail: String,
}

pub(crate) fn respond(status: StatusCode, page: &impl Template) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    match page.render() {
        Ok(html) => (status, headers, Html(html)).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

pub(crate) async fn not_found() -> Response {
    let detail = "Spans go to the collector's own port, not to this one.".into();
    respond(StatusCode::NOT_FOUND, &Problem { title: "There is no such page", detail })
}

/// Builds a page on the query runtime. A failure shows its reason, never partial figures.
pub(crate) async fn build(
    site: &Site,
    page: impl Future<Output = Result<Response, QueryError>> + Send + 'static,
) -> Response {
    let building = site.queries.spawn(async { tokio::time::timeout(DEADLINE, page).await });
    // A reader who leaves takes the queries along.
    let (status, detail) = match tokio_util::task::AbortOnDropHandle::new(building).await {
        Ok(Ok(Ok(response))) => return response,
        Ok(Ok(Err(QueryError::Unanswerable(reason)))) => (StatusCode::BAD_REQUEST, reason),
        Ok(Ok(Err(error))) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        Ok(Err(_)) => (
            StatusCode::GATEWAY_TIMEOUT,
            "The queries took too long; choose a shorter range.".into(),
        ),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    };
    if status.is_server_error() {
        tracing::error!(detail, "could not build a page");
    }
    respond(status, &Problem { title: "The figures cannot be shown", detail })
}
