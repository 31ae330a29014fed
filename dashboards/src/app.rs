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
    /// Whether the dashboard and the API are served. If not, only `/healthz`, `/readyz` and
    /// `/metrics` are.
    pub has_pages: bool,
    /// Whether a request needs a credential. If not, a request without one may do everything.
    pub requires_auth: bool,
    pub provider: Option<Provider>,
    /// The site's admins, who can create projects and are admins of every project.
    pub admins: Vec<Principal>,
    pub session_length: Duration,
    /// A token that can read `/metrics` for all projects, and nothing else.
    pub metrics_token: Option<String>,
    /// A token whose holder is a site admin, with or without a sign-in provider.
    pub admin_token: Option<String>,
    /// Where browsers reach the site, which may be under a path.
    pub public_url: Option<Url>,
    pub is_https: bool,
    /// The collector's URLs, for the page that says how to send spans.
    pub otlp_http: String,
    pub otlp_grpc: String,
    /// The flags that make a command use the home project's data from any folder, quoted for a shell.
    pub data_flags: String,
    /// The runtime that handlers run on, so that a heavy query cannot hold up the collector.
    pub queries: tokio::runtime::Handle,
    pub engine: QueryEngine,
    /// The queue for the right to hold an uploaded file in memory.
    pub uploads: Queue,
    pub readiness: Readiness,
}

impl AppState {
    pub fn plan_source(&self, project: &ProjectId) -> PlanSource {
        if *project == self.home { self.home_plan.clone() } else { PlanSource::Stored }
    }

    /// A hash of the admin token. A session stores it, so changing the token ends the session.
    pub(crate) fn admin_fingerprint(&self) -> Option<String> {
        self.admin_token.as_deref().map(fingerprint)
    }

    /// Whether this is the admin token. It compares hashes, which takes constant time.
    pub(crate) fn is_admin_token(&self, secret: &str) -> bool {
        self.admin_token.as_ref().map(|own| blake3::hash(own.as_bytes()))
            == Some(blake3::hash(secret.as_bytes()))
    }

    /// The prefix of all our paths, such as `/uptake`. It is usually empty.
    pub(crate) fn root(&self) -> &str {
        self.public_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }
}

fn fingerprint(secret: &str) -> String {
    blake3::Hash::from(blake3::derive_key("Uptake admin token", secret.as_bytes())).to_string()
}
