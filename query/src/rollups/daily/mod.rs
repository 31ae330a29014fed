//! Daily tables, for the questions that rollups cannot answer because they depend on how single calls
//! relate to each other.
//!
//! A daily table is computed from all the calls of one finished day, and is used only while that day
//! has the very same files. A query reads the single calls of every other day. The exception is an
//! extract of sessions, which may be [partial].

mod chosen_sessions;
mod extracts;
mod partial;
mod reading;
mod session_sizes;
mod sessions;
mod write_hours;

use std::fmt::Debug;
use std::sync::Arc;

use chrono::NaiveDate;
use itertools::Itertools;
use uptake_schemas::{DAY, Interval, Plan, Table};
use uptake_store::{DataFile, RollupSource, Transaction};

use crate::{QueryError, Snapshot};
pub use extracts::Extract;
use partial::PartialExtract;
pub use reading::ExtractPart;
pub use session_sizes::session_sizes;
pub use write_hours::{TimedWrite, WriteHour};

/// Days are read together up to this many rows, which bounds a query's memory. One day is never divided.
const ROWS_AT_ONCE: usize = 2_000_000;
const SESSION_SIZES: &str = "session_sizes";

#[derive(Clone)]
pub(super) enum DailyTable {
    /// Of the calls that this plan judges.
    SessionSizes(Box<Plan>),
    Extract(Extract),
}

/// One day in the plan's time zone, and the files that may hold its calls.
pub(super) struct Day {
    pub time: Interval,
    pub calls: Vec<Arc<DataFile>>,
    pub stored: Stored,
}

/// What is stored of one day's daily table.
pub(super) enum Stored {
    Nothing,
    /// An extract of some of the day's files.
    Partial(PartialExtract),
    /// A file that was made from all of them.
    Whole(Arc<DataFile>),
}

impl Day {
    pub fn rows_of_calls(&self) -> usize {
        self.calls.iter().map(|file| file.rows).sum()
    }

    /// The file of its daily table, whole or partial.
    fn table(&self) -> Option<&Arc<DataFile>> {
        match &self.stored {
            Stored::Nothing => None,
            Stored::Partial(PartialExtract { table, .. }) | Stored::Whole(table) => Some(table),
        }
    }

    fn partial(&self) -> Option<&PartialExtract> {
        if let Stored::Partial(partial) = &self.stored { Some(partial) } else { None }
    }

    /// Its files of calls that no daily table stands in for.
    pub fn files_to_scan(&self) -> &[Arc<DataFile>] {
        match &self.stored {
            Stored::Nothing => &self.calls,
            Stored::Partial(partial) => &partial.added,
            Stored::Whole(_) => &[],
        }
    }

    /// How many rows it takes to read the day.
    fn rows_to_read(&self) -> usize {
        self.table().into_iter().chain(self.files_to_scan()).map(|file| file.rows).sum()
    }
}

/// Some days in a row, which one query can read.
struct DayRun {
    time: Interval,
    stored: Vec<Arc<DataFile>>,
    partial: Vec<PartialExtract>,
    /// The times that have no stored table.
    missing: Vec<Interval>,
    /// About how many rows it takes to read them all.
    rows: usize,
}

impl DayRun {
    fn of(time: Interval) -> Self {
        Self { time, stored: Vec::new(), partial: Vec::new(), missing: Vec::new(), rows: 0 }
    }

    fn add(&mut self, day: Day) {
        let rows = day.rows_to_read();
        match (day.stored, self.missing.last_mut()) {
            (Stored::Whole(file), _) => self.stored.push(file),
            (Stored::Partial(partial), _) => self.partial.push(partial),
            (Stored::Nothing, Some(latest)) if latest.last == self.time.last => {
                latest.last = day.time.last
            }
            (Stored::Nothing, _) => self.missing.push(day.time),
        }
        (self.time, self.rows) = (self.time.hull(day.time), self.rows + rows);
    }
}

/// The days that may have calls in this time, in order. None of them has a stored table yet.
fn days_of_calls(snapshot: &Snapshot, time: Interval) -> Vec<Day> {
    let calendar = snapshot.calendar;
    let days_of = |file: &Arc<DataFile>| {
        let last = calendar.day_of(file.time.last);
        calendar.day_of(file.time.first).iter_days().take_while(move |day| *day <= last)
    };
    // A time that starts or ends inside a day needs that day's other files too, to find its table.
    let near = time.widened(2 * DAY);
    let files = snapshot.files.calls.iter().filter(|file| file.time.overlaps(near));
    let by_day =
        files.flat_map(|file| days_of(file).map(|day| (day, file.clone()))).into_group_map();
    let day = |(day, mut calls): (NaiveDate, Vec<Arc<DataFile>>)| {
        calls.sort_by_key(|file| file.id);
        Day { time: snapshot.calendar.whole(day), stored: Stored::Nothing, calls }
    };
    let days = by_day.into_iter().map(day).filter(|day| day.time.overlaps(time));
    days.sorted_by_key(|day| day.time).collect()
}

/// Divides `time` for reading, given its days.
fn runs_of(snapshot: &Snapshot, time: Interval, days: Vec<Day>) -> Vec<DayRun> {
    // A damaged file is in no day's list, and only a scan of its time reports it.
    if snapshot.tables.damaged.iter().any(|it| it.file.time.overlaps(time)) {
        return vec![DayRun { missing: vec![time], ..DayRun::of(time) }];
    }
    let mut runs: Vec<DayRun> = Vec::new();
    for day in days {
        if runs.last().is_none_or(|run| run.rows + day.rows_to_read() > ROWS_AT_ONCE) {
            runs.push(DayRun::of(day.time));
        }
        runs.last_mut().expect("there is one now").add(day);
    }
    runs
}

fn fingerprint(inputs: impl Debug) -> String {
    blake3::hash(format!("{inputs:?}").as_bytes()).to_hex()[..16].into()
}

impl DailyTable {
    /// Whether a file of rollups with this kind is a daily table.
    pub fn is_name(kind: &str) -> bool {
        kind == SESSION_SIZES || kind.parse::<Extract>().is_ok()
    }

    fn name(&self) -> &'static str {
        match self {
            Self::SessionSizes(_) => SESSION_SIZES,
            Self::Extract(extract) => extract.into(),
        }
    }

    /// A fingerprint of all that the table depends on, apart from the calls.
    fn basis(&self, snapshot: &Snapshot) -> String {
        match self {
            Self::SessionSizes(judged) => session_sizes::basis(snapshot, judged),
            Self::Extract(extract) => extract.basis(snapshot),
        }
    }

    /// The days that may have calls in this time, in order.
    pub fn days_in(&self, snapshot: &Snapshot, time: Interval) -> Vec<Day> {
        let basis = self.basis(snapshot);
        let stored = snapshot.tables.files(Table::Rollups);
        let stored = stored.filter_map(|file| Some((file, file.summary.rollups.as_ref()?)));
        let stored = stored.filter(|(_, source)| source.basis == basis).collect_vec();
        let mut days = days_of_calls(snapshot, time);
        for day in &mut days {
            let has_its_files = |source: &RollupSource| {
                source.of.iter().all(|id| day.calls.iter().any(|file| file.id == *id))
            };
            let found =
                stored.iter().find(|(it, source)| it.time == day.time && has_its_files(source));
            let Some(&(table, source)) = found else { continue };
            let added = day.calls.iter().filter(|it| !source.of.contains(&it.id)).cloned();
            let (table, added) = (table.clone(), added.collect_vec());
            if added.is_empty() {
                day.stored = Stored::Whole(table);
            } else if matches!(self, Self::Extract(it) if Extract::OF_SESSIONS.contains(it)) {
                day.stored = Stored::Partial(PartialExtract { day: day.time, table, added });
            }
        }
        days
    }

    /// Adds a day's table to the transaction, in place of any earlier one.
    pub async fn store(
        &self,
        snapshot: &Snapshot,
        transaction: &mut Transaction,
        day: &Day,
    ) -> Result<(), QueryError> {
        let writer = match self {
            Self::SessionSizes(judged) => session_sizes::write(snapshot, judged, day).await?,
            Self::Extract(extract) => extract.write(snapshot, day).await?,
        };
        let is_earlier = |file: &&Arc<DataFile>| {
            file.time.contains(day.time.first)
                && file.summary.rollups.as_ref().is_some_and(|it| it.kind == self.name())
        };
        for file in snapshot.tables.files(Table::Rollups).filter(is_earlier) {
            transaction.remove(file).await?;
        }
        let source = RollupSource {
            of: day.calls.iter().map(|file| file.id).collect(),
            kind: self.name().into(),
            basis: self.basis(snapshot),
            pins_files: false,
        };
        Ok(transaction.add_rollups(writer, day.time, source).await?)
    }
}
