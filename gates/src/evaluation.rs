//! One evaluation of a gate: which checks run, over which days, and what follows from their verdicts.

use chrono::{Days, NaiveDate};
use strum::VariantArray;
use uptake_schemas::{
    Calendar, CheckId, CustomCheck, Plan, ProjectId, Stage, Timestamp, did_you_mean,
};

use crate::builder::CheckBuilder;
use crate::check::{Check, Verdict};
use crate::checks::{self, custom, growth};
use crate::context::CheckContext;
use crate::freshness::{CHECK_EXPORTER, WAIT_A_DAY};
use crate::gate::{Gate, GateRequest, Recommendation};
use crate::incidents::{self, CLEAN_DAYS, after_incidents, first_clean_day};
use crate::inputs::GateInputs;
use crate::outcome::Outcome;
use crate::window::{Window, stage_began};

/// Why a gate cannot be evaluated as it was asked for. The message says what to change.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidGateRequest(String);

/// A built-in check, or one that the plan defines with SQL.
#[derive(Clone, Copy)]
enum AnyCheck<'a> {
    BuiltIn(CheckId),
    Custom(&'a CustomCheck),
}

impl<'a> AnyCheck<'a> {
    /// Every check that a plan can run, in the order of a gate.
    fn all(plan: &'a Plan) -> impl Iterator<Item = Self> {
        let built_in = CheckId::VARIANTS.iter().copied().map(Self::BuiltIn);
        built_in.chain(plan.checks.iter().map(Self::Custom))
    }

    fn id(self) -> &'a str {
        match self {
            Self::BuiltIn(id) => id.as_str(),
            Self::Custom(check) => &check.id,
        }
    }

    fn is_of(self, stage: Stage) -> bool {
        match self {
            Self::BuiltIn(id) => id.is_of(stage),
            Self::Custom(check) => check.stages.is_empty() || check.stages.contains(&stage),
        }
    }
}

/// A gate that is about to be judged. Its other methods say which inputs [`Self::judge`] needs.
pub struct Evaluation<'a> {
    pub plan: &'a Plan,
    project: &'a ProjectId,
    stage: Stage,
    checks: Vec<AnyCheck<'a>>,
    /// The gate's whole days. A check may judge fewer, after an incident, or more.
    pub window: Window,
    /// The start of the window.
    pub since: Timestamp,
    /// The first instant whose calls the gate does not see.
    pub until: Timestamp,
    /// The present, or the end of the evaluation date if that is earlier.
    now: Timestamp,
    /// The first whole day whose calls have not expired, if any calls have.
    stored_from: Option<NaiveDate>,
}

/// The checks with these ids, or those of the stage if there are no ids.
fn choose<'a>(
    plan: &'a Plan,
    stage: Stage,
    ids: &[String],
) -> Result<Vec<AnyCheck<'a>>, InvalidGateRequest> {
    if ids.is_empty() {
        return Ok(AnyCheck::all(plan).filter(|check| check.is_of(stage)).collect());
    }
    let ids = Vec::from_iter(ids.iter().map(|id| id.trim().to_lowercase().replace('-', "_")));
    let known = Vec::from_iter(AnyCheck::all(plan).map(AnyCheck::id));
    if let Some(id) = ids.iter().find(|id| !known.contains(&id.as_str())) {
        let advice = did_you_mean(id, known.iter().copied());
        return Err(InvalidGateRequest(format!("`{id}` is not a check{advice}")));
    }
    Ok(AnyCheck::all(plan).filter(|check| ids.iter().any(|id| id == check.id())).collect())
}

impl<'a> Evaluation<'a> {
    /// Fails if the request names an unknown check, or if calls of the window have expired.
    pub fn new(
        plan: &'a Plan,
        project: &'a ProjectId,
        request: &GateRequest,
        calls_expired_before: Option<Timestamp>,
    ) -> Result<Self, InvalidGateRequest> {
        let calendar = Calendar(plan.timezone);
        let stage = request.stage.unwrap_or(plan.stage_on(request.as_of));
        let checks = choose(plan, stage, &request.checks)?;
        let window = Window::on(plan, request.as_of);
        let since = calendar.start_of(window.from);
        if let Some(end) = calls_expired_before.filter(|&end| since < end) {
            return Err(InvalidGateRequest(format!(
                "the gate's window starts on {}, and the calls before {} have expired",
                window.from,
                end.utc_day()
            )));
        }
        let end_of_today = calendar.start_of(request.as_of + Days::new(1));
        Ok(Self {
            plan,
            project,
            stage,
            checks,
            window,
            since,
            until: request.until.unwrap_or(end_of_today),
            now: request.now.min(end_of_today),
            stored_from: calls_expired_before.map(|end| calendar.first_whole_day_from(end)),
        })
    }

    /// Whether this check is among those to run.
    pub fn runs(&self, id: CheckId) -> bool {
        self.checks.iter().any(|check| check.id() == id.as_str())
    }

    /// How far back `error_rate` may lengthen its window to find enough sessions.
    pub fn earliest_day(&self) -> Option<NaiveDate> {
        self.context(&GateInputs::default()).earliest_day()
    }

    /// The ends of the plan's incidents. No [`CallGroup`](crate::CallGroup) may span one.
    pub fn incident_ends(&self) -> Vec<Timestamp> {
        let calendar = Calendar(self.plan.timezone);
        self.plan.incidents.iter().map(|incident| incidents::end_of(incident, calendar)).collect()
    }

    /// Whether `growth` needs [`GateInputs::top_risers`]. Finding them reads every call, and they can
    /// only take a rise away, so they are not needed where volume does not rise.
    pub fn needs_top_risers(&self, inputs: &GateInputs) -> bool {
        let context = self.context(inputs);
        let restarted = after_incidents(context, CheckId::Growth.as_str());
        self.runs(CheckId::Growth) && (growth::has_rise(&context) || growth::has_rise(&restarted))
    }

    /// The custom checks to run, each with the days that its query must see.
    pub fn custom_checks(&self) -> Vec<(&'a CustomCheck, Window)> {
        let no_inputs = GateInputs::default();
        let with_window = |check: &AnyCheck<'a>| match *check {
            AnyCheck::BuiltIn(_) => None,
            AnyCheck::Custom(check) => {
                Some((check, after_incidents(self.context(&no_inputs), &check.id).window))
            }
        };
        self.checks.iter().filter_map(with_window).collect()
    }

    /// Runs the checks. The gate's verdict is the worst of theirs.
    pub fn judge(&self, inputs: &GateInputs) -> Gate {
        let plan = self.plan;
        let context = self.context(inputs);
        let mut checks = Vec::from_iter(self.checks.iter().map(|&check| self.run(check, context)));
        if let Some(first) = checks.first_mut() {
            first.warnings.extend(inputs.calls_elsewhere.clone());
        }
        let not_checked: Vec<_> = AnyCheck::all(plan)
            .filter(|check| {
                check.is_of(self.stage) && checks.iter().all(|run| run.id != check.id())
            })
            .map(|check| check.id().to_owned())
            .collect();
        let verdict =
            checks.iter().map(|check| check.verdict).max().unwrap_or(Verdict::NotApplicable);
        let recommendation = match verdict {
            _ if !not_checked.is_empty() => Recommendation::Hold,
            Verdict::Pass if self.stage.number() == 3 => Recommendation::Maintain,
            Verdict::Pass => Recommendation::Advance,
            _ if plan.procurement.is_none() && growth::has_stalled(&context) => {
                Recommendation::Park
            }
            _ => Recommendation::Hold,
        };
        Gate {
            server: Some(plan.server.clone()).filter(|server| !server.is_empty()),
            environments: plan.environments.clone(),
            stage: self.stage,
            stage_in_force: plan.stage_on(self.window.to),
            verdict,
            recommendation,
            window: self.window,
            timezone: plan.timezone,
            plan_hash: Some(plan.hash.clone()).filter(|hash| !hash.is_empty()),
            checks,
            not_checked,
        }
    }

    /// The context of a check that has had no incident.
    fn context<'i>(&'i self, inputs: &'i GateInputs) -> CheckContext<'i> {
        CheckContext {
            inputs,
            plan: self.plan,
            project: self.project,
            window: self.window,
            since: self.since,
            restart: self.plan.stage_started.get(&Stage::FIRST).map(|date| date.0),
            stored_from: self.stored_from,
            stage_began: stage_began(self.plan, self.window.to),
        }
    }

    fn run(&self, check: AnyCheck, whole: CheckContext) -> Check {
        let id = check.id();
        let context = after_incidents(whole, id);
        let mut builder = CheckBuilder::new(id, &context);
        let outcome = match check {
            AnyCheck::Custom(check) => custom::check(check, &context, &mut builder),
            AnyCheck::BuiltIn(check) => {
                let outcome = checks::run(check, &context, &mut builder);
                if context.since > whole.since && outcome.verdict != Verdict::Fail {
                    builder.warnings.extend(failure_before_incident(check, &whole));
                }
                outcome
            }
        };
        let outcome = require_fresh_data(id, &context, outcome);
        let outcome = require_clean_days(id, &context, outcome);
        builder.finish(outcome, &context, self.now)
    }
}

/// A warning if the check would fail over the whole window, so that an incident hides nothing.
fn failure_before_incident(check: CheckId, whole: &CheckContext) -> Option<String> {
    let outcome = checks::run(check, whole, &mut CheckBuilder::new(check.as_str(), whole));
    (outcome.verdict == Verdict::Fail)
        .then(|| format!("Without the incident it would fail: {}", outcome.reason))
}

/// No check passes on stale data. `growth` has its own window, and tests that itself.
fn require_fresh_data(id: &str, context: &CheckContext, outcome: Outcome) -> Outcome {
    let is_fresh =
        id == CheckId::Growth.as_str() || context.calls().any(|calls| context.is_recent(calls.day));
    if outcome.verdict == Verdict::Pass && !is_fresh {
        if context.window.from == context.today() {
            let reason =
                "No whole day has passed since the stage began or the check's incident ended.";
            return Outcome::inconclusive_until(context.today() + Days::new(1), reason, WAIT_A_DAY);
        }
        let reason = "The data is stale or absent: the window's last 3 days have no call.";
        return Outcome::inconclusive(reason, CHECK_EXPORTER);
    }
    outcome
}

/// No check passes in the first days after one of its incidents.
fn require_clean_days(id: &str, context: &CheckContext, outcome: Outcome) -> Outcome {
    match first_clean_day(context, id).filter(|_| outcome.verdict != Verdict::NotApplicable) {
        Some(day) => {
            let reason = format!("After an incident, the check needs {CLEAN_DAYS} clean days.");
            outcome.and(Outcome::inconclusive_until(
                day,
                reason,
                "Wait until those days have passed.",
            ))
        }
        None => outcome,
    }
}

#[cfg(test)]
mod tests {

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn no_check_passes_without_calls() {
        let ids = Vec::from_iter(
            <uptake_schemas::CheckId as strum::VariantArray>::VARIANTS.iter().map(|id| id.as_str()),
        );
        for check in Scenario::without_calls("").gate(&ids).checks {
            assert_ne!(check.verdict, Pass, "{}", check.id);
        }
    }

    #[test]
    fn a_part_of_the_gate_never_recommends_advancing() {
        let gate = Scenario::healthy("").gate(&["error_rate"]);
        assert_eq!((gate.verdict, gate.recommendation), (Pass, crate::Recommendation::Hold));
    }
}
