//! Tracks which refiners are alive, so that each project is assigned to one. This only avoids
//! duplicate work: two refiners of one project are safe, since the log lets only one commit win.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, PutMode};
use uuid::Uuid;

use crate::layout::REFINERS;
use crate::{Store, StoreError, gc};

/// One refiner's membership of the group of live refiners, kept up by heartbeat files.
pub struct Membership {
    objects: Arc<dyn ObjectStore>,
    /// This refiner's id. Ids sort by age.
    id: String,
    heartbeats: u64,
    silence: Duration,
}

/// A refiner's position among the live refiners, which determines its share of the projects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    place: usize,
    of: usize,
}

impl Share {
    pub const WHOLE: Self = Self { place: 0, of: 1 };

    /// The projects in this share. They are assigned round-robin in order of name, starting with
    /// the oldest refiner.
    pub fn of<T>(self, projects: &[T]) -> impl Iterator<Item = &T> {
        projects.iter().skip(self.place).step_by(self.of)
    }
}

fn owner(heartbeat: &ObjectMeta) -> &str {
    heartbeat.location.filename().and_then(|name| name.split('.').next()).unwrap_or_default()
}

impl Store {
    /// Creates a refiner's membership. A refiner with no heartbeat for `silence` counts as dead.
    pub fn membership(&self, silence: Duration) -> Membership {
        Membership {
            objects: self.objects.clone(),
            id: Uuid::now_v7().to_string(),
            heartbeats: 0,
            silence,
        }
    }
}

impl Membership {
    /// Writes a heartbeat and returns this refiner's current share. Only the store's timestamps are
    /// compared, so clock skew between machines does not matter.
    pub async fn heartbeat(&mut self) -> Result<Share, StoreError> {
        self.heartbeats += 1;
        let path = Path::from(REFINERS).join(format!("{}.{}", self.id, self.heartbeats));
        self.objects.put_opts(&path, "alive".into(), PutMode::Create.into()).await?;
        let heartbeats = self.list().await?;
        let own = heartbeats.iter().find(|it| it.location == path);
        let now = own
            .ok_or(StoreError::Unavailable("a listing lacks a file just put".into()))?
            .last_modified;
        let (live, stale): (Vec<_>, Vec<_>) =
            heartbeats.iter().partition(|it| match owner(it) == self.id {
                true => it.location == path,
                false => it.last_modified + self.silence > now,
            });
        gc::delete(&*self.objects, stale.into_iter().map(|it| it.location.clone())).await?;
        let live = BTreeSet::from_iter(live.into_iter().map(owner));
        Ok(Share { place: live.range(..self.id.as_str()).count(), of: live.len() })
    }

    /// Deletes this refiner's heartbeats. The other refiners take over at their next heartbeat.
    pub async fn leave(self) -> Result<(), StoreError> {
        let own = self.list().await?.into_iter().filter(|it| owner(it) == self.id);
        gc::delete(&*self.objects, own.map(|it| it.location)).await
    }

    async fn list(&self) -> Result<Vec<ObjectMeta>, StoreError> {
        Ok(self.objects.list(Some(&REFINERS.into())).try_collect().await?)
    }
}
