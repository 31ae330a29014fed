//! Writing to a project's tables.

use std::collections::HashSet;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Instant;

use object_store::ObjectStoreExt;
use object_store::path::Path;
use uptake_schemas::{Interval, Table, Timestamp};

use crate::catalog::Commit;
use crate::gc::{self, ORPHAN_AGE};
use crate::manifest::{Listing, Manifest, OpenCatalog};
use crate::{Catalog, DataFile, Overlay, Project, StoreError, TableSnapshot};

/// An [`Overlay`] that can be committed. One log entry then publishes all of its changes.
pub struct Transaction {
    overlay: Overlay,
    opened: Instant,
    /// The files that this transaction has flushed to storage, and that no commit can refer to yet.
    uncommitted_paths: Vec<Path>,
    new_manifests: Vec<Manifest>,
    pub(crate) swept_until: Option<Timestamp>,
}

impl Deref for Transaction {
    type Target = Overlay;

    fn deref(&self) -> &Overlay {
        &self.overlay
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Overlay {
        &mut self.overlay
    }
}

impl Transaction {
    /// Begins a transaction on the newest commit.
    pub async fn begin(project: &Project) -> Result<Self, StoreError> {
        Ok(Self::on(TableSnapshot::open(project).await?))
    }

    /// Begins a transaction on a snapshot that has not been changed.
    pub fn on(snapshot: TableSnapshot) -> Self {
        Self {
            overlay: snapshot.into(),
            opened: Instant::now(),
            uncommitted_paths: Vec::new(),
            new_manifests: Vec::new(),
            swept_until: None,
        }
    }

    /// Runs `work` on a new transaction, and retries whenever it loses a race. `work` must commit.
    pub async fn with_retries<T>(
        project: &Project,
        mut work: impl AsyncFnMut(&mut Self) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        loop {
            let mut transaction = Self::begin(project).await?;
            let result = work(&mut transaction).await;
            transaction.discard().await;
            if !result.as_ref().is_err_and(StoreError::is_lost_race) {
                return result;
            }
        }
    }

    /// Moves new files from memory to storage. They stay invisible until the commit.
    pub async fn flush(&mut self) -> Result<(), StoreError> {
        let new = self.files.iter().filter(|file| self.is_in_memory(file));
        let paths: Vec<_> = new.map(|file| self.project.layout.data_file(file)).collect();
        self.uncommitted_paths.extend(paths.clone());
        let uploads = paths.iter().map(async |path| {
            self.project.create_file(path, self.scratch.get(path).await?.bytes().await?).await
        });
        futures::future::join_all(uploads).await.into_iter().collect::<Result<(), _>>()?;
        self.in_scratch.clear();
        self.scratch = Arc::default();
        Ok(())
    }

    /// Deletes the files that were flushed but not committed, so that repeated failures cannot fill
    /// the disk. Any file that this misses is later collected as an orphan.
    pub async fn discard(self) {
        let _ = gc::delete(&*self.overlay.project.objects, self.uncommitted_paths).await;
    }

    /// Rebases the transaction onto the log's newest head, and returns that head. The commit will
    /// then replace all of the head's files except frozen ones. Use this only in a transaction that
    /// refines all the spans of that head.
    pub async fn supersede_head(&mut self) -> Result<Arc<Catalog>, StoreError> {
        let head = OpenCatalog::whole(&self.project).await?;
        if head.state.rules.retention_state != self.rules.retention_state {
            return Err(StoreError::CommitUnknown);
        }
        let old: HashSet<_> = self.base.state.files.iter().map(|file| file.id).collect();
        self.retired.retain(|file| !old.contains(&file.id));
        self.files.retain(|file| !old.contains(&file.id));
        let (frozen, replaced): (Vec<_>, Vec<_>) =
            head.state.files.iter().cloned().partition(|it| self.retention_state().is_frozen(it));
        self.files.splice(..0, frozen);
        self.retired.extend(replaced);
        self.move_to(head);
        Ok(self.base.state.clone())
    }

    /// Commits this transaction's files for `days`, and keeps the head's files for all other days.
    /// Call [`Self::supersede_head`] first. After a conflict, the transaction is unchanged.
    pub async fn commit_days(&mut self, days: Interval, now: Timestamp) -> Result<(), StoreError> {
        self.flush().await?;
        let before = (self.files.clone(), self.retired.clone());
        let old: HashSet<_> = self.base.state.files.iter().map(|file| file.id).collect();
        let is_outside = |file: &Arc<DataFile>| !days.contains(file.time.first);
        let kept = Vec::from_iter(
            self.retired.extract_if(.., |it| is_outside(it) && old.contains(&it.id)),
        );
        let unwanted = Vec::from_iter(
            self.files.extract_if(.., |file| is_outside(file) && !old.contains(&file.id)),
        );
        self.retired.extend(unwanted);
        self.files.extend(kept);
        self.commit(now).await.inspect_err(|_| (self.files, self.retired) = before)
    }

    /// Commits on the newest head, retrying as long as the files being replaced are still live. Use
    /// this only if the new files depend on nothing but the files that they replace.
    pub async fn commit_over_others(&mut self, now: Timestamp) -> Result<(), StoreError> {
        self.flush().await?;
        let old: HashSet<_> = self.base.state.files.iter().map(|file| file.id).collect();
        let added: Vec<_> =
            self.files.iter().filter(|file| !old.contains(&file.id)).cloned().collect();
        loop {
            let head = OpenCatalog::whole(&self.project).await?;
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
            self.move_to(head);
            match self.commit(now).await {
                Err(StoreError::Conflict) => {}
                result => return result,
            }
        }
    }

    /// Makes `head` the base, and adopts its lists of consumed and quarantined files.
    fn move_to(&mut self, head: OpenCatalog) {
        self.consumed = head.state.consumed.clone();
        self.damaged = head.state.damaged.clone();
        self.base = head;
    }

    /// Removes the rollups of any file of calls that is gone.
    fn remove_stale_rollups(&mut self) -> Vec<Arc<DataFile>> {
        let calls: foldhash::HashSet<_> = self.files(Table::Calls).map(|file| file.id).collect();
        let TableSnapshot { base, files, .. } = &mut *self.overlay;
        let is_stale = |file: &mut Arc<DataFile>| match &file.summary.rollups {
            Some(source) => !source.of.iter().all(|id| calls.contains(id)) && base.knows(file.time),
            None => file.table == Table::Rollups,
        };
        files.extract_if(.., is_stale).collect()
    }

    /// Moves the entries of old files from the log to manifests, if there are enough of them.
    pub async fn list_old_files(&mut self, now: Timestamp) -> Result<(), StoreError> {
        let TableSnapshot { base, project, files, .. } = &mut *self.overlay;
        self.new_manifests = base.write_manifests(project, files, now).await?;
        self.uncommitted_paths
            .extend(self.new_manifests.iter().map(|it| project.layout.manifest(it)));
        Ok(())
    }

    /// Publishes the changes. It fails with a conflict if another writer has committed since the base.
    pub async fn commit(&mut self, now: Timestamp) -> Result<(), StoreError> {
        self.flush().await?;
        let stale = self.remove_stale_rollups();
        if self.opened.elapsed() > ORPHAN_AGE / 2 {
            // The transaction's oldest files could soon be collected as orphans.
            return Err(StoreError::Unavailable("the work took more than 12 hours".into()));
        }
        let Listing { manifests, dropped, loose } =
            self.base.listing(&self.files, &self.new_manifests);
        let (logged, layout) = (&self.base.head.state, &self.project.layout);
        let [old, new] =
            [&logged.files, &loose].map(|all| all.iter().map(|it| it.id).collect::<HashSet<_>>());
        let retired = (self.retired.iter().chain(&stale).map(|file| layout.data_file(file)))
            .chain(dropped.iter().map(|manifest| layout.manifest(manifest)));
        let commit = Commit {
            time: now,
            added: loose.into_iter().filter(|file| !old.contains(&file.id)).collect(),
            removed: &old - &new,
            manifests: (manifests != logged.manifests).then_some(manifests),
            retired: retired.map(|path| path.as_ref().into()).collect(),
            swept_until: self.swept_until,
            consumed: self.consumed.clone(),
            rules: (self.rules != self.base.state.rules).then(|| self.rules.clone()),
            damaged: self.damaged.clone(),
            late_spans: self.late_spans,
        };
        let committed = self.project.catalog.commit(&self.base.head, commit).await;
        if !matches!(committed, Err(StoreError::Conflict)) {
            self.uncommitted_paths.clear();
        }
        self.base.advance(committed?);
        self.new_manifests.clear();
        self.retired.clear();
        self.late_spans = 0;
        Ok(())
    }

    /// Whether the base commit is certain to survive a power cut, so that what it replaced can be
    /// deleted.
    pub fn is_durable(&self) -> bool {
        self.base.head.is_durable
    }

    /// Whether a commit would do anything.
    pub fn has_changes(&self) -> bool {
        let base = &self.base.state;
        !self.retired.is_empty()
            || self.files.len() != base.files.len()
            || !self.new_manifests.is_empty()
            || self.swept_until.is_some()
            || !self.consumed.is_subset(&base.consumed)
            || self.rules != base.rules
            || self.damaged != base.damaged
    }
}
