//! The tables of a plan. `rollout.schema.json` describes each key, and a test keeps the two in step.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::values::{
    self, AuditField, CheckId, Date, Direction, Moment, Safeguard, Stage, Tier, Transport,
};
use crate::{Audience, Cause};

/// The limits that checks and alerts compare figures with.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    #[serde(deserialize_with = "values::fraction")]
    pub error_rate: f64,
    pub window_days: u16,
    #[serde(deserialize_with = "values::fraction")]
    pub weekly_growth: f64,
    #[serde(deserialize_with = "values::fraction")]
    pub approval_failure_rate: f64,
    pub min_tools: u16,
    pub max_tools: u16,
    pub deprecation_days: u16,
    pub silent_hours: u16,
    pub runaway_writes: u32,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            error_rate: 0.02,
            window_days: 28,
            weekly_growth: 0.01,
            approval_failure_rate: 0.02,
            min_tools: 5,
            max_tools: 15,
            deprecation_days: 90,
            silent_hours: 6,
            runaway_writes: 100,
        }
    }
}

/// How much worse than its baseline a release may be.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Margins {
    /// A difference of error rates.
    #[serde(deserialize_with = "values::fraction")]
    pub error_margin: f64,
    /// A share of the baseline's median latency.
    #[serde(deserialize_with = "values::rise")]
    pub latency_margin: f64,
}

impl Default for Margins {
    fn default() -> Self {
        Self { error_margin: 0.01, latency_margin: 0.25 }
    }
}

/// What the plan says about one tool.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    pub tier: Option<Tier>,
    /// `uptake init` proposed the tier, and nobody has confirmed it yet.
    pub unconfirmed: bool,
    pub aliases: Vec<String>,
    pub irreversible: bool,
    pub off_by_default: bool,
    pub safeguards: Vec<Safeguard>,
    pub pilot_from: Option<Date>,
    pub deprecated: Option<Date>,
    pub description: Option<String>,
    pub schema: Option<String>,
}

impl Tool {
    pub fn writes(&self) -> bool {
        self.tier.is_some_and(|tier| values::is_write_tier(tier.as_str()))
    }

    pub fn has(&self, safeguard: Safeguard) -> bool {
        self.safeguards.contains(&safeguard)
    }

    pub fn needs_approval(&self) -> bool {
        self.has(Safeguard::Approval) || (self.irreversible && !self.off_by_default)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlannedClient {
    pub product: Option<String>,
    pub audience: Option<Audience>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TestTraffic {
    pub clients: Vec<String>,
    #[serde(deserialize_with = "values::texts")]
    pub users: Vec<String>,
    #[serde(deserialize_with = "values::texts")]
    pub tenants: Vec<String>,
}

/// How the server is hosted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hosting {
    pub transport: Option<Transport>,
    pub sessions: Option<bool>,
    pub stance: Option<String>,
}

/// How the server authenticates its callers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    pub stance: Option<String>,
    pub users_are_people: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Telemetry {
    pub excused_days: Vec<Date>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ErrorRate {
    pub exclude_causes: Vec<Cause>,
    /// Matched against a call's `error_code` and `error_type`.
    #[serde(deserialize_with = "values::texts")]
    pub exclude_codes: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Curation {
    pub prefix: Option<String>,
    pub verbs: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuditTrail {
    /// The fields that writes need not have, each with the reason.
    pub waived: BTreeMap<AuditField, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Evidence {
    pub do_not_cite: Vec<String>,
}

/// A claim that the plan makes, and its source.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    pub text: String,
    pub source: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Procurement {
    pub requirement: String,
}

/// A statement in which someone vouches for a fact that telemetry cannot prove.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    pub check: String,
    pub author: String,
    pub date: Date,
    /// The last day on which it holds.
    pub expires: Date,
    pub text: String,
    pub link: Option<String>,
}

/// A decision to go ahead though a check does not pass. See [`CheckId::is_waivable`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Waiver {
    pub check: CheckId,
    pub author: String,
    pub date: Date,
    /// The last day on which the waiver applies. Without one, it never expires.
    pub expires: Option<Date>,
    pub reason: String,
}

/// A past problem and its fix. It restarts the window of one check.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Incident {
    pub check: String,
    pub from: Moment,
    /// The end of the incident. A date includes the whole day.
    pub to: Moment,
    pub cause: String,
    pub fix: String,
}

/// A check that the plan defines: a SQL query and a limit for its result.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CustomCheck {
    pub id: String,
    pub sql: String,
    pub limit: f64,
    pub direction: Option<Direction>,
    /// The stages that the check applies to. Empty means all.
    #[serde(default)]
    pub stages: Vec<Stage>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Segment {
    pub attribute: Option<String>,
    pub csv: Option<String>,
    /// The contents of the `csv` file.
    #[serde(skip)]
    pub labels: Labels,
}

/// A segment's label for each tenant id or user id.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    pub is_by_tenant: bool,
    pub by_id: BTreeMap<String, String>,
}
