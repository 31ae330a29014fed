//! `auth`: a remote server guards its tokens. Probed where possible, otherwise stated.

use std::collections::BTreeMap;

use chrono::Days;
use itertools::Itertools;
use uptake_schemas::Transport;

use super::safety::sum;
use super::{Basis, Case, CheckBuilder, Outcome};
use crate::{Calendar, plural};

/// A success that is older no longer counts. A failure stands until its step passes.
const PROBE_DAYS: u64 = 90;

const CLAIMS: [(&str, &str); 4] = [
    ("metadata", "publishes protected-resource metadata"),
    ("audience", "checks a token's audience"),
    ("issuer", "checks its issuer"),
    ("passthrough", "passes no bearer token downstream"),
];

pub(super) fn check(case: &Case, check: &mut CheckBuilder) -> Outcome {
    let (probes, planned) = (&case.facts.probes, case.plan.hosting.transport);
    let networked = sum(&case.calls().filter(|it| it.is_piped == Some(false)).collect_vec());
    let is_piped =
        case.calls().next().is_some() && case.calls().all(|it| it.is_piped == Some(true));
    let is_stdio = planned.map_or(is_piped, |it| it == Transport::Stdio);
    if is_stdio && networked == 0 && probes.is_empty() {
        return Outcome::not_applicable("The server runs on stdio.");
    }
    if is_stdio && networked > 0 {
        let calls = plural(networked, "call");
        let reason = format!("The plan says stdio, but {calls} came over a network.");
        check.doubt(reason, "Correct hosting.transport.");
    }

    // Each step as the last probe that could tell found it.
    let mut steps = BTreeMap::new();
    for probe in probes {
        let day = Calendar(case.plan.timezone).day_of(probe.time);
        let told = probe.steps.iter().filter(|step| step.passed.is_some());
        steps.extend(told.map(|step| (step.name.as_str(), (step, &probe.url, day))));
    }
    let failed = steps.values().filter(|it| it.0.passed == Some(false)).collect_vec();
    check.count_faults(failed.len() as u64, steps.len() as u64);
    let (probed, stated): (Vec<_>, Vec<_>) = CLAIMS.into_iter().partition(|(name, _)| {
        steps.get(name).is_some_and(|&(step, _, day)| {
            step.passed == Some(true) && day + Days::new(PROBE_DAYS) >= case.today()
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
    case.require_statement(check, &format!("that the server {stated}"));
    for (step, url, day) in failed {
        check.basis = Basis::Probed;
        let reason = format!("The probe of {url} on {day} failed. {}", step.detail);
        check.fail(reason, "Mend it, and run `uptake auth check` again in the same way.");
    }
    check.pass_unless_problems(match probed.is_empty() {
        true => format!("It is stated, and not probed, that the server {stated}."),
        false => format!(
            "The probe of {sources} shows that the server {probed}. It is stated that it {stated}."
        ),
    })
}
