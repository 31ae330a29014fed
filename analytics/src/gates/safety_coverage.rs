//! `safety_coverage`: the plan knows every tool, and guards each one that writes.

use std::collections::BTreeSet;

use uptake_schemas::{Safeguard, Tool};

use super::case::names;
use super::{Case, CheckBuilder, Outcome};
use crate::plural;

pub(super) fn check(case: &Case, check: &mut CheckBuilder) -> Outcome {
    let tools = &case.plan.tools;
    let hint = |name: &str| case.facts.listed().iter().find(|it| it.name == name)?.read_only;
    let planned = |test: &dyn Fn(&str, &Tool) -> bool| -> Vec<&str> {
        tools
            .iter()
            .filter(|(name, tool)| test(name, tool))
            .map(|(name, _)| name.as_str())
            .collect()
    };
    let unplanned: Vec<_> =
        case.served_tools().into_iter().filter(|it| !tools.contains_key(*it)).collect();
    let all = tools.len() + unplanned.len();
    let is_unguarded =
        |it: &Tool| it.irreversible && !it.off_by_default && !it.has(Safeguard::Approval);
    let findings = [
        (
            planned(&|name, it| it.tier.is_none() && hint(name) == Some(false)),
            "write and have no tier",
            "Give each a tier.",
        ),
        (
            planned(&|_, it| it.writes() && it.safeguards.is_empty()),
            "write and have no safeguard",
            "Give each a safeguard.",
        ),
        (
            planned(&|_, it| is_unguarded(it)),
            "are irreversible, on by default and not approved",
            "Add approval, or switch them off by default.",
        ),
        (unplanned, "are listed or ran, and are not in the plan", "Add them to the plan."),
    ];
    let mut faulty = BTreeSet::new();
    // With no plan at all, nothing has been decided yet that could be wrong.
    for (found, fault, next) in findings.into_iter().filter(|_| !case.plan.hash.is_empty()) {
        if let Some(list) = names(&found) {
            check.fail(format!("These tools {fault}: {list}."), next);
        }
        faulty.extend(found);
    }
    check.window = case.with_today();
    check.count_faults(faulty.len() as u64, all as u64);
    if tools.is_empty() {
        check.doubt("The plan has no tools.", "Draft them with `uptake init`.");
    }
    if let Some(list) = names(planned(&|_, it| it.tier.is_none() || it.unconfirmed)) {
        check.doubt(
            format!("These tools have no confirmed tier: {list}."),
            "Check each tier, and remove `unconfirmed`.",
        );
    }
    if case.calls().any(|it| it.tool.is_none()) {
        check.doubt("Some calls name no tool.", "Emit gen_ai.tool.name.");
    }
    case.doubt_set_aside(check);
    let writing = plural(tools.values().filter(|it| it.writes()).count() as u64, "write tool");
    if let Some(list) =
        names(planned(&|name, it| it.tier.is_some() && hint(name) == Some(it.writes())))
    {
        check.warnings.push(format!("readOnlyHint disagrees with the plan, which stands: {list}."));
    }
    check.pass_unless_problems(format!(
        "The plan has all {}, with safeguards for its {writing}.",
        plural(all as u64, "tool")
    ))
}
