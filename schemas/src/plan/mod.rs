//! The plan, `rollout.toml`, in which a team records its decisions. It is applied at query time.

mod draft;
mod edit;
mod labels;
mod mistakes;
mod sections;
mod source;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;

use chrono::NaiveDate;
use chrono_tz::Tz;
use serde::Deserialize;

pub use draft::{DraftInputs, draft_plan};
pub use edit::set_threshold;
pub use mistakes::{did_you_mean, place_of};
use sections::*;
pub use sections::{
    Auth, Claim, CustomCheck, Hosting, Incident, Labels, Margins, Statement, Thresholds, Tool,
    Waiver,
};
pub use source::PlanFiles;
pub use values::{
    AuditField, CheckId, Date, Direction, Moment, NON_WRITE_TIERS, Safeguard, Stage, Tier,
    Transport, UNCLASSIFIED, is_write_tier,
};

/// The plan's JSON Schema.
pub const PLAN_SCHEMA: &str = include_str!("../../rollout.schema.json");

/// Why a plan is invalid. The message includes the line number.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PlanError(String);

/// A parsed and validated `rollout.toml`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// The server's `service.name`.
    pub server: String,
    pub stage: Stage,
    #[serde(default, deserialize_with = "values::zone")]
    pub timezone: Tz,
    /// The environments that gates judge. `""` stands for calls that name none.
    #[serde(default)]
    pub environments: Vec<String>,
    pub dashboard_url: Option<String>,
    #[serde(default)]
    pub stage_started: BTreeMap<Stage, Date>,
    #[serde(default)]
    pub thresholds: Thresholds,
    #[serde(default)]
    pub release: Margins,
    #[serde(default)]
    pub hosting: Hosting,
    #[serde(default)]
    pub auth: Auth,
    #[serde(default)]
    pub tools: BTreeMap<String, Tool>,
    #[serde(default)]
    pub clients: BTreeMap<String, PlannedClient>,
    #[serde(default)]
    pub test: TestTraffic,
    #[serde(default)]
    pub segments: BTreeMap<String, Segment>,
    #[serde(default)]
    pub telemetry: Telemetry,
    #[serde(default)]
    pub error_rate: ErrorRate,
    /// By `error_code` or `error_type`, the cause that replaces the one read from the spans.
    #[serde(default)]
    pub causes: BTreeMap<String, crate::Cause>,
    #[serde(default)]
    pub curation: Curation,
    #[serde(default)]
    pub audit_trail: AuditTrail,
    #[serde(default)]
    pub evidence: Evidence,
    #[serde(default)]
    pub claims: Vec<Claim>,
    #[serde(default)]
    pub statements: Vec<Statement>,
    #[serde(default)]
    pub waivers: Vec<Waiver>,
    #[serde(default)]
    pub incidents: Vec<Incident>,
    #[serde(default)]
    pub checks: Vec<CustomCheck>,
    pub procurement: Option<Procurement>,
    /// A hash of the plan's content. Comments, order and line endings do not affect it.
    #[serde(skip)]
    pub hash: String,
}

impl Plan {
    pub fn parse(text: &str) -> Result<Self, PlanError> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let explain = |error| PlanError(mistakes::explain(&error));
        let mut plan: Self = toml::from_str(&text).map_err(explain)?;
        mistakes::contradiction(&plan, &text).map_err(PlanError)?;
        let table: toml::Table = toml::from_str(&text).map_err(explain)?;
        plan.hash = blake3::hash(table.to_string().as_bytes()).to_hex()[..16].to_owned();
        Ok(plan)
    }

    /// The plan to assume when there is none: stage 1, UTC and the default thresholds.
    pub fn assumed(server: String) -> Self {
        let least = Self::parse("server = '-'\nstage = 1").expect("a valid plan");
        Self { server, hash: String::new(), ..least }
    }

    /// The stage in force on a day: the plan's stage, or an earlier one if that had not started
    /// yet.
    pub fn stage_on(&self, day: NaiveDate) -> Stage {
        let first_to_come = self.stage_started.iter().find(|(_, started)| started.0 > day);
        first_to_come.map_or(self.stage, |(stage, _)| stage.previous().min(self.stage))
    }

    /// The URL of a trace on the dashboard. `day` tells the page which files to read.
    pub fn link_to(&self, project: &crate::ProjectId, trace_id: &str, day: NaiveDate) -> String {
        format!("{}/traces/{trace_id}?at={day}", self.pages_of(project))
    }

    /// The URL of a project's pages, with no slash at the end.
    pub fn pages_of(&self, project: &crate::ProjectId) -> String {
        let base = self.dashboard_url.as_deref().unwrap_or("http://127.0.0.1:8080");
        format!("{}/projects/{project}", base.trim_end_matches('/'))
    }

    pub fn asks_for_approval(&self) -> bool {
        self.tools.values().any(Tool::needs_approval)
    }

    /// The statements for a check that hold on this day.
    pub fn statements_on(&self, check: &str, day: NaiveDate) -> impl Iterator<Item = &Statement> {
        self.statements.iter().filter(move |statement| {
            statement.check.eq_ignore_ascii_case(check)
                && (statement.date.0..=statement.expires.0).contains(&day)
        })
    }

    pub fn statement(&self, check: &str, day: NaiveDate) -> Option<&Statement> {
        self.statements_on(check, day).next()
    }

    /// The waiver of a check that holds on this day.
    pub fn waiver(&self, check: CheckId, day: NaiveDate) -> Option<&Waiver> {
        self.waivers.iter().find(|waiver| {
            waiver.check == check
                && waiver.date.0 <= day
                && waiver.expires.is_none_or(|last| day <= last.0)
        })
    }
}
