//! The stored result of `uptake auth check`.

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// One thing that a probe of a server tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProbeStep {
    pub name: String,
    /// Whether the step passed. `None` if it could not be tried, or the response was inconclusive.
    pub passed: Option<bool>,
    pub detail: String,
}

/// What `uptake auth check` found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub time: Timestamp,
    pub server: Option<String>,
    pub url: String,
    pub steps: Vec<ProbeStep>,
}
