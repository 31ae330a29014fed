use hyper::Uri;
use hyper::header::HeaderName;
use sha2::{Digest, Sha256};

/// What is not set here comes from the `OTEL_*` variables.
#[derive(Clone, Default)]
pub struct Settings {
    pub endpoint: Option<Uri>,
    pub service: Option<String>,
    /// Give the server our trace context, so that its spans nest under ours.
    pub propagate: bool,
    /// Beside `dry_run`, in any of its spellings.
    pub dry_run_arguments: Vec<String>,
    /// Goes before everything that is hashed, so that a reader of the spans cannot check a guess.
    pub hash_key: String,
    pub identity: Identity,
}

/// Where to learn who is calling.
#[derive(Clone, Default)]
pub struct Identity {
    /// For stdio, where one process has one caller.
    pub user: Option<String>,
    pub tenant: Option<String>,
    pub user_header: Option<HeaderName>,
    pub tenant_header: Option<HeaderName>,
    pub token_id_header: Option<HeaderName>,
    /// Holds the secret, in place of `Authorization`.
    pub token_header: Option<HeaderName>,
    /// Of a bearer token that is a JWT. The first that it has is used.
    pub user_claims: Vec<String>,
    pub tenant_claims: Vec<String>,
}

impl Settings {
    pub(crate) fn hash(&self, text: &str) -> String {
        hex::encode(&Sha256::new().chain_update(&self.hash_key).chain_update(text).finalize()[..16])
    }
}

/// An empty variable counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
