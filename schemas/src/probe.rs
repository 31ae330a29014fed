use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// One thing that a probe of a server tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProbeStep {
    pub name: String,
    /// `None` if it could not be tried, or the answer told nothing.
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
