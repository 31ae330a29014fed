//! Divides a scan between rollups and single calls, so that it reads every call once.

use std::sync::Arc;
use std::time::Duration;

use chrono::Days;
use datafusion::prelude::*;
use foldhash::HashSet;
use uptake_schemas::{Calendar, Interval, Timestamp};
use uptake_store::DataFile;

use super::{Batch, Kind};
use crate::expr::is_during;
use crate::tables::calls::CallFiles;

pub(crate) const QUARTER: Duration = Duration::from_mins(15);

/// Some files that a scan reads.
pub(crate) struct Part {
    /// The files' kind of rollups, or `None` if they hold calls.
    pub kind: Option<&'static Kind>,
    pub files: Vec<Arc<DataFile>>,
    /// The test for the rows that no other part has, unless that is all of them.
    pub time: Option<Expr>,
}

/// A day or a quarter of an hour that a cut falls inside. Its rollups hold calls from both sides.
#[derive(Clone, Copy, PartialEq)]
struct Period {
    start: Timestamp,
    end: Timestamp,
}

impl Period {
    fn day_of(time: Timestamp, calendar: Calendar) -> Self {
        let day = calendar.day_of(time);
        Self { start: calendar.start_of(day), end: calendar.start_of(day + Days::new(1)) }
    }

    fn quarter_of(time: Timestamp) -> Self {
        let start = Timestamp(time.0 - time.0.rem_euclid(QUARTER.as_nanos() as i64));
        Self { start, end: start + QUARTER }
    }

    fn overlaps(self, time: Interval) -> bool {
        self.start <= time.last && time.first < self.end
    }
}

fn is_in(periods: &[Period]) -> Expr {
    periods.iter().map(|it| is_during(Some(it.start), Some(it.end))).fold(lit(false), Expr::or)
}

fn part_of(kind: &'static Kind, batches: &[&Batch], time: Option<Expr>) -> Part {
    let files = batches.iter().filter_map(|batch| batch.file_of(kind)).cloned().collect();
    Part { kind: Some(kind), files, time }
}

/// The parts that hold the calls of the needed files. `kinds` are those that can answer the query,
/// best first. No row of any part has calls from both sides of one of `cuts`.
pub(crate) fn split(
    files: &CallFiles,
    kinds: &[&'static Kind],
    cuts: &[Timestamp],
    is_needed: impl Fn(&DataFile) -> bool,
) -> Vec<Part> {
    let batches =
        Vec::from_iter(files.batches.iter().filter(|it| it.calls.iter().any(|it| is_needed(it))));
    let (mut parts, mut summed_up) = (Vec::new(), HashSet::default());
    if let Some(&best) = kinds.first() {
        let by_quarter = kinds.iter().copied().find(|kind| kind.is_by_quarter);
        parts = split_batches(&batches, (best, by_quarter), cuts, files.basis.calendar);
        summed_up.extend(batches.iter().flat_map(|batch| &batch.calls).map(|file| file.id));
    }
    for part in parts.iter_mut().filter(|part| part.kind.is_none()) {
        part.files.retain(|file| is_needed(file));
    }
    parts.retain(|part| !part.files.is_empty());

    let rest = files.calls.iter().filter(|file| is_needed(file) && !summed_up.contains(&file.id));
    let rest = Part { kind: None, files: rest.cloned().collect(), time: None };
    // The scan of calls must run if a file is quarantined, since that scan reports the damage.
    if !rest.files.is_empty() || parts.is_empty() || !files.tables.damaged.is_empty() {
        parts.push(rest);
    }
    parts
}

/// Reads whole days from the best kind. A day that a cut falls inside comes from quarters of an hour,
/// if those can answer, and what is left from single calls.
fn split_batches(
    batches: &[&Batch],
    (best, by_quarter): (&'static Kind, Option<&'static Kind>),
    cuts: &[Timestamp],
    calendar: Calendar,
) -> Vec<Part> {
    let divides = |cut: Timestamp, batch: &Batch| batch.time.first < cut && cut <= batch.time.last;
    let is_ragged = |&cut: &Timestamp| {
        batches.iter().any(|batch| divides(cut, batch))
            && Period::day_of(cut, calendar).start != cut
    };
    let cuts = Vec::from_iter(cuts.iter().copied().filter(is_ragged));
    let (divided, whole): (Vec<&Batch>, Vec<_>) =
        batches.iter().partition(|batch| cuts.iter().any(|&cut| divides(cut, batch)));
    let mut parts = vec![part_of(best, &whole, None)];
    if divided.is_empty() {
        return parts;
    }

    let mut left = Vec::from_iter(cuts.iter().map(|&cut| Period::day_of(cut, calendar)));
    parts.push(part_of(best, &divided, Some(not(is_in(&left)))));
    if let Some(kind) = by_quarter {
        let quarters = cuts.iter().map(|&cut| (cut, Period::quarter_of(cut)));
        let quarters = Vec::from_iter(quarters.filter(|(cut, it)| it.start != *cut).map(|it| it.1));
        parts.push(part_of(kind, &divided, Some(is_in(&left).and(not(is_in(&quarters))))));
        left = quarters;
    }
    let calls = divided.iter().flat_map(|batch| &batch.calls);
    let calls = calls.filter(|file| left.iter().any(|period| period.overlaps(file.time)));
    parts.push(Part { kind: None, files: calls.cloned().collect(), time: Some(is_in(&left)) });
    parts
}
