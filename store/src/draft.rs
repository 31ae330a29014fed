//! The next version of a project's tables, while it is being worked out.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Instant;

use arrow::array::ArrayRef;
use futures::TryStreamExt;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use uptake_schemas::{Interval, Row, Table, Timestamp};

use crate::catalog::Commit;
use crate::format::{BATCH_ROWS, FileReader, FileWriter, Part};
use crate::log::Head;
use crate::sweep::ORPHAN_AGE;
use crate::{Catalog, DataFile, FileId, Project, Rules, StoreError, Summary};

/// The log's head plus changes that nobody else sees. New files stay in memory until they are
/// flushed or committed, so a reader can use a draft and drop it without having written.
pub struct Draft {
    pub(crate) project: Project,
    pub(crate) base: Head<Catalog>,
    opened: Instant,
    files: Vec<Arc<DataFile>>,
    scratch: Arc<InMemory>,
    in_scratch: HashSet<FileId>,
    /// Removed files that are on storage.
    retired: Vec<Arc<DataFile>>,
    pub(crate) swept_until: Option<Timestamp>,
    pub consumed: BTreeSet<String>,
    pub rules: Rules,
}

impl Draft {
    pub async fn open(project: &Project) -> Result<Self, StoreError> {
        let base = project.catalog.head().await?;
        Ok(Self {
            project: project.clone(),
            opened: Instant::now(),
            files: base.state.files.clone(),
            scratch: Arc::default(),
            in_scratch: HashSet::new(),
            retired: Vec::new(),
            swept_until: None,
            consumed: base.state.consumed.clone(),
            rules: base.state.rules.clone(),
            base,
        })
    }

    /// The commit that the draft started from.
    pub fn base(&self) -> &Arc<Catalog> {
        &self.base.state
    }

    /// The number of that commit.
    pub fn version(&self) -> u64 {
        self.base.version
    }

    /// Oldest first.
    pub fn files(&self, table: Table) -> impl DoubleEndedIterator<Item = &Arc<DataFile>> {
        self.files.iter().filter(move |file| file.table == table)
    }

    pub fn is_in_memory(&self, file: &DataFile) -> bool {
        self.in_scratch.contains(&file.id)
    }

    pub fn locate(&self, file: &DataFile) -> (Arc<dyn ObjectStore>, Path) {
        let objects: Arc<dyn ObjectStore> = match self.is_in_memory(file) {
            true => self.scratch.clone(),
            false => self.project.objects.clone(),
        };
        (objects, self.project.layout.data_file(file))
    }

    fn reader(&self, file: &DataFile) -> FileReader {
        let (objects, path) = self.locate(file);
        FileReader { objects, path, bytes: file.bytes }
    }

    /// Reads the rows of these ascending numbers, or else all.
    pub async fn read<R: Row>(
        &self,
        file: &DataFile,
        numbers: Option<&[usize]>,
    ) -> Result<Vec<R>, StoreError> {
        let reader = self.reader(file);
        let path = reader.path.clone();
        let mut batches = reader.read(R::TABLE, numbers.map_or(Part::All, Part::Rows)).await?;
        let mut rows = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            rows.extend(R::from_batch(&batch).map_err(|error| StoreError::damaged(&path, error))?);
        }
        Ok(rows)
    }

    pub async fn read_column(
        &self,
        file: &DataFile,
        name: &str,
    ) -> Result<Vec<ArrayRef>, StoreError> {
        let batches = self.reader(file).read(file.table, Part::Column(name)).await?;
        batches.map_ok(|batch| batch.column(0).clone()).try_collect().await
    }

    pub async fn add<R: Row>(
        &mut self,
        rows: &[R],
        time: Interval,
        summary: Summary,
    ) -> Result<FileId, StoreError> {
        let mut writer = FileWriter::new(R::TABLE)?;
        for chunk in rows.chunks(BATCH_ROWS) {
            writer.write(&R::to_batch(chunk).map_err(StoreError::encoding)?)?;
        }
        let (id, table, rows) = (FileId::now_v7(), R::TABLE, rows.len());
        self.keep(writer, DataFile { id, table, rows, bytes: 0, time, summary }).await
    }

    /// Replaces files of one table and day by one that holds their rows in the order given.
    pub async fn merge(&mut self, files: &[Arc<DataFile>]) -> Result<(), StoreError> {
        let Some(first) = files.first() else { return Ok(()) };
        let mut merged = DataFile { id: FileId::now_v7(), rows: 0, ..DataFile::clone(first) };
        let mut writer = FileWriter::new(merged.table)?;
        for file in files {
            let mut batches = self.reader(file).read(file.table, Part::All).await?;
            while let Some(batch) = batches.try_next().await? {
                writer.write(&batch)?;
            }
            merged.rows += file.rows;
            merged.time = merged.time.hull(file.time);
            merged.summary.absorb(&file.summary);
            self.remove(file).await?;
        }
        self.keep(writer, merged).await.map(drop)
    }

    async fn keep(&mut self, writer: FileWriter, mut file: DataFile) -> Result<FileId, StoreError> {
        let (id, bytes) = (file.id, writer.finish()?);
        file.bytes = bytes.len() as u64;
        self.scratch.put(&self.project.layout.data_file(&file), bytes.into()).await?;
        self.in_scratch.insert(id);
        self.files.push(Arc::new(file));
        Ok(id)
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

    /// Removes every file, so that the tables can be built anew.
    pub async fn clear(&mut self) -> Result<(), StoreError> {
        for file in std::mem::take(&mut self.files) {
            self.remove(&file).await?;
        }
        Ok(())
    }

    /// Moves new files from memory to storage. They stay invisible until the commit.
    pub async fn flush(&mut self) -> Result<(), StoreError> {
        let uploads = self.files.iter().filter(|file| self.is_in_memory(file)).map(async |file| {
            let path = self.project.layout.data_file(file);
            let bytes = self.scratch.get(&path).await?.bytes().await?;
            self.project.objects.put_opts(&path, bytes.into(), PutMode::Create.into()).await
        });
        futures::future::try_join_all(uploads).await?;
        self.in_scratch.clear();
        self.scratch = Arc::default();
        Ok(())
    }

    /// Moves the draft onto the log's newest head and returns that, so that its commit replaces
    /// *every* file there. Only for a draft that was [cleared](Self::clear) and has taken in the
    /// spans of that head.
    pub async fn supersede_head(&mut self) -> Result<Arc<Catalog>, StoreError> {
        let head = self.project.catalog.head().await?;
        let old: HashSet<_> = self.base.state.files.iter().map(|file| file.id).collect();
        self.retired.retain(|file| !old.contains(&file.id));
        self.retired.extend(head.state.files.iter().cloned());
        self.consumed = head.state.consumed.clone();
        self.base = head;
        Ok(self.base.state.clone())
    }

    pub async fn commit(&mut self, now: Timestamp) -> Result<(), StoreError> {
        self.flush().await?;
        if self.opened.elapsed() > ORPHAN_AGE / 2 {
            // Its first files may be taken for orphans before long.
            return Err(StoreError::Unavailable("the work took more than 12 hours".into()));
        }
        let old: HashSet<_> = self.base.state.files.iter().map(|file| file.id).collect();
        let path = |file: &Arc<DataFile>| self.project.layout.data_file(file).as_ref().into();
        let commit = Commit {
            time: now,
            added: self.files.iter().filter(|file| !old.contains(&file.id)).cloned().collect(),
            removed: self.retired.iter().map(|file| file.id).collect(),
            retired: self.retired.iter().map(path).collect(),
            swept_until: self.swept_until,
            consumed: self.consumed.clone(),
            rules: self.rules.clone(),
        };
        self.base = self.project.catalog.commit(&self.base, commit).await?;
        self.retired.clear();
        Ok(())
    }

    /// Whether a commit would do anything.
    pub fn has_changes(&self) -> bool {
        let base = &self.base.state;
        !self.retired.is_empty()
            || self.files.len() != base.files.len()
            || self.swept_until.is_some()
            || !self.consumed.is_subset(&base.consumed)
            || self.rules != base.rules
    }
}
