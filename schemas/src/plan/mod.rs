//! `rollout.toml`: the team's decision record. It joins the data at query time.

mod values;

use std::collections::BTreeMap;

use chrono::NaiveDate;
use chrono_tz::Tz;
use itertools::Itertools;
use serde::Deserialize;

use crate::{Audience, Cause};
pub use values::{Date, Safeguard, Stage, Tier};

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error(transparent)]
    Syntax(#[from] toml::de::Error),
    #[error("{0}")]
    Contradiction(String),
}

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
    #[serde(default)]
    pub stage_started: BTreeMap<Stage, Date>,
    #[serde(default)]
    pub thresholds: Thresholds,
    #[serde(default)]
    pub tools: BTreeMap<String, Tool>,
    #[serde(default)]
    pub clients: BTreeMap<String, PlannedClient>,
    #[serde(default)]
    pub test: TestTraffic,
    #[serde(default)]
    pub telemetry: Telemetry,
    #[serde(default)]
    pub error_rate: ErrorRate,
    #[serde(default)]
    pub statements: Vec<Statement>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    #[serde(deserialize_with = "values::fraction")]
    pub error_rate: f64,
    pub window_days: u16,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { error_rate: 0.02, window_days: 28 }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    pub tier: Option<Tier>,
    pub aliases: Vec<String>,
    pub irreversible: bool,
    pub off_by_default: bool,
    pub safeguards: Vec<Safeguard>,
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

/// Someone's word for what telemetry cannot prove.
#[derive(Clone, Debug, Deserialize)]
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

impl Plan {
    pub fn parse(text: &str) -> Result<Self, PlanError> {
        let plan: Self = toml::from_str(text)?;
        match plan.contradiction() {
            Some(message) => Err(PlanError::Contradiction(message)),
            None => Ok(plan),
        }
    }

    /// What stands in for a missing plan: stage 1, UTC and the default thresholds.
    pub fn assumed(server: String) -> Self {
        Self {
            server,
            stage: Stage::FIRST,
            timezone: Tz::UTC,
            environments: Vec::new(),
            stage_started: BTreeMap::new(),
            thresholds: Thresholds::default(),
            tools: BTreeMap::new(),
            clients: BTreeMap::new(),
            test: TestTraffic::default(),
            telemetry: Telemetry::default(),
            error_rate: ErrorRate::default(),
            statements: Vec::new(),
        }
    }

    /// The stage in force on a day: the plan's own, less those that had not begun.
    pub fn stage_on(&self, day: NaiveDate) -> Stage {
        let first_to_come = self.stage_started.iter().find(|(_, started)| started.0 > day);
        first_to_come.map_or(self.stage, |(stage, _)| stage.previous().min(self.stage))
    }

    pub fn asks_for_approval(&self) -> bool {
        self.tools.values().any(|tool| tool.safeguards.contains(&Safeguard::Approval))
    }

    pub fn statement(&self, check: &str, day: NaiveDate) -> Option<&Statement> {
        self.statements.iter().find(|statement| {
            statement.check.eq_ignore_ascii_case(check)
                && (statement.date.0..=statement.expires.0).contains(&day)
        })
    }

    fn contradiction(&self) -> Option<String> {
        if self.server.trim().is_empty() {
            return Some("`server` is empty; give the server's `service.name`".into());
        }
        if !(7..=366).contains(&self.thresholds.window_days) {
            return Some("`thresholds.window_days` must be between 7 and 366".into());
        }
        let mut names = self
            .tools
            .iter()
            .flat_map(|(name, tool)| std::iter::once(name).chain(&tool.aliases).unique());
        if let Some(name) = names.by_ref().duplicates().next() {
            return Some(format!("`{name}` names two tools; an alias belongs to one tool only"));
        }
        let mut starts = self.stage_started.iter().tuple_windows();
        if let Some(((early, _), (late, _))) = starts.find(|((_, first), (_, next))| next < first) {
            return Some(format!("in `stage_started`, stage {late} begins before stage {early}"));
        }
        let blank = |text: &str| text.trim().is_empty();
        let unsigned = self.statements.iter().find(|it| blank(&it.author) || blank(&it.text))?;
        Some(format!("the statement for `{}` needs an author and a text", unsigned.check))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(rest: &str) -> Result<Plan, PlanError> {
        Plan::parse(&format!("server = 'acme-mcp'\nstage = 2\n{rest}"))
    }

    #[test]
    fn spellings_that_people_use_read_alike() {
        let plan = parse(
            "timezone = 'europe/berlin'\ntools.a.tier = 'Read-Only'\ntest.users = [7, 'qa']\n\
             telemetry.excused_days = [2026-03-09, '2026-03-09', '2026/3/9']",
        )
        .unwrap();
        assert_eq!(plan.timezone, Tz::Europe__Berlin);
        assert_eq!(plan.tools["a"].tier, Some(Tier::ReadOnly));
        assert_eq!(plan.test.users, ["7", "qa"]);
        assert!(plan.telemetry.excused_days.iter().all_equal());
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, expected) in [
            ("treshold = 1", "unknown field `treshold`"),
            ("thresholds.error_rate = 2", "write 0.02 for 2%"),
            ("timezone = 'Mars'", "not a time zone"),
            ("tools.a.tier = 'write'", "read_only, minimal, contained, critical"),
            ("telemetry.excused_days = ['03/04/26']", "year first"),
            ("tools.a.aliases = ['b']\ntools.b = {}", "`b` names two tools"),
            ("stage_started = { 1 = 2026-02-01, 2 = 2026-01-01 }", "stage 2 begins before"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }

    #[test]
    fn an_earlier_day_has_the_stage_then_in_force() {
        let plan = parse("stage_started = { 2 = 2026-06-01, 3 = 2026-09-01 }").unwrap();
        let stage = |day: &str| plan.stage_on(day.parse().unwrap()).number();
        assert_eq!([stage("2026-05-31"), stage("2026-06-01"), stage("2026-10-01")], [1, 2, 2]);
    }
}
