//! Deleting the files that no reader can need any more.

use std::collections::HashSet;
use std::time::Duration;

use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use uptake_schemas::Timestamp;

use crate::error::if_present;
use crate::layout::STAGING;
use crate::{Draft, Project, StoreError};

/// How long a replaced file stays. A query's deadline must be shorter.
pub const GRACE: Duration = Duration::from_mins(10);

/// A file that no commit names may belong to a draft until it is this old.
pub(crate) const ORPHAN_AGE: Duration = Duration::from_hours(24);

const LONGEST_PUT: Duration = Duration::from_secs(30);

impl Draft {
    /// Deletes replaced files whose grace has run out. The commit then forgets them.
    pub async fn sweep_retired(&mut self, now: Timestamp) -> Result<(), StoreError> {
        let until = now - GRACE;
        for file in self.base.state.retired.iter().filter(|file| file.since < until) {
            if_present(self.project.objects.delete(&Path::from(&*file.path)).await)?;
            self.swept_until = Some(until);
        }
        Ok(())
    }
}

impl Project {
    /// Deletes what crashed writers left behind.
    pub async fn sweep_orphans(&self, now: Timestamp) -> Result<(), StoreError> {
        let old = self.stored_before(now - ORPHAN_AGE, now - ORPHAN_AGE).await?;
        let catalog = self.catalog().await?;
        if catalog.committed_at.is_none() {
            // Tables without a log are a damaged store, which someone may still want to rescue.
            return Ok(());
        }
        let retired: HashSet<_> = catalog.replaced().collect();
        self.delete_unnamed(old.into_iter().filter(|it| !retired.contains(it))).await
    }

    /// Deletes every file that is not live, with no grace: a query under way may fail.
    pub async fn purge(&self, now: Timestamp) -> Result<(), StoreError> {
        let stored =
            self.stored_before(uptake_schemas::Interval::ALL.last, now - LONGEST_PUT).await?;
        // No draft that wrote one of those can commit after this.
        loop {
            let mut draft = Draft::open(self).await?;
            draft.rules.past.fence += 1;
            match draft.commit(now).await {
                Ok(()) if draft.is_durable() => return self.delete_unnamed(stored).await,
                Ok(()) | Err(StoreError::Conflict | StoreError::Overtaken) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// No fence holds back a put or a saved run, so those have a time of their own.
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

    async fn delete_unnamed(
        &self,
        paths: impl IntoIterator<Item = Path>,
    ) -> Result<(), StoreError> {
        let named: HashSet<_> = self.named_files().await?.into_iter().collect();
        for path in paths.into_iter().filter(|it| !named.contains(it)) {
            if_present(self.objects.delete(&path).await)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use uptake_schemas::{Context, Interval, Table};

    use super::*;

    async fn add_file(draft: &mut Draft) {
        let time = Interval::at(Timestamp(1));
        draft.add::<Context>(&[], time, Default::default()).await.unwrap();
        draft.flush().await.unwrap();
    }

    async fn stored(project: &Project) -> usize {
        let objects = project.objects.list(Some(&project.layout.tables()));
        objects.try_collect::<Vec<_>>().await.unwrap().len()
    }

    #[tokio::test]
    async fn a_replaced_file_outlives_its_grace_and_no_more() {
        let (project, now) = (Project::in_memory(), Timestamp::now());
        let mut draft = Draft::open(&project).await.unwrap();
        add_file(&mut draft).await;
        add_file(&mut draft).await;
        draft.commit(now).await.unwrap();
        let files: Vec<_> = draft.files(Table::Contexts).cloned().collect();
        draft.merge(&files).await.unwrap();
        draft.commit(now).await.unwrap();

        draft.sweep_retired(now + GRACE).await.unwrap();
        assert_eq!(stored(&project).await, 3);
        draft.sweep_retired(now + GRACE * 2).await.unwrap();
        draft.commit(now).await.unwrap();
        assert_eq!(stored(&project).await, 1);
        assert!(project.catalog().await.unwrap().retired.is_empty());
    }

    #[tokio::test]
    async fn only_an_old_file_that_no_commit_names_is_an_orphan() {
        let (project, now) = (Project::in_memory(), Timestamp::now());
        let mut draft = Draft::open(&project).await.unwrap();
        add_file(&mut draft).await;
        draft.commit(now).await.unwrap();
        add_file(&mut draft).await;

        project.sweep_orphans(now + ORPHAN_AGE / 2).await.unwrap();
        assert_eq!(stored(&project).await, 2);
        project.sweep_orphans(now + ORPHAN_AGE * 2).await.unwrap();
        assert_eq!(stored(&project).await, 1);
    }
}
