//! Runs large queries on worker machines. The crate `datafusion-distributed` plans the stages and
//! moves the rows. This module decides when to use it, sends workers our functions, and makes sure
//! that an answer is complete.
//!
//! A query goes through `planner`, which makes an `attempt` over the `link` to each worker.

mod attempt;
pub(crate) mod link;
mod planner;
mod shape;

use std::num::NonZeroU32;
use std::sync::atomic::AtomicU64;

use url::Url;

use link::Links;
pub(crate) use planner::Distributing;

/// The workers that this process sends its large queries to.
#[derive(Debug)]
pub struct Cluster {
    workers: Vec<Url>,
    partition_bytes: usize,
    links: Links,
}

impl Cluster {
    /// A scan is split among the workers once it has over `partition_kib` for each core.
    /// Connections run on the current Tokio runtime.
    pub fn new(workers: Vec<Url>, secret: &str, partition_kib: NonZeroU32) -> Self {
        let partition_bytes = (partition_kib.get() as usize) << 10;
        Self { workers, partition_bytes, links: Links::new(secret) }
    }
}

/// What this process has done as a member of a cluster, for `/metrics`.
#[derive(Debug, Default)]
pub struct ClusterCounters {
    /// Queries that workers answered.
    pub distributed: AtomicU64,
    /// Queries that lost a worker and ran again.
    pub rerun: AtomicU64,
    /// Queries meant for workers that ran here instead.
    pub fallen_back: AtomicU64,
    /// Tasks that this process began as a worker.
    pub worker_tasks: AtomicU64,
}
