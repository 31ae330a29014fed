//! Limits on the time, memory and disk that queries may use, so that no team can exhaust the
//! machine.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use uptake_store::GRACE;

/// The longest that a snapshot can be queried. Replaced files are kept for longer than this.
pub const MAX_QUERY_TIME: Duration = Duration::from_secs(GRACE.as_secs() / 2);

/// The `[queries]` table of the configuration file.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    max_seconds: NonZeroU16,
    /// The memory for all queries together.
    pub(crate) max_memory_mib: NonZeroU32,
    /// The disk space for all queries together.
    pub(crate) max_spill_mib: NonZeroU32,
    pub(crate) spill_dir: Option<PathBuf>,
    /// How many requests run at once, across all projects.
    pub max_running: NonZeroU16,
    /// How many requests of one project may wait for a turn.
    pub max_waiting: u16,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_seconds: NonZeroU16::MAX,
            max_memory_mib: NonZeroU32::new(4096).expect("not zero"),
            max_spill_mib: NonZeroU32::new(8192).expect("not zero"),
            spill_dir: None,
            max_running: NonZeroU16::new(4).expect("not zero"),
            max_waiting: 16,
        }
    }
}

impl Limits {
    /// How long one request's queries may run.
    pub fn deadline(&self) -> Duration {
        MAX_QUERY_TIME.min(Duration::from_secs(self.max_seconds.get().into()))
    }
}

/// The stack size of a thread that runs queries. Planning recurses over a query's expression tree,
/// and this is enough for the longest query that is permitted.
pub const QUERY_STACK_BYTES: usize = 128 << 20;
