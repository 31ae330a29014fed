//! What queries may take of a process, so that no team can take the machine.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use serde::Deserialize;
use uptake_store::GRACE;

/// The longest that a snapshot can be queried. Its files are sure to exist for longer.
pub const MAX_QUERY_TIME: Duration = Duration::from_secs(GRACE.as_secs() / 2);

static CHOSEN: OnceLock<Limits> = OnceLock::new();

/// The `[queries]` table of the configuration file.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    max_seconds: NonZeroU16,
    /// For all queries together, as is the next.
    pub(crate) max_memory_mib: NonZeroU32,
    pub(crate) max_spill_mib: NonZeroU32,
    pub(crate) spill_dir: Option<PathBuf>,
    /// The requests that run at once, of all projects.
    pub max_running: NonZeroU16,
    /// The requests of one project that may wait for their turn.
    pub max_waiting: u16,
    #[serde(skip)]
    pub(crate) data_dir: Option<PathBuf>,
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
            data_dir: None,
        }
    }
}

impl Limits {
    /// Only the first call counts, and only before the first query. `data_dir` is `None` for a bucket.
    pub fn apply(&self, data_dir: Option<&Path>) {
        CHOSEN.get_or_init(|| Self { data_dir: data_dir.map(Into::into), ..self.clone() });
    }
}

pub(crate) fn limits() -> &'static Limits {
    CHOSEN.get_or_init(Limits::default)
}

pub fn deadline() -> Duration {
    MAX_QUERY_TIME.min(Duration::from_secs(limits().max_seconds.get().into()))
}
