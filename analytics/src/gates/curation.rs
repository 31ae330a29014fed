//! `curation`: a small set of tools, named service prefix first, then verb.

use std::collections::BTreeSet;

use itertools::Itertools;
use uptake_schemas::{ServerOutcome, Thresholds};

use super::case::names;
use super::{Case, Check};
use crate::plural;

const VERBS: &str = include_str!("verbs.txt");

impl Case<'_> {
    /// The tools that the server lists or ran, by their names in the plan.
    pub fn served_tools(&self) -> BTreeSet<&str> {
        let owner = |name: &'_ str| {
            self.plan.tools.iter().find(|(_, it)| it.aliases.iter().any(|it| it == name))
        };
        let listed =
            self.facts.listed().iter().map(|tool| owner(&tool.name).map_or(&tool.name, |it| it.0));
        let ran = self.calls().filter(|it| it.server_outcome == ServerOutcome::Succeeded);
        listed.chain(ran.filter_map(|it| it.tool.as_ref())).map(String::as_str).collect()
    }
}

pub(super) fn check(case: &Case, check: &mut Check) {
    let (plan, defaults) = (case.plan, Thresholds::default());
    let mut tools = case.served_tools();
    tools.extend(
        plan.tools.iter().filter(|(_, it)| it.deprecated.is_none()).map(|(name, _)| name.as_str()),
    );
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
        tools.iter().filter_map(|name| before_verb(name)).filter(|it| !is_verb(it)).counts();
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
    let misnamed = tools.iter().filter(|name| !is_well_named(name)).collect_vec();
    check.window = case.with_today();
    check.measure(misnamed.len() as u64, tools.len() as u64, Some(tools.len() as f64), most.into());
    if let Some(misnamed) = names(misnamed) {
        let next = "Rename them and keep the old names as aliases, or set curation.prefix or curation.verbs.";
        check.fail(
            format!(
                "These names are not snake_case with the service prefix, then a verb: {misnamed}."
            ),
            next,
        );
    }

    let is_complete = !plan.tools.is_empty() || !case.facts.listings.is_empty();
    if tools.len() > most.into() || (is_complete && tools.len() < fewest.into()) {
        let next = "Change the set of tools, or set another range with a statement of the reason.";
        check.fail(format!("The server has {counted}, and the range is {fewest} to {most}."), next);
    } else if !is_complete {
        check.doubt(
            format!("Only the {counted} that ran are known."),
            "List the tools in the plan: `uptake init` drafts it.",
        );
    } else if !(defaults.min_tools..=defaults.max_tools).contains(&(tools.len() as u16)) {
        case.require_statement(check, "of the reason for another range of tools");
    }
    check.pass(format!("The server has {counted}, each named with its prefix, then a verb."));
}
