//! The figures of a set of calls.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The figures of a set of calls. Counts are weighted by sampling. A rate is `None` when it would
/// divide by zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Figures {
    pub calls: u64,
    pub errors: u64,
    pub error_rate: Option<f64>,
    pub writes: u64,
    pub write_share: Option<f64>,
    pub unclassified: u64,
    /// The distinct users. Like `sessions` and `tenants`, it is null only if it was not asked for.
    pub users: Option<u64>,
    pub sessions: Option<u64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub tenants: Option<u64>,
    /// The share of all selected calls.
    pub share: Option<f64>,
    pub tool_errors: u64,
    pub protocol_errors: u64,
    /// The mean time that a call spent downstream.
    pub downstream_ms: Option<f64>,
    pub downstream_share: Option<f64>,
    pub calls_with_duration: u64,
    pub calls_with_client: u64,
    pub calls_with_user: u64,
    pub calls_with_errors_visible: u64,
    /// The calls really received, before weighting.
    pub calls_seen: u64,
    pub estimated: bool,
    /// The unclassified calls, less callers' mistakes: a guessed name needs no tier.
    #[serde(skip)]
    pub needing_tier: u64,
    #[serde(skip)]
    pub calls_with_session: u64,
    /// The calls that have no user because their caller was erased.
    #[serde(skip)]
    pub calls_erased: u64,
}

impl AsRef<Figures> for Figures {
    fn as_ref(&self) -> &Self {
        self
    }
}
