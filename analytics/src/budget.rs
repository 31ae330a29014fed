//! Memory and spill space, counted for the process and for each project.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use uptake_store::Meters;

use crate::limits::limits;

static MEMORY_IN_USE: AtomicUsize = AtomicUsize::new(0);
static SPILL_IN_USE: AtomicUsize = AtomicUsize::new(0);

/// One project's access to a number of bytes that the process may hold. Where there are several
/// projects, none may take more than three quarters, so the others' small queries always fit.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    limit: usize,
    in_use: &'static AtomicUsize,
    meters: Arc<Meters>,
    of_project: fn(&Meters) -> &AtomicUsize,
}

impl Budget {
    pub fn of_memory(meters: &Arc<Meters>) -> Self {
        Self {
            limit: (limits().max_memory_mib.get() as usize) << 20,
            in_use: &MEMORY_IN_USE,
            meters: meters.clone(),
            of_project: |meters| &meters.query_memory,
        }
    }

    pub fn of_spill(meters: &Arc<Meters>) -> Self {
        Self {
            limit: (limits().max_spill_mib.get() as usize) << 20,
            in_use: &SPILL_IN_USE,
            meters: meters.clone(),
            of_project: |meters| &meters.query_spill,
        }
    }

    fn project_limit(&self) -> usize {
        if self.meters.has_neighbours.load(Relaxed) { self.limit / 4 * 3 } else { self.limit }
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
        let fits = add(self.in_use, self.limit);
        if !fits {
            of_project.fetch_sub(bytes, Relaxed);
        }
        fits
    }

    pub fn give_back(&self, bytes: usize) {
        (self.of_project)(&self.meters).fetch_sub(bytes, Relaxed);
        self.in_use.fetch_sub(bytes, Relaxed);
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
        self.in_use.fetch_add(bytes, Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.give_back(bytes);
    }

    fn try_grow(&self, _: &MemoryReservation, bytes: usize) -> Result<()> {
        match self.try_take(bytes) {
            true => Ok(()),
            false => Err(DataFusionError::ResourcesExhausted(format!("{self} is used up"))),
        }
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
        static IN_USE: AtomicUsize = AtomicUsize::new(0);
        let [greedy, other] = [(); 2].map(|()| {
            let meters = Arc::<Meters>::default();
            meters.has_neighbours.store(true, Relaxed);
            Budget { limit: 100, in_use: &IN_USE, ..Budget::of_memory(&meters) }
        });
        assert!(greedy.try_take(75) && !greedy.try_take(1));
        assert!(!other.try_take(26) && other.try_take(25));
        greedy.give_back(75);
        assert!(other.try_take(50) && !other.try_take(1));
    }
}
