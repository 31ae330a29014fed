//! Gathers a gate's inputs from the stored calls. `uptake-gates` judges them.

mod custom;
mod daily_counts;
mod growth;
mod safety;
mod sessions;

use chrono::{Days, Months};
use uptake_gates::{Evaluation, Gate, GateInputs, GateRequest, SessionsByDay};
use uptake_query::{Filter, QueryError, Snapshot};
use uptake_schemas::{CheckId, Plan, Timestamp};
use uptake_store::GateRun;

use crate::coverage::newest_request;
pub use custom::validate_custom_checks;
use daily_counts::History;
pub(crate) use daily_counts::refuse_several_environments;

/// A gate in the short form that its project's history keeps.
pub fn gate_run_of(gate: &Gate) -> GateRun {
    GateRun {
        date: gate.window.to.to_string(),
        stage: gate.stage.number(),
        verdict: gate.verdict.to_string(),
        recommendation: gate.recommendation.to_string(),
        plan_hash: gate.plan_hash.clone().unwrap_or_default(),
        checks: gate
            .checks
            .iter()
            .map(|check| (check.id.clone(), check.verdict.to_string()))
            .collect(),
    }
}

/// The inputs that count calls and sessions.
async fn gather_counts(
    snapshot: &Snapshot,
    evaluation: &Evaluation<'_>,
) -> Result<GateInputs, QueryError> {
    let sessions = async {
        match evaluation.runs(CheckId::ErrorRate) {
            true => sessions::gather(snapshot, evaluation).await,
            false => Ok(SessionsByDay::default()),
        }
    };
    let judges_growth = evaluation.runs(CheckId::Growth);
    let without_caller = async {
        match judges_growth {
            true => growth::calls_without_caller(snapshot, evaluation).await,
            false => Ok(0.0),
        }
    };
    let (history, sessions, calls_without_caller) = futures::try_join!(
        History::read(snapshot, evaluation, evaluation.window),
        sessions,
        without_caller
    )?;
    let mut inputs = GateInputs { sessions, calls_without_caller, ..GateInputs::default() };
    daily_counts::gather(snapshot, evaluation, history, &mut inputs).await?;
    if judges_growth && evaluation.needs_top_risers(&inputs) {
        inputs.top_risers = growth::top_risers(snapshot, evaluation).await?;
    }
    Ok(inputs)
}

/// Runs the queries that an evaluation needs, and no others.
async fn gather_inputs(
    snapshot: &Snapshot,
    evaluation: &Evaluation<'_>,
) -> Result<GateInputs, QueryError> {
    let Evaluation { plan, since, until, .. } = *evaluation;
    let judged = snapshot.select(Filter {
        from: Some(since.min(until)),
        to: Some(until),
        ..Filter::of_plan(plan)
    })?;
    let newest_span = async {
        match newest_request(&judged).await? {
            None => newest_request(&judged.during(None, Some(until))?).await,
            newest => Ok(newest),
        }
    };
    let (of_counts, of_safety, newest_span) = futures::try_join!(
        gather_counts(snapshot, evaluation),
        safety::gather(&judged, evaluation),
        newest_span,
    )?;
    let mut inputs = GateInputs { newest_span, ..of_safety.added_to(of_counts) };
    for (check, window) in evaluation.custom_checks() {
        let value = custom::value_of(snapshot, plan, check, window).await?;
        inputs.custom_values.extend(value.map(|value| (check.id.clone(), value)));
    }
    Ok(inputs)
}

/// Evaluates the gate on the data as it was at the end of the evaluation date.
pub async fn evaluate_gate(snapshot: &Snapshot, request: &GateRequest) -> Result<Gate, QueryError> {
    // The checks visit every day up to the date, so a distant one would take minutes.
    const MAX_YEARS_AHEAD: u32 = 10;
    if request.as_of > Timestamp::now().utc_day() + Months::new(12 * MAX_YEARS_AHEAD) {
        return Err(QueryError::InvalidRequest(format!(
            "{} is more than {MAX_YEARS_AHEAD} years ahead; choose an earlier date",
            request.as_of
        )));
    }
    let end = snapshot.calendar.start_of(request.as_of + Days::new(1));
    let then = snapshot.before(request.until.unwrap_or(end)).await?;
    evaluate_gate_of(&then, &judged_plan(snapshot, request)?, request).await
}

/// Evaluates the gate of this plan, which need not be the snapshot's.
pub(crate) async fn evaluate_gate_of(
    snapshot: &Snapshot,
    plan: &Plan,
    request: &GateRequest,
) -> Result<Gate, QueryError> {
    let evaluation =
        Evaluation::new(plan, &snapshot.project, request, snapshot.calls_expired_before())
            .map_err(|error| QueryError::InvalidRequest(error.to_string()))?;
    Ok(evaluation.judge(&gather_inputs(snapshot, &evaluation).await?))
}

/// The plan for the request's server and environment. Without a plan, it is the default one.
pub(crate) fn judged_plan(snapshot: &Snapshot, request: &GateRequest) -> Result<Plan, QueryError> {
    let is_asked_for = |plan: &Plan| request.server.as_ref().is_none_or(|it| *it == plan.server);
    let mut plan = match (snapshot.plan.clone().filter(is_asked_for), &request.server) {
        (Some(plan), _) => plan,
        (None, Some(server)) => {
            Plan { timezone: snapshot.calendar.0, ..Plan::assumed(server.clone()) }
        }
        (None, None) => match &snapshot.servers()[..] {
            [] => Plan::assumed(String::new()),
            [only] => Plan::assumed(only.clone()),
            several => {
                return Err(QueryError::InvalidRequest(format!(
                    "the data has several servers ({}); name one with `server` in the plan, or \
                     with --server",
                    several.join(", ")
                )));
            }
        },
    };
    plan.dashboard_url = plan.dashboard_url.or_else(|| snapshot.site_url.clone());
    if let Some(environment) = &request.environment {
        plan.environments = vec![environment.clone()];
    }
    Ok(plan)
}
