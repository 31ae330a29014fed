//! `write_controls`: each write tool has the controls that its tier takes.

use uptake_schemas::{Safeguard, Tier, Tool};

use super::case::names;
use super::{Basis, Case, CheckBuilder, Outcome};
use crate::plural;

pub(super) fn check(case: &Case, check: &mut CheckBuilder) -> Outcome {
    let writing = || case.plan.tools.iter().filter(|(_, tool)| tool.writes());
    let those =
        |test: fn(&Tool) -> bool| writing().filter(move |(_, it)| test(it)).map(|(name, _)| name);
    let ungated = || {
        those(|it| {
            it.tier == Some(Tier::Contained)
                && !it.has(Safeguard::Approval)
                && !it.has(Safeguard::PolicyGate)
        })
    };
    let always_on = || those(|it| it.tier == Some(Tier::Critical) && !it.off_by_default);
    let all = writing().count() as u64;
    check.basis = Basis::Stated;
    check.count_faults(ungated().chain(always_on()).count() as u64, all);
    if let Some(list) = names(ungated()) {
        check.fail(
            format!("These contained writes have neither approval nor a policy gate: {list}."),
            "Add one of the two.",
        );
    }
    if let Some(list) = names(always_on()) {
        check.fail(
            format!("These critical tools are on by default: {list}."),
            "Switch them off by default.",
        );
    }
    if all == 0 {
        check.doubt("The plan has no write tool.", "Add the write tools to the plan.");
    }
    if let Some(list) = names(those(|it| it.unconfirmed)) {
        check.doubt(
            format!("These tools have no confirmed tier: {list}."),
            "Check each tier, and remove `unconfirmed`.",
        );
    }
    if let Some(list) = names(those(|it| !it.has(Safeguard::ScopedCredentials))) {
        case.require_statement(check, &format!("that credentials are scoped for {list}"));
    }
    check.pass_unless_problems(format!(
        "Each of {} has the controls of its tier, and scoped credentials.",
        plural(all, "write tool")
    ))
}
