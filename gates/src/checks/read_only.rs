//! `read_only`: no write succeeded. This tests the lockdown instead of trusting its flag.

use itertools::Itertools;
use uptake_schemas::{ServerOutcome, plural};

use super::safety::{RECORD_INCIDENT, check_blind_spots, record_faults, total_calls};
use super::{CheckBuilder, CheckContext, Outcome};
use crate::context::name_list;
use crate::inputs::CallGroup;

pub(super) fn check(context: &CheckContext, check: &mut CheckBuilder) -> Outcome {
    let is_pilot = |it: &&CallGroup| {
        context
            .plan
            .tools
            .get(it.name())
            .and_then(|tool| tool.pilot_from)
            .is_some_and(|from| from.0 <= it.day)
    };
    let (dry_runs, rest): (Vec<_>, Vec<_>) =
        context.calls().filter(|it| it.writes()).partition(|it| it.dry_run);
    let (pilots, rest): (Vec<_>, Vec<_>) = rest.into_iter().partition(is_pilot);
    let with =
        |outcome| rest.iter().copied().filter(|it| it.server_outcome == outcome).collect_vec();
    let succeeded = with(ServerOutcome::Succeeded);
    let unknown = with(ServerOutcome::Unknown);
    check.exclude("dry runs", total_calls(&dry_runs));
    check.exclude("writes of dated pilots", total_calls(&pilots));
    check.exclude("writes that failed", total_calls(&with(ServerOutcome::Failed)));

    let calls = context.calls().collect_vec();
    record_faults(context, check, "Calls a day, and writes that succeeded", &calls, &succeeded);
    if let Some(tools) = name_list(succeeded.iter().map(|it| it.name())) {
        let next = format!(
            "To allow a tool as a pilot, add `pilot_from = DATE` under its [tools.NAME] in the plan. Otherwise disable it. {RECORD_INCIDENT}"
        );
        check.fail(
            format!("{} succeeded: {tools}.", plural(total_calls(&succeeded), "write")),
            &next,
        );
    }
    if !unknown.is_empty() {
        let reason =
            format!("The outcome of {} is unknown.", plural(total_calls(&unknown), "write"));
        check.mark_inconclusive(
            reason,
            &format!("Check in the server's logs whether anything was written. {RECORD_INCIDENT}"),
        );
    }
    check_blind_spots(context, check);
    let but_pilots = match total_calls(&pilots) {
        0 => String::new(),
        piloted => {
            format!(", apart from {} of tools that the plan pilots", plural(piloted, "call"))
        }
    };
    check.pass_unless_problems(format!(
        "No write succeeded in {}{but_pilots}.",
        plural(total_calls(&calls), "call")
    ))
}

#[cfg(test)]
mod tests {
    use uptake_schemas::ServerOutcome;

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn one_successful_write_fails_and_is_shown() {
        let mut server = Scenario::healthy("");
        server.add_call(1, WRITE).dry_run = true;
        server.add_call(1, WRITE).server_outcome = ServerOutcome::Failed;
        assert_eq!(server.verdict("read_only"), Pass);
        server.add_call(2, WRITE);
        let check = server.check("read_only");
        assert_eq!((check.verdict, check.counter_examples[0].day), (Fail, days_ago(2)));
    }

    #[test]
    fn a_write_that_could_have_gone_unseen_is_not_a_pass() {
        let mut sampled = Scenario::healthy("");
        sampled.add_call(1, READ).is_sampled = true;
        assert_eq!(sampled.verdict("read_only"), Inconclusive);
        let mut unclassified = Scenario::healthy("");
        unclassified.add_call(1, "acme_sync");
        assert_eq!(unclassified.verdict("read_only"), Inconclusive);
    }
}
