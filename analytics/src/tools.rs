//! What is known of each server's tools: from the plan first, then from its listings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use datafusion::functions_aggregate::expr_fn::max;
use datafusion::prelude::*;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use uptake_schemas::{ListedTool, Plan, Table, Tier, Timestamp, UNCLASSIFIED};
use uptake_store::{DataFile, FileId, TableSnapshot};

use crate::QueryError;
use crate::rollups::{RollupBasis, scan_rollups};
use crate::scan::scan;
use crate::selection::time_literal;
use crate::sql::collect;

/// A listing says that a tool writes, but not how much harm it can do.
const WRITE: &str = "write";

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolCatalog {
    servers: BTreeMap<String, ServerTools>,
    /// A damaged file has listings up to this time. Earlier ones may be out of date, so none is used.
    pub listings_lost_until: Option<Timestamp>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct ServerTools {
    aliases: BTreeMap<String, String>,
    planned: BTreeMap<String, Option<Tier>>,
    /// Each as it was last listed.
    listed: BTreeMap<String, ListedTool>,
}

const LISTING_BYTES: u64 = 16 << 20;

/// By server and name, each tool as it was last listed.
type Listings = Arc<BTreeMap<String, BTreeMap<String, ListedTool>>>;

/// The listings that are wanted. Both ends are exclusive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Period {
    after: Option<Timestamp>,
    before: Option<Timestamp>,
}

impl Period {
    fn is_in(self, file: &DataFile) -> bool {
        file.summary.has_listing
            && Some(file.time.last) > self.after
            && self.before.is_none_or(|end| file.time.first < end)
    }
}

/// The files that they are in, and the time that they are of.
type Source = (Vec<FileId>, Period);

#[derive(Clone)]
struct ByBytes;

impl Weighter<Source, Listings> for ByBytes {
    fn weight(&self, (files, _): &Source, listings: &Listings) -> u64 {
        let tools = listings.values().flat_map(BTreeMap::values);
        let text = tools.map(|it| 256 + 2 * it.name.len() + it.description.len()).sum::<usize>();
        (256 + size_of_val(&files[..]) + text) as u64
    }
}

/// Every request begins with them.
static LISTINGS: LazyLock<Cache<Source, Listings, ByBytes>> =
    LazyLock::new(|| Cache::with_weighter(32, LISTING_BYTES, ByBytes));

/// Without a `basis` it reads no tallies.
async fn read_listings(
    context: &SessionContext,
    tables: &Arc<TableSnapshot>,
    basis: Option<&RollupBasis>,
    period: Period,
) -> Result<Listings, QueryError> {
    #[derive(Deserialize)]
    struct Listing {
        server: String,
        listing: String,
    }
    let Period { after, before } = period;
    let split = basis
        .map(|basis| basis.split(tables, before.as_slice(), |file| period.is_in(file)))
        .unwrap_or_default();
    let part = |rows: DataFrame, time| {
        rows.select([col("server"), col("listing"), col(time).alias("time")])
    };
    let is_rest = |file: &DataFile| period.is_in(file) && !split.has(file);
    let listings = part(scan_rollups(context, tables, |file| split.has(file))?, "last_time")?
        .union(part(scan(context, tables, Table::Calls, is_rest)?, "time")?)?
        .filter(col("listing").is_not_null())?
        .filter(before.map_or(lit(true), |end| col("time").lt(time_literal(end))))?
        .filter(after.map_or(lit(true), |start| col("time").gt(time_literal(start))))?
        .aggregate(vec![col("server"), col("listing")], vec![max(col("time")).alias("latest")])?
        .sort_by(vec![col("latest"), col("listing")])?;
    let listings: Vec<Listing> = collect(listings).await?;
    let mut servers: BTreeMap<String, BTreeMap<String, ListedTool>> = BTreeMap::new();
    for Listing { server, listing } in listings {
        let tools: Vec<ListedTool> = serde_json::from_str(&listing)?;
        servers
            .entry(server)
            .or_default()
            .extend(tools.into_iter().map(|it| (it.name.clone(), it)));
    }
    Ok(Arc::new(servers))
}

/// Every query begins with the listings, so a damaged file must not fail this. Returns the end of the
/// last damaged file too.
async fn read_sound_listings(
    context: &SessionContext,
    (tables, basis): (&Arc<TableSnapshot>, &RollupBasis),
    before: Option<Timestamp>,
) -> Result<(Listings, Option<Timestamp>), QueryError> {
    let (mut period, mut basis) = (Period { after: None, before }, Some(basis));
    let set_aside = tables.damaged.iter().map(|damage| &damage.file);
    period.after = set_aside.filter(|file| period.is_in(file)).map(|file| file.time.last).max();
    loop {
        let files =
            tables.files(Table::Calls).filter(|file| period.is_in(file)).map(|file| file.id);
        let read = read_listings(context, tables, basis, period);
        let error = match LISTINGS.get_or_insert_async(&(files.collect(), period), read).await {
            Ok(listings) => return Ok((listings, period.after)),
            Err(error) => error,
        };
        tables.project().meters.suspect(error.damage());
        let is_at = |file: &DataFile, path: &str| tables.locate(file).1.as_ref() == path;
        let damaged = error
            .damage()
            .and_then(|(path, _)| tables.all_files().iter().find(|file| is_at(file, &path)));
        match damaged {
            Some(file) if file.table == Table::Rollups && basis.is_some() => basis = None,
            Some(file) if period.is_in(file) => period.after = Some(file.time.last),
            _ => return Err(error),
        }
    }
}

impl ToolCatalog {
    pub async fn read(
        context: &SessionContext,
        (tables, basis): (&Arc<TableSnapshot>, &RollupBasis),
        plan: Option<&Plan>,
        before: Option<Timestamp>,
    ) -> Result<Self, QueryError> {
        let (listings, listings_lost_until) =
            read_sound_listings(context, (tables, basis), before).await?;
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
        Ok(Self { servers, listings_lost_until })
    }

    fn of(&self, server: Option<&str>) -> Option<&ServerTools> {
        self.servers.get(server?)
    }

    pub fn planned_name<'a>(&'a self, server: Option<&str>, tool: &'a str) -> &'a str {
        self.of(server).and_then(|tools| tools.aliases.get(tool)).map_or(tool, String::as_str)
    }

    pub fn listed(&self, server: &str, tool: &str) -> Option<&ListedTool> {
        self.servers.get(server)?.listed.get(tool)
    }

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
