//! Reads a selection's rows of an extract: from the stored ones where a day has one, and from single
//! calls elsewhere.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{TimestampNanosecondType, UInt64Type};
use datafusion::prelude::*;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use uptake_schemas::{DAY, Interval, Timestamp};
use uptake_store::DataFile;

use super::extracts::{ExtraColumn, OF_PLAN, can_filter_by};
use super::{DailyTable, Day, Extract, WriteHour, days_of_calls, runs_of};
use crate::expr::is_within;
use crate::tables::scan::{Files, is_id};
use crate::{Condition, Dimension, QueryError, Selection, for_each_batch, is_among_hashes};

/// The rows of an [`Extract`] on some whole days.
pub struct ExtractPart {
    pub time: Interval,
    pub rows: DataFrame,
}

/// Where a selection's rows of an extract are.
struct Sources<'a> {
    extract: Extract,
    /// The selection, which for hours of writes reaches an hour further.
    selection: Selection<'a>,
    time: Interval,
    /// A day has a stored extract only if that can answer.
    days: Vec<Day>,
}

fn union_of(mut sources: Vec<DataFrame>) -> Result<DataFrame, QueryError> {
    let first = sources.pop().expect("there is a source");
    Ok(sources.into_iter().try_fold(first, DataFrame::union)?)
}

impl<'a> Selection<'a> {
    fn sources_of(&self, mut extract: Extract) -> Sources<'a> {
        let (Self { snapshot, filter }, mut selection) = (self, self.clone());
        // A stored hour may be of any part of its day, so it is of no use if the range divides that day.
        let mut cuts = Vec::new();
        if extract == Extract::WriteHours {
            if filter.fixes(Dimension::Tool) {
                extract = Extract::WriteHoursByTool;
            }
            selection.filter.to = filter.to.map(|to| to + WriteHour::LENGTH);
            cuts.extend([filter.from, filter.to, snapshot.end].into_iter().flatten());
        }
        let mut time = selection.filter.time();
        time.last = Timestamp(time.last.0 - 1);
        let mut days = match filter.conditions.iter().all(can_filter_by) {
            true => DailyTable::Extract(extract).days_in(snapshot, time),
            false => days_of_calls(snapshot, time),
        };
        for Day { time, stored, .. } in &mut days {
            stored.take_if(|_| cuts.iter().any(|&cut| time.first < cut && cut <= time.last));
        }
        Sources { extract, selection, time, days }
    }

    /// Roughly how many single calls must be read for want of a stored extract, where `matching` calls
    /// pass the filter. Only the range and the lookup of an id let a scan skip any.
    pub fn calls_scanned_for(&self, extract: Extract, matching: u64) -> u64 {
        let is_lookup =
            |it: &Condition| matches!(it, Condition::Is(key, Some(_)) if is_id(&key.sql()));
        let days = self.sources_of(extract).days;
        let missing = days.iter().filter(|day| day.stored.is_none()).flat_map(|day| &day.calls);
        let files = HashMap::from_iter(missing.map(|file| (file.id, file.rows as u64)));
        let rows = files.values().sum();
        if self.filter.conditions.iter().any(is_lookup) { matching.min(rows) } else { rows }
    }

    /// Every row of these stored extracts, with the plan's columns.
    fn stored(&self, extract: Extract, files: &[Arc<DataFile>]) -> Result<DataFrame, QueryError> {
        let snapshot = self.snapshot;
        let (context, schema) = (snapshot.context(), extract.schema(snapshot));
        let mut columns = schema.fields().iter().map(|field| ident(field.name())).collect_vec();
        for name in OF_PLAN {
            columns.push(snapshot.columns.over_facts(col(name))?.alias(name));
        }
        let files = Files::new(&context.runtime_env(), &snapshot.tables, schema, files)?;
        Ok(context.read_table(Arc::new(files))?.select(columns)?)
    }

    /// The selection's rows of an extract, in parts that each fit in memory, in order of time. Those of
    /// [`Extract::WriteHours`] reach an hour past the end of the range.
    pub fn extract(&self, extract: Extract) -> Result<Vec<ExtractPart>, QueryError> {
        let Sources { extract, selection, time, days } = self.sources_of(extract);
        let columns = extract.columns(self.snapshot);
        let with_extra = |value: fn(ExtraColumn) -> Expr| {
            columns.iter().cloned().chain(extract.extra_columns().into_iter().map(value))
        };
        let mut parts = Vec::new();
        for run in runs_of(self.snapshot, time, days) {
            let mut sources = Vec::new();
            if !run.stored.is_empty() {
                let rows = selection.narrow(self.stored(extract, &run.stored)?)?;
                sources.push(rows.select(with_extra(|it| col(it.name)))?);
            }
            for time in run.missing {
                let calls = selection.calls()?.filter(is_within(time).and(extract.test()))?;
                sources.push(calls.select(with_extra(|it| it.of_a_call.alias(it.name)))?);
            }
            parts.push(ExtractPart { time: run.time, rows: union_of(sources)? });
        }
        Ok(parts)
    }

    /// The selection's calls of some sessions, with the columns of [`Extract::SessionCalls`]. Each
    /// session's hash comes with one or more times, which together enclose all its calls.
    pub async fn calls_of_sessions(
        &self,
        sessions: &[(u64, Interval)],
    ) -> Result<DataFrame, QueryError> {
        let is_wanted =
            is_among_hashes(col("session_hash"), sessions.iter().map(|it| it.0).collect());
        let stored = self.days_that_hold(sessions, is_wanted.clone()).await?;
        let (days, files): (Vec<_>, Vec<_>) = stored.into_iter().unzip();
        let days = Interval::union(days);

        let other_times = sessions.iter().flat_map(|(_, time)| time.without(&days)).collect();
        let other_times = Interval::union(other_times);
        // The files of those times may have calls of a stored day too. All of a file's calls are
        // of one UTC day, so that day is near.
        let is_near =
            |day: &&Interval| other_times.iter().any(|it| it.widened(DAY).overlaps(**day));
        let near_days = days.iter().filter(is_near).map(|&day| not(is_within(day)));
        let is_on_other_day = near_days.fold(lit(true), Expr::and);
        let mut sources = vec![self.calls_around(other_times)?.filter(is_on_other_day)?];
        if !files.is_empty() {
            sources.push(self.narrow(self.stored(Extract::SessionCalls, &files)?)?);
        }
        let columns = Extract::SessionCalls.columns(self.snapshot);
        let wanted = |rows: DataFrame| rows.filter(is_wanted.clone())?.select(columns.clone());
        union_of(sources.into_iter().map(wanted).try_collect()?)
    }

    /// The days whose stored extract has each of the sessions that may have calls then, with those extracts.
    async fn days_that_hold(
        &self,
        sessions: &[(u64, Interval)],
        is_wanted: Expr,
    ) -> Result<Vec<(Interval, Arc<DataFile>)>, QueryError> {
        let on = |day: Interval| sessions.iter().filter(move |(_, time)| time.overlaps(day));
        let damaged = &self.snapshot.tables.damaged;
        // Only a scan of single calls reports a damaged file.
        let is_of_use = |day: &Day| {
            on(day.time).next().is_some()
                && !damaged.iter().any(|it| it.file.time.overlaps(day.time))
        };
        let days = self.sources_of(Extract::SessionCalls).days.into_iter().filter(is_of_use);
        let mut days = days.filter_map(|day| Some((day.time, day.stored?))).collect_vec();
        if days.is_empty() {
            return Ok(days);
        }

        let (calendar, mut held) = (self.snapshot.calendar, HashSet::default());
        let files = days.iter().map(|(_, file)| file.clone()).collect_vec();
        let calls = self.stored(Extract::SessionCalls, &files)?.filter(is_wanted)?;
        for_each_batch(calls.select_columns(&["session_hash", "time"])?, |batch| {
            let hashes = batch["session_hash"].as_primitive::<UInt64Type>().values();
            let times = batch["time"].as_primitive::<TimestampNanosecondType>().values();
            let dates = times.iter().map(|&time| calendar.day_of(Timestamp(time)));
            held.extend(hashes.iter().copied().zip(dates));
            Ok(())
        })
        .await?;
        days.retain(|&(day, _)| {
            on(day).all(|&(session, _)| held.contains(&(session, calendar.day_of(day.first))))
        });
        Ok(days)
    }
}
