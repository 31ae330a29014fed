//! Merging small files. Only files of like size merge, so a row is rewritten a few times in all,
//! however many passes a day has.

use std::collections::BTreeMap;
use std::sync::Arc;

use uptake_schemas::Table;
use uptake_store::{DataFile, Draft, StoreError};

use crate::session::offers_clients;
use crate::tables::FILE_ROWS;

/// Files under this size all count as alike.
const SMALL_ROWS: usize = 4096;
const FILE_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    /// Spans are arriving. Merge seldom, and leave the newest files, which late spans still change.
    Busy,
    Quiet,
}

pub(crate) async fn compact(draft: &mut Draft, pace: Pace) -> Result<(), StoreError> {
    let (fresh, fewest) = match pace {
        Pace::Busy => (4, 8),
        Pace::Quiet => (0, 2),
    };
    for table in [Table::Spans, Table::Calls, Table::Contexts] {
        loop {
            let mut days = BTreeMap::<_, Vec<_>>::new();
            for file in
                draft.files(table).rev().skip(fresh).filter(|it| !draft.past().is_frozen(it))
            {
                days.entry((file.time.first.utc_day(), offers_clients(file)))
                    .or_default()
                    .push(file.clone());
            }
            let groups: Vec<_> = days.into_values().filter_map(|day| choose(day, fewest)).collect();
            if groups.is_empty() {
                break;
            }
            for group in groups {
                draft.merge(&group).await?;
                if group.iter().map(|file| file.rows).sum::<usize>() > FILE_ROWS / 2 {
                    draft.flush().await?;
                }
            }
        }
    }
    Ok(())
}

/// The smallest files that are worth merging, in order of time.
fn choose(mut files: Vec<Arc<DataFile>>, fewest: usize) -> Option<Vec<Arc<DataFile>>> {
    files.retain(|file| file.rows <= FILE_ROWS / 2 && file.bytes <= FILE_BYTES / 2);
    files.sort_by_key(|file| file.rows);
    (0..files.len()).find_map(|start| {
        let (mut rows, mut bytes, mut is_full) = (0, 0, false);
        let alike = files[start..].iter().take_while(|file| {
            let is_alike = rows == 0 || file.rows <= SMALL_ROWS.max(2 * rows);
            rows += file.rows;
            bytes += file.bytes;
            is_full = is_alike && (rows > FILE_ROWS || bytes > FILE_BYTES);
            is_alike && !is_full
        });
        let mut group: Vec<_> = alike.cloned().collect();
        group.sort_by_key(|file| file.time);
        (group.len() >= fewest || (is_full && group.len() >= 2)).then_some(group)
    })
}
