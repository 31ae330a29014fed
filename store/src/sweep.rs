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
    /// Deletes what crashed writers, and those that lost a race, left behind.
    pub async fn sweep_orphans(&self, now: Timestamp) -> Result<(), StoreError> {
        let catalog = self.catalog().await?;
        if catalog.committed_at.is_none() {
            // Tables without a log are a damaged store, which someone may still want to rescue.
            return Ok(());
        }
        let live = catalog.files.iter().map(|file| self.layout.data_file(file));
        let retired = catalog.retired.iter().map(|file| Path::from(&*file.path));
        let records = self.records().await?;
        let runs = records.correlations.values().flat_map(|run| self.files_of_run(run));
        let named: HashSet<_> = live.chain(retired).chain(runs).collect();
        for folder in [self.layout.tables(), self.layout.correlations(), Path::from(STAGING)] {
            let objects: Vec<_> = self.objects.list(Some(&folder)).try_collect().await?;
            for object in objects {
                let is_old = Timestamp::from(object.last_modified) < now - ORPHAN_AGE;
                if is_old && !named.contains(&object.location) {
                    if_present(self.objects.delete(&object.location).await)?;
                }
            }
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
