//! All the projects of one location.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use object_store::ObjectStore;
use object_store::memory::InMemory;
use uptake_schemas::ProjectId;

use crate::durable::DurableDisk;
use crate::layout::{self, LogLayout};
use crate::log::Log;
use crate::sessions::Sessions;
use crate::{Project, StoreError};

/// Clones share their handles to projects.
#[derive(Clone, Debug)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    /// Only projects that exist, so that a stranger's guesses cannot fill it.
    known: Arc<Mutex<BTreeMap<ProjectId, Project>>>,
    pub(crate) sessions: Arc<Log<Sessions>>,
}

impl Store {
    pub fn new(objects: Arc<dyn ObjectStore>) -> Self {
        let sessions = Arc::new(Log::new(objects.clone(), LogLayout::of_sessions()));
        Self { objects, known: Arc::default(), sessions }
    }

    /// The directory must exist. Opening writes nothing.
    pub fn on_disk(directory: &Path) -> Result<Self, StoreError> {
        Ok(Self::new(Arc::new(DurableDisk::open(directory)?)))
    }

    pub fn in_memory() -> Self {
        Self::new(Arc::new(InMemory::new()))
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<ProjectId, Project>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// One that does not exist reads as empty.
    pub fn project(&self, id: &ProjectId) -> Project {
        self.known().get(id).cloned().unwrap_or_else(|| Project::new(self.objects.clone(), id))
    }

    /// In order of name.
    pub async fn projects(&self) -> Result<Vec<Project>, StoreError> {
        let listed = self.objects.list_with_delimiter(Some(&layout::PROJECTS.into())).await?;
        let mut known = self.known();
        for name in listed.common_prefixes.iter().filter_map(|folder| folder.filename()) {
            if let Some(id) = name.parse::<ProjectId>().ok().filter(|id| id.to_string() == name) {
                known.entry(id).or_insert_with_key(|id| Project::new(self.objects.clone(), id));
            }
        }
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
        Ok(self.known().entry(id.clone()).or_insert(project).clone())
    }
}
