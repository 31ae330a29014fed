//! Backups: a consistent copy of a project, made while the project is in use.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};
use object_store::PutMode;
use object_store::path::Path;

use crate::layout::UNFINISHED;
use crate::manifest::OpenCatalog;
use crate::{Project, Store, StoreError, gc};

const COPIED_AT_ONCE: usize = 4;

/// A bucket has no rename, so a copy into one has a marker file until the copy is complete.
impl Store {
    /// Writes the marker of an unfinished copy. Returns false if the store is not empty.
    pub async fn begin_copy(&self) -> Result<bool, StoreError> {
        if self.objects.list(None).try_next().await?.is_some() {
            return Ok(false);
        }
        self.objects.put_opts(&UNFINISHED.into(), "copying".into(), PutMode::Create.into()).await?;
        Ok(true)
    }

    pub async fn finish_copy(&self) -> Result<(), StoreError> {
        gc::delete(&*self.objects, [UNFINISHED.into()]).await
    }

    /// Whether the marker of an unfinished copy exists. This uses a listing, because a get cannot
    /// tell a missing bucket from a missing file.
    pub async fn has_unfinished_copy(&self) -> Result<bool, StoreError> {
        let top = self.objects.list_with_delimiter(None).await?;
        Ok(top.objects.iter().any(|it| it.location.as_ref() == UNFINISHED))
    }
}

impl Project {
    /// Copies one file. Returns false if the file no longer exists.
    async fn copy(
        &self,
        path: &Path,
        to: &Project,
        progress: &impl Fn(u64),
    ) -> Result<bool, StoreError> {
        let Some(bytes) = self.read_whole(path).await? else { return Ok(false) };
        progress(bytes.len() as u64);
        to.create_file(path, bytes).await.map(|()| true)
    }

    /// Copies the project to `to`, including everything acknowledged before this call. `to` must be
    /// empty, and have the same name.
    pub async fn back_up(&self, to: &Project, progress: impl Fn(u64)) -> Result<(), StoreError> {
        // Copy the inbox first: a file already deleted from it is committed in any later head.
        for file in self.inbox().list().await? {
            self.copy(&self.inbox().path(&file.name), to, &progress).await?;
        }
        let mut copied = HashSet::new();
        loop {
            let (metadata, catalog) =
                (self.metadata.head().await?, OpenCatalog::whole(self).await?);
            if let Some(damage) = catalog.state.damaged.first() {
                return Err(damage.error());
            }
            let tables = self.layout.files_of(&catalog.state).rev();
            let runs = metadata.state.correlations.values().flat_map(|run| self.files_of_run(run));
            // Copy the newest files first, since they are the most likely to be replaced.
            let paths: Vec<_> = tables.chain(runs).collect();
            let due = Vec::from_iter(paths.iter().filter(|it| !copied.contains(*it)));
            let copies = Vec::from_iter(due.iter().map(|path| self.copy(path, to, &progress)));
            let found: Vec<_> =
                futures::stream::iter(copies).buffered(COPIED_AT_ONCE).try_collect().await?;
            let (done, gone): (Vec<_>, Vec<_>) = due.into_iter().zip(found).partition(|it| it.1);
            copied.extend(done.into_iter().map(|it| it.0.clone()));
            if !gone.is_empty() {
                let named = self.referenced_files().await?;
                match gone.iter().find(|it| named.contains(it.0)) {
                    Some((path, _)) => return Err(StoreError::missing(path)),
                    None => continue,
                }
            }
            gc::delete(&*to.objects, &copied - &paths.into_iter().collect()).await?;
            to.metadata.start_at(&metadata).await?;
            return to.catalog.start_at(&catalog.head).await;
        }
    }
}
