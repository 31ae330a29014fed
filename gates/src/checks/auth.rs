//! `auth`: a remote server guards its tokens. Probed where possible, otherwise stated.

use std::collections::BTreeMap;

use chrono::Days;
use itertools::Itertools;
use uptake_schemas::{Transport, plural};

use super::safety::total_calls;
use super::{CheckBuilder, CheckContext, Outcome};
use crate::check::Basis;

/// For how many days a successful probe counts. A failure stands until a later probe passes that
/// step.
const PROBE_DAYS: u64 = 90;

const CLAIMS: [(&str, &str); 4] = [
    ("metadata", "publishes protected-resource metadata"),
    ("audience", "checks a token's audience"),
    ("issuer", "checks its issuer"),
    ("passthrough", "passes no bearer token downstream"),
];

pub(super) fn check(context: &CheckContext, check: &mut CheckBuilder) -> Outcome {
    let probes = &context.inputs.probes;
    let planned = context.plan.hosting.transport;
    let networked =
        total_calls(&context.calls().filter(|it| it.is_piped == Some(false)).collect_vec());
    let is_piped =
        context.calls().next().is_some() && context.calls().all(|it| it.is_piped == Some(true));
    let is_stdio = planned.map_or(is_piped, |it| it == Transport::Stdio);
    if is_stdio && networked == 0 && probes.is_empty() {
        return Outcome::not_applicable("The server runs on stdio.");
    }
    if is_stdio && networked > 0 {
        let calls = plural(networked, "call");
        let reason = format!("The plan says stdio, but {calls} came over a network.");
        check.mark_inconclusive(reason, "Correct hosting.transport.");
    }

    // Each step as the last probe that could tell found it.
    let mut steps = BTreeMap::new();
    for probe in probes {
        let day = context.calendar().day_of(probe.time);
        let told = probe.steps.iter().filter(|step| step.passed.is_some());
        steps.extend(told.map(|step| (step.name.as_str(), (step, &probe.url, day))));
    }
    let failed = steps.values().filter(|it| it.0.passed == Some(false)).collect_vec();
    check.count_faults(failed.len() as u64, steps.len() as u64);
    let (probed, stated): (Vec<_>, Vec<_>) = CLAIMS.into_iter().partition(|(name, _)| {
        steps.get(name).is_some_and(|&(step, _, day)| {
            step.passed == Some(true) && day + Days::new(PROBE_DAYS) >= context.today()
        })
    });
    let sources = probed.iter().map(|(name, _)| format!("{} on {}", steps[name].1, steps[name].2));
    let sources = sources.unique().join(" and ");
    let [probed, stated] = [probed, stated].map(|claims: Vec<(_, &str)>| match &claims[..] {
        [rest @ .., last] if !rest.is_empty() => {
            format!("{} and {}", rest.iter().map(|it| it.1).join(", "), last.1)
        }
        few => few.iter().map(|it| it.1).join(""),
    });
    check.require_statement(context, &format!("that the server {stated}"));
    for (step, url, day) in failed {
        check.basis = Basis::Probed;
        let reason = format!("The probe of {url} on {day} failed. {}", step.detail);
        check.fail(reason, "Fix that, and run `uptake auth check` again in the same way.");
    }
    check.pass_unless_problems(match probed.is_empty() {
        true => format!("The plan states, and no probe has confirmed, that the server {stated}."),
        false => format!(
            "The probe of {sources} shows that the server {probed}. The plan states that it {stated}."
        ),
    })
}

#[cfg(test)]
mod tests {
    use uptake_schemas::{Probe, ProbeStep};

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn a_remote_server_needs_a_statement_and_one_on_stdio_does_not() {
        let mut server = Scenario::healthy("");
        assert_eq!(server.verdict("auth"), Inconclusive);
        server.inputs.call_groups.iter_mut().for_each(|calls| calls.is_piped = Some(true));
        assert_eq!(server.verdict("auth"), NotApplicable);
    }

    #[test]
    fn a_failed_probe_overrules_a_statement_until_its_step_passes() {
        let mut server = Scenario::healthy(&statement("auth", "Tokens are checked."));
        for (passed, expected) in [(Some(false), Fail), (None, Fail), (Some(true), Pass)] {
            let steps = vec![ProbeStep { name: "audience".into(), passed, detail: String::new() }];
            server.inputs.probes.push(Probe {
                time: start_of(days_ago(1)),
                server: None,
                url: "https://acme.example/mcp".into(),
                steps,
            });
            assert_eq!(server.verdict("auth"), expected);
        }
    }
}
