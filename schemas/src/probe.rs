use serde::{Deserialize, Serialize};

/// One thing that a probe of a server tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProbeStep {
    pub name: String,
    /// `None` if it could not be tried, or the answer told nothing.
    pub passed: Option<bool>,
    pub detail: String,
}
