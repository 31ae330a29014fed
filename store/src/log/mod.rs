//! A commit log on an object store. It knows nothing of what it records.
//!
//! The writer that creates entry N commits version N. A checkpoint holds the whole state at one
//! version, and the newest is the *boundary*: only entries at or below it are ever deleted. A
//! stalled writer could recreate a deleted entry, so readers and writers check the boundary *after*
//! they touch entries, and distrust any entry at or below it.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::Mutex;
use uuid::Uuid;

use crate::error::if_present;
use crate::layout::LogLayout;
use crate::{StoreError, checksum, gc};

/// The version of everything that a project stores. Each entry and checkpoint carries it.
pub const FORMAT_VERSION: u32 = 2;

const CHECKPOINT_EVERY: u64 = 50;

pub(crate) trait State: Clone + Default + Serialize + DeserializeOwned {
    type Change: Serialize + DeserializeOwned;

    fn apply(&mut self, change: Self::Change);
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Head<S> {
    pub version: u64,
    pub state: Arc<S>,
    /// Whether this process wrote this version and its put returned. An entry that was only read
    /// may not be synced yet, so it does not justify deleting anything.
    pub is_durable: bool,
}

#[derive(Serialize, Deserialize)]
struct Entry<C> {
    id: Uuid,
    change: C,
}

/// Wraps an entry or a checkpoint's state with its format version and checksum.
#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    checksum: u32,
    #[serde(borrow)]
    content: &'a RawValue,
}

#[derive(Debug)]
pub(crate) struct Log<S> {
    objects: Arc<dyn ObjectStore>,
    layout: LogLayout,
    known: Mutex<Head<S>>,
    /// How many reads of the head have begun, and the number of the last one that succeeded.
    reads: [AtomicU64; 2],
}

impl<S: State> Log<S> {
    pub fn new(objects: Arc<dyn ObjectStore>, layout: LogLayout) -> Self {
        Self { objects, layout, known: Mutex::default(), reads: Default::default() }
    }

    /// The state after every commit that had returned when this was called.
    pub async fn head(&self) -> Result<Head<S>, StoreError> {
        let [begun, ended] = &self.reads;
        let earlier = begun.load(SeqCst);
        let mut known = self.known.lock().await;
        // Callers that queue behind a slow store share one read, if it began after they called.
        if ended.load(SeqCst) > earlier {
            return Ok(known.clone());
        }
        let number = begun.fetch_add(1, SeqCst) + 1;
        let is_first_read = known.version == 0;
        loop {
            let mut head = known.clone();
            while let Some(entry) =
                self.read::<Entry<S::Change>>(&self.layout.entry(head.version + 1)).await?
            {
                Arc::make_mut(&mut head.state).apply(entry.change);
                (head.version, head.is_durable) = (head.version + 1, false);
            }
            let boundary = self.boundary().await?;
            if boundary <= known.version {
                if is_first_read {
                    self.refuse_a_hole_after(head.version).await?;
                }
                *known = head.clone();
                ended.store(number, SeqCst);
                return Ok(head);
            }
            // A missing checkpoint was replaced by a newer one, which the next iteration finds.
            if let Some(state) = self.read(&self.layout.checkpoint(boundary)).await? {
                *known = Head { version: boundary, state: Arc::new(state), is_durable: false };
            }
        }
    }

    /// Makes `change` the version after `base`.
    ///
    /// After any error except `Conflict`, the change may still have been committed. The caller must
    /// not delete the files that it names, and must decide again from the next head.
    pub async fn commit(&self, base: &Head<S>, change: S::Change) -> Result<Head<S>, StoreError> {
        let version = base.version + 1;
        let path = self.layout.entry(version);
        let entry = Entry { id: Uuid::now_v7(), change };
        let created = self.create(&path, &entry).await;
        let is_durable = created.is_ok();
        if let Err(error) = created {
            // The put may have landed before its reply was lost.
            match self.read::<Entry<serde::de::IgnoredAny>>(&path).await? {
                Some(found) if found.id == entry.id => {}
                Some(_) => return Err(StoreError::Conflict),
                None if self.boundary().await? >= version => return Err(StoreError::CommitUnknown),
                None => return Err(error),
            }
        }
        let boundary = self.boundary().await?;
        if boundary >= version {
            return Err(StoreError::CommitUnknown);
        }
        let mut head = Head { version, state: base.state.clone(), is_durable };
        Arc::make_mut(&mut head.state).apply(entry.change);
        if is_durable
            && version - boundary >= CHECKPOINT_EVERY
            && let Err(error) = self.checkpoint(&head, boundary).await
        {
            tracing::warn!(%error, "could not write a checkpoint; the next commit tries again");
        }
        let mut known = self.known.lock().await;
        if known.version < version {
            *known = head.clone();
        }
        Ok(head)
    }

    /// Commits the change, if any, that `decide` returns for the latest state. After a lost race,
    /// `decide` is called again, and the state may then already include its change.
    pub async fn change(&self, decide: impl Fn(&S) -> Option<S::Change>) -> Result<(), StoreError> {
        loop {
            let head = self.head().await?;
            let Some(change) = decide(&head.state) else { return Ok(()) };
            match self.commit(&head, change).await {
                Err(error) if error.is_lost_race() => continue,
                result => return result.map(drop),
            }
        }
    }

    /// Commits `change`, and then deletes every entry and checkpoint that shows an earlier state.
    pub async fn commit_and_drop_history(
        &self,
        change: impl Fn() -> S::Change,
    ) -> Result<(), StoreError> {
        let head = loop {
            match self.commit(&self.head().await?, change()).await {
                Ok(head) if head.is_durable => break head,
                Err(error) if !error.is_lost_race() => return Err(error),
                _ => {}
            }
        };
        if self.boundary().await? < head.version {
            self.create(&self.layout.checkpoint(head.version), &*head.state).await?;
        }
        self.delete_before(head.version).await
    }

    /// Initialises an empty log with another log's state.
    pub async fn start_at(&self, head: &Head<S>) -> Result<(), StoreError> {
        if head.version == 0 { Ok(()) } else { self.checkpoint(head, 0).await }
    }

    async fn checkpoint(&self, head: &Head<S>, previous: u64) -> Result<(), StoreError> {
        self.create(&self.layout.checkpoint(head.version), &*head.state).await?;
        // Keep the previous checkpoint and the entries after it, as a second route to the same
        // state.
        self.delete_before(previous).await
    }

    /// Deletes the entries and checkpoints that the checkpoint at this version makes unnecessary.
    async fn delete_before(&self, checkpoint: u64) -> Result<(), StoreError> {
        let entries = self.versions(self.layout.entries()).await?.into_iter();
        let entries = entries.filter(|&it| it <= checkpoint).map(|it| self.layout.entry(it));
        gc::delete(&*self.objects, entries).await?;
        let older = self.versions(self.layout.checkpoints()).await?.into_iter();
        let older = older.filter(|&it| it < checkpoint).map(|it| self.layout.checkpoint(it));
        gc::delete(&*self.objects, older).await
    }

    /// Fails if the entry after `version` is missing but later ones exist. Mistaking a lost entry
    /// for the end of the log would silently shrink every figure.
    async fn refuse_a_hole_after(&self, version: u64) -> Result<(), StoreError> {
        let next = self.layout.entry(version + 1);
        let later = self.versions(self.layout.entries()).await?.into_iter().any(|it| it > version);
        if later
            && if_present(self.objects.head(&next).await)?.is_none()
            && self.boundary().await? <= version
        {
            return Err(StoreError::damaged(&next, "it is missing, but later entries exist"));
        }
        Ok(())
    }

    async fn boundary(&self) -> Result<u64, StoreError> {
        Ok(self.versions(self.layout.checkpoints()).await?.into_iter().max().unwrap_or(0))
    }

    async fn versions(&self, folder: Path) -> Result<Vec<u64>, StoreError> {
        let objects: Vec<_> = self.objects.list(Some(&folder)).try_collect().await?;
        Ok(objects.iter().filter_map(|object| LogLayout::version_of(&object.location)).collect())
    }

    async fn create(&self, path: &Path, value: &impl Serialize) -> Result<(), StoreError> {
        let content = &serde_json::value::to_raw_value(value).map_err(StoreError::encoding)?;
        let envelope = Envelope {
            format: FORMAT_VERSION,
            checksum: checksum::of(content.get().as_bytes()),
            content,
        };
        let json = serde_json::to_vec(&envelope).map_err(StoreError::encoding)?;
        self.objects.put_opts(path, json.into(), PutMode::Create.into()).await?;
        Ok(())
    }

    async fn read<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>, StoreError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Some(object) = if_present(self.objects.get(path).await)? else { return Ok(None) };
        let json = object.bytes().await?;
        let damaged = |error| StoreError::damaged(path, error);
        let Versioned { format } = serde_json::from_slice(&json).map_err(damaged)?;
        if format > FORMAT_VERSION {
            return Err(StoreError::TooNew(format!(
                "format version {format}, and this one knows {FORMAT_VERSION}"
            )));
        }
        let Envelope { checksum, content, .. } = serde_json::from_slice(&json).map_err(damaged)?;
        if checksum != checksum::of(content.get().as_bytes()) {
            return Err(StoreError::damaged(path, "its checksum is wrong"));
        }
        serde_json::from_str(content.get()).map(Some).map_err(damaged)
    }
}
