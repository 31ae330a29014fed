//! The web pages, the report, the JSON API and the MCP endpoint.
//!
//! - They show the typed results of `uptake-analytics`, and compute no figure themselves.
//! - Pages are rendered on the server with inline SVG, and load nothing from elsewhere. One script
//!   enhances them, and they work without it.
//! - Every route is a row of [`routes`], which says who may use it. A handler gets its project from
//!   that check, and from nowhere else.
//!
//! This crate is internal: its API may change in any release.
//!
//! ```
//! use uptake_dashboards::{RequiredAccess, routes};
//!
//! let metrics = routes().into_iter().find(|route| route.path.ends_with("{project}/metrics"));
//! assert_eq!(metrics.map(|route| route.access), Some(RequiredAccess::Viewer));
//! ```

mod api;
mod app;
mod auth;
mod correlation;
mod digest;
mod pages;
mod problem;
mod report;
mod routes;
mod statement;
mod view;

pub use api::ready::Readiness;
pub use api::{NOTE_HEADER, NewToken, ProjectInfo, ReportFormat, ReportRequest, StatementFormat};
pub use app::AppState;
pub use auth::sign_in::Provider;
pub use correlation::{CorrelationFormat, Shaping, correlation_grids};
pub use digest::{digest_as_alert, digest_as_html, digest_as_markdown, digest_key};
pub use problem::refuse;
pub use report::{
    SIDE_HEADINGS, gate_as_junit, release_as_markdown, release_details, side_cells, stamp_in,
};
pub use routes::{RequiredAccess, Route, router, routes};
pub use statement::{statement_as_csv, statement_as_html};
