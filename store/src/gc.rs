//! Garbage collection: deleting the files that no reader can need any more.

use std::collections::HashSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStore;
use object_store::path::Path;
use uptake_schemas::Timestamp;

use crate::error::if_present;
use crate::layout::STAGING;
use crate::{Project, StoreError, Transaction};

/// How long a replaced file is kept. A query's deadline must be shorter.
pub const GRACE: Duration = Duration::from_mins(10);

/// The age at which an uncommitted file is an orphan. A younger one may belong to a transaction.
pub(crate) const ORPHAN_AGE: Duration = Duration::from_hours(24);

const LONGEST_PUT: Duration = Duration::from_secs(30);

/// Deletes files in bulk, up to a thousand per bucket request. A missing file is not an error.
pub(crate) async fn delete(
    objects: &dyn ObjectStore,
    paths: impl IntoIterator<Item = Path>,
) -> Result<(), StoreError> {
    let paths = Vec::from_iter(paths.into_iter().map(Ok));
    let mut deleted = objects.delete_stream(futures::stream::iter(paths).boxed());
    while let Some(result) = deleted.next().await {
        if_present(result)?;
    }
    Ok(())
}

impl Transaction {
    /// Deletes replaced files whose grace period has ended. The commit then drops them from the
    /// catalog.
    pub async fn gc_retired(&mut self, now: Timestamp) -> Result<(), StoreError> {
        let until = now - GRACE;
        let due = self.base.state.retired.iter().filter(|file| file.since < until);
        let due = Vec::from_iter(due.map(|file| Path::from(&*file.path)));
        if !due.is_empty() {
            delete(&*self.project.objects, due).await?;
            self.swept_until = Some(until);
        }
        Ok(())
    }
}

impl Project {
    /// Deletes the uncommitted files that crashed writers left behind.
    pub async fn gc_orphans(&self, now: Timestamp) -> Result<(), StoreError> {
        let old = self.stored_before(now - ORPHAN_AGE, now - ORPHAN_AGE).await?;
        let catalog = self.catalog().await?;
        if catalog.committed_at.is_none() {
            // Tables without a log are a damaged store, which someone may still want to rescue.
            return Ok(());
        }
        let retired: HashSet<_> = catalog.replaced().collect();
        self.delete_unreferenced(old.into_iter().filter(|it| !retired.contains(it))).await
    }

    /// Deletes every file that is not live, with no grace period. A running query may fail.
    pub async fn purge(&self, now: Timestamp) -> Result<(), StoreError> {
        let stored =
            self.stored_before(uptake_schemas::Interval::ALL.last, now - LONGEST_PUT).await?;
        // Start a new epoch, so that no transaction that wrote one of those files can still commit.
        Transaction::with_retries(self, async |transaction| {
            transaction.rules.retention_state.epoch += 1;
            transaction.commit(now).await?;
            if transaction.is_durable() { Ok(()) } else { Err(StoreError::CommitUnknown) }
        })
        .await?;
        self.delete_unreferenced(stored).await
    }

    /// Lists table files older than `of_tables`, and other files older than `of_others`. The epoch
    /// does not stop a put or a saved run in progress, so those need their own cutoff.
    async fn stored_before(
        &self,
        of_tables: Timestamp,
        of_others: Timestamp,
    ) -> Result<Vec<Path>, StoreError> {
        let mut paths = Vec::new();
        for (folder, time) in [
            (self.layout.tables(), of_tables),
            (self.layout.correlations(), of_others),
            (Path::from(STAGING), of_others),
        ] {
            let objects: Vec<_> = self.objects.list(Some(&folder)).try_collect().await?;
            paths.extend(
                objects
                    .into_iter()
                    .filter(|it| Timestamp::from(it.last_modified) < time)
                    .map(|it| it.location),
            );
        }
        Ok(paths)
    }

    async fn delete_unreferenced(
        &self,
        paths: impl IntoIterator<Item = Path>,
    ) -> Result<(), StoreError> {
        let named: HashSet<_> = self.referenced_files().await?.into_iter().collect();
        delete(&*self.objects, paths.into_iter().filter(|it| !named.contains(it))).await
    }
}
