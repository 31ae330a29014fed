//! Whether the next stage is earned. To add a check, add a file and a [`CheckId`].

mod approval;
mod apps;
mod attribution;
mod audit_trail;
mod auth;
mod binomial;
mod builder;
mod case;
mod check;
mod claims;
mod curation;
mod error_rate;
mod evidence;
mod facts;
mod growth;
mod outcome;
mod own;
mod read_only;
mod safety;
mod safety_coverage;
mod surface;
mod telemetry;
mod trend;
mod write_controls;

use chrono::{Days, NaiveDate};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use uptake_schemas::{CheckId, Incident, Moment, Plan, Stage, Timestamp, Waiver, did_you_mean};
use uptake_store::GateRun;

use crate::{Calendar, Filter, QueryError, Snapshot};
use builder::CheckBuilder;
use case::Case;
pub use check::{Basis, Check, Example, Plot, Verdict};
pub(crate) use claims::fault as claim_fault;
use error_rate::Sessions;
use evidence::Evidence;
use facts::Facts;
use outcome::Outcome;
pub use own::validate_own_checks;

const CLEAN_DAYS: usize = 7;
const SEND_CALLS: &str = "See that the server's spans arrive: `uptake doctor` shows what does.";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Recommendation {
    Advance,
    Hold,
    Maintain,
    Park,
}

/// Whole days in the plan's time zone. `to` is the evaluation date, and is not inside.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    pub from: NaiveDate,
    pub to: NaiveDate,
}

impl Window {
    /// The window of a gate that is evaluated on this day.
    pub(crate) fn on(plan: &Plan, today: NaiveDate) -> Self {
        let whole = today - Days::new(plan.thresholds.window_days.into());
        Self { from: stage_began(plan, today).map_or(whole, |began| began.max(whole)), to: today }
    }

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

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Gate {
    pub server: Option<String>,
    pub environments: Vec<String>,
    pub stage: Stage,
    /// If it is another, the result is a preview.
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

impl Gate {
    /// As the history keeps it.
    pub fn as_run(&self) -> GateRun {
        GateRun {
            date: self.window.to.to_string(),
            stage: self.stage.number(),
            verdict: self.verdict.to_string(),
            recommendation: self.recommendation.to_string(),
            plan_hash: self.plan_hash.clone().unwrap_or_default(),
            checks: self.checks.iter().map(|it| (it.id.clone(), it.verdict.to_string())).collect(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct GateRequest {
    pub as_of: NaiveDate,
    pub now: Timestamp,
    /// Later calls are not seen. By default the end of the evaluation date.
    pub until: Option<Timestamp>,
    /// Previews another stage than the one in force.
    pub stage: Option<Stage>,
    /// Of any stage. Empty for all of this one.
    pub checks: Vec<String>,
    /// In place of the plan's.
    pub server: Option<String>,
    pub environment: Option<String>,
}

/// The ids of a stage's checks, and of those to run.
fn choose(plan: &Plan, stage: Stage, asked: &[String]) -> Result<[Vec<String>; 2], QueryError> {
    let built_in = CheckId::VARIANTS.iter().map(|id| (id.as_str(), id.is_of(stage)));
    let own =
        plan.checks.iter().map(|it| (&*it.id, it.stages.is_empty() || it.stages.contains(&stage)));
    let all: Vec<_> = built_in.chain(own).collect();
    let asked: Vec<_> = asked.iter().map(|id| id.trim().to_lowercase().replace('-', "_")).collect();
    if let Some(id) = asked.iter().find(|id| all.iter().all(|it| it.0 != *id)) {
        let advice = did_you_mean(id, all.iter().map(|it| it.0));
        return Err(QueryError::Unanswerable(format!("`{id}` is no check{advice}")));
    }
    let ids = |test: &dyn Fn(&(&str, bool)) -> bool| {
        all.iter().filter(|it| test(it)).map(|it| it.0.to_owned()).collect()
    };
    Ok([
        ids(&|it| it.1),
        ids(&|it| if asked.is_empty() { it.1 } else { asked.iter().any(|id| id == it.0) }),
    ])
}

/// The day on which the stage in force today began, if the plan says.
fn stage_began(plan: &Plan, today: NaiveDate) -> Option<NaiveDate> {
    plan.stage_started.get(&plan.stage_on(today)).map(|date| date.0.min(today))
}

fn end_of(incident: &Incident, calendar: Calendar) -> Timestamp {
    match incident.to {
        Moment::Day(day) => calendar.start_of(day + Days::new(1)),
        time => calendar.instant(time),
    }
}

/// An incident restarts the check's window once it is over. Returns the day by which the check can
/// have had its clean days.
fn after_incidents<'a>(
    mut case: Case<'a>,
    id: &str,
    until: Timestamp,
) -> (Case<'a>, Option<NaiveDate>) {
    let calendar = Calendar(case.plan.timezone);
    let own = case.plan.incidents.iter().filter(|it| it.check.eq_ignore_ascii_case(id));
    let ends: Vec<_> =
        own.filter(|it| calendar.instant(it.from) < until).map(|it| end_of(it, calendar)).collect();
    let first_whole_day = |end| calendar.first_whole_day_from(end);
    if let Some(&end) = ends.iter().filter(|&&end| end < until).max() {
        case.since = case.since.max(end);
        case.restart = case.restart.max(Some(first_whole_day(end)));
        case.window.from = case.window.from.max(first_whole_day(end)).min(case.today());
    }
    // A gap in the telemetry is not known to be clean.
    let gaps = telemetry::gaps(case.evidence, case.today());
    let clean = ends.into_iter().max().and_then(|end| {
        let mut days = first_whole_day(end).iter_days().filter(|day| !gaps.contains(day));
        days.nth(CLEAN_DAYS - 1)?.succ_opt()
    });
    (case, clean.filter(|&day| day > case.today()))
}

fn run(id: CheckId, case: &Case, callers: &growth::Callers, check: &mut CheckBuilder) -> Outcome {
    let outcome = match id {
        CheckId::Telemetry => telemetry::check(case, check),
        CheckId::ErrorRate => error_rate::check(case, check),
        CheckId::Curation => curation::check(case, check),
        CheckId::SafetyCoverage => safety_coverage::check(case, check),
        CheckId::Auth => auth::check(case, check),
        CheckId::Evidence => claims::check(case, check),
        CheckId::Growth => growth::check(case, callers, check),
        CheckId::ReadOnly => read_only::check(case, check),
        CheckId::Attribution => attribution::check(case, check),
        CheckId::AuditTrail => audit_trail::check(case, check),
        CheckId::Approval => approval::check(case, check),
        CheckId::WriteControls => write_controls::check(case, check),
        CheckId::Surface => surface::check(case, check),
        CheckId::Apps => apps::check(case, check),
    };
    match case.plan.waiver(id, case.today()) {
        Some(Waiver { author, date, reason, .. }) => {
            check.waive(outcome, format!("Waived by {author} on {}: {reason}", date.0))
        }
        None => outcome,
    }
}

/// What no check may pass without: fresh data, and clean days after an incident.
fn hold_back(id: &str, case: &Case, clean_on: Option<NaiveDate>, mut outcome: Outcome) -> Outcome {
    // `growth` has a window, and a test of staleness, of its own.
    let is_fresh = id == "growth" || case.calls().any(|it| case.is_recent(it.day));
    if outcome.verdict == Verdict::Pass && !is_fresh {
        let reason = "The data is stale or absent: the window's last 3 days have no call.";
        outcome = Outcome::inconclusive(reason, SEND_CALLS);
    }
    match clean_on.filter(|_| outcome.verdict != Verdict::NotApplicable) {
        Some(day) => {
            let reason = format!("After an incident it needs {CLEAN_DAYS} clean days.");
            outcome.and(Outcome::inconclusive_until(day, reason, "Wait for them."))
        }
        None => outcome,
    }
}

impl Snapshot {
    pub async fn gate(&self, request: &GateRequest) -> Result<Gate, QueryError> {
        let end = self.calendar.start_of(request.as_of + Days::new(1));
        let then = self.before(request.until.unwrap_or(end)).await?;
        then.gate_by(self.judged_plan(request)?, request).await
    }

    pub(crate) async fn gate_by(
        &self,
        plan: Plan,
        request: &GateRequest,
    ) -> Result<Gate, QueryError> {
        let today = request.as_of;
        let in_force = plan.stage_on(today);
        let stage = request.stage.unwrap_or(in_force);
        let [of_stage, chosen] = choose(&plan, stage, &request.checks)?;
        let (began, window) = (stage_began(&plan, today), Window::on(&plan, today));
        let end_of_today = self.calendar.start_of(today + Days::new(1));
        let (since, until) =
            (self.calendar.start_of(window.from), request.until.unwrap_or(end_of_today));

        if let Some(end) = self.calls_expired_before().filter(|&end| since < end) {
            let reason = format!(
                "the gate's window starts on {}, and the calls before {} have expired",
                window.from,
                end.utc_day()
            );
            return Err(QueryError::Unanswerable(reason));
        }
        let restart = plan.stage_started.get(&Stage::FIRST).map(|date| date.0);
        let stored_from =
            self.calls_expired_before().map(|it| self.calendar.first_whole_day_from(it));
        let earliest = restart.max(stored_from).max(began);
        let sessions = match chosen.iter().any(|id| id == "error_rate") {
            true => Sessions::gather(self, &plan, window, earliest).await?,
            false => Sessions::default(),
        };
        let longest = sessions.lengthen(window, earliest, plan.thresholds.error_rate);
        let evidence = &Evidence::gather(self, &plan, longest, sessions, until).await?;
        let judged = self.select(Filter {
            from: Some(since.min(until)),
            to: Some(until),
            ..Filter::of_plan(&plan)
        })?;
        let cuts: Vec<_> = plan.incidents.iter().map(|it| end_of(it, self.calendar)).collect();
        let facts = &Facts::gather(&judged, &plan, &cuts).await?;
        let newest_span = match judged.newest().await? {
            None => judged.during(None, Some(until))?.newest().await?,
            newest => newest,
        };
        let whole_case = Case {
            evidence,
            facts,
            plan: &plan,
            project: &self.project,
            window,
            since,
            restart,
            stored_from,
            stage_began: began,
        };
        let callers = match chosen.iter().find(|id| *id == "growth") {
            Some(id) => {
                let cases = [whole_case, after_incidents(whole_case, id, end_of_today).0];
                growth::Callers::gather(&judged, cases).await?
            }
            None => growth::Callers::default(),
        };

        let mut checks = Vec::new();
        for id in &chosen {
            let (case, clean_on) = after_incidents(whole_case, id, end_of_today);
            let mut check = CheckBuilder::new(id, &case);
            let outcome = match plan.checks.iter().find(|own| own.id == *id) {
                Some(own) => {
                    let [from, to] =
                        [case.window.from, today].map(|day| Some(self.calendar.start_of(day)));
                    let filter = Filter { from, to, ..Filter::of_plan(&plan) };
                    let outcome = own::check(self, own, filter, &mut check).await?;
                    let stale = evidence.staleness(case.window, |_| true);
                    let stale = stale.map(|it| {
                        Outcome::inconclusive_until(today + Days::new(1), it, SEND_CALLS)
                    });
                    stale.into_iter().fold(outcome, Outcome::and)
                }
                None => {
                    let built_in = id.parse().expect("`choose` gives only the ids of checks");
                    let outcome = run(built_in, &case, &callers, &mut check);
                    if case.since > since {
                        let whole = run(
                            built_in,
                            &whole_case,
                            &callers,
                            &mut CheckBuilder::new(id, &whole_case),
                        );
                        let is_hidden =
                            whole.verdict == Verdict::Fail && outcome.verdict != Verdict::Fail;
                        let hidden =
                            format!("Without the incident it would fail: {}", whole.reason);
                        check.warnings.extend(is_hidden.then_some(hidden));
                    }
                    outcome
                }
            };
            let outcome = hold_back(id, &case, clean_on, outcome);
            checks.push(check.finish(outcome, &case, newest_span, request.now.min(end_of_today)));
        }
        checks
            .iter_mut()
            .take(1)
            .for_each(|first| first.warnings.extend(evidence.elsewhere.clone()));

        let not_checked: Vec<_> = of_stage.into_iter().filter(|id| !chosen.contains(id)).collect();
        let verdict = checks.iter().map(|it| it.verdict).max().unwrap_or(Verdict::NotApplicable);
        let recommendation = match verdict {
            _ if !not_checked.is_empty() => Recommendation::Hold,
            Verdict::Pass if stage.number() == 3 => Recommendation::Maintain,
            Verdict::Pass => Recommendation::Advance,
            _ if plan.procurement.is_none() && growth::has_stalled(&whole_case) => {
                Recommendation::Park
            }
            _ => Recommendation::Hold,
        };
        let Plan { server, environments, timezone, hash, .. } = plan;
        let server = Some(server).filter(|server| !server.is_empty());
        Ok(Gate {
            server,
            environments,
            stage,
            stage_in_force: in_force,
            verdict,
            recommendation,
            window,
            timezone,
            plan_hash: Some(hash).filter(|hash| !hash.is_empty()),
            checks,
            not_checked,
        })
    }

    pub(crate) fn judged_plan(&self, request: &GateRequest) -> Result<Plan, QueryError> {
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
        plan.dashboard_url = plan.dashboard_url.or_else(|| self.site_url.clone());
        if let Some(environment) = &request.environment {
            plan.environments = vec![environment.clone()];
        }
        Ok(plan)
    }
}
