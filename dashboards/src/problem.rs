//! The one shape of an error: JSON for programs, and a page for browsers.

use askama::Template;
use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use uptake_analytics::QueryError;
use uptake_store::StoreError;

use crate::page::{Frame, render};

#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub status: StatusCode,
    pub message: String,
    pub damage: Option<(String, String)>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub(crate) struct Body {
    error: Detail,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Detail {
    /// `invalid`, `unauthenticated`, `forbidden`, `not_found`, `too_large`, `unavailable`, `timeout`
    /// or `internal`.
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
        Self { status, message: message.to_string(), damage: None }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn internal(message: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    /// Its code, and its page's title.
    fn kind(&self) -> (&'static str, &'static str) {
        match self.status.as_u16() {
            401 => ("unauthenticated", "You are not signed in"),
            403 => ("forbidden", "You have no access"),
            404 => ("not_found", "There is no such page"),
            413 => ("too_large", "That is too large"),
            ..500 => ("invalid", "That cannot be done"),
            502 | 503 => ("unavailable", "Please try again"),
            504 => ("timeout", "That took too long"),
            _ => ("internal", "Something went wrong"),
        }
    }

    pub fn as_page(&self, frame: Frame) -> Response {
        render(self.status, &Page { frame, title: self.kind().1, detail: &self.message })
    }
}

/// It stays in the response's extensions, so that the guard can make a page of it.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let error = Detail { code: self.kind().0, message: self.message.clone() };
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, axum::Extension(self), Json(Body { error })).into_response()
    }
}

/// For a request that is turned away before it reaches a route.
pub fn refuse(reason: String) -> Response {
    Problem::forbidden(reason).into_response()
}

impl From<QueryError> for Problem {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Unanswerable(reason) => Self::invalid(reason),
            error => Self { damage: error.damage(), ..Self::internal(error) },
        }
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
            error => Self::internal(error),
        }
    }
}
