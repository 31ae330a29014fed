//! The gate, its history, and the report.

use itertools::Itertools;
use serde_json::json;
use uptake_analytics::{QueryError, Record, record};
use uptake_gates::{Check, Gate, GateRequest};
use uptake_schemas::count;

use super::{Page, Viewed};
use crate::view::Unit::*;
use crate::view::{PageRequest, QueryParams, Table, View};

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
    match request.snapshot.gate(&gate_request(request)).await {
        Err(QueryError::InvalidRequest(reason)) => Ok(Err(reason)),
        other => other.map(Ok),
    }
}

fn row(check: &Check) -> Record {
    let earliest =
        check.earliest_pass.map(|day| format!("It could pass on {day} at the earliest."));
    let left_out = check
        .excluded
        .iter()
        .map(|(what, number)| format!("Left out: {what} ({}).", count(*number)));
    let example = check.counter_examples.first();
    record(json!({
        "check": check.id, "basis": check.basis, "verdict": check.verdict, "reason": check.reason,
        "next": check.next.iter().chain(&earliest).collect_vec(),
        "warnings": check.warnings.iter().cloned().chain(left_out).collect_vec(),
        "example": example.map(|it| format!("A counter-example from {}", it.day)),
        "trace_id": example.map(|it| &it.trace_id),
        "exclude_test": matches!(&*check.id, "error_rate" | "growth"),
        "window": format!("from {}", check.window.from), "from": check.window.from, "to": check.window.to,
    }))
}

/// The filters that leave the calls which the gate saw, as far as a URL can say them.
fn judged(gate: &Gate) -> QueryParams {
    let server = QueryParams::default().with("server", gate.server.as_deref().unwrap_or_default());
    match &gate.environments[..] {
        [only] => server.with("environment", &format!("={only}")),
        _ => server,
    }
}

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let (mut view, gate) = (View::new("Readiness"), gate(request).await?);
    view.lead = Some("A gate judges its own window. Of the filters it takes the server, the environment, and Before as its date.".into());
    if request.snapshot.plan.is_none() {
        view.notes.push("There is no plan, so this is stage 1 with the default limits, and no history is kept. `uptake init` drafts one.".into());
    }
    let checks = Table::new("checks", "Checks", gate.iter().flat_map(|gate| &gate.checks).map(row))
        .columns([
            Id.of("check", "Check"),
            Text.of("basis", "Basis").below(),
            State.of("verdict", "Verdict"),
            Prose.of("reason", "Why"),
            Advice.of("next", "Next").below(),
            Advice.of("warnings", "Warnings").below(),
            Text.of("example", "Counter-example").opens_trace().below(),
            Text.of("window", "Calls").opens(Page::Calls),
        ])
        .scope(&["from", "to", "exclude_test"])
        .within(gate.as_ref().map(judged).unwrap_or_default());
    let runs = request.snapshot.metadata.gate_history.iter().rev().map(|run| {
        let with = |verdict| run.checks.iter().filter(|it| it.1 == verdict).map(|it| it.0).collect_vec();
        json!({
            "date": run.date, "stage": run.stage, "verdict": run.verdict, "recommendation": run.recommendation,
            "failed": with("fail"), "inconclusive": with("inconclusive"), "plan_hash": run.plan_hash,
        })
    });
    let history = Table::new("history", "History", runs)
        .columns([
            Text.of("date", "Date").opens(Page::Readiness).by("to", "date"),
            Text.of("stage", "Stage"),
            State.of("verdict", "Verdict"),
            Text.of("recommendation", "Recommendation"),
            Names.of("failed", "Failed"),
            Names.of("inconclusive", "Inconclusive"),
            Id.of("plan_hash", "Plan"),
        ])
        .about("The plan's gate as it was judged at the time. A date judges that day again, with today's data and plan.")
        .if_empty("With a plan, the gate is judged each day while the server runs.");
    view.tables = vec![checks.wide().showing(100), history.wide().showing(30)];

    if gate.is_ok() {
        let GateRequest { as_of, server, environment, .. } = gate_request(request);
        let chosen =
            [("as_of", Some(as_of.to_string())), ("server", server), ("environment", environment)];
        let params = chosen.iter().fold(QueryParams::default(), |params, (name, value)| {
            value.as_ref().map_or(params.clone(), |value| params.with(name, value))
        });
        let link = |(text, format)| {
            let query = params.with("format", format).with("download", "true").query();
            (
                text,
                format!(
                    "{}/api/v1/projects/{}/report{query}",
                    request.frame.root, request.snapshot.project
                ),
            )
        };
        view.links = [("Download the report", "html"), ("As Markdown", "md"), ("As JSON", "json")]
            .map(link)
            .into();
    }
    Ok(View { gate: Some(gate), ..view })
}
