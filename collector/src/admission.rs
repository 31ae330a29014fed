//! Admission control: a project's rate limit and backlog limit. Each collector process enforces
//! them from what it has seen itself.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use uptake_schemas::Timestamp;
use uptake_store::{Project, StoreError};

use crate::{IngestError, Settings};

const REFRESH_EVERY: Duration = Duration::from_secs(1);
/// A project may send this many seconds' worth of its rate limit at once.
const BURST_SECONDS: f64 = 10.0;

#[derive(Clone, Copy)]
struct State {
    refreshed_at: Instant,
    /// The number of spans in the inbox that are not refined yet.
    backlog: usize,
    sealed: Option<Timestamp>,
    /// A token bucket: how many more spans the project may send. A large request leaves it negative.
    allowance: f64,
    refilled_at: Instant,
}

/// Decides whether one project's next request may be read.
pub(crate) struct AdmissionControl {
    rate: f64,
    max_backlog: usize,
    state: Mutex<State>,
}

impl AdmissionControl {
    pub async fn open(project: &Project, settings: &Settings) -> Result<Self, StoreError> {
        let rate = f64::from(settings.max_spans_per_second.get());
        let now = Instant::now();
        let sealed = project.recent_catalog().await?.rules.retention_state.sealed;
        let state = Mutex::new(State {
            refreshed_at: now,
            backlog: 0,
            sealed,
            allowance: BURST_SECONDS * rate,
            refilled_at: now,
        });
        Ok(Self { rate, max_backlog: settings.max_backlog_spans.get() as usize, state })
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The time before which the project's spans have expired.
    pub fn sealed(&self) -> Option<Timestamp> {
        self.state().sealed
    }

    /// Fails if the project is over its backlog or rate limit. Call it before reading the body.
    pub async fn admit(&self, project: &Project) -> Result<(), IngestError> {
        if self.state().refreshed_at.elapsed() > REFRESH_EVERY {
            self.state().refreshed_at = Instant::now();
            let waiting = project.inbox().list().await.map_err(IngestError::unavailable)?;
            // The inbox can take spans while the log is damaged.
            let sealed =
                project.recent_catalog().await.ok().and_then(|it| it.rules.retention_state.sealed);
            let mut state = self.state();
            state.backlog = waiting.iter().map(|file| file.spans).sum();
            state.sealed = state.sealed.max(sealed);
        }
        if self.state().backlog > self.max_backlog {
            return Err(IngestError::unavailable(format!(
                "over {} spans are waiting to be refined",
                self.max_backlog
            )));
        }
        match self.spend(0) {
            left if left < 0.0 => Err(IngestError::TooFast {
                rate: self.rate as u64,
                seconds: (-left / self.rate).ceil() as u64,
            }),
            _ => Ok(()),
        }
    }

    /// Takes spans out of the allowance, and returns what is left of it.
    pub fn spend(&self, spans: usize) -> f64 {
        let mut state = self.state();
        let refill = self.rate * state.refilled_at.elapsed().as_secs_f64();
        state.allowance = (state.allowance + refill).min(BURST_SECONDS * self.rate) - spans as f64;
        state.refilled_at = Instant::now();
        state.allowance
    }
}
