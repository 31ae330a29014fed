//! `approval`: no tool that needs approval ran without it, and asking seldom breaks.

use itertools::Itertools;
use uptake_schemas::{Approval, ServerOutcome, Tool};

use super::case::names;
use super::facts::Activity;
use super::safety::{RECORD_INCIDENT, sum};
use super::{Case, CheckBuilder, Outcome};
use crate::{count, exact_percent, percent, plural};

/// A call that failed may have written first. One that was cut off may have gone on to write.
fn may_have_written(call: &Activity) -> bool {
    let is_possible = match call.server_outcome {
        ServerOutcome::Succeeded => true,
        // A request for approval that times out is most often a client that has gone.
        ServerOutcome::Unknown => call.sent_write || call.approval == Some(Approval::Declined),
        ServerOutcome::Failed => call.sent_write,
    };
    call.writes() && !call.dry_run && is_possible
}

pub(super) fn check(case: &Case, check: &mut CheckBuilder) -> Outcome {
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
    let abandoned = abandoned
        .filter(|it| it.asks_user.unwrap_or_else(|| it.tool.as_deref().is_some_and(needs)))
        .collect_vec();
    let [requests, failures] = [&asked, &broken].map(|calls| sum(calls) + abandoned.len() as u64);
    let (rate, limit) =
        (failures as f64 / requests.max(1) as f64, case.plan.thresholds.approval_failure_rate);

    // The user said no, or gave no answer. What a tool sends and then fails on may be its own audit log.
    let (ignored, unproven): (Vec<&Activity>, Vec<_>) = (asked.iter().copied())
        .filter(|it| it.approval != Some(Approval::Approved) && may_have_written(it))
        .partition(|it| it.sent_write && it.server_outcome != ServerOutcome::Failed);
    let unasked = if requests == 0 { Vec::new() } else { unasked };

    let faults = [&unasked[..], &ignored].concat();
    let judged = needing
        .iter()
        .chain(&ignored)
        .copied()
        .unique_by(|it| std::ptr::from_ref(*it))
        .collect_vec();
    case.tell(check, "Writes that need approval a day, and those without it", &judged, &faults);
    if faults.is_empty() {
        check.measure(failures, requests, (requests > 0).then_some(rate), limit);
    }
    if let Some(tools) = names(unasked.iter().map(|it| it.name())) {
        let reason = format!("{} ran without approval: {tools}.", plural(sum(&unasked), "write"));
        check.fail(reason, &format!("Make these tools ask first. {RECORD_INCIDENT}"));
    }
    if let Some(tools) = names(ignored.iter().map(|it| it.name())) {
        let reason = format!(
            "{} that the user did not approve sent a request that changes something: {tools}.",
            plural(sum(&ignored), "call")
        );
        check.fail(
            reason,
            &format!("Make these tools stop unless the user approves. {RECORD_INCIDENT}"),
        );
    }
    let broke = format!(
        "{} ({} of {}) broke or timed out",
        percent(rate, Some(limit)),
        count(failures),
        plural(requests, "request")
    );
    if rate >= limit {
        if !check.has_failed() {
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
    doubt_unapproved_calls(case, check, unproven);
    case.doubt_blind_spots(check);
    check.pass_unless_problems(match case.plan.asks_for_approval() {
        true => format!("No write ran without the approval that it needs, and {broke}."),
        false => "No tool in the plan needs approval.".into(),
    })
}

/// These calls went on without the user's approval, and no span proves that they wrote.
fn doubt_unapproved_calls(case: &Case, check: &mut CheckBuilder, calls: Vec<&Activity>) {
    let statement_for = |tool: &str| {
        let is_in_name = |letter: char| letter.is_alphanumeric() || "_-./".contains(letter);
        case.plan.statements_on(&check.id, case.today()).find(|statement| {
            statement
                .text
                .split(|letter| !is_in_name(letter))
                .any(|word| word.trim_end_matches('.') == tool)
        })
    };
    let (mut declined, mut unanswered, mut failed, mut cut_off) = (vec![], vec![], vec![], vec![]);
    let mut statements = Vec::new();
    for call in calls {
        match (call.server_outcome, statement_for(call.name())) {
            (ServerOutcome::Unknown, _) => cut_off.push(call),
            (ServerOutcome::Succeeded, _) if call.approval != Some(Approval::Declined) => {
                unanswered.push(call)
            }
            (_, Some(statement)) => statements.push(statement),
            (ServerOutcome::Succeeded, None) => declined.push(call),
            (ServerOutcome::Failed, None) => failed.push(call),
        }
    }
    statements.into_iter().unique_by(|it| &it.text).for_each(|it| check.rest_on(it));

    let doubted = [&declined[..], &unanswered, &failed, &cut_off].concat();
    if !check.has_failed() && !doubted.is_empty() {
        case.show(check, doubted.iter().map(|it| (it.day, &it.tool, &it.trace_id)));
    }
    if let Some(tools) = names(failed.iter().map(|it| it.name())) {
        let calls = plural(sum(&failed), "call");
        check.doubt(
            format!("{calls} that the user did not approve sent a request that changes something, and then failed: {tools}."),
            "If that request is not the write itself, such as an entry in an audit log, add a statement for \
             approval that says so and names the tool. Otherwise make the tool stop first.",
        );
    }
    if let Some(tools) = names(cut_off.iter().map(|it| it.name())) {
        check.doubt(
            format!(
                "The user declined {}, and how the server went on is unknown: {tools}.",
                plural(sum(&cut_off), "call")
            ),
            &format!("See that nothing was written. {RECORD_INCIDENT}"),
        );
    }
    if let Some(tools) = names(unanswered.iter().map(|it| it.name())) {
        let calls = plural(sum(&unanswered), "call");
        check.doubt(
            format!("{calls} got no answer from the user, and returned success: {tools}."),
            &format!("See that nothing was written, and return isError then. {RECORD_INCIDENT}"),
        );
    }
    if let Some(tools) = names(declined.iter().map(|it| it.name())) {
        check.doubt(
            format!("The user declined {}, which returned success all the same: {tools}.", plural(sum(&declined), "call")),
            "If a tool stops and reports a refusal as success, add a statement for approval that says so and \
             names the tool. Otherwise make it stop, and return isError.",
        );
    }
}
