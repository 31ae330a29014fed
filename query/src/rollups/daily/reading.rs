//! Reads a selection's rows of an extract: from the stored ones where a day has one, and from single
//! calls elsewhere.

use std::sync::Arc;

use datafusion::prelude::*;
use foldhash::HashMap;
use itertools::Itertools;
use uptake_schemas::{Interval, Timestamp};
use uptake_store::DataFile;

use super::extracts::{ExtraColumn, OF_PLAN, can_filter_by};
use super::{DailyTable, Day, Extract, Stored, WriteHour, days_of_calls, runs_of};
use crate::expr::is_within;
use crate::tables::scan::{Files, is_id};
use crate::{Condition, Dimension, QueryError, Selection, is_among_hashes};

/// The rows of an [`Extract`] on some whole days.
pub struct ExtractPart {
    pub time: Interval,
    pub rows: DataFrame,
}

/// Where a selection's rows of an extract are.
pub(super) struct Sources<'a> {
    extract: Extract,
    /// The selection, which for hours of writes reaches an hour further.
    selection: Selection<'a>,
    time: Interval,
    /// A day has a stored extract only if that can answer.
    pub days: Vec<Day>,
}

pub(super) fn union_of(mut sources: Vec<DataFrame>) -> Result<DataFrame, QueryError> {
    let first = sources.pop().expect("there is a source");
    Ok(sources.into_iter().try_fold(first, DataFrame::union)?)
}

impl<'a> Selection<'a> {
    pub(super) fn sources_of(&self, mut extract: Extract) -> Sources<'a> {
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
            if cuts.iter().any(|&cut| time.first < cut && cut <= time.last) {
                *stored = Stored::Nothing;
            }
        }
        Sources { extract, selection, time, days }
    }

    /// Roughly how many single calls must be read for want of a stored extract, where `matching` calls
    /// pass the filter. Only the range and the lookup of an id let a scan skip any. This leaves out the
    /// search for a few sessions that a partial extract may need, which decodes far less.
    pub fn calls_scanned_for(&self, extract: Extract, matching: u64) -> u64 {
        let is_lookup =
            |it: &Condition| matches!(it, Condition::Is(key, Some(_)) if is_id(&key.sql()));
        let days = self.sources_of(extract).days;
        let missing = days.iter().flat_map(Day::files_to_scan);
        let files = HashMap::from_iter(missing.map(|file| (file.id, file.rows as u64)));
        let rows = files.values().sum();
        if self.filter.conditions.iter().any(is_lookup) { matching.min(rows) } else { rows }
    }

    /// Every row of these stored extracts, with the plan's columns.
    pub(super) fn stored(
        &self,
        extract: Extract,
        files: &[Arc<DataFile>],
    ) -> Result<DataFrame, QueryError> {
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
    pub async fn extract(&self, extract: Extract) -> Result<Vec<ExtractPart>, QueryError> {
        let Sources { extract, selection, time, days } = self.sources_of(extract);
        let columns = extract.columns(self.snapshot);
        let with_extra = |value: fn(ExtraColumn) -> Expr| {
            columns.iter().cloned().chain(extract.extra_columns().into_iter().map(value))
        };
        let of_stored = |rows| -> Result<_, QueryError> {
            Ok(selection.narrow(rows)?.select(with_extra(|it| col(it.name)))?)
        };
        let of_calls =
            |calls: DataFrame| calls.select(with_extra(|it| it.of_a_call.alias(it.name)));
        let mut parts = Vec::new();
        for run in runs_of(self.snapshot, time, days) {
            let mut sources = Vec::new();
            if !run.stored.is_empty() {
                sources.push(of_stored(self.stored(extract, &run.stored)?)?);
            }
            for time in run.missing {
                let calls = selection.calls()?.filter(is_within(time).and(extract.test()))?;
                sources.push(of_calls(calls)?);
            }
            for partial in run.partial {
                let added = partial.added_calls(&selection, vec![partial.day])?;
                sources.push(of_calls(added.filter(extract.test())?)?);
                // An added call may repeat one that the extract left out, so a session that went on is read whole.
                let continued = partial.continued_sessions(self.snapshot).await?;
                sources.push(of_calls(partial.calls_in_own_files(&selection, &continued).await?)?);
                let is_over = not(is_among_hashes(col("session_hash"), continued));
                sources.push(of_stored(self.stored(extract, &[partial.table])?.filter(is_over)?)?);
            }
            parts.push(ExtractPart { time: run.time, rows: union_of(sources)? });
        }
        Ok(parts)
    }
}
