//! The tools that a server is known to have.

use std::collections::BTreeSet;

use super::CheckContext;

/// The names that the server lists, or that a call has reached a tool by.
pub(super) fn served_names<'a>(context: &CheckContext<'a>) -> BTreeSet<&'a str> {
    let listed = context.inputs.listed().iter().map(|tool| tool.name.as_str());
    let ran = context.calls().filter(|it| it.reached_tool);
    listed.chain(ran.filter_map(|it| it.called_as.as_deref())).collect()
}

/// A tool's name in the plan, given that name or an alias.
pub(super) fn planned_name<'a>(context: &CheckContext<'a>, name: &'a str) -> &'a str {
    let mut tools = context.plan.tools.iter();
    tools.find(|(_, tool)| tool.aliases.iter().any(|alias| alias == name)).map_or(name, |it| it.0)
}

/// The tools that the server lists or ran, by their names in the plan.
pub(super) fn served_tools<'a>(context: &CheckContext<'a>) -> BTreeSet<&'a str> {
    served_names(context).into_iter().map(|name| planned_name(context, name)).collect()
}
