//! Chooses the files that several queries share. A page runs up to 20 queries of the same few small files,
//! and the rollup job runs several over one day's files to build its daily tables. Nothing here outlives the
//! request, or the step of the job, that it was read for.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;
use foldhash::HashMap;
use itertools::Itertools;
use uptake_store::{DataFile, FileId};

use super::shared_files::SharedFiles;

/// The size of some files.
#[derive(Clone, Copy, Default)]
struct Size {
    rows: usize,
    bytes: u64,
}

impl Size {
    fn of(files: &[Arc<DataFile>]) -> Self {
        Self {
            rows: files.iter().map(|file| file.rows).sum(),
            bytes: files.iter().map(|file| file.bytes).sum(),
        }
    }

    /// What is left of it without `other`, or `None` if that is larger.
    fn less(self, other: Self) -> Option<Self> {
        Some(Self {
            rows: self.rows.checked_sub(other.rows)?,
            bytes: self.bytes.checked_sub(other.bytes)?,
        })
    }
}

/// The files that some queries share. By default they share none.
#[derive(Default)]
pub(crate) struct SharedReads {
    largest_file: Size,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    by_ids: HashMap<Vec<FileId>, Arc<SharedFiles>>,
    /// How much more may be shared.
    room: Size,
}

impl SharedReads {
    fn new(largest_file: Size, room: Size) -> Arc<Self> {
        Arc::new(Self { largest_file, held: Held { room, ..Held::default() }.into() })
    }

    /// For the queries of one request.
    pub fn of_small_files() -> Arc<Self> {
        Self::new(Size { rows: 32_768, bytes: 2 << 20 }, Size { rows: 200_000, bytes: 32 << 20 })
    }

    /// For queries of these very files, or `None` if they are too large to hold.
    pub fn of_all(files: &[Arc<DataFile>]) -> Option<Arc<Self>> {
        /// Enough for the largest file of calls that compaction makes.
        const MOST: Size = Size { rows: 1 << 18, bytes: 64 << 20 };
        let size = Size::of(files);
        MOST.less(size).map(|_| Self::new(size, size))
    }

    /// Takes the small ones out of `files`, if there is room for them. They must all have this schema.
    pub fn take_from(
        &self,
        files: &mut Vec<Arc<DataFile>>,
        schema: impl FnOnce() -> SchemaRef,
    ) -> Option<Arc<SharedFiles>> {
        let is_small = |file: &Arc<DataFile>| {
            file.rows <= self.largest_file.rows && file.bytes <= self.largest_file.bytes
        };
        let small = files.iter().filter(|file| is_small(file) && file.rows > 0).cloned();
        let small = Some(small.collect_vec()).filter(|it| !it.is_empty())?;
        let Held { by_ids, room } = &mut *self.held.lock().expect("no holder panics");
        let shared = match by_ids.entry(small.iter().map(|file| file.id).collect()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => {
                *room = room.less(Size::of(&small))?;
                place.insert(SharedFiles::new(small, schema()).into()).clone()
            }
        };
        files.retain(|file| !is_small(file));
        Some(shared)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;
    use datafusion::prelude::*;
    use uptake_schemas::{Context, Interval, Table, Timestamp};
    use uptake_store::{Project, Transaction};

    use super::*;

    /// A table of contexts with a file of each size. A row's session is its file's size.
    async fn tables_with(sizes: &[usize]) -> (Transaction, Vec<Arc<DataFile>>) {
        let mut tables = Transaction::begin(&Project::in_memory()).await.unwrap();
        for &rows in sizes {
            let row = Context {
                server: "a".into(),
                session_id: rows.to_string().into(),
                client_name: None,
                client_version: None,
                user_id: None,
                tenant_id: None,
                time: Timestamp(0),
                last_time: Timestamp(0),
            };
            tables.add(&vec![&row; rows], Interval::at(row.time), <_>::default()).await.unwrap();
        }
        let files = tables.files(Table::Contexts).cloned().collect();
        (tables, files)
    }

    #[tokio::test]
    async fn small_files_are_evaluated_once_and_only_while_there_is_room() {
        let (tables, files) = tables_with(&[2, 9, 1, 3]).await;
        let size = |rows| Size { rows, bytes: u64::MAX };
        let reads = SharedReads::new(size(3), size(4));
        let take = |files: &[Arc<DataFile>]| {
            let mut left = files.to_vec();
            let shared = reads.take_from(&mut left, || Table::Contexts.schema());
            (shared, left.iter().map(|file| file.rows).collect_vec())
        };
        let planner = SessionContext::new().state();
        let name = [coalesce(vec![col("user_id"), col("session_id")])];
        let mut values = Vec::new();
        for _ in 0..2 {
            let (shared, left) = take(&files[..3]);
            assert_eq!(left, [9]);
            values.extend(shared.unwrap().evaluate(&tables, &planner, &name).await.unwrap());
        }
        assert!(Arc::ptr_eq(&values[0], &values[1]));
        assert_eq!(values[0].as_string::<i32>().iter().flatten().collect_vec(), ["2", "2", "1"]);

        let (shared, left) = take(&files[3..]);
        assert!(shared.is_none() && left == [3]);
    }
}
