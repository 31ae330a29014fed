//! What is known of each server's tools: from the plan first, then from its listings.

use std::collections::{BTreeMap, BTreeSet};

use uptake_schemas::{ListedTool, Plan, Tier};

pub(crate) const UNCLASSIFIED: &str = "unclassified";
/// A listing says that a tool writes, but not how much harm it can do.
const WRITE: &str = "write";

#[derive(Debug, Default)]
pub(crate) struct Tools {
    servers: BTreeMap<String, ServerTools>,
}

#[derive(Debug, Default)]
struct ServerTools {
    aliases: BTreeMap<String, String>,
    planned: BTreeMap<String, Option<Tier>>,
    /// With the latest `readOnlyHint`.
    listed: BTreeMap<String, Option<bool>>,
}

impl Tools {
    /// `listings` has the oldest first.
    pub fn new(plan: Option<&Plan>, listings: Vec<(String, Vec<ListedTool>)>) -> Self {
        let mut servers = BTreeMap::<_, ServerTools>::new();
        if let Some(plan) = plan {
            let tools = servers.entry(plan.server.clone()).or_default();
            for (name, tool) in &plan.tools {
                tools.planned.insert(name.clone(), tool.tier);
                tools
                    .aliases
                    .extend(tool.aliases.iter().map(|alias| (alias.clone(), name.clone())));
            }
        }
        for (server, listing) in listings {
            let listed = listing.into_iter().map(|tool| (tool.name, tool.read_only));
            servers.entry(server).or_default().listed.extend(listed);
        }
        Self { servers }
    }

    fn of(&self, server: Option<&str>) -> Option<&ServerTools> {
        self.servers.get(server?)
    }

    pub fn planned_name<'a>(&'a self, server: Option<&str>, tool: &'a str) -> &'a str {
        self.of(server).and_then(|tools| tools.aliases.get(tool)).map_or(tool, String::as_str)
    }

    pub fn tier(&self, server: Option<&str>, tool: Option<&str>) -> &'static str {
        let Some((tools, tool)) = self.of(server).zip(tool) else { return UNCLASSIFIED };
        let name = self.planned_name(server, tool);
        let hint = || [tool, name].into_iter().find_map(|name| *tools.listed.get(name)?);
        match tools.planned.get(name).copied().flatten().ok_or_else(hint) {
            Ok(tier) => tier.as_str(),
            Err(Some(true)) => Tier::ReadOnly.as_str(),
            Err(Some(false)) => WRITE,
            Err(None) => UNCLASSIFIED,
        }
    }

    /// The planned and listed tools of one server, or of all.
    pub fn known(&self, server: Option<&str>) -> BTreeSet<&str> {
        let servers = self.servers.iter().filter(|(name, _)| server.is_none_or(|it| it == *name));
        let names = servers.flat_map(|(server, tools)| {
            let names = tools.planned.keys().chain(tools.listed.keys());
            names.map(|name| self.planned_name(Some(server), name))
        });
        names.collect()
    }
}
