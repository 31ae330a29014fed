//! Which refiners are alive, so that each project has one. It only saves work: two refiners of one
//! project are safe, since the log lets one commit win.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, PutMode};
use uuid::Uuid;

use crate::layout::REFINERS;
use crate::{Store, StoreError, gc};

pub struct Membership {
    objects: Arc<dyn ObjectStore>,
    /// They sort by age.
    id: String,
    heartbeats: u64,
    silence: Duration,
}

/// A refiner's place among the living.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    place: usize,
    of: usize,
}

impl Share {
    pub const WHOLE: Self = Self { place: 0, of: 1 };

    /// Projects are dealt out in order of name, to the oldest refiner first.
    pub fn of<T>(self, projects: &[T]) -> impl Iterator<Item = &T> {
        projects.iter().skip(self.place).step_by(self.of)
    }
}

fn owner(heartbeat: &ObjectMeta) -> &str {
    heartbeat.location.filename().and_then(|name| name.split('.').next()).unwrap_or_default()
}

impl Store {
    /// A refiner that has not been heard of for `silence` counts as dead.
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
    /// Says that this refiner lives. Every time compared is the store's own, so clocks may disagree.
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

    /// The others then take over at their next beat.
    pub async fn leave(self) -> Result<(), StoreError> {
        let own = self.list().await?.into_iter().filter(|it| owner(it) == self.id);
        gc::delete(&*self.objects, own.map(|it| it.location)).await
    }

    async fn list(&self) -> Result<Vec<ObjectMeta>, StoreError> {
        Ok(self.objects.list(Some(&REFINERS.into())).try_collect().await?)
    }
}
