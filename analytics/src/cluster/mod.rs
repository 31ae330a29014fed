//! Large scans on other machines. `datafusion-distributed` plans the stages and moves the rows. This
//! decides when to use it, tells workers our functions, and makes sure that an answer is whole.
//!
//! A query goes through `planner`, which makes an `attempt` over the `link` to each `worker`.

mod attempt;
mod link;
mod planner;
mod shape;
mod worker;

use std::num::NonZeroU32;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use url::Url;

use link::Links;
pub(crate) use planner::Distributing;
pub use worker::worker_router;

static CHOSEN: OnceLock<Cluster> = OnceLock::new();

/// The workers of this process's queries.
#[derive(Debug)]
pub struct Cluster {
    workers: Vec<Url>,
    partition_bytes: usize,
    links: Links,
}

impl Cluster {
    /// A scan is split once it has over `partition_kib` for each core. Connections run on the current
    /// runtime. Only the first call counts, and only before the first query.
    pub fn join(workers: Vec<Url>, secret: &str, partition_kib: NonZeroU32) {
        let partition_bytes = (partition_kib.get() as usize) << 10;
        CHOSEN.get_or_init(|| Self { workers, partition_bytes, links: Links::new(secret) });
    }

    pub(crate) fn chosen() -> Option<&'static Self> {
        CHOSEN.get()
    }
}

static DISTRIBUTED: AtomicU64 = AtomicU64::new(0);
static RERUN: AtomicU64 = AtomicU64::new(0);
static FALLEN_BACK: AtomicU64 = AtomicU64::new(0);
static TASKS: AtomicU64 = AtomicU64::new(0);

/// Each with its name and its meaning.
pub fn cluster_counters() -> [(&'static str, &'static str, u64); 4] {
    [
        ("queries_distributed", "Queries of this process that workers answered", &DISTRIBUTED),
        ("queries_rerun", "Queries of this process that lost a worker, and ran again", &RERUN),
        ("queries_fallen_back", "Queries for workers that this process ran itself", &FALLEN_BACK),
        ("worker_tasks", "Parts of others' queries that this process has begun", &TASKS),
    ]
    .map(|(name, help, count)| (name, help, count.load(Relaxed)))
}
