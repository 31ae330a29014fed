//! The refine job's steps: from the inbox to a commit.

use std::cmp::Ordering;
use std::panic::AssertUnwindSafe;
use std::time::Instant;

use foldhash::HashSet;
use futures::FutureExt;
use uptake_schemas::Timestamp;
use uptake_store::{
    InboxFile, Project, QuarantinedFile, StoreError, TableSnapshot, Transaction, holds_rows,
};

use crate::maintenance::compact::{Pace, compact};
use crate::pass::index::Indexes;
use crate::{PASS_SPANS, RULES_VERSION, RefineError, pass};

/// Turns one project's inbox into calls, and maintains the project's tables.
pub struct Refiner {
    pub(crate) project: Project,
    pub(crate) indexes: Indexes,
    pub(crate) clock: fn() -> Timestamp,
    has_marked_tables: bool,
}

/// What one pass did.
#[derive(Default)]
struct Pass {
    spans: usize,
    /// The names of the inbox files that it deleted, or found to be deleted.
    gone: HashSet<String>,
}

/// Whether the tables must be rebuilt before anything is added to them or read from them.
pub(crate) fn is_outdated(tables: &TableSnapshot) -> Result<bool, StoreError> {
    match tables.rules.version.cmp(&RULES_VERSION) {
        Ordering::Greater => {
            Err(StoreError::TooNew(format!("rules version {}", tables.rules.version)))
        }
        Ordering::Equal => Ok(!tables.rules.outdated.is_empty()),
        Ordering::Less => {
            Ok(tables.base().has_files() || !tables.damaged.iter().all(|it| it.is_in_inbox))
        }
    }
}

impl Refiner {
    pub fn new(project: Project, clock: fn() -> Timestamp) -> Self {
        Self { project, indexes: Indexes::default(), clock, has_marked_tables: false }
    }

    /// Refines all that is in the inbox now, and tells `progress` how many spans each pass took.
    pub async fn drain(&mut self, mut progress: impl FnMut(usize)) -> Result<(), RefineError> {
        let mut waiting = self.project.inbox().list().await?;
        loop {
            let head = TableSnapshot::open_recent(&self.project).await?;
            waiting.retain(|file| !head.is_quarantined(file));
            let is_last = waiting.is_empty();
            progress(self.pass_over(&mut waiting).await?);
            if is_last {
                return Ok(());
            }
        }
    }

    /// One pass over the oldest files of the inbox. Returns how many spans they held.
    pub async fn pass(&mut self) -> Result<usize, RefineError> {
        let mut listed = self.project.inbox().list().await?;
        self.pass_over(&mut listed).await
    }

    /// Merges the small files that passes leave behind.
    pub async fn settle(&mut self) -> Result<(), RefineError> {
        let _turn = self.project.turn_to_commit.clone().lock_owned().await;
        let mut transaction = self.open().await?;
        let result = async {
            transaction.gc_retired((self.clock)()).await?;
            compact(&mut transaction, Pace::Quiet, (self.clock)()).await?;
            transaction.list_old_files((self.clock)()).await?;
            self.commit(&mut transaction).await
        }
        .await;
        transaction.discard().await;
        // A lost race needs no retry, since the writer that won will compact the files later.
        self.recover(result).await.map(drop)
    }

    /// Handles recoverable errors. Returns `None` if the caller should retry, because another
    /// writer committed first or because a damaged file has now been quarantined.
    pub(crate) async fn recover<T>(
        &mut self,
        result: Result<T, StoreError>,
    ) -> Result<Option<T>, RefineError> {
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(error) if error.is_lost_race() => {}
            Err(StoreError::Damaged { path, reason }) if holds_rows(&path) => {
                if !self.project.quarantine(&path, &reason, (self.clock)()).await? {
                    let reason = format!("{path} is intact, but could not be read: {reason}");
                    return Err(StoreError::Unavailable(reason).into());
                }
            }
            Err(error) => return Err(error.into()),
        }
        Ok(None)
    }

    /// Applies `change` to the latest commit and commits it, retrying if another writer wins.
    pub(crate) async fn amend(
        &mut self,
        change: impl AsyncFn(&mut Transaction) -> Result<(), StoreError>,
    ) -> Result<(), RefineError> {
        let project = self.project.clone();
        let work = async |transaction: &mut Transaction| {
            change(transaction).await?;
            self.commit(transaction).await
        };
        Ok(Transaction::with_retries(&project, work).await?)
    }

    /// Begins a transaction on the files of recent days. A pass adds any older ones that it needs.
    async fn open(&mut self) -> Result<Transaction, RefineError> {
        loop {
            let tables = TableSnapshot::open_recent(&self.project).await?;
            if !is_outdated(&tables)? {
                return Ok(Transaction::on(tables));
            }
            tracing::info!("rebuilding calls that were computed with outdated rules");
            self.rebuild_outdated(&tables).await?;
        }
    }

    /// One pass over the first of these inbox files. It takes those that are gone out of the list, so
    /// that a long backlog need not be listed again for each pass.
    pub(crate) async fn pass_over(
        &mut self,
        listed: &mut Vec<InboxFile>,
    ) -> Result<usize, RefineError> {
        let _turn = self.project.turn_to_commit.clone().lock_owned().await;
        let mut most = usize::MAX;
        loop {
            let mut transaction = self.open().await?;
            let (done, waiting): (Vec<_>, Vec<_>) = listed
                .iter()
                .filter(|it| !transaction.is_quarantined(it))
                .partition(|it| transaction.consumed.contains(&it.name));
            let mut spans = 0;
            let fits = |file: &&InboxFile| {
                spans += file.spans;
                spans == file.spans || spans <= PASS_SPANS
            };
            let taken: Vec<_> = waiting.into_iter().take(most).take_while(fits).collect();
            let result = AssertUnwindSafe(self.attempt(&mut transaction, &done, &taken))
                .catch_unwind()
                .await;
            transaction.discard().await;
            // If a pass panics, halve the batch until the file that causes the panic is alone, and
            // quarantine that file. One bad span must not block all the others.
            let result = match (result, &taken[..]) {
                (Ok(result), _) => result,
                (Err(panic), []) => std::panic::resume_unwind(panic),
                (Err(_), [file]) => {
                    let (path, reason) = (
                        self.project.inbox().path(&file.name).into(),
                        QuarantinedFile::CRASHED.into(),
                    );
                    Err(StoreError::Damaged { path, reason })
                }
                (Err(_), files) => {
                    most = files.len() / 2;
                    continue;
                }
            };
            if let Some(Pass { spans, gone }) = self.recover(result).await? {
                listed.retain(|file| !gone.contains(&file.name));
                return Ok(spans);
            }
        }
    }

    /// Refines the inbox files in `taken`, and commits. `done` lists the files that an earlier commit
    /// consumed but that have not been deleted yet.
    async fn attempt(
        &mut self,
        transaction: &mut Transaction,
        done: &[&InboxFile],
        taken: &[&InboxFile],
    ) -> Result<Pass, StoreError> {
        let (started, project) = (Instant::now(), self.project.clone());
        let mut spans = Vec::with_capacity(taken.iter().map(|file| file.spans).sum());
        let mut consumed = Vec::from_iter(done.iter().map(|it| it.name.clone()));
        let mut pass = Pass::default();
        for (file, fetched) in taken.iter().zip(project.inbox().fetch_all(taken).await) {
            match fetched? {
                Some(fetched) => {
                    fetched.decode_into(&mut spans)?;
                    consumed.push(file.name.clone());
                }
                None => _ = pass.gone.insert(file.name.clone()),
            }
        }
        pass.spans = spans.len();
        if consumed.is_empty() {
            return Ok(pass);
        }
        // Collect garbage first: on a full disk, it may be the only way to free space.
        transaction.gc_retired((self.clock)()).await?;
        // This drops the names of deleted files. Dropping a name too early is harmless: the file is
        // refined again.
        transaction.consumed = consumed.iter().cloned().collect();
        transaction.rules.version = RULES_VERSION;
        pass::refine_unsealed(transaction, &mut self.indexes, spans).await?;
        compact(transaction, Pace::Busy, (self.clock)()).await?;
        transaction.list_old_files((self.clock)()).await?;
        transaction.commit((self.clock)()).await?;
        self.indexes.keep_only(&transaction.base().files);
        tracing::debug!(spans = pass.spans, ms = started.elapsed().as_millis(), "refined");
        if transaction.is_durable() {
            project.inbox().delete(&consumed).await?;
            pass.gone.extend(consumed);
        }
        if !self.has_marked_tables && transaction.is_durable() {
            project.mark_tables().await?;
            self.has_marked_tables = true;
        }
        Ok(pass)
    }

    pub(crate) async fn commit(&mut self, transaction: &mut Transaction) -> Result<(), StoreError> {
        if transaction.has_changes() {
            transaction.commit((self.clock)()).await?;
            self.indexes.keep_only(&transaction.base().files);
        }
        Ok(())
    }
}
