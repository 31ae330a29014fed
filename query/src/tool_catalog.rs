//! What is known of each server's tools: from the plan first, then from its listings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uptake_schemas::{ListedTool, NON_WRITE_TIERS, Plan, Tier, Timestamp, UNCLASSIFIED};

/// Each tool as it was last listed, by server and then by tool name.
pub(crate) type Listings = Arc<BTreeMap<String, BTreeMap<String, ListedTool>>>;

/// The tier of a tool that only a listing says is a write. A listing cannot say how much harm it
/// can do.
const WRITE: &str = "write";

/// The names, aliases and tiers of each server's tools.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCatalog {
    servers: BTreeMap<String, ServerTools>,
    /// The end of the last damaged file that holds listings. Earlier listings may be out of date,
    /// so they are not used.
    pub listings_lost_until: Option<Timestamp>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct ServerTools {
    aliases: BTreeMap<String, String>,
    planned: BTreeMap<String, Option<Tier>>,
    /// Each tool as it was last listed.
    listed: BTreeMap<String, ListedTool>,
}

impl ToolCatalog {
    pub fn new(
        plan: Option<&Plan>,
        listings: &Listings,
        listings_lost_until: Option<Timestamp>,
    ) -> Self {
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
        for (server, listed) in listings.iter() {
            servers.entry(server.clone()).or_default().listed = listed.clone();
        }
        Self { servers, listings_lost_until }
    }

    fn of(&self, server: Option<&str>) -> Option<&ServerTools> {
        self.servers.get(server?)
    }

    /// A tool's name in the plan, given that name or an alias.
    pub fn planned_name<'a>(&'a self, server: Option<&str>, tool: &'a str) -> &'a str {
        self.of(server).and_then(|tools| tools.aliases.get(tool)).map_or(tool, String::as_str)
    }

    /// Every name that may stand for this planned one, on any server.
    pub fn names_of<'a>(&'a self, planned: &'a str) -> impl Iterator<Item = &'a str> {
        let aliases = self.servers.values().flat_map(|tools| &tools.aliases);
        aliases
            .filter(move |(_, name)| *name == planned)
            .map(|(alias, _)| &**alias)
            .chain([planned])
    }

    /// Each server's aliases, with the names that they stand for.
    pub(crate) fn aliases(&self) -> Vec<(&String, &BTreeMap<String, String>)> {
        let servers = self.servers.iter().map(|(server, tools)| (server, &tools.aliases));
        servers.filter(|(_, aliases)| !aliases.is_empty()).collect()
    }

    /// Each server and name whose calls are writes.
    pub(crate) fn writing(&self) -> BTreeSet<(&String, &String)> {
        let names = self.servers.iter().flat_map(|(server, tools)| {
            let names = tools.planned.keys().chain(tools.aliases.keys()).chain(tools.listed.keys());
            names.map(move |name| (server, name))
        });
        names
            .filter(|(server, name)| {
                !NON_WRITE_TIERS.contains(&self.tier(Some(server), Some(name)))
            })
            .collect()
    }

    pub fn listed(&self, server: &str, tool: &str) -> Option<&ListedTool> {
        self.servers.get(server)?.listed.get(tool)
    }

    /// A tool's tier from the plan, or else from its `readOnlyHint`.
    pub fn tier(&self, server: Option<&str>, tool: Option<&str>) -> &'static str {
        let Some((tools, tool)) = self.of(server).zip(tool) else { return UNCLASSIFIED };
        let name = self.planned_name(server, tool);
        let hint = || [tool, name].into_iter().find_map(|name| tools.listed.get(name)?.read_only);
        match tools.planned.get(name).copied().flatten().ok_or_else(hint) {
            Ok(tier) => tier.as_str(),
            Err(Some(true)) => Tier::ReadOnly.as_str(),
            Err(Some(false)) => WRITE,
            Err(None) => UNCLASSIFIED,
        }
    }

    /// The planned names of the tools whose last listing passes the test, on one server or on any.
    pub fn listed_as(&self, server: Option<&str>, test: fn(&ListedTool) -> bool) -> Vec<&str> {
        let servers = self.servers.iter().filter(|(name, _)| server.is_none_or(|it| it == *name));
        let names = servers.flat_map(|(server, tools)| {
            let passing = tools.listed.values().filter(|tool| test(tool));
            passing.map(|tool| self.planned_name(Some(server), &tool.name))
        });
        names.collect()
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
