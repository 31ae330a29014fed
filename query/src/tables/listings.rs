//! Reads each server's latest tool listings, which every snapshot needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::functions_aggregate::expr_fn::max;
use datafusion::prelude::*;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde::Deserialize;
use uptake_schemas::{ListedTool, Table, Timestamp};
use uptake_store::{DataFile, FileId};

use super::calls::{CallFiles, CallsTable, Detail};
use super::columns::Columns;
use crate::QueryError;
use crate::expr::is_during;
use crate::records::collect;
use crate::rollups::RowSet;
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
pub(crate) struct ListingReader(Cache<Source, Listings, ByBytes>);

impl Default for ListingReader {
    fn default() -> Self {
        Self(Cache::with_weighter(32, LISTING_BYTES, ByBytes))
    }
}

impl ListingReader {
    async fn read_period(
        context: &SessionContext,
        files: &Arc<CallFiles>,
        period: Period,
        uses_rollups: bool,
    ) -> Result<Listings, QueryError> {
        #[derive(Deserialize)]
        struct Listing {
            server: String,
            listing: String,
        }
        let from = period.after.map(|after| Timestamp(after.0.saturating_add(1)));
        let table = CallsTable {
            files: files.clone(),
            columns: Columns::facts(&files.basis).into(),
            rows: RowSet::Listings,
            detail: match uses_rollups {
                true => Detail::Rollups { cuts: from.into_iter().chain(period.before).collect() },
                false => Detail::SingleCalls,
            },
        };
        let listings = table
            .read(context)?
            .filter(is_during(from, period.before))?
            .aggregate(
                vec![col("server"), col("listing")],
                vec![max(col("last_time")).alias("latest")],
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
        files: &Arc<CallFiles>,
        before: Option<Timestamp>,
    ) -> Result<(Listings, Option<Timestamp>), QueryError> {
        let mut period = Period { after: None, before };
        let (tables, mut uses_rollups) = (&files.tables, true);
        let quarantined = tables.damaged.iter().map(|damage| &damage.file);
        period.after =
            quarantined.filter(|file| period.is_in(file)).map(|file| file.time.last).max();
        loop {
            let ids =
                files.calls.iter().filter(|file| period.is_in(file)).map(|file| file.id).collect();
            let read = Self::read_period(context, files, period, uses_rollups);
            let error = match self.0.get_or_insert_async(&(ids, period), read).await {
                Ok(listings) => return Ok((listings, period.after)),
                Err(error) => error,
            };
            tables.project().meters.suspect(error.damage());
            let is_at = |file: &DataFile, path: &str| tables.locate(file).1.as_ref() == path;
            let damaged = error
                .damage()
                .and_then(|(path, _)| tables.all_files().iter().find(|file| is_at(file, &path)));
            match damaged {
                Some(file) if file.table == Table::Rollups && uses_rollups => uses_rollups = false,
                Some(file) if period.is_in(file) => period.after = Some(file.time.last),
                _ => return Err(error),
            }
        }
    }
}
