//! A project's tables as of one commit, for reading.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use object_store::ObjectStore;
use object_store::memory::InMemory;
use object_store::path::Path;
use uptake_schemas::{Interval, Row, Table};

use crate::format::{FileReader, Projection};
use crate::manifest::OpenCatalog;
use crate::{
    Catalog, DataFile, FileId, Project, QuarantinedFile, RetentionState, Rules, StoreError,
};

/// A fixed list of files, and the means to read them. It has no way to write to storage.
#[derive(Clone)]
pub struct TableSnapshot {
    pub(crate) project: Project,
    pub(crate) base: OpenCatalog,
    pub(crate) files: Vec<Arc<DataFile>>,
    /// Holds the files that an overlay has made, whose ids are `in_scratch`.
    pub(crate) scratch: Arc<InMemory>,
    pub(crate) in_scratch: HashSet<FileId>,
    /// The names of the inbox files whose spans are in these tables.
    pub consumed: BTreeSet<String>,
    pub rules: Rules,
    pub damaged: Vec<QuarantinedFile>,
}

impl TableSnapshot {
    /// Takes a snapshot of the newest commit.
    pub async fn open(project: &Project) -> Result<Self, StoreError> {
        Ok(Self::of(project, OpenCatalog::whole(project).await?))
    }

    /// Like [`Self::open`], but without the files of old days until [`Self::include`] adds them.
    pub async fn open_recent(project: &Project) -> Result<Self, StoreError> {
        Ok(Self::of(project, OpenCatalog::recent(project).await?))
    }

    fn of(project: &Project, base: OpenCatalog) -> Self {
        Self {
            project: project.clone(),
            files: base.state.files.clone(),
            scratch: Arc::default(),
            in_scratch: HashSet::new(),
            damaged: base.state.damaged.clone(),
            consumed: base.state.consumed.clone(),
            rules: base.state.rules.clone(),
            base,
        }
    }

    /// Makes sure that the snapshot has every file with rows of this time.
    pub async fn include(&mut self, time: Interval) -> Result<(), StoreError> {
        let older = self.base.read_manifests(&self.project, time).await?;
        self.files.splice(..0, older);
        Ok(())
    }

    /// The catalog as of the commit that the snapshot was taken at.
    pub fn base(&self) -> &Arc<Catalog> {
        &self.base.state
    }

    /// The number of that commit.
    pub fn version(&self) -> u64 {
        self.base.head.version
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    pub fn retention_state(&self) -> &RetentionState {
        &self.rules.retention_state
    }

    /// The live files of a table, oldest first.
    pub fn files(&self, table: Table) -> impl DoubleEndedIterator<Item = &Arc<DataFile>> {
        self.files.iter().filter(move |file| file.table == table)
    }

    pub fn all_files(&self) -> &[Arc<DataFile>] {
        &self.files
    }

    /// Whether an [`Overlay`](crate::Overlay) made the file, and it is not on storage.
    pub fn is_in_memory(&self, file: &DataFile) -> bool {
        self.in_scratch.contains(&file.id)
    }

    /// The object store that has the file, and its path there.
    pub fn locate(&self, file: &DataFile) -> (Arc<dyn ObjectStore>, Path) {
        let objects: Arc<dyn ObjectStore> = match self.is_in_memory(file) {
            true => self.scratch.clone(),
            false => self.project.objects.clone(),
        };
        (objects, self.project.layout.data_file(file))
    }

    pub(crate) fn reader(&self, file: &DataFile) -> FileReader {
        let (objects, path) = self.locate(file);
        FileReader { objects, path, bytes: file.bytes }
    }

    /// Reads the rows with these numbers, which must be ascending, or all rows if `None`.
    pub async fn read<R: Row>(
        &self,
        file: &DataFile,
        numbers: Option<&[usize]>,
    ) -> Result<Vec<R>, StoreError> {
        let reader = self.reader(file);
        let path = reader.path.clone();
        let schema = R::schema();
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let part = Projection { rows: numbers, columns: Some(&names), ..Projection::default() };
        let mut batches = reader.read(R::TABLE, part).await?;
        let mut rows = Vec::with_capacity(numbers.map_or(file.rows, <[_]>::len));
        while let Some(batch) = batches.try_next().await? {
            rows.extend(R::from_batch(&batch).map_err(|error| StoreError::damaged(&path, error))?);
        }
        Ok(rows)
    }

    /// Like [`Self::read`], but returns Arrow batches of the named columns, in the table's order.
    pub async fn read_columns(
        &self,
        file: &DataFile,
        names: &[&str],
        numbers: Option<&[usize]>,
    ) -> Result<Vec<RecordBatch>, StoreError> {
        let part = Projection { rows: numbers, columns: Some(names), ..Projection::default() };
        self.reader(file).read(file.table, part).await?.try_collect().await
    }
}
