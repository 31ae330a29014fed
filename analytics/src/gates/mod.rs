//! Whether the next stage is earned. To add a check, add a file and a [`CheckId`].

mod binomial;
mod error_rate;
mod evidence;
mod telemetry;

use chrono::{Days, NaiveDate};
use serde::Serialize;
use strum::VariantArray;
use uptake_schemas::{Plan, Stage};

use crate::{QueryError, Snapshot};
use evidence::Evidence;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum CheckId {
    Telemetry,
    ErrorRate,
}

/// From best to worst. A gate has the worst verdict of its checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Pass,
    Inconclusive,
    Fail,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Recommendation {
    Hold,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Measured,
    /// It rests in part on a statement in the plan.
    Stated,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub id: CheckId,
    pub verdict: Verdict,
    /// Provisional when the verdict is inconclusive.
    pub observed: Option<f64>,
    pub limit: f64,
    pub reason: String,
    pub basis: Basis,
    pub numerator: u64,
    pub denominator: u64,
    pub earliest_pass: Option<NaiveDate>,
    pub warnings: Vec<String>,
}

/// Whole days in the plan's time zone. `to` is the evaluation date, and is not inside.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Window {
    pub from: NaiveDate,
    pub to: NaiveDate,
}

impl Window {
    fn contains(self, day: NaiveDate) -> bool {
        (self.from..self.to).contains(&day)
    }

    fn days(self) -> impl Iterator<Item = NaiveDate> {
        self.from.iter_days().take_while(move |day| *day < self.to)
    }

    fn last(self, days: u64) -> Self {
        Self { from: self.from.max(self.to - Days::new(days)), to: self.to }
    }
}

#[derive(Debug, Serialize)]
pub struct Gate {
    pub server: Option<String>,
    pub environments: Vec<String>,
    pub stage: Stage,
    pub verdict: Verdict,
    pub recommendation: Recommendation,
    pub window: Window,
    pub timezone: chrono_tz::Tz,
    pub checks: Vec<Check>,
    /// The stage's checks that the verdict does not cover.
    pub not_checked: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct GateRequest {
    pub as_of: NaiveDate,
    /// Previews another stage than the one in force.
    pub stage: Option<Stage>,
    /// Empty for all.
    pub checks: Vec<CheckId>,
    /// In place of the plan's.
    pub server: Option<String>,
    pub environment: Option<String>,
}

impl Snapshot {
    pub async fn gate(&self, request: &GateRequest) -> Result<Gate, QueryError> {
        let plan = self.judged_plan(request)?;
        let in_force = plan.stage_on(request.as_of);
        let began = plan.stage_started.get(&in_force).map(|date| date.0.min(request.as_of));
        let whole = request.as_of - Days::new(plan.thresholds.window_days.into());
        let window =
            Window { from: began.map_or(whole, |began| began.max(whole)), to: request.as_of };
        let evidence = Evidence::gather(self, &plan, window).await?;

        let is_wanted = |id: &&CheckId| request.checks.is_empty() || request.checks.contains(id);
        let run = |id: &CheckId| match id {
            CheckId::Telemetry => telemetry::check(&evidence, &plan),
            CheckId::ErrorRate => error_rate::check(&evidence, &plan),
        };
        let checks: Vec<_> = CheckId::VARIANTS.iter().filter(is_wanted).map(run).collect();
        let stage = request.stage.unwrap_or(in_force);
        let is_unchecked = |id: &String| checks.iter().all(|check| check.id.to_string() != *id);
        Ok(Gate {
            not_checked: checks_of(stage).map(str::to_owned).filter(is_unchecked).collect(),
            server: Some(plan.server).filter(|server| !server.is_empty()),
            environments: plan.environments,
            stage,
            verdict: checks
                .iter()
                .map(|check| check.verdict)
                .max()
                .unwrap_or(Verdict::Inconclusive),
            // Advancing takes every check of the stage, and some are never run.
            recommendation: Recommendation::Hold,
            window,
            timezone: plan.timezone,
            checks,
        })
    }

    fn judged_plan(&self, request: &GateRequest) -> Result<Plan, QueryError> {
        let is_asked_for =
            |plan: &Plan| request.server.as_ref().is_none_or(|it| *it == plan.server);
        let mut plan = match (self.plan.clone().filter(is_asked_for), &request.server) {
            (Some(plan), _) => plan,
            (None, Some(server)) => {
                Plan { timezone: self.calendar.0, ..Plan::assumed(server.clone()) }
            }
            (None, None) => match &self.servers()[..] {
                [] => Plan::assumed(String::new()),
                [only] => Plan::assumed(only.clone()),
                several => {
                    return Err(QueryError::Unanswerable(format!(
                        "the data has several servers ({}); name one with `server` in the plan, or \
                         with --server",
                        several.join(", ")
                    )));
                }
            },
        };
        if let Some(environment) = &request.environment {
            plan.environments = vec![environment.clone()];
        }
        Ok(plan)
    }
}

/// Every check that leaving a stage takes.
fn checks_of(stage: Stage) -> impl Iterator<Item = &'static str> {
    let every_stage =
        ["telemetry", "error_rate", "curation", "safety_coverage", "auth", "evidence"];
    let own: &[&str] = match stage.number() {
        1 => &["growth", "read_only"],
        2 => &["attribution", "audit_trail", "approval", "write_controls"],
        _ => &["attribution", "audit_trail", "approval", "write_controls", "surface", "apps"],
    };
    every_stage.into_iter().chain(own.iter().copied())
}
