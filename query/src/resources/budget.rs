//! Memory and spill space, counted for the process and for each project.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use uptake_store::Meters;

/// A number of bytes that the queries of all projects share.
#[derive(Clone, Debug)]
pub(crate) struct Pool {
    limit: usize,
    in_use: Arc<AtomicUsize>,
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self { limit, in_use: Arc::default() }
    }

    pub fn is_in_use(&self) -> bool {
        self.in_use.load(Relaxed) > 0
    }
}

/// One project's access to a [`Pool`]. Where there are several projects, none may take more than
/// three quarters of it, so that the others' small queries always fit.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    pool: Pool,
    meters: Arc<Meters>,
    /// Picks the meter that counts the project's use of this pool.
    of_project: fn(&Meters) -> &AtomicUsize,
    /// What the bytes are, for messages.
    resource: &'static str,
    has_refused: Arc<AtomicBool>,
}

impl Budget {
    pub fn of_memory(pool: &Pool, meters: &Arc<Meters>) -> Self {
        Self {
            pool: pool.clone(),
            meters: meters.clone(),
            of_project: |meters| &meters.query_memory,
            resource: "memory",
            has_refused: Arc::default(),
        }
    }

    pub fn of_spill(pool: &Pool, meters: &Arc<Meters>) -> Self {
        Self {
            of_project: |meters| &meters.query_spill,
            resource: "disk",
            ..Self::of_memory(pool, meters)
        }
    }

    /// The error for the first refusal, if this budget has ever refused to grow.
    pub fn refusal(&self) -> Option<DataFusionError> {
        self.has_refused.load(Relaxed).then(|| DataFusionError::ResourcesExhausted(self.used_up()))
    }

    /// Says that the budget is used up, and how large the pool is.
    pub fn used_up(&self) -> String {
        format!(
            "the running queries need more than their share of {} MiB of {}",
            self.pool.limit >> 20,
            self.resource
        )
    }

    fn project_limit(&self) -> usize {
        if self.meters.has_neighbours.load(Relaxed) {
            self.pool.limit / 4 * 3
        } else {
            self.pool.limit
        }
    }

    /// False if the bytes do not fit.
    pub fn try_take(&self, bytes: usize) -> bool {
        let add = |count: &AtomicUsize, limit: usize| {
            let grown = |used: usize| used.checked_add(bytes).filter(|&sum| sum <= limit);
            count.fetch_update(Relaxed, Relaxed, grown).is_ok()
        };
        let of_project = (self.of_project)(&self.meters);
        if !add(of_project, self.project_limit()) {
            return false;
        }
        let fits = add(&self.pool.in_use, self.pool.limit);
        if !fits {
            of_project.fetch_sub(bytes, Relaxed);
        }
        fits
    }

    pub fn give_back(&self, bytes: usize) {
        (self.of_project)(&self.meters).fetch_sub(bytes, Relaxed);
        self.pool.in_use.fetch_sub(bytes, Relaxed);
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "a budget of {} bytes", self.project_limit())
    }
}

impl MemoryPool for Budget {
    fn name(&self) -> &str {
        "budget"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        (self.of_project)(&self.meters).fetch_add(bytes, Relaxed);
        self.pool.in_use.fetch_add(bytes, Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.give_back(bytes);
    }

    fn try_grow(&self, _: &MemoryReservation, bytes: usize) -> Result<()> {
        if self.try_take(bytes) {
            return Ok(());
        }
        self.has_refused.store(true, Relaxed);
        Err(DataFusionError::ResourcesExhausted(self.used_up()))
    }

    fn reserved(&self) -> usize {
        (self.of_project)(&self.meters).load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.project_limit())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_with_neighbours_leaves_them_a_quarter() {
        let pool = Pool::new(100);
        let [greedy, other] = [(); 2].map(|()| {
            let meters = Arc::<Meters>::default();
            meters.has_neighbours.store(true, Relaxed);
            Budget::of_memory(&pool, &meters)
        });
        assert!(greedy.try_take(75) && !greedy.try_take(1));
        assert!(!other.try_take(26) && other.try_take(25));
        greedy.give_back(75);
        assert!(other.try_take(50) && !other.try_take(1));
    }
}
