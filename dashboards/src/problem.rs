//! The one shape of an error: JSON for programs, and a page for browsers.

use askama::Template;
use axum::Json;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use uptake_query::QueryError;
use uptake_refine::RefineError;
use uptake_store::StoreError;

use crate::view::frame::{Frame, render};

#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub status: StatusCode,
    pub message: String,
    pub damage: Option<(String, String)>,
    /// The queries ran out of memory or disk, which other requests may have been holding.
    pub is_over_limit: bool,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub(crate) struct Body {
    error: Detail,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Detail {
    /// `invalid`, `unauthenticated`, `forbidden`, `not_found`, `other_verdict`, `too_large`,
    /// `unavailable`, `timeout` or `internal`.
    code: &'static str,
    message: String,
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Page<'a> {
    frame: Frame,
    title: &'static str,
    detail: &'a str,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), damage: None, is_over_limit: false }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    /// An error that is worth retrying.
    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub fn internal(message: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    /// The error's code, and the title of its page.
    pub fn kind(&self) -> (&'static str, &'static str) {
        match self.status.as_u16() {
            401 => ("unauthenticated", "You are not signed in"),
            403 => ("forbidden", "You have no access"),
            404 => ("not_found", "There is no such page"),
            412 => ("other_verdict", "The release has another verdict"),
            413 => ("too_large", "That is too large"),
            ..500 => ("invalid", "That cannot be done"),
            502 | 503 => ("unavailable", "Please try again"),
            504 => ("timeout", "That took too long"),
            _ => ("internal", "Something went wrong"),
        }
    }

    pub fn as_page(&self, frame: Frame) -> Response {
        let page = Page { frame, title: self.kind().1, detail: &self.message };
        (self.retry_after(), render(self.status, &page)).into_response()
    }

    fn retry_after(&self) -> Option<[(header::HeaderName, &'static str); 1]> {
        (self.status == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "5")])
    }
}

/// It stays in the response's extensions, so that the guard can make a page of it.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let error = Detail { code: self.kind().0, message: self.message.clone() };
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, self.retry_after(), axum::Extension(self), Json(Body { error }))
            .into_response()
    }
}

/// Whether a person has opened the address, or sent a form to it.
pub(crate) fn is_from_browser(headers: &HeaderMap) -> bool {
    // Java's own HTTP client also asks for HTML first, and then for GIF, which no browser does.
    let accept = headers.get(header::ACCEPT).and_then(|it| it.to_str().ok()).unwrap_or_default();
    accept.starts_with("text/html")
        && !accept.contains("image/gif")
        && !headers.contains_key(header::AUTHORIZATION)
}

/// For a request that is turned away before it reaches a route. A browser gets plain text, since its
/// request for the style sheet would be refused too.
pub fn refuse(headers: &HeaderMap, reason: String) -> Response {
    match is_from_browser(headers) {
        true => (StatusCode::FORBIDDEN, format!("Uptake refused this request: {reason}.\n"))
            .into_response(),
        false => Problem::forbidden(reason).into_response(),
    }
}

impl From<QueryError> for Problem {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::InvalidRequest(reason) => Self::invalid(reason),
            QueryError::OverLimit(reason) => Self { is_over_limit: true, ..Self::invalid(reason) },
            QueryError::Refine(RefineError::Store(error)) => error.into(),
            QueryError::Busy
            | QueryError::Refine(RefineError::Backlog { .. } | RefineError::Outdated) => {
                Self::unavailable(error)
            }
            QueryError::Engine(_) => Self::internal(error),
        }
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        match &error {
            StoreError::Unavailable(_) | StoreError::Conflict | StoreError::CommitUnknown => {
                Self::unavailable(error)
            }
            StoreError::Damaged { path, reason } => {
                Self { damage: Some((path.clone(), reason.clone())), ..Self::internal(error) }
            }
            _ => Self::internal(error),
        }
    }
}
