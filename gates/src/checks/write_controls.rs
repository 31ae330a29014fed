//! `write_controls`: each write tool has the controls that its tier requires.

use uptake_schemas::{Safeguard, Tier, Tool, plural};

use super::{CheckBuilder, CheckContext, Outcome};
use crate::check::Basis;
use crate::context::name_list;

pub(super) fn check(context: &CheckContext, check: &mut CheckBuilder) -> Outcome {
    let writing = || context.plan.tools.iter().filter(|(_, tool)| tool.writes());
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
    if let Some(list) = name_list(ungated()) {
        check.fail(
            format!("These contained writes have neither approval nor a policy gate: {list}."),
            "Add one of the two.",
        );
    }
    if let Some(list) = name_list(always_on()) {
        check.fail(
            format!("These critical tools are on by default: {list}."),
            "Switch them off by default.",
        );
    }
    if all == 0 {
        check.mark_inconclusive("The plan has no write tool.", "Add the write tools to the plan.");
    }
    if let Some(list) = name_list(those(|it| it.unconfirmed)) {
        check.mark_inconclusive(
            format!("These tools have no confirmed tier: {list}."),
            "Check each tier, and remove `unconfirmed`.",
        );
    }
    if let Some(list) = name_list(those(|it| !it.has(Safeguard::ScopedCredentials))) {
        check.require_statement(context, &format!("that credentials are scoped for {list}"));
    }
    check.pass_unless_problems(format!(
        "Every write tool has the controls that its tier requires, and scoped credentials ({}).",
        plural(all, "write tool")
    ))
}

#[cfg(test)]
mod tests {

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn each_tier_needs_its_controls() {
        let verdict = |tool| {
            Scenario::healthy(&format!("tools.acme_void_invoice = {{ {tool} }}"))
                .verdict("write_controls")
        };
        assert_eq!(verdict("tier = 'contained', safeguards = ['scoped_credentials']"), Fail);
        assert_eq!(verdict("tier = 'critical', safeguards = ['scoped_credentials']"), Fail);
        assert_eq!(
            verdict(
                "tier = 'critical', safeguards = ['scoped_credentials'], off_by_default = true"
            ),
            Pass
        );
        assert_eq!(verdict("tier = 'contained', safeguards = ['policy_gate']"), Inconclusive);
    }
}
