//! The stored result of `uptake auth check`.

use serde::{Deserialize, Serialize};

use crate::{ProbeStep, Timestamp};

/// What `uptake auth check` found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub time: Timestamp,
    pub server: Option<String>,
    pub url: String,
    pub steps: Vec<ProbeStep>,
}
