//! The request for a gate, and its result.

use chrono::NaiveDate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::{Stage, Timestamp};

use crate::check::{Check, Verdict};
use crate::window::Window;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Recommendation {
    Advance,
    Hold,
    Maintain,
    Park,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Gate {
    pub server: Option<String>,
    pub environments: Vec<String>,
    pub stage: Stage,
    /// The stage that the server is at. If it differs from `stage`, the result is a preview.
    pub stage_in_force: Stage,
    pub verdict: Verdict,
    pub recommendation: Recommendation,
    pub window: Window,
    #[schemars(with = "String")]
    pub timezone: chrono_tz::Tz,
    /// `None` without a plan, which means stage 1, UTC and the default thresholds.
    pub plan_hash: Option<String>,
    pub checks: Vec<Check>,
    /// The stage's checks that the verdict does not cover.
    pub not_checked: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct GateRequest {
    pub as_of: NaiveDate,
    pub now: Timestamp,
    /// Later calls are not seen. By default the end of the evaluation date.
    pub until: Option<Timestamp>,
    /// Previews another stage than the one in force.
    pub stage: Option<Stage>,
    /// The ids of the checks to run, of any stage. An empty list runs all of this stage's.
    pub checks: Vec<String>,
    /// In place of the plan's.
    pub server: Option<String>,
    pub environment: Option<String>,
}
