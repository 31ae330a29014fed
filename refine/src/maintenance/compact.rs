//! Compaction: merging small files. Only files of similar size are merged, so a row is rewritten
//! only a few times, however many passes run in a day.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use uptake_schemas::{Table, Timestamp};
use uptake_store::{DataFile, FileId, StoreError, TableSnapshot, Transaction};

use crate::pass::session::offers_clients;
use crate::pass::tables::FILE_ROWS;

/// Files with up to this many rows count as similar in size.
const SMALL_ROWS: usize = 4096;
const FILE_BYTES: u64 = 64 << 20;
/// How long a past day must go without a write before its final merge while spans are arriving.
/// This limits how often late spans cause the day's large file to be copied.
const AT_REST: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    /// Spans are arriving. Merge rarely, and skip the newest files, which late spans still change.
    Busy,
    Quiet,
}

struct Rule {
    fewest: usize,
    small_joins_any: bool,
}

impl Rule {
    /// The rule for a day that has ended: merge small files even into large ones. Otherwise a small
    /// file would remain forever, and every query would open it.
    const CLOSING: Self = Self { fewest: 2, small_joins_any: true };
}

pub(crate) async fn compact(
    transaction: &mut Transaction,
    pace: Pace,
    now: Timestamp,
) -> Result<(), StoreError> {
    for table in [Table::Spans, Table::Calls, Table::Contexts] {
        loop {
            let groups = groups_to_merge(transaction, table, pace, now);
            if groups.is_empty() {
                break;
            }
            for group in groups {
                transaction.merge(&group).await?;
                if group.iter().map(|file| file.rows).sum::<usize>() > FILE_ROWS / 2 {
                    transaction.flush().await?;
                }
            }
        }
    }
    Ok(())
}

/// The files of calls that compaction is done with, unless late spans come.
pub fn finished_calls(tables: &TableSnapshot, now: Timestamp) -> HashSet<FileId> {
    let groups = groups_to_merge(tables, Table::Calls, Pace::Quiet, now);
    let busy_days: HashSet<_> = groups.iter().map(|it| it[0].time.first.utc_midnight()).collect();
    let is_finished = |file: &&Arc<DataFile>| {
        let day = file.time.first.utc_midnight();
        is_large(file) || (day < now.utc_midnight() && !busy_days.contains(&day))
    };
    tables.files(Table::Calls).filter(is_finished).map(|file| file.id).collect()
}

/// Whether a file is too large to be merged.
fn is_large(file: &DataFile) -> bool {
    file.rows > FILE_ROWS / 2 || file.bytes > FILE_BYTES / 2
}

/// The next group of files to merge for each day that has one.
fn groups_to_merge(
    tables: &TableSnapshot,
    table: Table,
    pace: Pace,
    now: Timestamp,
) -> Vec<Vec<Arc<DataFile>>> {
    let fresh = if pace == Pace::Busy { 4 } else { 0 };
    let rule_for = |day: &[Arc<DataFile>]| {
        let is_past = day[0].time.first < now.utc_midnight();
        let is_at_rest = || day.iter().all(|file| file.written() + AT_REST < now);
        match pace {
            _ if is_past && (pace == Pace::Quiet || is_at_rest()) => Rule::CLOSING,
            Pace::Quiet => Rule { fewest: 2, small_joins_any: false },
            Pace::Busy => Rule { fewest: 8, small_joins_any: false },
        }
    };
    let sources = tables.files(Table::Rollups).filter_map(|file| file.summary.rollups.as_ref());
    let pinned: HashSet<_> = sources.filter(|it| it.pins_files).flat_map(|it| &it.of).collect();
    let may_change = |file: &&Arc<DataFile>| {
        !tables.retention_state().is_frozen(file) && !pinned.contains(&file.id)
    };
    let mut days = BTreeMap::<_, Vec<_>>::new();
    for file in tables.files(table).rev().skip(fresh).filter(may_change) {
        let key = (file.time.first.utc_midnight(), offers_clients(file));
        days.entry(key).or_default().push(file.clone());
    }
    days.into_values().filter_map(|day| choose(rule_for(&day), day)).collect()
}

/// The smallest files that are worth merging, in order of time.
fn choose(rule: Rule, mut files: Vec<Arc<DataFile>>) -> Option<Vec<Arc<DataFile>>> {
    files.retain(|file| !is_large(file));
    files.sort_by_key(|file| file.rows);
    (0..files.len()).find_map(|start| {
        let (mut rows, mut bytes, mut is_full) = (0, 0, false);
        let alike = files[start..].iter().take_while(|file| {
            let is_alike = rows == 0
                || file.rows <= SMALL_ROWS.max(2 * rows)
                || (rule.small_joins_any && rows < SMALL_ROWS);
            rows += file.rows;
            bytes += file.bytes;
            is_full = is_alike && (rows > FILE_ROWS || bytes > FILE_BYTES);
            is_alike && !is_full
        });
        let mut group: Vec<_> = alike.cloned().collect();
        group.sort_by_key(|file| file.time);
        (group.len() >= rule.fewest || (is_full && group.len() >= 2)).then_some(group)
    })
}

#[cfg(test)]
mod tests {
    use uptake_schemas::{Context, Interval};
    use uptake_store::Project;

    use super::*;

    async fn sizes_once_quiet(time: Timestamp, sizes: &[usize]) -> Vec<usize> {
        let mut transaction = Transaction::begin(&Project::in_memory()).await.unwrap();
        let row = Context {
            server: "a".into(),
            session_id: "s".into(),
            client_name: None,
            client_version: None,
            user_id: None,
            tenant_id: None,
            time,
            last_time: time,
        };
        for &rows in sizes {
            transaction
                .add(&vec![&row; rows], Interval::at(time), Default::default())
                .await
                .unwrap();
        }
        compact(&mut transaction, Pace::Quiet, Timestamp::now()).await.unwrap();
        transaction.files(Table::Contexts).map(|file| file.rows).collect()
    }

    #[tokio::test]
    async fn a_small_file_joins_a_large_one_once_its_day_is_over() {
        let soon = Timestamp::now() + Duration::from_hours(1);
        assert_eq!(sizes_once_quiet(soon, &[5000, 3]).await, [5000, 3]);
        assert_eq!(sizes_once_quiet(Timestamp(0), &[20_000, 5000, 3]).await, [20_000, 5003]);
    }
}
