//! A project's in-memory counters and flags. They belong to this process, and reset on restart.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use tokio::sync::Notify;

use crate::layout::holds_rows;
use crate::metadata::Rejection;

/// The counters and flags that this process keeps for one project.
#[derive(Debug, Default)]
pub struct Meters {
    pub spans_accepted: AtomicU64,
    pub spans_rejected: AtomicU64,
    pub exports_refused: AtomicU64,
    /// Requests of metrics or logs that are not in the stored count yet.
    pub other_signals: AtomicU64,
    pub refine_failures: AtomicU64,
    pub queries_refused: AtomicU64,
    /// The bytes that the project's queries hold now, in memory and in spill files.
    pub query_memory: AtomicUsize,
    pub query_spill: AtomicUsize,
    /// The store has other projects, so this one gets only a share of each limit.
    pub has_neighbours: AtomicBool,
    pub is_refined_here: AtomicBool,
    /// No span has come for a while, so the jobs look at the project less often.
    pub is_idle: AtomicBool,
    pub(crate) arrivals: Notify,
    pub(crate) unstored: Mutex<Rejection>,
    /// The path and error of each file that a query could not read, until the file is rechecked.
    suspects: Mutex<BTreeMap<String, String>>,
}

impl Meters {
    /// Counts rejected spans, and remembers the latest reason.
    pub fn reject(&self, spans: u64, reason: String) {
        self.spans_rejected.fetch_add(spans, Ordering::Relaxed);
        let mut unstored = self.unstored.lock().unwrap_or_else(PoisonError::into_inner);
        *unstored = Rejection { spans: unstored.spans + spans, reason };
    }

    /// Records the path and error of a file that a query could not read.
    pub fn suspect(&self, damage: Option<(String, String)>) {
        let damage = damage.filter(|(path, _)| holds_rows(path));
        self.suspects.lock().unwrap_or_else(PoisonError::into_inner).extend(damage);
    }

    pub(crate) fn take_suspects(&self) -> BTreeMap<String, String> {
        std::mem::take(&mut self.suspects.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
