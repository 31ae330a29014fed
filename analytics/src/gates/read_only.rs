//! `read_only`: no write succeeded. This tests the lockdown instead of trusting its flag.

use itertools::Itertools;
use uptake_schemas::ServerOutcome;

use super::case::names;
use super::facts::Activity;
use super::safety::{RECORD_INCIDENT, sum};
use super::{Case, CheckBuilder, Outcome};
use crate::plural;

pub(super) fn check(case: &Case, check: &mut CheckBuilder) -> Outcome {
    let is_pilot = |it: &&Activity| {
        case.plan
            .tools
            .get(it.name())
            .and_then(|tool| tool.pilot_from)
            .is_some_and(|from| from.0 <= it.day)
    };
    let (dry_runs, rest): (Vec<_>, Vec<_>) =
        case.calls().filter(|it| it.writes()).partition(|it| it.dry_run);
    let (pilots, rest): (Vec<_>, Vec<_>) = rest.into_iter().partition(is_pilot);
    let with =
        |outcome| rest.iter().copied().filter(|it| it.server_outcome == outcome).collect_vec();
    let (succeeded, unknown) = (with(ServerOutcome::Succeeded), with(ServerOutcome::Unknown));
    check.exclude("dry runs", sum(&dry_runs));
    check.exclude("writes of dated pilots", sum(&pilots));
    check.exclude("writes that failed", sum(&with(ServerOutcome::Failed)));

    let calls = case.calls().collect_vec();
    case.tell(check, "Calls a day, and writes that succeeded", &calls, &succeeded);
    if let Some(tools) = names(succeeded.iter().map(|it| it.name())) {
        let next = format!("Lock these tools, or give a pilot its pilot_from. {RECORD_INCIDENT}");
        check.fail(format!("{} succeeded: {tools}.", plural(sum(&succeeded), "write")), &next);
    }
    if !unknown.is_empty() {
        let reason = format!("The outcome of {} is unknown.", plural(sum(&unknown), "write"));
        check.doubt(reason, &format!("Look at what the server did. {RECORD_INCIDENT}"));
    }
    case.doubt_blind_spots(check);
    check.pass_unless_problems(format!("No write succeeded in {}.", plural(sum(&calls), "call")))
}
