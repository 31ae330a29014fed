//! The next version of a project's tables, while it is being worked out.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use uptake_schemas::{Interval, Row, Table, Timestamp};

use crate::catalog::Commit;
use crate::format::{BATCH_ROWS, FileReader, FileWriter, Part};
use crate::log::Head;
use crate::sweep::{self, ORPHAN_AGE};
use crate::{
    Catalog, Damage, DataFile, FileId, Past, Project, Rules, StoreError, Summary, Tallied, checksum,
};

/// The log's head plus changes that nobody else sees. New files stay in memory until they are
/// flushed or committed, so a reader can use a draft and drop it without having written.
pub struct Draft {
    pub(crate) project: Project,
    pub(crate) base: Head<Catalog>,
    opened: Instant,
    pub(crate) files: Vec<Arc<DataFile>>,
    scratch: Arc<InMemory>,
    in_scratch: HashSet<FileId>,
    /// Removed files that are on storage.
    pub(crate) retired: Vec<Arc<DataFile>>,
    /// What it has put on storage, and no commit can have named.
    unnamed: Vec<Path>,
    pub(crate) swept_until: Option<Timestamp>,
    pub consumed: BTreeSet<String>,
    pub rules: Rules,
    pub damaged: Vec<Damage>,
    pub late_spans: u64,
}

impl Draft {
    pub async fn open(project: &Project) -> Result<Self, StoreError> {
        let base = project.head().await?;
        Ok(Self {
            project: project.clone(),
            opened: Instant::now(),
            files: base.state.files.clone(),
            scratch: Arc::default(),
            in_scratch: HashSet::new(),
            retired: Vec::new(),
            unnamed: Vec::new(),
            damaged: base.state.damaged.clone(),
            late_spans: 0,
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

    pub fn project(&self) -> &Project {
        &self.project
    }

    pub fn past(&self) -> &Past {
        &self.rules.past
    }

    /// Oldest first.
    pub fn files(&self, table: Table) -> impl DoubleEndedIterator<Item = &Arc<DataFile>> {
        self.files.iter().filter(move |file| file.table == table)
    }

    pub fn all_files(&self) -> &[Arc<DataFile>] {
        &self.files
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

    pub(crate) fn reader(&self, file: &DataFile) -> FileReader {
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
        let schema = R::schema();
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let part = Part { rows: numbers, columns: Some(&names), ..Part::default() };
        let mut batches = reader.read(R::TABLE, part).await?;
        let mut rows = Vec::with_capacity(numbers.map_or(file.rows, <[_]>::len));
        while let Some(batch) = batches.try_next().await? {
            rows.extend(R::from_batch(&batch).map_err(|error| StoreError::damaged(&path, error))?);
        }
        Ok(rows)
    }

    /// Like [`Self::read`]. The columns come in the table's order.
    pub async fn read_columns(
        &self,
        file: &DataFile,
        names: &[&str],
        numbers: Option<&[usize]>,
    ) -> Result<Vec<RecordBatch>, StoreError> {
        let part = Part { rows: numbers, columns: Some(names), ..Part::default() };
        self.reader(file).read(file.table, part).await?.try_collect().await
    }

    pub async fn add<R: Row>(
        &mut self,
        rows: &[&R],
        time: Interval,
        summary: Summary,
    ) -> Result<FileId, StoreError> {
        let mut writer = FileWriter::new(R::TABLE)?;
        for chunk in rows.chunks(BATCH_ROWS) {
            writer.write(&R::to_batch(chunk).map_err(StoreError::encoding)?)?;
        }
        let (id, table, rows) = (FileId::now_v7(), R::TABLE, rows.len());
        let file = DataFile { id, table, rows, bytes: 0, checksum: 0, time, summary };
        Ok(self.keep(writer.finish()?, file).await?.id)
    }

    /// Adds the tallies of a file of calls, in place of any others. They go when it does.
    pub async fn add_tallies(
        &mut self,
        of: &DataFile,
        basis: String,
        batches: &[RecordBatch],
    ) -> Result<(), StoreError> {
        let is_old =
            |file: &&Arc<DataFile>| file.summary.tallies.as_ref().is_some_and(|it| it.of == of.id);
        if let Some(old) = self.files.iter().find(is_old).cloned() {
            self.remove(&old).await?;
        }
        let (table, rows) = (Table::Tallies, batches.iter().map(RecordBatch::num_rows).sum());
        let mut writer = FileWriter::new(table)?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        let summary = Summary { tallies: Some(Tallied { of: of.id, basis }), ..Summary::default() };
        let file = DataFile { id: FileId::now_v7(), table, rows, summary, ..of.clone() };
        self.keep(writer.finish()?, file).await.map(drop)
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

    /// For a reader that makes the tables again from the spans, and never commits.
    pub fn forget_all_but_frozen_files(&mut self) {
        self.files.retain(|file| self.rules.past.is_frozen(file));
    }

    /// Moves new files from memory to storage. They stay invisible until the commit.
    pub async fn flush(&mut self) -> Result<(), StoreError> {
        let new = self.files.iter().filter(|file| self.is_in_memory(file));
        let paths: Vec<_> = new.map(|file| self.project.layout.data_file(file)).collect();
        self.unnamed.extend(paths.clone());
        let uploads = paths.iter().map(async |path| {
            self.project.create_file(path, self.scratch.get(path).await?.bytes().await?).await
        });
        futures::future::join_all(uploads).await.into_iter().collect::<Result<(), _>>()?;
        self.in_scratch.clear();
        self.scratch = Arc::default();
        Ok(())
    }

    /// Deletes what it has flushed in vain, so that failing again and again cannot fill the disk.
    /// Whatever this misses is an orphan.
    pub async fn discard(self) {
        let _ = sweep::delete(&*self.project.objects, self.unnamed).await;
    }

    /// Moves the draft onto the log's newest head and returns that, so that its commit replaces every
    /// file there but the frozen ones. Only for a draft that takes in all the spans of that head.
    pub async fn supersede_head(&mut self) -> Result<Arc<Catalog>, StoreError> {
        let head = self.project.catalog.head().await?;
        if head.state.rules.past != self.rules.past {
            return Err(StoreError::Overtaken);
        }
        let old: HashSet<_> = self.base.state.files.iter().map(|file| file.id).collect();
        self.retired.retain(|file| !old.contains(&file.id));
        self.files.retain(|file| !old.contains(&file.id));
        let (frozen, replaced): (Vec<_>, Vec<_>) =
            head.state.files.iter().cloned().partition(|it| self.past().is_frozen(it));
        self.files.splice(..0, frozen);
        self.retired.extend(replaced);
        (self.consumed, self.damaged) = (head.state.consumed.clone(), head.state.damaged.clone());
        self.base = head;
        Ok(self.base.state.clone())
    }

    /// After [`Self::supersede_head`]: publishes its own files of these days, and keeps the head's of all
    /// others. After a conflict it is as it was.
    pub async fn commit_days(&mut self, days: Interval, now: Timestamp) -> Result<(), StoreError> {
        self.flush().await?;
        let before = (self.files.clone(), self.retired.clone());
        let old: HashSet<_> = self.base.state.files.iter().map(|file| file.id).collect();
        let is_outside = |file: &Arc<DataFile>| !days.contains(file.time.first);
        let kept = Vec::from_iter(
            self.retired.extract_if(.., |it| is_outside(it) && old.contains(&it.id)),
        );
        self.retired
            .extend(self.files.extract_if(.., |it| is_outside(it) && !old.contains(&it.id)));
        self.files.extend(kept);
        self.commit(now).await.inspect_err(|_| (self.files, self.retired) = before)
    }

    /// Commits on the newest head for as long as the files that it replaces are live there. Only for a
    /// draft whose new files depend on nothing else.
    pub async fn commit_over_others(&mut self, now: Timestamp) -> Result<(), StoreError> {
        self.flush().await?;
        let old: HashSet<_> = self.base.state.files.iter().map(|file| file.id).collect();
        let added: Vec<_> =
            self.files.iter().filter(|file| !old.contains(&file.id)).cloned().collect();
        loop {
            let head = self.project.catalog.head().await?;
            let kept = head
                .state
                .files
                .iter()
                .filter(|file| self.retired.iter().all(|it| it.id != file.id));
            self.files = kept.chain(&added).cloned().collect();
            if self.files.len() + self.retired.len() != head.state.files.len() + added.len()
                || head.state.rules != self.rules
            {
                return Err(StoreError::Conflict);
            }
            (self.consumed, self.damaged) =
                (head.state.consumed.clone(), head.state.damaged.clone());
            self.base = head;
            match self.commit(now).await {
                Err(StoreError::Conflict) => {}
                result => return result,
            }
        }
    }

    /// Removes the tallies of files that are gone.
    fn tidy_tallies(&mut self) -> Vec<Arc<DataFile>> {
        let calls: HashSet<_> = self.files(Table::Calls).map(|file| file.id).collect();
        let is_stale = |it: &Tallied| !calls.contains(&it.of);
        self.files
            .extract_if(.., |file| file.summary.tallies.as_ref().is_some_and(is_stale))
            .collect()
    }

    pub async fn commit(&mut self, now: Timestamp) -> Result<(), StoreError> {
        self.flush().await?;
        let stale = self.tidy_tallies();
        if self.opened.elapsed() > ORPHAN_AGE / 2 {
            // Its first files may be taken for orphans before long.
            return Err(StoreError::Unavailable("the work took more than 12 hours".into()));
        }
        let [old, new] = [&self.base.state.files, &self.files]
            .map(|all| all.iter().map(|it| it.id).collect::<HashSet<_>>());
        let path = |file: &Arc<DataFile>| self.project.layout.data_file(file).as_ref().into();
        let commit = Commit {
            time: now,
            added: self.files.iter().filter(|file| !old.contains(&file.id)).cloned().collect(),
            removed: &old - &new,
            retired: self.retired.iter().chain(&stale).map(path).collect(),
            swept_until: self.swept_until,
            consumed: self.consumed.clone(),
            rules: (self.rules != self.base.state.rules).then(|| self.rules.clone()),
            damaged: self.damaged.clone(),
            late_spans: self.late_spans,
        };
        let committed = self.project.catalog.commit(&self.base, commit).await;
        if !matches!(committed, Err(StoreError::Conflict)) {
            self.unnamed.clear();
        }
        (self.base, self.retired, self.late_spans) = (committed?, Vec::new(), 0);
        Ok(())
    }

    /// The commit that it stands on is sure to survive a power cut, so what that replaced may go.
    pub fn is_durable(&self) -> bool {
        self.base.is_durable
    }

    /// Whether a commit would do anything.
    pub fn has_changes(&self) -> bool {
        let base = &self.base.state;
        !self.retired.is_empty()
            || self.files.len() != base.files.len()
            || self.swept_until.is_some()
            || !self.consumed.is_subset(&base.consumed)
            || self.rules != base.rules
            || self.damaged != base.damaged
    }
}
