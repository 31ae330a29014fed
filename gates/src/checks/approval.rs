//! `approval`: no tool that needs approval ran without it, and asking seldom breaks.

use itertools::Itertools;
use uptake_schemas::{Approval, ServerOutcome, Tool, count, exact_percent, percent, plural};

use super::safety::{
    RECORD_INCIDENT, check_blind_spots, record_faults, total_calls, writes_that_ran,
};
use super::{CheckBuilder, CheckContext, Outcome};
use crate::builder::ExampleCall;
use crate::context::name_list;
use crate::inputs::CallGroup;

/// Whether a call may have changed something. A call that failed may have written first, and one
/// that was cut off may have gone on to write.
fn may_have_written(call: &CallGroup) -> bool {
    let is_possible = match call.server_outcome {
        ServerOutcome::Succeeded => true,
        // A request for approval that times out is most often a client that has gone.
        ServerOutcome::Unknown => call.sent_write || call.approval == Some(Approval::Declined),
        ServerOutcome::Failed => call.sent_write,
    };
    call.writes() && !call.dry_run && is_possible
}

pub(super) fn check(context: &CheckContext, check: &mut CheckBuilder) -> Outcome {
    let needs = |tool: &str| context.plan.tools.get(tool).is_some_and(Tool::needs_approval);
    let writes = writes_that_ran(context, check);
    // A call that failed before it could ask did nothing that needed approval.
    let needing = writes
        .iter()
        .copied()
        .filter(|it| needs(it.name()) && it.server_outcome != ServerOutcome::Failed)
        .collect_vec();
    let (unsure, unasked): (Vec<&CallGroup>, Vec<_>) = (needing.iter())
        .filter(|it| it.approval.is_none_or(|approval| approval == Approval::Unclear))
        .partition(|it| it.approval.is_some() || it.server_outcome == ServerOutcome::Unknown);

    let asked = context.calls().filter(|it| it.approval > Some(Approval::Unclear)).collect_vec();
    let broken = asked
        .iter()
        .copied()
        .filter(|it| matches!(it.approval, Some(Approval::Timeout | Approval::Error)))
        .collect_vec();
    let abandoned = context.inputs.unanswered.iter().filter(|it| it.time >= context.since);
    let abandoned = abandoned
        .filter(|it| it.asks_user.unwrap_or_else(|| it.tool.as_deref().is_some_and(needs)))
        .collect_vec();
    let [requests, failures] =
        [&asked, &broken].map(|calls| total_calls(calls) + abandoned.len() as u64);
    let rate = failures as f64 / requests.max(1) as f64;
    let limit = context.plan.thresholds.approval_failure_rate;

    // The user said no, or gave no answer. What a tool sends and then fails on may be its own audit log.
    let (ignored, unproven): (Vec<&CallGroup>, Vec<_>) = (asked.iter().copied())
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
    record_faults(
        context,
        check,
        "Writes that need approval a day, and those without it",
        &judged,
        &faults,
    );
    if faults.is_empty() {
        check.measure(failures, requests, (requests > 0).then_some(rate), limit);
    }
    if let Some(tools) = name_list(unasked.iter().map(|it| it.name())) {
        let reason =
            format!("{} ran without approval: {tools}.", plural(total_calls(&unasked), "write"));
        check.fail(reason, &format!("Make these tools ask first. {RECORD_INCIDENT}"));
    }
    if let Some(tools) = name_list(ignored.iter().map(|it| it.name())) {
        let reason = format!(
            "{} that the user did not approve sent a request that changes something: {tools}.",
            plural(total_calls(&ignored), "call")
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
            let abandoned = abandoned.iter().map(|round| ExampleCall {
                day: round.day,
                tool: &round.tool,
                trace_id: &round.trace_id,
            });
            check.set_examples(context, broken.iter().copied().map_into().chain(abandoned));
        }
        check.fail(
            format!("{broke}, and the limit is {}.", exact_percent(limit)),
            "Find the clients that cannot answer.",
        );
    }
    if requests == 0 && context.plan.asks_for_approval() {
        check.mark_inconclusive(
            "No call carries an approval: it is not instrumented, or no tool asks.",
            "Emit uptake.approval.",
        );
    }
    if !unsure.is_empty() {
        let reason =
            format!("Whether {} had approval is unclear.", plural(total_calls(&unsure), "write"));
        check.mark_inconclusive(
            reason,
            "Emit uptake.approval from the server, as Uptake's middleware does.",
        );
    }
    check_unproven_writes(context, check, unproven);
    check_blind_spots(context, check);
    check.pass_unless_problems(match context.plan.asks_for_approval() {
        true => format!("No write ran without the approval that it needs, and {broke}."),
        false => "No tool in the plan needs approval.".into(),
    })
}

/// Handles the calls that went on without the user's approval, where no span proves that they
/// wrote.
fn check_unproven_writes(context: &CheckContext, check: &mut CheckBuilder, calls: Vec<&CallGroup>) {
    let statement_for = |tool: &str| {
        let is_in_name = |letter: char| letter.is_alphanumeric() || "_-./".contains(letter);
        context.plan.statements_on(&check.id, context.today()).find(|statement| {
            statement
                .text
                .split(|letter| !is_in_name(letter))
                .any(|word| word.trim_end_matches('.') == tool)
        })
    };
    let mut declined = vec![];
    let mut unanswered = vec![];
    let mut failed = vec![];
    let mut cut_off = vec![];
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
    statements.into_iter().unique_by(|it| &it.text).for_each(|it| check.rely_on_statement(it));

    let doubted = [&declined[..], &unanswered, &failed, &cut_off].concat();
    if !check.has_failed() && !doubted.is_empty() {
        check.set_examples(context, doubted.iter().copied());
    }
    if let Some(tools) = name_list(failed.iter().map(|it| it.name())) {
        let calls = plural(total_calls(&failed), "call");
        check.mark_inconclusive(
            format!("{calls} that the user did not approve sent a request that changes something, and then failed: {tools}."),
            "If that request is not the write itself, such as an entry in an audit log, add a statement for \
             approval that says so and names the tool. Otherwise make the tool stop first.",
        );
    }
    if let Some(tools) = name_list(cut_off.iter().map(|it| it.name())) {
        check.mark_inconclusive(
            format!(
                "The user declined {}, and what the server did next is unknown: {tools}.",
                plural(total_calls(&cut_off), "call")
            ),
            &format!("Check that nothing was written. {RECORD_INCIDENT}"),
        );
    }
    if let Some(tools) = name_list(unanswered.iter().map(|it| it.name())) {
        let calls = plural(total_calls(&unanswered), "call");
        check.mark_inconclusive(
            format!("{calls} got no answer from the user, and returned success: {tools}."),
            &format!("Check that nothing was written, and make the tool return isError in that case. {RECORD_INCIDENT}"),
        );
    }
    if let Some(tools) = name_list(declined.iter().map(|it| it.name())) {
        check.mark_inconclusive(
            format!("The user declined {}, which returned success all the same: {tools}.", plural(total_calls(&declined), "call")),
            "If a tool stops and reports a refusal as success, add a statement for approval that says so and \
             names the tool. Otherwise make it stop, and return isError.",
        );
    }
}

#[cfg(test)]
mod tests {
    use uptake_schemas::Approval;

    use crate::Verdict::*;
    use crate::scenario::*;

    fn with_approved_writes() -> Scenario {
        let mut server = Scenario::healthy("");
        let writes = server.add_call(1, WRITE);
        writes.approval = Some(Approval::Approved);
        writes.seen = 49;
        server
    }

    #[test]
    fn a_write_that_never_asked_fails() {
        let mut server = with_approved_writes();
        assert_eq!(server.verdict("approval"), Pass);
        server.add_call(1, WRITE);
        assert_eq!(server.verdict("approval"), Fail);
    }

    #[test]
    fn a_declined_call_that_succeeds_fails_only_if_it_is_seen_to_write() {
        for (sent_write, expected) in [(true, Fail), (false, Inconclusive)] {
            let mut server = with_approved_writes();
            let declined = server.add_call(1, WRITE);
            declined.approval = Some(Approval::Declined);
            declined.sent_write = sent_write;
            assert_eq!(server.verdict("approval"), expected);
        }
    }

    #[test]
    fn one_timeout_in_fifty_requests_is_at_the_limit() {
        let mut server = with_approved_writes();
        let timed_out = server.add_call(1, WRITE);
        timed_out.approval = Some(Approval::Timeout);
        timed_out.server_outcome = uptake_schemas::ServerOutcome::Failed;
        let check = server.check("approval");
        assert_eq!((check.verdict, check.observed), (Fail, Some(0.02)));
    }
}
