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

/// A handle to all the projects in one location. Clones share their project handles.
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) objects: Arc<dyn ObjectStore>,
    reads_at_once: usize,
    /// Cached project handles. Only existing projects are cached, so guessed names cannot fill it.
    known: Arc<Mutex<BTreeMap<ProjectId, Project>>>,
    pub(crate) sessions: Arc<Log<Sessions>>,
}

impl Store {
    pub fn new(objects: Arc<dyn ObjectStore>) -> Self {
        let sessions = Arc::new(Log::new(objects.clone(), LogLayout::of_sessions()));
        Self { objects, reads_at_once: READS_ON_DISK, known: Arc::default(), sessions }
    }

    /// Opens a store in an existing directory. Opening writes nothing.
    pub fn on_disk(directory: &Path) -> Result<Self, StoreError> {
        Ok(Self::new(Arc::new(DurableDisk::open(directory)?)))
    }

    /// Opens a store in a bucket, using the `AWS_` environment variables. Opening sends no request.
    /// The first write checks that the bucket supports create-if-absent.
    pub fn in_bucket(bucket: &Bucket) -> Result<Self, StoreError> {
        let text = |it: std::ffi::OsString| it.to_string_lossy().into_owned();
        let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
        Ok(Self {
            reads_at_once: READS_IN_A_BUCKET,
            ..Self::new(Arc::new(s3::connect(bucket, variables)?))
        })
    }

    /// Writes and deletes a test file, so that a process can fail at start-up and not on its first
    /// write.
    pub async fn try_writing(&self) -> Result<(), StoreError> {
        let path =
            object_store::path::Path::from(layout::STAGING).join(uuid::Uuid::now_v7().to_string());
        self.objects.put_opts(&path, "probe".into(), PutMode::Create.into()).await?;
        gc::delete(&*self.objects, [path]).await
    }

    /// The underlying object store, for scanning files whose paths came from another process.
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

    /// A handle to a project. A project that does not exist reads as empty.
    pub fn project(&self, id: &ProjectId) -> Project {
        self.known().get(id).cloned().unwrap_or_else(|| self.handle(id))
    }

    /// The projects that this process already knows of. This does not read storage.
    pub fn opened_projects(&self) -> Vec<Project> {
        self.known().values().cloned().collect()
    }

    /// Lists all projects, in order of name.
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

    /// Creates a project. Does nothing if the project already exists.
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
