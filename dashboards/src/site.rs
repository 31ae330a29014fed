//! What all routes share.

use std::time::Duration;

use uptake_analytics::PlanSource;
use uptake_schemas::{Principal, ProjectId};
use uptake_store::Store;
use url::Url;

use crate::Provider;

pub struct Site {
    pub store: Store,
    /// The project that `serve` was started for. Only its plan can come from a file.
    pub home: ProjectId,
    pub home_plan: PlanSource,
    /// Otherwise it serves only `/healthz` and `/metrics`.
    pub has_pages: bool,
    /// Otherwise a request with no credential may do everything.
    pub requires_auth: bool,
    pub provider: Option<Provider>,
    /// They create projects, and are admins of all.
    pub admins: Vec<Principal>,
    pub session_length: Duration,
    /// It reads `/metrics` for all projects, and nothing else.
    pub metrics_token: Option<String>,
    /// Where browsers reach the site, which may be under a path.
    pub public_url: Option<Url>,
    pub is_https: bool,
    /// The collector's URLs, for the page that says how to send spans.
    pub otlp_http: String,
    pub otlp_grpc: String,
    /// Handlers run here, so that a heavy query cannot hold up the collector.
    pub queries: tokio::runtime::Handle,
}

impl Site {
    pub fn plan_source(&self, project: &ProjectId) -> PlanSource {
        if *project == self.home { self.home_plan.clone() } else { PlanSource::Stored }
    }

    /// What goes before each of our paths: nothing, or as in `/uptake`.
    pub(crate) fn root(&self) -> &str {
        self.public_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }
}
