//! The tap's options.

use hyper::Uri;
use hyper::header::HeaderName;
use sha2::{Digest, Sha256};

/// Options of `wrap` and `proxy`. Anything not set here comes from the `OTEL_*` variables.
#[derive(Clone, Default)]
pub struct Settings {
    pub endpoint: Option<Uri>,
    pub service: Option<String>,
    /// Pass the tap's trace context to the server, so that the server's spans nest under the tap's.
    pub propagate: bool,
    /// Names of dry-run arguments, in addition to the spellings of `dry_run`.
    pub dry_run_arguments: Vec<String>,
    /// The arguments whose values go into the spans.
    pub keep_arguments: Vec<uptake_conventions::KeptArgument>,
    /// A secret prefix of everything that is hashed, so that a reader of the spans cannot check a
    /// guess.
    pub hash_key: String,
    pub identity: Identity,
}

/// Where to learn who is calling.
#[derive(Clone, Default)]
pub struct Identity {
    /// A fixed user id, for stdio, where one process has one caller.
    pub user: Option<String>,
    pub tenant: Option<String>,
    pub user_header: Option<HeaderName>,
    pub tenant_header: Option<HeaderName>,
    pub token_id_header: Option<HeaderName>,
    /// The header that holds the token, in place of `Authorization`.
    pub token_header: Option<HeaderName>,
    /// The claims of a JWT bearer token that hold the user id. The first one present is used.
    pub user_claims: Vec<String>,
    pub tenant_claims: Vec<String>,
}

impl Settings {
    pub(crate) fn hash(&self, text: &str) -> String {
        hex::encode(&Sha256::new().chain_update(&self.hash_key).chain_update(text).finalize()[..16])
    }
}

/// Reads an environment variable. An empty one counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
