use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use object_store::memory::InMemory;
use object_store::{ObjectStore, PutMode};
use uptake_schemas::ProjectId;

use crate::durable::DurableDisk;
use crate::layout::Layout;
use crate::log::{Head, Log};
use crate::records::Rejection;
use crate::{Catalog, Inbox, Records, StoreError};

/// Each read of a disk takes a thread, and the allocator keeps memory for every thread. A bucket's only wait.
pub(crate) const READS_ON_DISK: usize = 2;
pub(crate) const READS_IN_A_BUCKET: usize = 16;

/// A handle to one project's data. Clones share what they have read of its logs.
#[derive(Clone, Debug)]
pub struct Project {
    id: ProjectId,
    pub meters: Arc<Meters>,
    pub(crate) objects: Arc<dyn ObjectStore>,
    pub(crate) reads_at_once: usize,
    pub(crate) layout: Layout,
    pub(crate) catalog: Arc<Log<Catalog>>,
    pub(crate) records: Arc<Log<Records>>,
}

/// What this process has done for a project since it started.
#[derive(Debug, Default)]
pub struct Meters {
    pub spans_accepted: AtomicU64,
    pub spans_rejected: AtomicU64,
    pub exports_refused: AtomicU64,
    pub refine_failures: AtomicU64,
    pub is_refined_here: AtomicBool,
    /// The path and the fault of each file that a query could not read, until it is set aside.
    pub suspects: Mutex<std::collections::BTreeMap<String, String>>,
    pub(crate) unstored: Mutex<Rejection>,
}

impl Meters {
    pub fn reject(&self, spans: u64, reason: String) {
        self.spans_rejected.fetch_add(spans, Ordering::Relaxed);
        let mut unstored = self.unstored.lock().unwrap_or_else(PoisonError::into_inner);
        *unstored = Rejection { spans: unstored.spans + spans, reason };
    }
}

impl Project {
    pub fn new(objects: Arc<dyn ObjectStore>, id: &ProjectId) -> Self {
        let layout = Layout::new(id);
        let catalog = Arc::new(Log::new(objects.clone(), layout.catalog_log()));
        let records = Arc::new(Log::new(objects.clone(), layout.records_log()));
        Self {
            id: id.clone(),
            meters: Arc::default(),
            objects,
            reads_at_once: READS_ON_DISK,
            layout,
            catalog,
            records,
        }
    }

    /// The directory must exist. Opening writes nothing.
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

    pub async fn catalog(&self) -> Result<Arc<Catalog>, StoreError> {
        Ok(self.head().await?.state)
    }

    pub(crate) async fn head(&self) -> Result<Head<Catalog>, StoreError> {
        let mut head = self.catalog.head().await?;
        if head.version == 0 && self.records().await?.has_tables {
            // Its first commit may have come just now.
            head = self.catalog.head().await?;
            if head.version == 0 {
                return Err(StoreError::missing(&self.layout.catalog_log().entries()));
            }
        }
        Ok(head)
    }
}
