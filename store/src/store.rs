//! All the projects of one location.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use object_store::memory::InMemory;
use object_store::{ObjectStore, PutMode};
use uptake_schemas::ProjectId;

use crate::durable::DurableDisk;
use crate::layout::{self, LogLayout};
use crate::log::Log;
use crate::project::{READS_IN_A_BUCKET, READS_ON_DISK};
use crate::sessions::Sessions;
use crate::{Bucket, Project, StoreError, gc, s3};

/// Clones share their handles to projects.
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) objects: Arc<dyn ObjectStore>,
    reads_at_once: usize,
    /// Only projects that exist, so that a stranger's guesses cannot fill it.
    known: Arc<Mutex<BTreeMap<ProjectId, Project>>>,
    pub(crate) sessions: Arc<Log<Sessions>>,
}

impl Store {
    pub fn new(objects: Arc<dyn ObjectStore>) -> Self {
        let sessions = Arc::new(Log::new(objects.clone(), LogLayout::of_sessions()));
        Self { objects, reads_at_once: READS_ON_DISK, known: Arc::default(), sessions }
    }

    /// The directory must exist. Opening writes nothing.
    pub fn on_disk(directory: &Path) -> Result<Self, StoreError> {
        Ok(Self::new(Arc::new(DurableDisk::open(directory)?)))
    }

    /// With the process's `AWS_` variables. Opening sends nothing, and the first write is preceded by a probe.
    pub fn in_bucket(bucket: &Bucket) -> Result<Self, StoreError> {
        let text = |it: std::ffi::OsString| it.to_string_lossy().into_owned();
        let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
        Ok(Self {
            reads_at_once: READS_IN_A_BUCKET,
            ..Self::new(Arc::new(s3::connect(bucket, variables)?))
        })
    }

    /// For a process that should fail at its start, and not at its first write.
    pub async fn try_writing(&self) -> Result<(), StoreError> {
        let path =
            object_store::path::Path::from(layout::STAGING).join(uuid::Uuid::now_v7().to_string());
        self.objects.put_opts(&path, "probe".into(), PutMode::Create.into()).await?;
        gc::delete(&*self.objects, [path]).await
    }

    /// For a scan of files that another process has named.
    pub fn objects(&self) -> Arc<dyn ObjectStore> {
        self.objects.clone()
    }

    pub fn in_memory() -> Self {
        Self::new(Arc::new(InMemory::new()))
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<ProjectId, Project>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn handle(&self, id: &ProjectId) -> Project {
        let mut project = Project::new(self.objects.clone(), id);
        project.reads_at_once = self.reads_at_once;
        project
    }

    /// One that does not exist reads as empty.
    pub fn project(&self, id: &ProjectId) -> Project {
        self.known().get(id).cloned().unwrap_or_else(|| self.handle(id))
    }

    /// Those that this process has met. It reads nothing.
    pub fn opened_projects(&self) -> Vec<Project> {
        self.known().values().cloned().collect()
    }

    /// In order of name.
    pub async fn projects(&self) -> Result<Vec<Project>, StoreError> {
        let listed = self.objects.list_with_delimiter(Some(&layout::PROJECTS.into())).await?;
        let mut known = self.known();
        for name in listed.common_prefixes.iter().filter_map(|folder| folder.filename()) {
            if let Some(id) = name.parse::<ProjectId>().ok().filter(|id| id.to_string() == name) {
                known.entry(id).or_insert_with_key(|id| self.handle(id));
            }
        }
        note_neighbours(&known);
        Ok(known.values().cloned().collect())
    }

    pub async fn find(&self, id: &ProjectId) -> Result<Option<Project>, StoreError> {
        if !self.known().contains_key(id) {
            self.projects().await?;
        }
        Ok(self.known().get(id).cloned())
    }

    /// It changes nothing if the project exists.
    pub async fn create(&self, id: &ProjectId, author: &str) -> Result<Project, StoreError> {
        let project = self.project(id);
        project.log_creation(author).await?;
        let mut known = self.known();
        let project = known.entry(id.clone()).or_insert(project).clone();
        note_neighbours(&known);
        Ok(project)
    }
}

fn note_neighbours(known: &BTreeMap<ProjectId, Project>) {
    for project in known.values() {
        project.meters.has_neighbours.store(known.len() > 1, Relaxed);
    }
}
