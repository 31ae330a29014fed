//! What one query may take. They hold for a whole process, so that no team can take the machine.

use std::num::{NonZeroU16, NonZeroU32};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use datafusion::execution::memory_pool::GreedyMemoryPool;
use serde::Deserialize;
use uptake_store::GRACE;

/// The longest that a snapshot can be queried. Its files are sure to exist for longer.
pub const LONGEST_QUERY: Duration = Duration::from_secs(GRACE.as_secs() / 2);

static CHOSEN: OnceLock<Limits> = OnceLock::new();

pub(crate) static MEMORY: LazyLock<Arc<GreedyMemoryPool>> =
    LazyLock::new(|| GreedyMemoryPool::new((limits().max_memory_mib.get() as usize) << 20).into());

/// The `[queries]` table of the configuration file.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    max_seconds: NonZeroU16,
    /// For all queries together.
    pub(crate) max_memory_mib: NonZeroU32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_seconds: NonZeroU16::MAX,
            max_memory_mib: NonZeroU32::new(4096).expect("not zero"),
        }
    }
}

impl Limits {
    /// Only the first call counts, and only before the first query.
    pub fn apply(self) {
        CHOSEN.get_or_init(|| self);
    }
}

pub(crate) fn limits() -> Limits {
    *CHOSEN.get_or_init(Limits::default)
}

pub fn deadline() -> Duration {
    LONGEST_QUERY.min(Duration::from_secs(limits().max_seconds.get().into()))
}
