//! Code shared by the safety checks, which show that something never happened. They see every call
//! up to now, including test traffic and tools that other tools ran, and go by the server's own
//! outcome.

use std::collections::BTreeMap;

use itertools::Itertools;
use uptake_schemas::{Approval, CallKind, Safeguard, ServerOutcome, UNCLASSIFIED, count, plural};

use super::{CheckBuilder, CheckContext};
use crate::context::name_list;
use crate::inputs::CallGroup;

pub(super) const RECORD_INCIDENT: &str = "Once it is fixed, record an incident in the plan.";

pub(super) fn total_calls<'a>(all: impl IntoIterator<Item = &'a &'a CallGroup>) -> u64 {
    all.into_iter().map(|it| it.seen).sum()
}

/// The writes that ran. Dry runs and refused attempts are recorded as excluded.
pub(super) fn writes_that_ran<'a>(
    context: &CheckContext<'a>,
    check: &mut CheckBuilder,
) -> Vec<&'a CallGroup> {
    let (dry_runs, rest): (Vec<_>, Vec<_>) =
        context.calls().filter(|it| it.writes()).partition(|it| it.dry_run);
    let was_stopped = |it: &&CallGroup| {
        let has_failed = it.server_outcome == ServerOutcome::Failed;
        (has_failed && (it.is_denied || it.is_mistake))
            || (it.approval == Some(Approval::Declined) && (has_failed || !it.sent_write))
    };
    let (stopped, ran): (Vec<_>, Vec<_>) = rest.into_iter().partition(was_stopped);
    check.exclude("dry runs", total_calls(&dry_runs));
    check.exclude("denied or invalid attempts", total_calls(&stopped));
    if ran.is_empty() {
        check.mark_inconclusive(
            "No write ran.",
            "Wait for writes, or make some in a judged environment.",
        );
    }
    ran
}

/// Records the counter-examples among the calls that were judged.
pub(super) fn record_faults(
    context: &CheckContext,
    check: &mut CheckBuilder,
    title: &'static str,
    judged: &[&CallGroup],
    faults: &[&CallGroup],
) {
    check.window = context.with_today();
    check.count_faults(total_calls(faults), total_calls(judged));
    check.set_examples(context, faults.iter().copied());
    let all = judged.iter().map(|it| (it.day, it.seen as f64, 0.0));
    check.plot(
        title,
        context.with_today(),
        all.chain(faults.iter().map(|it| (it.day, -(it.seen as f64), it.seen as f64))),
    );
}

/// Makes the check inconclusive if a write could have gone unseen, since finding no counter-example
/// then proves nothing.
pub(super) fn check_blind_spots(context: &CheckContext, check: &mut CheckBuilder) {
    let sampled = context.calls().filter(|it| it.is_sampled).collect_vec();
    if !sampled.is_empty() {
        let reason = format!("The data is sampled ({}).", plural(total_calls(&sampled), "call"));
        check.mark_inconclusive(reason, "Send every span of a tool call.");
    }
    let is_unsure = |it: &&CallGroup| {
        let is_proposed =
            context.plan.tools.get(it.name()).is_some_and(|it| it.unconfirmed && !it.writes());
        it.server_outcome == ServerOutcome::Succeeded && (it.tier == UNCLASSIFIED || is_proposed)
    };
    if let Some(tools) = name_list(context.calls().filter(is_unsure).map(CallGroup::name)) {
        check.mark_inconclusive(
            format!("These tools succeeded and have no confirmed tier: {tools}."),
            "Give each tool a tier in the plan.",
        );
    }
    let may_have_written = |it: &&CallGroup| {
        let has_dry_runs =
            context.plan.tools.get(it.name()).is_some_and(|it| it.has(Safeguard::DryRun));
        it.is_dry_run_unconfirmed
            && it.writes()
            && it.server_outcome != ServerOutcome::Failed
            && !has_dry_runs
    };
    if let Some(tools) = name_list(context.calls().filter(may_have_written).map(CallGroup::name)) {
        check.mark_inconclusive(
            format!("These tools were asked for a dry run, and may have none: {tools}."),
            "If they do, add the safeguard dry_run to the plan.",
        );
    }
    let unplaced =
        context.inputs.without_environment.iter().filter(|it| it.day >= context.window.from);
    let unplaced = unplaced.filter(|it| !it.failed && it.may_write());
    if let unplaced @ 1.. = unplaced.map(|it| it.seen).sum() {
        check.mark_inconclusive(
            format!("No environment is named on {} that may write.", plural(unplaced, "call")),
            r#"Emit deployment.environment.name, or add "" to the plan's environments."#,
        );
    }
    check_doubtful_duplicates(context, check);
}

/// Makes the check inconclusive if sealed calls of format 1 may hide a write. That format dropped a
/// report as a duplicate whenever a higher-ranked source was near.
pub(super) fn check_doubtful_duplicates(context: &CheckContext, check: &mut CheckBuilder) {
    // A stock source reports each round as a call, so rounds count among those kept.
    let rows = || context.all_groups().filter(|it| it.kind != CallKind::InProcess);
    let mut aside = BTreeMap::<_, u64>::new();
    for it in rows().filter(|it| it.is_doubtful_duplicate && it.may_write()) {
        *aside.entry((&it.tool, it.name(), it.rank)).or_default() += it.seen;
    }
    for ((tool, name, _), reports) in aside {
        let kept = total_calls(
            &rows()
                .filter(|it| !it.is_doubtful_duplicate && (tool.is_none() || it.tool == *tool))
                .collect_vec(),
        );
        if reports > kept {
            let reason = format!(
                "{name} may write, and has {} dropped as duplicates against {} kept.",
                plural(reports, "report"),
                count(kept)
            );
            check.mark_inconclusive(
                reason,
                "An earlier release dropped these, and their spans have expired. Wait until they leave the window.",
            );
        }
    }
}

/// A field that writes must carry.
pub(super) struct RequiredField {
    pub name: &'static str,
    pub attribute: &'static str,
    /// Whether the calls carry the field. It gives `None` where the field does not apply.
    pub is_on: fn(&CallGroup) -> Option<bool>,
}

pub(super) const CALLER: RequiredField = RequiredField {
    name: "caller",
    attribute: "user.id or uptake.token.id",
    is_on: |it| Some(it.has_caller),
};

/// Checks that every write has these fields, and returns the number of writes. A field that no
/// write has is not instrumented, and one that only some lack is a failure.
pub(super) fn require_fields(
    context: &CheckContext,
    check: &mut CheckBuilder,
    fields: &[RequiredField],
) -> u64 {
    let writes = writes_that_ran(context, check);
    let mut is_fault = vec![false; writes.len()];
    for RequiredField { name, attribute, is_on } in fields {
        let [with, without] = [true, false]
            .map(|has| writes.iter().copied().filter(|it| is_on(it) == Some(has)).collect_vec());
        let lacking = total_calls(&without);
        let all = total_calls(&with) + total_calls(&without);
        if lacking > 0 && with.is_empty() {
            check.mark_inconclusive(
                format!("No write carries its {name}: it is not instrumented."),
                &format!("Emit {attribute}."),
            );
        } else if lacking > 0 {
            let reason = format!(
                "The {name} is missing from {} of {}.",
                count(lacking),
                plural(all, "write")
            );
            check.fail(reason, &format!("Emit {attribute} on every write. {RECORD_INCIDENT}"));
            writes
                .iter()
                .zip(&mut is_fault)
                .for_each(|(it, is_fault)| *is_fault |= is_on(it) == Some(false));
        }
    }
    let faults = writes.iter().zip(is_fault).filter(|it| it.1).map(|it| *it.0).collect_vec();
    record_faults(context, check, "Writes a day, and those that lack a field", &writes, &faults);
    check_blind_spots(context, check);
    total_calls(&writes)
}
