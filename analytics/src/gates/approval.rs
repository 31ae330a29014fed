//! `approval`: no tool that needs approval ran without it, and asking seldom breaks.

use itertools::Itertools;
use uptake_schemas::{Approval, ServerOutcome, Tool};

use super::case::names;
use super::facts::Activity;
use super::safety::{RECORD_INCIDENT, sum};
use super::{Case, Check, Verdict};
use crate::{count, exact_percent, percent, plural};

fn seems_to_have_written(call: &&Activity) -> bool {
    call.writes() && !call.dry_run && call.server_outcome == ServerOutcome::Succeeded
}

pub(super) fn check(case: &Case, check: &mut Check) {
    let needs = |tool: &str| case.plan.tools.get(tool).is_some_and(Tool::needs_approval);
    let writes = case.writes(check);
    // A call that failed before it could ask did nothing that needed approval.
    let needing = writes
        .iter()
        .copied()
        .filter(|it| needs(it.name()) && it.server_outcome != ServerOutcome::Failed)
        .collect_vec();
    let (unsure, unasked): (Vec<&Activity>, Vec<_>) = (needing.iter())
        .filter(|it| it.approval.is_none_or(|approval| approval == Approval::Unclear))
        .partition(|it| it.approval.is_some() || it.server_outcome == ServerOutcome::Unknown);

    let asked = case.calls().filter(|it| it.approval > Some(Approval::Unclear)).collect_vec();
    let broken = asked
        .iter()
        .copied()
        .filter(|it| matches!(it.approval, Some(Approval::Timeout | Approval::Error)))
        .collect_vec();
    let abandoned = case.facts.unanswered.iter().filter(|it| it.time >= case.since);
    let abandoned =
        abandoned.filter(|it| it.asks_user || it.tool.as_deref().is_some_and(needs)).collect_vec();
    let [requests, failures] = [&asked, &broken].map(|calls| sum(calls) + abandoned.len() as u64);
    let (rate, limit) =
        (failures as f64 / requests.max(1) as f64, case.plan.thresholds.approval_failure_rate);

    let faults = if requests == 0 { &[][..] } else { &unasked };
    case.tell(check, "Writes that need approval a day, and those without it", &needing, faults);
    if let Some(tools) = names(faults.iter().map(|it| it.name())) {
        let reason = format!("{} ran without approval: {tools}.", plural(sum(faults), "write"));
        check.fail(reason, &format!("Make these tools ask first. {RECORD_INCIDENT}"));
    } else {
        check.measure(failures, requests, (requests > 0).then_some(rate), limit);
    }
    let broke = format!(
        "{} ({} of {}) broke or timed out",
        percent(rate, Some(limit)),
        count(failures),
        plural(requests, "request")
    );
    if rate >= limit {
        if check.verdict != Verdict::Fail {
            let calls = broken.iter().map(|it| (it.day, &it.tool, &it.trace_id));
            case.show(
                check,
                calls.chain(abandoned.iter().map(|it| (it.day, &it.tool, &it.trace_id))),
            );
        }
        check.fail(
            format!("{broke}, and the limit is {}.", exact_percent(limit)),
            "Find the clients that cannot answer.",
        );
    }
    if requests == 0 && case.plan.asks_for_approval() {
        check.doubt(
            "No call carries an approval: it is not instrumented, or no tool asks.",
            "Emit uptake.approval.",
        );
    }
    if !unsure.is_empty() {
        let reason = format!("Whether {} had approval is unclear.", plural(sum(&unsure), "write"));
        check
            .doubt(reason, "Emit uptake.approval from the server, as the example middleware does.");
    }
    let failed_open = broken.iter().copied().filter(seems_to_have_written).collect_vec();
    if let Some(tools) = names(failed_open.iter().map(|it| it.name())) {
        if check.verdict != Verdict::Fail {
            case.show(check, failed_open.iter().map(|it| (it.day, &it.tool, &it.trace_id)));
        }
        let calls = plural(sum(&failed_open), "call");
        check.doubt(
            format!("{calls} got no answer from the user, and returned success: {tools}."),
            &format!("See that nothing was written, and return isError then. {RECORD_INCIDENT}"),
        );
    }
    case.doubt_blind_spots(check);
    check.pass(match case.plan.asks_for_approval() {
        true => format!("No write ran without the approval that it needs, and {broke}."),
        false => "No tool in the plan needs approval.".into(),
    });
    let declined = asked.iter().copied().filter(|it| it.approval == Some(Approval::Declined));
    let as_success = sum(&declined.filter(seems_to_have_written).collect_vec());
    if as_success > 0 {
        check.warnings.push(format!(
            "Success was returned after a refusal on {}, taken to have stopped; isError would show it.",
            plural(as_success, "call")
        ));
    }
}
