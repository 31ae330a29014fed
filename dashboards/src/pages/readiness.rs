//! The gate, its history, and the links to the report.

use itertools::Itertools;
use uptake_analytics::evaluate_gate;
use uptake_gates::{Check, Gate, GateRequest, Verdict};
use uptake_query::QueryError;
use uptake_schemas::{CheckId, count};
use uptake_store::GateRun;

use crate::view::Unit::{self, Advice, Id, Prose, State, Text};
use crate::view::{Field, Page, PageRequest, QueryParams, Table, View, field};

/// As of the end of the range, if the URL gives one.
fn gate_request(request: &PageRequest) -> GateRequest {
    let end = request
        .params
        .get("to")
        .and(request.filter.to)
        .map(|to| request.snapshot.calendar.day_of(to));
    GateRequest {
        as_of: end.map_or(request.today(), |end| end.min(request.today())),
        now: request.now,
        server: request.filter.server.clone(),
        environment: request.filter.environment.clone(),
        ..GateRequest::default()
    }
}

pub(super) async fn gate(request: &PageRequest<'_>) -> Result<Result<Gate, String>, QueryError> {
    match evaluate_gate(request.snapshot, &gate_request(request)).await {
        Err(QueryError::InvalidRequest(reason)) => Ok(Err(reason)),
        other => other.map(Ok),
    }
}

/// The filters that leave the calls which the gate saw, as far as a URL can say them.
fn judged(gate: &Gate) -> QueryParams {
    let server = QueryParams::default().with("server", gate.server.as_deref().unwrap_or_default());
    match &gate.environments[..] {
        [only] => server.with("environment", &format!("={only}")),
        _ => server,
    }
}

fn checks_table(gate: Option<&Gate>) -> Table<Check> {
    let next = |check: &Check| {
        let earliest =
            check.earliest_pass.map(|day| format!("It could pass on {day} at the earliest."));
        check.next.iter().cloned().chain(earliest).collect_vec()
    };
    let warnings = |check: &Check| {
        let left_out = check
            .excluded
            .iter()
            .map(|(what, number)| format!("Left out: {what} ({}).", count(*number)));
        check.warnings.iter().cloned().chain(left_out).collect_vec()
    };
    let example = |check: &Check| {
        Some(format!("A counter-example from {}", check.counter_examples.first()?.day))
    };
    let example_trace = |check: &Check| Some(check.counter_examples.first()?.trace_id.clone());
    let example_day = |check: &Check| Some(check.counter_examples.first()?.day);
    let excludes_test =
        |check: &Check| matches!(check.id.parse(), Ok(CheckId::ErrorRate | CheckId::Growth));
    Table::new("checks", "Checks", gate.iter().flat_map(|gate| gate.checks.clone()))
        .columns([
            Unit::Check.of(Field::new("check", |check: &Check| check.id.clone()), "Check"),
            Text.of(field!(Check.basis), "Basis").below(),
            State.of(field!(Check.verdict), "Verdict"),
            Prose.of(field!(Check.reason), "Why"),
            Advice.of(Field::new("next", next), "Next").below(),
            Advice.of(Field::new("warnings", warnings), "Warnings").below(),
            Text.of(Field::new("example", example), "Counter-example")
                .link_to_trace(
                    Field::new("trace_id", example_trace),
                    Field::new("day", example_day),
                )
                .below(),
            Text.of(
                Field::new("window", |check: &Check| format!("from {}", check.window.from)),
                "Calls",
            )
            .link_to(Page::Calls),
        ])
        .rows_are_about([
            Field::new("from", |check: &Check| check.window.from),
            Field::new("to", |check: &Check| check.window.to),
            Field::new("exclude_test", excludes_test),
        ])
        .link_within(gate.map(judged).unwrap_or_default())
        .wide()
        .showing(100)
}

fn history_table(history: &[GateRun]) -> Table<GateRun> {
    let checks_with = |name, wanted: Verdict| {
        Field::new(name, move |run: &GateRun| {
            let found = run.checks.iter().filter(|(_, verdict)| **verdict == wanted.to_string());
            found.map(|(id, _)| id.clone()).collect_vec()
        })
    };
    Table::new("history", "History", history.iter().rev().cloned())
        .columns([
            Text.of(field!(GateRun.date), "Date").link_to(Page::Readiness).link_by("to", field!(GateRun.date)),
            Text.of(field!(GateRun.stage), "Stage"),
            State.of(field!(GateRun.verdict), "Verdict"),
            Text.of(field!(GateRun.recommendation), "Recommendation"),
            Unit::Check.of(checks_with("failed", Verdict::Fail), "Failed"),
            Unit::Check.of(checks_with("inconclusive", Verdict::Inconclusive), "Inconclusive"),
            Id.of(field!(GateRun.plan_hash), "Plan"),
        ])
        .about("Each row is the verdict as it was given on that day. Choose a date to judge that day again, with today's data and plan.")
        .if_empty("No verdict is recorded yet. Once the project has a plan, Uptake records one each day while it runs.")
        .wide()
        .showing(30)
}

/// The text and URL of each link that downloads the report.
fn report_links(request: &PageRequest) -> Vec<(&'static str, String)> {
    let GateRequest { as_of, server, environment, .. } = gate_request(request);
    let mut params = QueryParams::default().with("as_of", &as_of.to_string());
    for (name, value) in [("server", server), ("environment", environment)] {
        if let Some(value) = value {
            params = params.with(name, &value);
        }
    }
    let url = |format| {
        request.link_to_api("report", &params.with("format", format).with("download", "true"))
    };
    vec![("Download the report", url("html")), ("As Markdown", url("md")), ("As JSON", url("json"))]
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let gate = gate(request).await?;
    let mut view = View::new("Readiness");
    let lead = "The gate is the list of checks that must pass before the next rollout stage. To see an earlier \
                verdict, open Filter and choose a date under Before.";
    view.lead = Some(lead.into());
    if request.snapshot.plan.is_none() {
        let note = "There is no plan, so this is the stage 1 gate with the default limits, and no history is kept. \
                    To draft a plan, run `uptake init`.";
        view.notes.push(note.into());
    }
    view.add(checks_table(gate.as_ref().ok()));
    view.add(history_table(&request.snapshot.metadata.gate_history));
    if gate.is_ok() {
        view.links = report_links(request);
    }
    Ok(View { gate: Some(gate), ..view })
}
