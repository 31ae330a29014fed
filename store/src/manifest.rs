//! Manifests, which keep the catalog small however much history a project has.
//!
//! The log itself lists only the files of recent days. Older ones are listed in manifests, which
//! never change, and which are read only when their time is needed. To remove a file that a manifest
//! lists, a commit drops the manifest and lists its other files in the log again.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use uptake_schemas::{Interval, Timestamp};
use uuid::Uuid;

use crate::log::Head;
use crate::{Catalog, DataFile, FileId, GRACE, Project, StoreError, checksum};

/// How old a file's rows must be to go in a manifest. Refining a new span looks back for less than
/// this, so it reads no manifest.
const OLD_AFTER: Duration = Duration::from_hours(10 * 24);
/// The files that one manifest lists. That is about a day at 5 million calls a day.
const FILES_IN_A_MANIFEST: usize = 200;

type Files = Arc<[Arc<DataFile>]>;

/// The catalog's entry for a JSON file that lists data files.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub id: Uuid,
    pub checksum: u32,
    /// The time range of all the files that it lists.
    pub time: Interval,
}

/// The manifests that this process has read, by id.
#[derive(Debug, Default)]
pub(crate) struct ManifestCache(Mutex<HashMap<Uuid, Files>>);

impl ManifestCache {
    fn with<T>(&self, work: impl FnOnce(&mut HashMap<Uuid, Files>) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// One version of the catalog, with some or all of its manifests read.
#[derive(Clone)]
pub(crate) struct OpenCatalog {
    /// The version as the log has it.
    pub head: Head<Catalog>,
    /// The same, with the files of the manifests that have been read.
    pub state: Arc<Catalog>,
    read: HashMap<Uuid, Files>,
}

/// How a commit lists the live files.
pub(crate) struct Listing {
    pub manifests: Vec<Manifest>,
    /// The manifests that list a file which is no longer live.
    pub dropped: Vec<Manifest>,
    /// The files that none of `manifests` lists.
    pub loose: Vec<Arc<DataFile>>,
}

impl OpenCatalog {
    /// The newest version, with no manifest read.
    pub async fn recent(project: &Project) -> Result<Self, StoreError> {
        let head = project.head().await?;
        let is_live = |id: &Uuid| head.state.manifests.iter().any(|it| it.id == *id);
        project.manifests.with(|cached| cached.retain(|id, _| is_live(id)));
        Ok(Self { state: head.state.clone(), head, read: HashMap::new() })
    }

    /// The newest version, with all its files.
    pub async fn whole(project: &Project) -> Result<Self, StoreError> {
        loop {
            let mut catalog = Self::recent(project).await?;
            match catalog.read_manifests(project, Interval::ALL).await {
                Ok(_) => return Ok(catalog),
                // An erasure deletes a dropped manifest at once.
                Err(_) if project.head().await?.state.manifests != catalog.state.manifests => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn unread(&self, time: Interval) -> impl Iterator<Item = Manifest> {
        let all = self.head.state.manifests.iter().copied();
        all.filter(move |it| it.time.overlaps(time) && !self.read.contains_key(&it.id))
    }

    /// Whether `state` has every file of this time.
    pub fn knows(&self, time: Interval) -> bool {
        self.unread(time).next().is_none()
    }

    /// Reads the manifests that may list files of this time, and returns the files that they add.
    pub async fn read_manifests(
        &mut self,
        project: &Project,
        time: Interval,
    ) -> Result<Vec<Arc<DataFile>>, StoreError> {
        let reads = Vec::from_iter(self.unread(time).map(|it| project.read_manifest(it)));
        let read: Vec<_> =
            futures::stream::iter(reads).buffered(project.reads_at_once).try_collect().await?;
        let added = Vec::from_iter(read.iter().flat_map(|(_, files)| files.iter().cloned()));
        if !added.is_empty() {
            Arc::make_mut(&mut self.state).files.splice(..0, added.iter().cloned());
        }
        self.read.extend(read);
        Ok(added)
    }

    /// Moves to the version that a commit has made, keeping the manifests that have been read.
    pub fn advance(&mut self, head: Head<Catalog>) {
        let manifests = &head.state.manifests;
        self.read.retain(|id, _| manifests.iter().any(|it| it.id == *id));
        self.state = head.state.clone();
        if !self.read.is_empty() {
            let listed = manifests.iter().filter_map(|it| self.read.get(&it.id));
            let files = listed.flat_map(|files| files.iter().cloned());
            Arc::make_mut(&mut self.state).files.splice(..0, files);
        }
        self.head = head;
    }

    /// How to list the `live` files, with the present manifests and the `new` ones.
    pub fn listing(&self, live: &[Arc<DataFile>], new: &[Manifest]) -> Listing {
        let files_of = |it: &Manifest| self.read.get(&it.id).map_or(&[][..], |files| files);
        let live_ids: foldhash::HashSet<FileId> = live.iter().map(|file| file.id).collect();
        let (manifests, dropped): (Vec<_>, Vec<_>) = (self.head.state.manifests.iter().chain(new))
            .partition(|it| files_of(it).iter().all(|file| live_ids.contains(&file.id)));
        let listed: foldhash::HashSet<FileId> =
            manifests.iter().flat_map(files_of).map(|file| file.id).collect();
        let loose = live.iter().filter(|file| !listed.contains(&file.id)).cloned().collect();
        Listing { manifests, dropped, loose }
    }

    /// Writes manifests of the old files among `live` that the log lists itself. They count once a
    /// commit names them.
    pub async fn write_manifests(
        &mut self,
        project: &Project,
        live: &[Arc<DataFile>],
        now: Timestamp,
    ) -> Result<Vec<Manifest>, StoreError> {
        let is_old =
            |it: &&Arc<DataFile>| it.time.last + OLD_AFTER < now && it.written() + GRACE < now;
        let mut old = Vec::from_iter(self.head.state.files.iter().filter(is_old).cloned());
        if old.len() < FILES_IN_A_MANIFEST {
            return Ok(Vec::new());
        }
        let live: HashSet<_> = live.iter().map(|file| file.id).collect();
        old.retain(|file| live.contains(&file.id));
        old.sort_by_key(|file| file.time);
        let mut written = Vec::new();
        for files in old.chunks_exact(FILES_IN_A_MANIFEST) {
            let json = serde_json::to_vec(files).map_err(StoreError::encoding)?;
            let time = files.iter().map(|file| file.time).fold(files[0].time, Interval::hull);
            let manifest = Manifest { id: Uuid::now_v7(), checksum: checksum::of(&json), time };
            project.create_file(&project.layout.manifest(&manifest), json.into()).await?;
            self.read.insert(manifest.id, files.into());
            written.push(manifest);
        }
        Ok(written)
    }
}

impl Project {
    async fn read_manifest(&self, manifest: Manifest) -> Result<(Uuid, Files), StoreError> {
        if let Some(files) = self.manifests.with(|cached| cached.get(&manifest.id).cloned()) {
            return Ok((manifest.id, files));
        }
        let path = self.layout.manifest(&manifest);
        let json = self.read_whole(&path).await?.ok_or_else(|| StoreError::missing(&path))?;
        let files: Files =
            serde_json::from_slice(&json).map_err(|error| StoreError::damaged(&path, error))?;
        self.manifests.with(|cached| cached.insert(manifest.id, files.clone()));
        Ok((manifest.id, files))
    }
}
