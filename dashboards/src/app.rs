//! What all routes share.

use std::time::Duration;

use uptake_query::{PlanSource, QueryEngine, Queue};
use uptake_schemas::{Principal, ProjectId};
use uptake_store::Store;
use url::Url;

use crate::{Provider, Readiness};

pub struct AppState {
    pub store: Store,
    /// The project that `serve` was started for. Only its plan can come from a file.
    pub home: ProjectId,
    pub home_plan: PlanSource,
    /// Otherwise it serves only `/healthz`, `/readyz` and `/metrics`.
    pub has_pages: bool,
    /// Otherwise a request with no credential may do everything.
    pub requires_auth: bool,
    pub provider: Option<Provider>,
    /// They create projects, and are admins of all.
    pub admins: Vec<Principal>,
    pub session_length: Duration,
    /// It reads `/metrics` for all projects, and nothing else.
    pub metrics_token: Option<String>,
    /// Its holder is one of the site's admins, on a site with or without a sign-in provider.
    pub admin_token: Option<String>,
    /// Where browsers reach the site, which may be under a path.
    pub public_url: Option<Url>,
    pub is_https: bool,
    /// The collector's URLs, for the page that says how to send spans.
    pub otlp_http: String,
    pub otlp_grpc: String,
    /// Handlers run here, so that a heavy query cannot hold up the collector.
    pub queries: tokio::runtime::Handle,
    pub engine: QueryEngine,
    /// For the right to hold an uploaded file in memory.
    pub uploads: Queue,
    pub readiness: Readiness,
}

impl AppState {
    pub fn plan_source(&self, project: &ProjectId) -> PlanSource {
        if *project == self.home { self.home_plan.clone() } else { PlanSource::Stored }
    }

    /// It changes with the admin token, and so ends the sessions that the old one began.
    pub(crate) fn admin_fingerprint(&self) -> Option<String> {
        self.admin_token.as_deref().map(fingerprint)
    }

    /// Hashes compare in constant time.
    pub(crate) fn is_admin_token(&self, secret: &str) -> bool {
        self.admin_token.as_ref().map(|own| blake3::hash(own.as_bytes()))
            == Some(blake3::hash(secret.as_bytes()))
    }

    /// What goes before each of our paths: nothing, or as in `/uptake`.
    pub(crate) fn root(&self) -> &str {
        self.public_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }
}

fn fingerprint(secret: &str) -> String {
    blake3::Hash::from(blake3::derive_key("Uptake admin token", secret.as_bytes())).to_string()
}
