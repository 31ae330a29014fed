//! `auth`: a remote server guards its tokens. Probed where possible, otherwise stated.

use chrono::Days;
use itertools::Itertools;
use uptake_schemas::Transport;

use super::{Basis, Case, Check};
use crate::Calendar;

/// A success that is older no longer counts. A failure stands until the next probe.
const PROBE_DAYS: u64 = 90;

pub(super) fn check(case: &Case, check: &mut Check) {
    let is_piped = case.calls().next().is_some() && case.calls().all(|it| it.is_piped);
    if case.plan.hosting.transport.map_or(is_piped, |it| it == Transport::Stdio) {
        return check.skip("The server runs on stdio.");
    }
    let probe =
        case.facts.probe.as_ref().map(|it| (it, Calendar(case.plan.timezone).day_of(it.time)));
    let steps = |passed| {
        probe.iter().flat_map(|(it, _)| &it.steps).filter(move |it| it.passed == Some(passed))
    };
    let [passed, failed] = [true, false].map(|it| steps(it).count() as u64);
    check.count_faults(failed, passed + failed);
    let is_probed = |name: &str| {
        probe.is_some_and(|(_, day)| day + Days::new(PROBE_DAYS) >= case.today())
            && steps(true).any(|it| it.name == name)
    };
    let claims = [
        ("metadata", "publishes protected-resource metadata"),
        ("audience", "checks a token's audience"),
        ("issuer", "checks its issuer"),
        ("passthrough", "passes no bearer token downstream"),
    ];
    let (probed, stated): (Vec<_>, Vec<_>) = claims.iter().partition(|(name, _)| is_probed(name));
    let [probed, stated] = [probed, stated].map(|claims: Vec<&(_, &str)>| match &claims[..] {
        [rest @ .., last] if !rest.is_empty() => {
            format!("{} and {}", rest.iter().map(|it| it.1).join(", "), last.1)
        }
        few => few.iter().map(|it| it.1).join(""),
    });
    case.require_statement(check, &format!("that the server {stated}"));
    match probe {
        Some((_, day)) if failed > 0 => {
            check.basis = Basis::Probed;
            let details = steps(false).map(|it| &it.detail).join(" ");
            check.fail(
                format!("The probe of {day} failed. {details}"),
                "Mend it, and run `uptake auth check` again.",
            );
        }
        Some((_, day)) if !probed.is_empty() => {
            check.basis = Basis::Probed;
            check.pass(format!(
                "The probe of {day} shows that the server {probed}. It is stated that it {stated}."
            ));
        }
        _ => check.pass(format!("It is stated, and not probed, that the server {stated}.")),
    }
}
