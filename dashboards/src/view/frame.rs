//! What every page shares.

use askama::Template;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderName};
use axum::response::{Html, IntoResponse, Response};

/// The policy of a page that is one file, and so has its style inside.
pub(crate) const OWN_STYLE: (HeaderName, &str) = (
    CONTENT_SECURITY_POLICY,
    "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
);

/// The header around a page.
#[derive(Clone, Default)]
pub(crate) struct Frame {
    /// What goes before each of our paths.
    pub root: String,
    pub project: Option<String>,
    pub is_admin: bool,
    pub signed_in_as: Option<String>,
    /// The sign-in provider did not name the person's groups.
    pub lacks_groups: bool,
}

impl Frame {
    /// Where the project's pages are, with no slash at the end.
    pub fn base(&self) -> String {
        format!("{}/projects/{}", self.root, self.project.as_deref().unwrap_or_default())
    }
}

pub(crate) async fn style() -> impl IntoResponse {
    let text = concat!(
        include_str!("../../templates/style.css"),
        include_str!("../../templates/pages.css")
    );
    ([(CONTENT_TYPE, "text/css; charset=utf-8")], text)
}

pub(crate) async fn script() -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/javascript; charset=utf-8")], include_str!("../../script/pages.js"))
}

pub(crate) fn render(status: StatusCode, page: &impl Template) -> Response {
    match page.render() {
        Ok(html) => (status, Html(html)).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
