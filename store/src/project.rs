//! The handle through which one project's files and commit logs are reached.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use object_store::memory::InMemory;
use object_store::{ObjectStore, PutMode};
use uptake_schemas::ProjectId;

use crate::durable::DurableDisk;
use crate::layout::Layout;
use crate::log::{Head, Log};
use crate::manifest::{ManifestCache, OpenCatalog};
use crate::{Catalog, Inbox, Meters, ProjectMetadata, StoreError, TableSnapshot};

/// The number of concurrent reads on a disk. Each occupies a thread, and the allocator keeps memory
/// for every thread. Reads of a bucket only wait, so more of those can run at once.
pub(crate) const READS_ON_DISK: usize = 2;
pub(crate) const READS_IN_A_BUCKET: usize = 16;

/// A handle to one project's data. Clones share what they have read of its logs.
#[derive(Clone, Debug)]
pub struct Project {
    id: ProjectId,
    pub meters: Arc<Meters>,
    pub shared_read: Arc<tokio::sync::Mutex<SharedRead>>,
    /// This process's background jobs hold it while they commit, so that one does not make the
    /// other start again. Nothing depends on it to be right.
    pub turn_to_commit: Arc<tokio::sync::Mutex<()>>,
    pub(crate) manifests: Arc<ManifestCache>,
    pub(crate) objects: Arc<dyn ObjectStore>,
    pub(crate) reads_at_once: usize,
    pub(crate) layout: Layout,
    pub(crate) catalog: Arc<Log<Catalog>>,
    pub(crate) metadata: Arc<Log<ProjectMetadata>>,
}

/// A snapshot that includes a backlog refined in memory, shared by concurrent readers.
#[derive(Debug, Default)]
pub struct SharedRead {
    pub tables: Weak<TableSnapshot>,
    /// The names of the inbox files that the snapshot includes.
    pub inbox_files: HashSet<String>,
}

impl Project {
    pub fn new(objects: Arc<dyn ObjectStore>, id: &ProjectId) -> Self {
        let layout = Layout::new(id);
        let catalog = Arc::new(Log::new(objects.clone(), layout.catalog_log()));
        let metadata = Arc::new(Log::new(objects.clone(), layout.metadata_log()));
        Self {
            id: id.clone(),
            meters: Arc::default(),
            shared_read: Arc::default(),
            turn_to_commit: Arc::default(),
            manifests: Arc::default(),
            objects,
            reads_at_once: READS_ON_DISK,
            layout,
            catalog,
            metadata,
        }
    }

    /// Opens a project in an existing directory. Opening writes nothing.
    pub fn on_disk(directory: &Path, id: &ProjectId) -> Result<Self, StoreError> {
        Ok(Self::new(Arc::new(DurableDisk::open(directory)?), id))
    }

    pub fn in_memory() -> Self {
        Self::new(Arc::new(InMemory::new()), &ProjectId::default())
    }

    pub fn id(&self) -> &ProjectId {
        &self.id
    }

    pub(crate) async fn create_file(
        &self,
        path: &object_store::path::Path,
        bytes: Bytes,
    ) -> Result<(), StoreError> {
        self.objects.put_opts(path, bytes.into(), PutMode::Create.into()).await?;
        Ok(())
    }

    pub fn inbox(&self) -> Inbox<'_> {
        Inbox(self)
    }

    /// The newest catalog, with every live file.
    pub async fn catalog(&self) -> Result<Arc<Catalog>, StoreError> {
        Ok(OpenCatalog::whole(self).await?.state)
    }

    /// The newest catalog, whose `files` may lack old ones. It is quick however long the history is.
    pub async fn recent_catalog(&self) -> Result<Arc<Catalog>, StoreError> {
        Ok(self.head().await?.state)
    }

    pub(crate) async fn head(&self) -> Result<Head<Catalog>, StoreError> {
        let mut head = self.catalog.head().await?;
        if head.version == 0 && self.metadata().await?.has_tables {
            // The catalog's first commit may have happened between the two reads.
            head = self.catalog.head().await?;
            if head.version == 0 {
                return Err(StoreError::missing(&self.layout.catalog_log().entries()));
            }
        }
        Ok(head)
    }
}
