//! The web pages and the report.
//!
//! They are rendered on the server with inline SVG, run no JavaScript and load nothing from
//! elsewhere. They show the typed results of `uptake-analytics` and compute no figure themselves.
//! This crate is internal: its API may change in any release.
//!
//! ```
//! # #[tokio::main] async fn main() {
//! let router = uptake_dashboards::router(uptake_dashboards::Site {
//!     project: uptake_store::Project::in_memory(),
//!     plan: uptake_analytics::PlanSource::Stored,
//!     otlp_http: "127.0.0.1:4318".into(),
//!     otlp_grpc: "127.0.0.1:4317".into(),
//!     queries: tokio::runtime::Handle::current(),
//! });
//! # }
//! ```

mod chart;
mod filters;
mod overview;
mod page;
mod report;
mod trace;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use uptake_analytics::PlanSource;
use uptake_store::Project;

pub use report::{gate_as_junit, report_as_html, report_as_markdown, stamp_in};

pub struct Site {
    pub project: Project,
    pub plan: PlanSource,
    /// The collector's addresses, for the page that says how to send spans.
    pub otlp_http: String,
    pub otlp_grpc: String,
    /// Queries run here, so that a heavy one cannot hold up the collector.
    pub queries: tokio::runtime::Handle,
}

pub fn router(site: Site) -> Router {
    Router::new()
        .route("/", get(overview::show))
        .route("/traces/{id}", get(trace::show))
        .route("/healthz", get(async || "ok\n"))
        .fallback(page::not_found)
        .with_state(Arc::new(site))
}
