//! `safety_coverage`: the plan knows every tool, and guards each one that writes.

use std::collections::BTreeSet;

use uptake_schemas::{Safeguard, Tool, plural};

use super::safety::check_doubtful_duplicates;
use super::served_tools::served_tools;
use super::{CheckBuilder, CheckContext, Outcome};
use crate::context::name_list;

pub(super) fn check(context: &CheckContext, check: &mut CheckBuilder) -> Outcome {
    let tools = &context.plan.tools;
    let hint = |name: &str| context.inputs.listed().iter().find(|it| it.name == name)?.read_only;
    let planned = |test: &dyn Fn(&str, &Tool) -> bool| -> Vec<&str> {
        tools
            .iter()
            .filter(|(name, tool)| test(name, tool))
            .map(|(name, _)| name.as_str())
            .collect()
    };
    let unplanned: Vec<_> =
        served_tools(context).into_iter().filter(|it| !tools.contains_key(*it)).collect();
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
            "List each one's safeguards under its [tools.NAME] in the plan.",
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
    for (found, fault, next) in findings.into_iter().filter(|_| !context.plan.hash.is_empty()) {
        if let Some(list) = name_list(&found) {
            check.fail(format!("These tools {fault}: {list}."), next);
        }
        faulty.extend(found);
    }
    check.window = context.with_today();
    check.count_faults(faulty.len() as u64, all as u64);
    if tools.is_empty() {
        check.mark_inconclusive("The plan has no tools.", "Draft them with `uptake init`.");
    }
    if let Some(list) = name_list(planned(&|_, it| it.tier.is_none() || it.unconfirmed)) {
        check.mark_inconclusive(
            format!("These tools have no confirmed tier: {list}."),
            "Check each tier, and remove `unconfirmed`.",
        );
    }
    if context.calls().any(|it| it.tool.is_none()) {
        check.mark_inconclusive("Some calls name no tool.", "Emit gen_ai.tool.name.");
    }
    check_doubtful_duplicates(context, check);
    let writing = plural(tools.values().filter(|it| it.writes()).count() as u64, "write tool");
    if let Some(list) =
        name_list(planned(&|name, it| it.tier.is_some() && hint(name) == Some(it.writes())))
    {
        check.warnings.push(format!("The readOnlyHint of these tools disagrees with their tier, and the plan's tier is used: {list}."));
    }
    check.pass_unless_problems(format!(
        "Every tool is in the plan ({}), and the plan lists a safeguard for every write tool ({writing}).",
        plural(all as u64, "tool")
    ))
}

#[cfg(test)]
mod tests {

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn a_tool_that_ran_must_be_in_the_plan() {
        let mut server = Scenario::healthy("");
        assert_eq!(server.verdict("safety_coverage"), Pass);
        server.add_call(1, "acme_typo").reached_tool = false;
        assert_eq!(server.verdict("safety_coverage"), Pass);
        server.add_call(1, "acme_delete_invoice");
        assert_eq!(server.verdict("safety_coverage"), Fail);
    }

    #[test]
    fn a_write_tool_needs_a_safeguard_and_every_tier_needs_confirming() {
        let verdict = |tool| {
            Scenario::healthy(&format!("tools.acme_add_note = {tool}")).verdict("safety_coverage")
        };
        assert_eq!(verdict("{ tier = 'minimal' }"), Fail);
        assert_eq!(verdict("{ tier = 'read_only', unconfirmed = true }"), Inconclusive);
    }
}
