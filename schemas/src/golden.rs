//! The stored result of a run of golden prompts: tests that ask a model something, and check which
//! tools it calls.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One run of a server's golden prompts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GoldenRun {
    /// When it was submitted.
    pub time: DateTime<Utc>,
    pub server: String,
    /// The hash of the tool listing that the prompts ran against.
    pub listing: String,
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
    /// The names of the first few prompts that failed.
    pub failures: Vec<String>,
}
