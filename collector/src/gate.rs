//! What one project may send just now. Each collector decides for itself, from what it has seen.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;
use uptake_schemas::{Timestamp, TraceId};
use uptake_store::{Project, StoreError};

use crate::{Refusal, Settings};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// So many seconds' worth of spans may come at once.
const BURST: f64 = 10.0;
/// On one UTC day. A refine pass holds all of a trace that it adds to.
pub(crate) const MOST_IN_A_TRACE: u32 = 100_000;
const TRACES_REMEMBERED: usize = 10_000;
/// Fewer of a trace's spans in one request are not worth counting.
const COUNTED_FROM: u32 = 16;

pub(crate) type Trace = (TraceId, Timestamp);

pub(crate) fn trace_of(id: TraceId, time: Timestamp) -> Trace {
    (id, time.utc_midnight())
}

#[derive(Clone, Copy)]
struct State {
    seen_at: Instant,
    backlog: usize,
    sealed: Option<Timestamp>,
    /// The spans that may still come, as of this time. A large request leaves it negative.
    allowance: (f64, Instant),
}

pub(crate) struct Gate {
    rate: f64,
    most_backlog: usize,
    state: Mutex<State>,
    traces: Cache<Trace, u32>,
}

impl Gate {
    pub async fn open(project: &Project, settings: &Settings) -> Result<Self, StoreError> {
        let (rate, now) = (f64::from(settings.max_spans_per_second.get()), Instant::now());
        let sealed = project.catalog().await?.rules.past.sealed;
        let state =
            Mutex::new(State { seen_at: now, backlog: 0, sealed, allowance: (BURST * rate, now) });
        Ok(Self {
            rate,
            most_backlog: settings.max_backlog_spans.get() as usize,
            state,
            traces: Cache::new(TRACES_REMEMBERED),
        })
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn sealed(&self) -> Option<Timestamp> {
        self.state().sealed
    }

    /// It comes before the body is read.
    pub async fn admit(&self, project: &Project) -> Result<(), Refusal> {
        if self.state().seen_at.elapsed() > LOOK_EVERY {
            self.state().seen_at = Instant::now();
            let waiting = project.inbox().list().await.map_err(Refusal::unavailable)?;
            // The inbox can take spans while the log is damaged.
            let sealed = project.catalog().await.ok().and_then(|it| it.rules.past.sealed);
            let mut state = self.state();
            (state.backlog, state.sealed) =
                (waiting.iter().map(|it| it.spans).sum(), state.sealed.max(sealed));
        }
        if self.state().backlog > self.most_backlog {
            return Err(Refusal::unavailable(format!(
                "over {} spans are waiting to be refined",
                self.most_backlog
            )));
        }
        match self.spend(0) {
            left if left < 0.0 => Err(Refusal::TooFast {
                rate: self.rate as u64,
                seconds: (-left / self.rate).ceil() as u64,
            }),
            _ => Ok(()),
        }
    }

    /// Returns what is left.
    pub fn spend(&self, spans: usize) -> f64 {
        let allowance = &mut self.state().allowance;
        let left = (allowance.0 + self.rate * allowance.1.elapsed().as_secs_f64())
            .min(BURST * self.rate)
            - spans as f64;
        *allowance = (left, Instant::now());
        left
    }

    pub fn spans_in(&self, trace: &Trace) -> u32 {
        self.traces.get(trace).unwrap_or(0)
    }

    /// Once the spans are stored.
    pub fn count(&self, traces: Vec<(Trace, u32)>) {
        traces
            .into_iter()
            .for_each(|(trace, spans)| self.traces.insert(trace, self.spans_in(&trace) + spans));
    }

    pub fn is_counted(spans: u32) -> bool {
        spans >= COUNTED_FROM
    }
}
