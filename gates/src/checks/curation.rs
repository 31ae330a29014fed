//! `curation`: a small set of tools, named service prefix first, then verb.

use std::collections::BTreeSet;

use itertools::Itertools;
use uptake_schemas::{Thresholds, plural};

use super::served_tools::{planned_name, served_names, served_tools};
use super::{CheckBuilder, CheckContext, Outcome};
use crate::check::Basis;
use crate::context::name_list;

const VERBS: &str = include_str!("verbs.txt");

pub(super) fn check(context: &CheckContext, check: &mut CheckBuilder) -> Outcome {
    let plan = context.plan;
    let defaults = Thresholds::default();
    let served = served_names(context);
    let mut tools = served_tools(context);
    // An old name may stay beside the new one, so that its clients keep working.
    let is_current = |name: &&str| {
        planned_name(context, name) == *name || !served.contains(planned_name(context, name))
    };
    let mut judged: BTreeSet<_> = served.iter().copied().filter(is_current).collect();
    // Without a listing, only the plan knows of the tools that nobody called.
    let planned = plan
        .tools
        .iter()
        .filter(|(_, it)| it.deprecated.is_none() && context.inputs.listings.is_empty());
    let unseen =
        planned.map(|(name, _)| name.as_str()).filter(|name| !tools.contains(name)).collect_vec();
    tools.extend(&unseen);
    judged.extend(&unseen);
    if let Some(list) = name_list(unseen) {
        check.basis = Basis::Stated;
        check.warnings.push(format!(
            "No tool listing has been seen, so these names come only from the plan: {list}."
        ));
    }
    let Thresholds { min_tools: fewest, max_tools: most, .. } = plan.thresholds;
    let counted = plural(tools.len() as u64, "tool");

    let is_verb = |word: &str| {
        VERBS
            .split_whitespace()
            .chain(plan.curation.verbs.iter().map(String::as_str))
            .any(|it| it == word)
    };
    let before_verb = |name: &'_ str| {
        name.split('_').skip(1).position(is_verb).map(|it| name.split('_').take(it + 1).join("_"))
    };
    let prefixes =
        judged.iter().filter_map(|name| before_verb(name)).filter(|it| !is_verb(it)).counts();
    let commonest =
        prefixes.into_iter().max_by(|a, b| a.1.cmp(&b.1).then(b.0.cmp(&a.0))).map(|it| it.0);
    let prefix = plan
        .curation
        .prefix
        .clone()
        .or(commonest)
        .map(|it| it.trim_end_matches('_').to_owned() + "_");
    let is_well_named = |name: &&&str| {
        let is_word = |word: &str| {
            !word.is_empty() && word.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9'))
        };
        let rest = prefix.as_ref().and_then(|prefix| name.strip_prefix(prefix));
        name.split('_').all(is_word)
            && rest.and_then(|rest| rest.split('_').next()).is_some_and(is_verb)
    };
    let misnamed = judged.iter().filter(|name| !is_well_named(name)).collect_vec();
    check.window = context.with_today();
    check.measure(misnamed.len() as u64, tools.len() as u64, Some(tools.len() as f64), most.into());
    let misnamed = name_list(misnamed);
    let statement = plan.statement(&check.id, context.today());
    if let Some(misnamed) = misnamed.as_ref().filter(|_| statement.is_none()) {
        check.fail(
            format!("These names are not snake_case with the service prefix, then a verb: {misnamed}."),
            "To keep your own naming, add a statement for curation to the plan that gives the reason. Or \
             set curation.prefix or curation.verbs, or rename the tools on the server and keep the old names as aliases.",
        );
    }

    let is_complete = !plan.tools.is_empty() || !context.inputs.listings.is_empty();
    if tools.len() > most.into() || (is_complete && tools.len() < fewest.into()) {
        let next = "Add or remove tools. Or, in the plan, set thresholds.min_tools and thresholds.max_tools with a statement of the reason, or add a waiver for curation.";
        check.fail(format!("The server has {counted}, but should have {fewest} to {most}."), next);
    } else if !is_complete {
        check.mark_inconclusive(
            format!("Only the tools that were called are known: {counted}."),
            "List the tools in the plan: `uptake init` drafts it.",
        );
    } else if !(defaults.min_tools..=defaults.max_tools).contains(&(tools.len() as u16)) {
        check.require_statement(context, "of the reason for another range of tools");
    } else if let Some(statement) = statement.filter(|_| misnamed.is_some()) {
        check.rely_on_statement(statement);
    }
    check.pass_unless_problems(match misnamed {
        Some(_) => {
            format!("The server has {counted}, and keeps its own naming for a stated reason.")
        }
        None => format!("The server has {counted}, each named with its prefix, then a verb."),
    })
}

#[cfg(test)]
mod tests {

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn the_number_and_the_names_of_the_tools_are_judged() {
        let five =
            [READ, WRITE, "acme_list_invoices", "acme_get_customer", "acme_search_customers"];
        let misnamed = [&five[..], &["listOrders"]].concat();
        let stated = statement("curation", "Clients rely on these names.");
        for (tools, plan, expected) in [
            (&five[..], "", Pass),
            (&five[..4], "", Fail),
            (&misnamed, "", Fail),
            (&misnamed, &stated, Pass),
        ] {
            let mut server = Scenario::healthy(plan);
            server.add_listing(1, "1.0", tools);
            assert_eq!(server.verdict("curation"), expected, "{tools:?}");
        }
    }
}
