//! Reads the calls of a few chosen sessions: from [`Extract::SessionCalls`] on a day where that has them
//! all, and from single calls elsewhere.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{TimestampNanosecondType, UInt64Type};
use datafusion::prelude::*;
use foldhash::HashSet;
use itertools::Itertools;
use uptake_schemas::{DAY, Interval, Timestamp};
use uptake_store::DataFile;

use super::reading::union_of;
use super::{Day, Extract};
use crate::expr::is_within;
use crate::{QueryError, Selection, for_each_batch, is_among_hashes};

/// The sessions that may have calls in this time.
fn active_in(
    sessions: &[(u64, Interval)],
    time: Interval,
) -> impl Iterator<Item = &(u64, Interval)> {
    sessions.iter().filter(move |(_, its_time)| its_time.overlaps(time))
}

/// The files of these days' extracts, whole or partial.
fn tables_of(days: &[Day]) -> Vec<Arc<DataFile>> {
    days.iter().filter_map(Day::table).cloned().collect()
}

impl Selection<'_> {
    /// The selection's calls of some sessions, with the columns of [`Extract::SessionCalls`]. Each
    /// session's hash comes with one or more times, which together enclose all its calls.
    pub async fn calls_of_sessions(
        &self,
        sessions: &[(u64, Interval)],
    ) -> Result<DataFrame, QueryError> {
        let is_wanted =
            is_among_hashes(col("session_hash"), sessions.iter().map(|it| it.0).collect());
        let stored = self.days_that_hold(sessions, is_wanted.clone()).await?;
        let days = Interval::union(stored.iter().map(|day| day.time).collect());

        let other_times = sessions.iter().flat_map(|(_, time)| time.without(&days)).collect();
        let other_times = Interval::union(other_times);
        // The files of those times may have calls of a stored day too. All of a file's calls are
        // of one UTC day, so that day is near.
        let is_near =
            |day: &&Interval| other_times.iter().any(|it| it.widened(DAY).overlaps(**day));
        let near_days = days.iter().filter(is_near).map(|&day| not(is_within(day)));
        let is_on_other_day = near_days.fold(lit(true), Expr::and);
        let mut sources = vec![self.calls_around(other_times)?.filter(is_on_other_day)?];
        if !stored.is_empty() {
            sources.push(self.narrow(self.stored(Extract::SessionCalls, &tables_of(&stored))?)?);
        }
        for partial in stored.iter().filter_map(Day::partial) {
            let times = active_in(sessions, partial.day).map(|(_, time)| *time).collect();
            sources.push(partial.added_calls(self, times)?);
        }
        let columns = Extract::SessionCalls.columns(self.snapshot);
        let wanted = |rows: DataFrame| rows.filter(is_wanted.clone())?.select(columns.clone());
        union_of(sources.into_iter().map(wanted).try_collect()?)
    }

    /// The days whose extract has each of the sessions that have calls in the files it was made from.
    async fn days_that_hold(
        &self,
        sessions: &[(u64, Interval)],
        is_wanted: Expr,
    ) -> Result<Vec<Day>, QueryError> {
        let covered_time =
            |day: &Day| day.partial().map_or(day.time, |it| it.time_of_own_files(self.snapshot));
        let damaged = &self.snapshot.tables.damaged;
        // Only a scan of single calls reports a damaged file.
        let is_of_use = |day: &Day| {
            day.table().is_some()
                && active_in(sessions, covered_time(day)).next().is_some()
                && !damaged.iter().any(|it| it.file.time.overlaps(day.time))
        };
        let mut days = self.sources_of(Extract::SessionCalls).days;
        days.retain(is_of_use);
        if days.is_empty() {
            return Ok(days);
        }

        let (calendar, mut held) = (self.snapshot.calendar, HashSet::default());
        let calls = self.stored(Extract::SessionCalls, &tables_of(&days))?.filter(is_wanted)?;
        for_each_batch(calls.select_columns(&["session_hash", "time"])?, |batch| {
            let hashes = batch["session_hash"].as_primitive::<UInt64Type>().values();
            let times = batch["time"].as_primitive::<TimestampNanosecondType>().values();
            let dates = times.iter().map(|&time| calendar.day_of(Timestamp(time)));
            held.extend(hashes.iter().copied().zip(dates));
            Ok(())
        })
        .await?;

        let mut holding = Vec::new();
        for day in days {
            let date = calendar.day_of(day.time.first);
            let expected = active_in(sessions, covered_time(&day)).map(|it| it.0);
            let mut lacking =
                HashSet::from_iter(expected.filter(|&it| !held.contains(&(it, date))));
            if let Some(partial) = day.partial() {
                lacking = partial.sessions_in_own_files(self.snapshot, &lacking).await?;
            }
            holding.extend(lacking.is_empty().then_some(day));
        }
        Ok(holding)
    }
}
