//! Decides what the rollup job does next. Recent days come first, since they are read most.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use strum::VariantArray;
use uptake_schemas::{DAY, Interval, Plan, Timestamp};
use uptake_store::{DataFile, FileId};

use super::Batch;
use super::daily::{DailyTable, Day, Extract, Stored};
use crate::Snapshot;

/// The fewest calls that are worth summing up. Fewer are as quick to read as their rollups would be.
const MIN_ROWS: usize = 4096;
/// This many files are worth summing up however small they are, since opening them takes time.
const MIN_FILES: usize = 8;
/// The fewest calls in a file that is sorted. A smaller file is only a page or two.
const MIN_SORTED_ROWS: usize = 2 * MIN_ROWS;
/// A closed day with fewer calls is *quiet*. It is summed up only together with its neighbours.
const MIN_ROWS_OF_BUSY_DAY: usize = 16_384;
/// The most calls of several days in one batch. If any of them changes, queries read them all until
/// their rollups have been built again.
const MAX_MERGED_ROWS: usize = 2_000_000;
const MAX_MERGED_DAYS: u32 = 32;
/// How many finished files of the current day make one batch. Each batch lists most of the day's users
/// again, so fewer are quicker to read. But a late span that changes one file drops all of its batch.
const FILES_MERGED_TODAY: usize = 4;
/// Late spans seldom change a call that is older than this.
const SELDOM_CHANGED: Duration = Duration::from_hours(1);

pub(super) enum Work {
    /// Sorts a file of calls, and builds its rollups.
    Sort(Arc<DataFile>),
    /// Builds one batch of rollups for these files of calls.
    Build(Vec<Arc<DataFile>>),
    /// Builds some daily tables of one day.
    Daily(Vec<DailyTable>, Day),
}

/// Tells one piece of work from another.
#[derive(PartialEq)]
pub(super) struct WorkId {
    kind: Discriminant<Work>,
    /// The times of its calls.
    pub time: Interval,
}

impl Work {
    pub fn id(&self) -> WorkId {
        let time = match self {
            Self::Sort(file) => file.time,
            Self::Build(calls) => Batch::time_of(calls),
            Self::Daily(_, day) => day.time,
        };
        WorkId { kind: discriminant(self), time }
    }
}

struct Planner<'a> {
    snapshot: &'a Snapshot,
    now: Timestamp,
    /// A file written after this is likely to be merged, or changed by a late span.
    settled: Timestamp,
    /// The files that compaction is done with.
    finished: HashSet<FileId>,
    batch_of: HashMap<FileId, &'a Batch>,
    /// The files of each UTC day that is over, by its start.
    closed_days: BTreeMap<Timestamp, Vec<&'a Arc<DataFile>>>,
    /// Whether two or more of those days have just got many calls, as when old spans are loaded. Much that
    /// is built then would soon be built again.
    is_backfilling: bool,
}

/// The next thing to do, if there is any that is not among `skipped`. Files that were written after
/// `settled` are left for later.
pub(super) fn next_work(
    snapshot: &Snapshot,
    now: Timestamp,
    settled: Timestamp,
    skipped: &[WorkId],
) -> Option<Work> {
    let finished = uptake_refine::finished_calls(&snapshot.tables, now);
    let planner = Planner::new(snapshot, &snapshot.files.batches, finished, now, settled);
    let by_urgency = [
        Planner::single_files,
        Planner::merges_of_today,
        Planner::merges_of_closed_days,
        Planner::daily_tables,
        Planner::partial_extracts,
    ];
    by_urgency.iter().flat_map(|due| due(&planner)).find(|work| !skipped.contains(&work.id()))
}

impl<'a> Planner<'a> {
    fn new(
        snapshot: &'a Snapshot,
        batches: &'a [Batch],
        finished: HashSet<FileId>,
        now: Timestamp,
        settled: Timestamp,
    ) -> Self {
        let batch_of =
            batches.iter().flat_map(|it| it.calls.iter().map(move |file| (file.id, it))).collect();
        let mut closed_days = BTreeMap::<_, Vec<&Arc<DataFile>>>::new();
        for file in &snapshot.files.calls {
            closed_days.entry(file.time.first.utc_midnight()).or_default().push(file);
        }
        closed_days.split_off(&now.utc_midnight());
        let is_being_loaded = |files: &&Vec<&Arc<DataFile>>| {
            let new = files.iter().filter(|it| !it.summary.is_sorted && it.written() > settled);
            new.map(|file| file.rows).sum::<usize>() >= MIN_ROWS
        };
        let is_backfilling = closed_days.values().filter(is_being_loaded).count() > 1;
        Self { snapshot, now, settled, finished, batch_of, closed_days, is_backfilling }
    }

    fn is_settled(&self, file: &DataFile) -> bool {
        let awaits_compaction = self.is_backfilling
            && file.time.first < self.now.utc_midnight()
            && !self.finished.contains(&file.id);
        file.summary.is_sorted || (file.written() <= self.settled && !awaits_compaction)
    }

    /// Whether the file is in a batch with others.
    fn is_merged(&self, file: &DataFile) -> bool {
        self.batch_of.get(&file.id).is_some_and(|batch| batch.calls.len() > 1)
    }

    /// Whether the file is of a quiet day that has yet to join its neighbours.
    fn awaits_merge(&self, file: &DataFile) -> bool {
        self.closed_days.get(&file.time.first.utc_midnight()).is_some_and(|files| {
            files.iter().map(|it| it.rows).sum::<usize>() < MIN_ROWS_OF_BUSY_DAY
                && !files.iter().any(|it| self.is_merged(it))
        })
    }

    fn needs_sorting(&self, file: &DataFile) -> bool {
        !file.summary.is_sorted
            && file.rows >= MIN_SORTED_ROWS
            && self.finished.contains(&file.id)
            && !self.is_merged(file)
            && !self.awaits_merge(file)
            && !self.snapshot.tables.retention_state().is_frozen(file)
    }

    fn needs_rollups(&self, file: &DataFile) -> bool {
        file.rows >= MIN_ROWS && !self.batch_of.contains_key(&file.id) && !self.awaits_merge(file)
    }

    /// Whether nothing is left to do for the file alone.
    fn is_at_rest(&self, file: &DataFile) -> bool {
        self.finished.contains(&file.id)
            && self.is_settled(file)
            && !self.needs_sorting(file)
            && !self.needs_rollups(file)
    }

    fn single_files(&self) -> Vec<Work> {
        let work_for = |file: &Arc<DataFile>| match self.needs_sorting(file) {
            true => Some(Work::Sort(file.clone())),
            false => self.needs_rollups(file).then(|| Work::Build(vec![file.clone()])),
        };
        let settled = self.snapshot.files.calls.iter().filter(|file| self.is_settled(file));
        settled.filter_map(work_for).sorted_by_key(|work| Reverse(work.id().time)).collect()
    }

    /// Joins the finished files of the current UTC day into batches, oldest first.
    fn merges_of_today(&self) -> Vec<Work> {
        let is_due = |file: &&Arc<DataFile>| {
            file.time.first >= self.now.utc_midnight()
                && file.time.last < self.now - SELDOM_CHANGED
                && self.is_at_rest(file)
                && !self.is_merged(file)
        };
        let due = self.snapshot.files.calls.iter().filter(is_due).cloned();
        let due = due.sorted_by_key(|file| file.time).collect_vec();
        due.chunks_exact(FILES_MERGED_TODAY).map(|files| Work::Build(files.to_vec())).collect()
    }

    /// Joins the files of a closed day into one batch, and neighbouring days while they are small.
    fn merges_of_closed_days(&self) -> Vec<Work> {
        let mut runs: Vec<Batch> = Vec::new();
        let mut follows_run = false;
        for files in self.closed_days.values() {
            let day = files.iter().all(|file| self.is_at_rest(file)).then(|| files.clone());
            // A run must not reach over a day, which would later join it whatever its size.
            let may_extend =
                std::mem::replace(&mut follows_run, day.is_some() && !self.is_backfilling);
            let Some(mut day) = day else { continue };
            // A few late calls stay out of their day's batch, so that compaction can go on merging them.
            if day.iter().any(|file| self.is_merged(file)) {
                day.retain(|file| self.batch_of.contains_key(&file.id));
            }
            let with_batch = |file: &Arc<DataFile>| match self.batch_of.get(&file.id) {
                Some(batch) => batch.calls.clone(),
                None => vec![file.clone()],
            };
            let next =
                Batch::of(day.into_iter().flat_map(with_batch).unique_by(|file| file.id).collect());
            match runs.last_mut() {
                Some(run) if share_a_day(run, &next) || (may_extend && fit_in_one(run, &next)) => {
                    let calls = run.calls.iter().chain(&next.calls).unique_by(|file| file.id);
                    *run = Batch::of(calls.cloned().collect());
                }
                _ => runs.push(next),
            }
        }
        let is_due = |run: &Batch| {
            let is_built = self
                .batch_of
                .get(&run.calls[0].id)
                .is_some_and(|it| it.calls.len() == run.calls.len());
            let is_worth_it = run.rows() >= MIN_ROWS || run.calls.len() >= MIN_FILES;
            !is_built && is_worth_it && !(self.is_backfilling && self.awaits_merge(&run.calls[0]))
        };
        runs.into_iter().rev().filter(is_due).map(|run| Work::Build(run.calls)).collect()
    }

    fn is_worth_a_table(&self, day: &Day) -> bool {
        day.rows_of_calls() >= MIN_ROWS
            && day.calls.iter().all(|file| self.is_settled(file))
            && !self.snapshot.tables.damaged.iter().any(|it| it.file.time.overlaps(day.time))
    }

    /// For each day that lacks any daily table, asks for all that it lacks.
    fn daily_tables(&self) -> Vec<Work> {
        let only_server = || self.snapshot.servers().into_iter().exactly_one().ok();
        let judged = self.snapshot.plan.clone().or_else(|| Some(Plan::assumed(only_server()?)));
        let is_due = |day: &Day| {
            !matches!(day.stored, Stored::Whole(_))
                && day.time.last < self.now
                && self.is_worth_a_table(day)
        };
        let sizes = judged.map(|plan| DailyTable::SessionSizes(plan.into()));
        let extracts = Extract::VARIANTS.iter().copied().map(DailyTable::Extract);
        by_day(sizes.into_iter().chain(extracts).flat_map(|table| {
            let days = table.days_in(self.snapshot, Interval::ALL).into_iter().filter(is_due);
            days.map(move |day| (table.clone(), day))
        }))
    }

    /// The extracts of the current day's merged files, unless the stored ones were made from all of them.
    fn partial_extracts(&self) -> Vec<Work> {
        by_day(Extract::OF_SESSIONS.into_iter().map(DailyTable::Extract).filter_map(|table| {
            let mut today = table.days_in(self.snapshot, Interval::at(self.now)).pop()?;
            let has_more = today.files_to_scan().iter().any(|file| self.is_merged(file));
            today.calls.retain(|file| self.is_merged(file));
            (has_more && self.is_worth_a_table(&today)).then_some((table, today))
        }))
    }
}

/// Given each table that is due and its day, makes one piece of work for each day, latest first.
fn by_day(due: impl Iterator<Item = (DailyTable, Day)>) -> Vec<Work> {
    let mut days = BTreeMap::<_, (Vec<_>, Day)>::new();
    for (table, day) in due {
        days.entry(day.time).or_insert((Vec::new(), day)).0.push(table);
    }
    days.into_values().rev().map(|(tables, day)| Work::Daily(tables, day)).collect()
}

fn share_a_day(run: &Batch, next: &Batch) -> bool {
    next.time.first.utc_midnight() <= run.time.last
}

fn fit_in_one(run: &Batch, next: &Batch) -> bool {
    run.rows() + next.rows() <= MAX_MERGED_ROWS
        && next.time.last < run.time.first + DAY * MAX_MERGED_DAYS
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use uptake_store::Project;

    use super::*;
    use crate::QueryEngine;

    const HOUR: Duration = Duration::from_hours(1);

    /// A large, sorted file with the calls of one hour since 1970.
    fn file_of(hour: u32) -> Arc<DataFile> {
        let first = Timestamp(0) + HOUR * hour;
        let entry = json!({
            "id": format!("{hour:032x}"), "table": "calls", "rows": 250_000, "bytes": 1, "checksum": 0,
            "time": {"first": first, "last": first + HOUR / 2}, "summary": {"is_sorted": true},
        });
        serde_json::from_value(entry).unwrap()
    }

    /// A file that is not sorted, with calls of one day since 1970.
    fn file_of_day(day: u32, rows: usize) -> Arc<DataFile> {
        let mut file = DataFile::clone(&file_of(24 * day));
        (file.rows, file.summary.is_sorted) = (rows, false);
        file.into()
    }

    /// Does the merges that are due at this hour. Gives the number of files in each batch.
    fn merge_all(snapshot: &Snapshot, batches: &mut Vec<Batch>, hour: u32) -> Vec<usize> {
        let now = Timestamp(0) + HOUR * hour;
        loop {
            let finished = snapshot.files.calls.iter().map(|file| file.id).collect();
            let planner = Planner::new(snapshot, batches, finished, now, now);
            let mut due =
                planner.merges_of_today().into_iter().chain(planner.merges_of_closed_days());
            let Some(Work::Build(calls)) = due.next() else {
                return batches.iter().map(|batch| batch.calls.len()).collect();
            };
            batches.retain(|batch| calls.iter().all(|file| file.id != batch.calls[0].id));
            batches.push(Batch::of(calls));
            batches.sort_by_key(|batch| batch.time);
        }
    }

    #[tokio::test]
    async fn todays_older_files_merge_in_fours_and_all_merge_once_the_day_is_over() {
        let (engine, project) = (QueryEngine::default(), Project::in_memory());
        let mut snapshot = Snapshot::committed(&engine, &project, None).await.unwrap();
        let calls = (0..9).map(file_of).collect_vec();
        let mut batches = calls.iter().map(|file| Batch::of(vec![file.clone()])).collect();
        Arc::make_mut(&mut snapshot.files).calls = calls;
        let at = [8, 9, 23, 24].map(|hour| merge_all(&snapshot, &mut batches, hour));
        assert_eq!(at, [vec![4, 1, 1, 1, 1, 1], vec![4, 4, 1], vec![4, 4, 1], vec![9]]);
    }

    #[tokio::test]
    async fn quiet_days_are_summed_up_together_but_not_while_past_days_are_being_loaded() {
        let (engine, project) = (QueryEngine::default(), Project::in_memory());
        let mut snapshot = Snapshot::committed(&engine, &project, None).await.unwrap();
        let mut files_in_next_batch = |new_files: &[usize]| {
            let mut calls =
                (0..3).map(|day| file_of_day(day, MIN_ROWS_OF_BUSY_DAY - 1)).collect_vec();
            for (day, &rows) in (3..).zip(new_files) {
                calls.push(file_of_day(day, rows));
                Arc::make_mut(&mut calls[day as usize]).id = FileId::now_v7();
            }
            let finished = calls.iter().map(|file| file.id).collect();
            Arc::make_mut(&mut snapshot.files).calls = calls;
            let now = Timestamp(0) + 9 * DAY;
            let planner = Planner::new(&snapshot, &[], finished, now, now);
            match planner.single_files().into_iter().chain(planner.merges_of_closed_days()).next() {
                Some(Work::Build(calls)) => Some(calls.len()),
                _ => None,
            }
        };
        assert_eq!(files_in_next_batch(&[MIN_ROWS]), Some(3));
        assert_eq!(files_in_next_batch(&[MIN_ROWS, MIN_ROWS]), None);
        assert_eq!(files_in_next_batch(&[1, 1]), Some(3), "late spans hold nothing back");
    }
}
