//! Reads each server's latest tool listings, which every snapshot needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::functions_aggregate::expr_fn::max;
use datafusion::prelude::*;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde::Deserialize;
use uptake_schemas::{ListedTool, Table, Timestamp};
use uptake_store::{DataFile, FileId, TableSnapshot};

use super::rollup_cache::RollupCache;
use super::scan::scan;
use crate::QueryError;
use crate::expr::time_literal;
use crate::records::collect;
use crate::rollups::RollupBasis;
use crate::tool_catalog::Listings;

const LISTING_BYTES: u64 = 16 << 20;

/// The time range of the listings that are wanted. Both ends are exclusive.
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

/// A cache key: the files that hold the listings, and the wanted time range.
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

/// Reads listings, and remembers them for as long as the files that hold them stay the same.
pub(crate) struct ListingReader {
    cache: Cache<Source, Listings, ByBytes>,
    rollups: RollupCache,
}

impl ListingReader {
    pub fn new(rollups: RollupCache) -> Self {
        Self { cache: Cache::with_weighter(32, LISTING_BYTES, ByBytes), rollups }
    }

    /// Reads the listings of a period. Without a `basis`, it reads calls and no rollups.
    async fn read_period(
        &self,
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
        let listings =
            part(self.rollups.scan(context, tables, |file| split.has(file))?, "last_time")?
                .union(part(scan(context, tables, Table::Calls, is_rest)?, "time")?)?
                .filter(col("listing").is_not_null())?
                .filter(before.map_or(lit(true), |end| col("time").lt(time_literal(end))))?
                .filter(after.map_or(lit(true), |start| col("time").gt(time_literal(start))))?
                .aggregate(
                    vec![col("server"), col("listing")],
                    vec![max(col("time")).alias("latest")],
                )?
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

    /// Reads the latest listings before a time. Every query needs them, so this skips damaged files
    /// instead of failing, and also returns the end of the last one that it skipped.
    pub async fn read(
        &self,
        context: &SessionContext,
        tables: &Arc<TableSnapshot>,
        basis: &RollupBasis,
        before: Option<Timestamp>,
    ) -> Result<(Listings, Option<Timestamp>), QueryError> {
        let mut period = Period { after: None, before };
        let mut basis = Some(basis);
        let quarantined = tables.damaged.iter().map(|damage| &damage.file);
        period.after =
            quarantined.filter(|file| period.is_in(file)).map(|file| file.time.last).max();
        loop {
            let files =
                tables.files(Table::Calls).filter(|file| period.is_in(file)).map(|file| file.id);
            let read = self.read_period(context, tables, basis, period);
            let error = match self.cache.get_or_insert_async(&(files.collect(), period), read).await
            {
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
}
