//! A copy of a project as it was at one moment, made while it is in use.

use std::collections::HashSet;

use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::error::if_present;
use crate::{Project, StoreError};

impl Project {
    /// False if it has gone.
    async fn copy(
        &self,
        path: &Path,
        to: &Project,
        progress: &mut impl FnMut(u64),
    ) -> Result<bool, StoreError> {
        let Some(bytes) = self.read_whole(path).await? else { return Ok(false) };
        progress(bytes.len() as u64);
        to.create_file(path, bytes).await.map(|()| true)
    }

    /// The copy holds all that was acknowledged before this call. `to` must be empty, and have the same name.
    pub async fn back_up(
        &self,
        to: &Project,
        mut progress: impl FnMut(u64),
    ) -> Result<(), StoreError> {
        // The inbox goes first: a file that has left it by then is in any later head.
        for file in self.inbox().list().await? {
            self.copy(&self.inbox().path(&file.name), to, &mut progress).await?;
        }
        let mut copied = HashSet::new();
        'heads: loop {
            let (records, catalog) = (self.records.head().await?, self.head().await?);
            if let Some(damage) = catalog.state.damaged.first() {
                return Err(damage.error());
            }
            let tables = catalog.state.files.iter().rev().map(|file| self.layout.data_file(file));
            let runs = records.state.correlations.values().flat_map(|run| self.files_of_run(run));
            // The newest first, since those are the first to be replaced.
            let paths: Vec<_> = tables.chain(runs).collect();
            for path in &paths {
                if copied.contains(path) || self.copy(path, to, &mut progress).await? {
                    copied.insert(path.clone());
                } else if self.named_files().await?.contains(path) {
                    return Err(StoreError::missing(path));
                } else {
                    continue 'heads;
                }
            }
            for stale in copied.difference(&paths.into_iter().collect()) {
                if_present(to.objects.delete(stale).await)?;
            }
            to.records.start_at(&records).await?;
            return to.catalog.start_at(&catalog).await;
        }
    }
}
