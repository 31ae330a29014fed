//! Each project's share of the collector: requests, decoders and memory. A part of each is the
//! project's own, so senders that flood or stall, or storage that hangs, can use up only that
//! project's share.

use std::sync::Arc;

use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore};

const REQUESTS_OF_A_PROJECT: usize = 128;
/// The memory that all projects share for request bodies, and the same again for batches that wait
/// for storage. It must hold the largest request that can be allowed.
const SHARED_BYTES: usize = 256 << 20;
/// What each project has beside the shared bytes. It holds several usual requests.
const OWN_BYTES: usize = 8 << 20;

fn semaphore(permits: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(permits))
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// What all projects share.
#[derive(Clone)]
pub(crate) struct SharedPermits {
    decoders: Arc<Semaphore>,
    bodies: Arc<Semaphore>,
    batches: Arc<Semaphore>,
}

impl Default for SharedPermits {
    fn default() -> Self {
        // One project can keep every core busy, and still leaves a decoder free.
        let [decoders, bodies, batches] = [cores() + 1, SHARED_BYTES, SHARED_BYTES].map(semaphore);
        Self { decoders, bodies, batches }
    }
}

/// What one project may use.
#[derive(Clone)]
pub(crate) struct Permits {
    pub requests: Arc<Semaphore>,
    /// The project's decoders. One is held until its batch has memory reserved, so that batches
    /// cannot pile up outside the budget.
    pub own_decoders: Arc<Semaphore>,
    /// The decoders of all projects. One is held only while decoding.
    pub shared_decoders: Arc<Semaphore>,
    pub bodies: ByteBudget,
    pub batches: ByteBudget,
}

impl Permits {
    pub fn new(shared: &SharedPermits, largest_request: usize) -> Self {
        let budget = |shared: &Arc<Semaphore>| {
            let share_bytes = (SHARED_BYTES / 2).max(largest_request);
            let own = semaphore(OWN_BYTES);
            let share = semaphore(share_bytes);
            ByteBudget { own, share, share_bytes, shared: shared.clone() }
        };
        Self {
            requests: semaphore(REQUESTS_OF_A_PROJECT),
            own_decoders: semaphore(cores()),
            shared_decoders: shared.decoders.clone(),
            bodies: budget(&shared.bodies),
            batches: budget(&shared.batches),
        }
    }
}

/// Memory, with one permit for each byte.
#[derive(Clone)]
pub(crate) struct ByteBudget {
    own: Arc<Semaphore>,
    /// The most that the project may take of `shared`.
    share: Arc<Semaphore>,
    share_bytes: usize,
    shared: Arc<Semaphore>,
}

/// Bytes taken from a [`ByteBudget`]. Dropping it gives them back.
#[derive(Default)]
pub(crate) struct Reservation {
    _permits: Vec<OwnedSemaphorePermit>,
}

impl ByteBudget {
    pub fn try_take(&self, bytes: usize) -> Option<Reservation> {
        let bytes = bytes.min(self.share_bytes) as u32;
        let take = |from: &Arc<Semaphore>| from.clone().try_acquire_many_owned(bytes).ok();
        let permits = match take(&self.own) {
            Some(own) => vec![own],
            None => vec![take(&self.share)?, take(&self.shared)?],
        };
        Some(Reservation { _permits: permits })
    }

    /// Waits for room in the project's own bytes or in the shared ones, whichever has it first.
    pub async fn take(&self, bytes: usize) -> Result<Reservation, AcquireError> {
        let count = bytes.min(self.share_bytes) as u32;
        let take = |from: &Arc<Semaphore>| from.clone().acquire_many_owned(count);
        let shared = async { Ok(vec![take(&self.share).await?, take(&self.shared).await?]) };
        let permits = tokio::select! {
            biased;
            own = take(&self.own), if bytes <= OWN_BYTES => vec![own?],
            shared = shared => shared?,
        };
        Ok(Reservation { _permits: permits })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn projects_that_take_all_shared_bytes_leave_another_its_own() {
        let shared = SharedPermits::default();
        let [first, second, third] = [(); 3].map(|()| Permits::new(&shared, 64 << 20).bodies);
        let fill =
            |budget: &ByteBudget| Vec::from_iter(std::iter::from_fn(|| budget.try_take(1 << 20)));
        let held = [&first, &second, &third].map(fill);
        assert_eq!(held.each_ref().map(Vec::len), [8 + 128, 8 + 128, 8]);
        drop(held);
        assert_eq!(fill(&third).len(), 8 + 128);
    }
}
