//! `approval`: no tool that needs approval ran without it, and asking seldom breaks.

use itertools::Itertools;
use uptake_schemas::{Approval, ServerOutcome, Tool};

use super::case::names;
use super::facts::Activity;
use super::safety::{RECORD_INCIDENT, sum};
use super::{Case, CheckBuilder, Outcome};
use crate::{count, exact_percent, percent, plural};

fn seems_to_have_written(call: &&Activity) -> bool {
    call.writes() && !call.dry_run && call.server_outcome == ServerOutcome::Succeeded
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

    // The user said no, or gave no answer, and the call returned success.
    let (ignored, unproven): (Vec<&Activity>, Vec<_>) = (asked.iter().copied())
        .filter(|it| it.approval != Some(Approval::Approved) && seems_to_have_written(it))
        .partition(|it| it.sent_write);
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
            "{} that the user did not approve sent a request that changes something, and returned success: {tools}.",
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
    doubt_success_without_approval(case, check, unproven);
    case.doubt_blind_spots(check);
    check.pass_unless_problems(match case.plan.asks_for_approval() {
        true => format!("No write ran without the approval that it needs, and {broke}."),
        false => "No tool in the plan needs approval.".into(),
    })
}

/// These calls returned success without the user's approval, and no span shows whether they wrote.
fn doubt_success_without_approval(case: &Case, check: &mut CheckBuilder, calls: Vec<&Activity>) {
    let (declined, unanswered): (Vec<_>, Vec<_>) =
        calls.into_iter().partition(|it| it.approval == Some(Approval::Declined));
    let statement_for = |tool: &str| {
        let is_in_name = |letter: char| letter.is_alphanumeric() || "_-./".contains(letter);
        case.plan.statements_on(&check.id, case.today()).find(|statement| {
            statement
                .text
                .split(|letter| !is_in_name(letter))
                .any(|word| word.trim_end_matches('.') == tool)
        })
    };
    let statements = declined
        .iter()
        .filter_map(|it| statement_for(it.name()))
        .unique_by(|it| &it.text)
        .collect_vec();
    let declined =
        declined.into_iter().filter(|it| statement_for(it.name()).is_none()).collect_vec();
    statements.into_iter().for_each(|statement| check.rest_on(statement));

    if !check.has_failed() && !(declined.is_empty() && unanswered.is_empty()) {
        case.show(
            check,
            declined.iter().chain(&unanswered).map(|it| (it.day, &it.tool, &it.trace_id)),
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
