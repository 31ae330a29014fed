//! Changes to a snapshot that are held in memory.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytes::Bytes;
use object_store::ObjectStoreExt;
use uptake_schemas::{Interval, Row};

use crate::format::FileWriter;
use crate::{DataFile, FileId, StoreError, Summary, TableSnapshot, checksum};

/// How many rows become one Arrow batch. They are visited once for each column, so they should fit in the
/// processor's cache.
const CONVERTED_AT_ONCE: usize = 512;

/// A snapshot with added and removed files that nobody else sees. It cannot write to storage: a
/// reader turns it back into a snapshot, and only a [`Transaction`](crate::Transaction) commits one.
pub struct Overlay {
    snapshot: TableSnapshot,
    /// Removed files that are on storage.
    pub(crate) retired: Vec<Arc<DataFile>>,
    /// How many spans were dropped because their day was sealed.
    pub late_spans: u64,
}

impl From<TableSnapshot> for Overlay {
    fn from(snapshot: TableSnapshot) -> Self {
        Self { snapshot, retired: Vec::new(), late_spans: 0 }
    }
}

impl Deref for Overlay {
    type Target = TableSnapshot;

    fn deref(&self) -> &TableSnapshot {
        &self.snapshot
    }
}

impl DerefMut for Overlay {
    fn deref_mut(&mut self) -> &mut TableSnapshot {
        &mut self.snapshot
    }
}

impl Overlay {
    /// The tables with the changes, for reading.
    pub fn into_snapshot(self) -> TableSnapshot {
        self.snapshot
    }

    /// Encodes the rows as a new file. They must all start on one UTC day.
    pub async fn add<R: Row>(
        &mut self,
        rows: &[&R],
        time: Interval,
        summary: Summary,
    ) -> Result<FileId, StoreError> {
        let mut writer = FileWriter::new(R::TABLE)?;
        for chunk in rows.chunks(CONVERTED_AT_ONCE) {
            writer.write(&R::to_batch(chunk).map_err(StoreError::encoding)?)?;
        }
        let (id, table, rows) = (FileId::now_v7(), R::TABLE, rows.len());
        let file = DataFile { id, table, rows, bytes: 0, checksum: 0, time, summary };
        Ok(self.keep(writer.finish()?, file).await?.id)
    }

    pub(crate) async fn keep(
        &mut self,
        bytes: Bytes,
        mut file: DataFile,
    ) -> Result<Arc<DataFile>, StoreError> {
        (file.bytes, file.checksum) = (bytes.len() as u64, checksum::of(&bytes));
        self.scratch.put(&self.project.layout.data_file(&file), bytes.into()).await?;
        let file = Arc::new(file);
        self.in_scratch.insert(file.id);
        self.files.push(file.clone());
        Ok(file)
    }

    pub async fn remove(&mut self, file: &Arc<DataFile>) -> Result<(), StoreError> {
        self.files.retain(|other| other.id != file.id);
        if self.in_scratch.remove(&file.id) {
            self.scratch.delete(&self.project.layout.data_file(file)).await?;
        } else {
            self.retired.push(file.clone());
        }
        Ok(())
    }

    /// Drops all files except frozen ones, for a reader that recomputes the tables in memory and
    /// never commits.
    pub fn forget_all_but_frozen_files(&mut self) {
        let retention_state = self.retention_state().clone();
        self.files.retain(|file| retention_state.is_frozen(file));
    }
}
