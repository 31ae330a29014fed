//! A fair queue of requests. A request first waits among its own project's, and only then among
//! all, so a project with a hundred requests delays another no longer than a project with two.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use uptake_schemas::ProjectId;
use uptake_store::Project;

use crate::QueryError;

const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct Queue {
    max_running: usize,
    max_waiting: usize,
    longest_wait: Duration,
    running: Arc<Semaphore>,
    projects: Mutex<BTreeMap<ProjectId, ProjectQueue>>,
    turns_begun: Arc<AtomicU64>,
}

#[derive(Clone)]
struct ProjectQueue {
    running: Arc<Semaphore>,
    waiting: Arc<Semaphore>,
}

/// The right to run queries, until this is dropped.
pub struct Turn {
    _permits: [OwnedSemaphorePermit; 2],
    pub(crate) began_alone: bool,
    number: u64,
    turns_begun: Arc<AtomicU64>,
}

impl Turn {
    /// Whether other requests may have held memory or spill space during this turn.
    pub fn was_crowded(&self) -> bool {
        !self.began_alone || self.turns_begun.load(Relaxed) != self.number
    }
}

impl Queue {
    /// `max_running` is for all projects together, and `max_waiting` for each.
    pub fn new(max_running: u16, max_waiting: u16, deadline: Duration) -> Self {
        Self {
            max_running: max_running.into(),
            max_waiting: max_waiting.into(),
            longest_wait: LONGEST_WAIT.min(deadline / 2),
            running: Arc::new(Semaphore::new(max_running.into())),
            projects: Mutex::default(),
            turns_begun: Arc::default(),
        }
    }

    /// Fails with [`QueryError::Busy`] if the project's queue is full, or the wait is too long.
    pub async fn turn(&self, project: &Project) -> Result<Turn, QueryError> {
        let own = self.queue_of(project.id());
        // Where there are several projects, each turn counts twice, so one project gets half of them.
        let weight = if project.meters.has_neighbours.load(Relaxed) { 2 } else { 1 };
        let mut acquiring = std::pin::pin!(async {
            let own =
                own.running.acquire_many_owned(self.max_running.min(weight) as u32).await.ok()?;
            Some([own, self.running.clone().acquire_owned().await.ok()?])
        });
        let permits = match futures::poll!(tokio::task::unconstrained(&mut acquiring)) {
            std::task::Poll::Ready(permits) => permits,
            std::task::Poll::Pending => match own.waiting.try_acquire() {
                Ok(_place) => {
                    tokio::time::timeout(self.longest_wait, acquiring).await.ok().flatten()
                }
                Err(_) => None,
            },
        };
        let Some(permits) = permits else {
            project.meters.queries_refused.fetch_add(1, Relaxed);
            return Err(QueryError::Busy);
        };
        Ok(Turn {
            _permits: permits,
            began_alone: self.running.available_permits() + 1 == self.max_running,
            number: self.turns_begun.fetch_add(1, Relaxed) + 1,
            turns_begun: self.turns_begun.clone(),
        })
    }

    fn queue_of(&self, project: &ProjectId) -> ProjectQueue {
        let mut projects = self.projects.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || ProjectQueue {
            running: Arc::new(Semaphore::new(self.max_running)),
            waiting: Arc::new(Semaphore::new(self.max_waiting)),
        };
        projects.entry(project.clone()).or_insert_with(new).clone()
    }
}

#[cfg(test)]
mod tests {
    use futures::poll;
    use uptake_store::Store;

    use super::*;

    #[tokio::test]
    async fn a_project_with_a_full_queue_holds_no_other_up() {
        let store = Store::in_memory();
        let busy = store.create(&"busy".parse().unwrap(), "a test").await.unwrap();
        let calm = store.create(&"calm".parse().unwrap(), "a test").await.unwrap();
        let queue = Queue::new(4, 1, Duration::MAX);

        let first = queue.turn(&busy).await.unwrap();
        assert!(!first.was_crowded());
        let _second = queue.turn(&busy).await.unwrap();
        assert!(first.was_crowded());
        let mut third = Box::pin(queue.turn(&busy));
        assert!(poll!(&mut third).is_pending());
        assert!(matches!(queue.turn(&busy).await, Err(QueryError::Busy)));

        assert!(poll!(Box::pin(queue.turn(&calm))).is_ready());
        drop(first);
        assert!(poll!(&mut third).is_ready());
    }
}
