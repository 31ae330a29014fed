//! The refine job's schedule. Object stores bill each request, so an idle project is polled rarely.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use uptake_store::InboxFile;

use crate::{PASS_SPANS, RefineError, Refiner};

/// After this long with no span, small files are merged and the polling interval starts to grow.
const QUIET_AFTER: Duration = Duration::from_secs(10);
/// With no span for this long, the project is idle.
const IDLE_AFTER: Duration = Duration::from_secs(25);
/// An idle project's commit log is read once per this many polls of its inbox.
const LOOKS_BETWEEN_UPKEEP: u32 = 8;
const RETRY_AFTER: Duration = Duration::from_secs(5);
const EXPIRE_EVERY: Duration = Duration::from_mins(1);
const ORPHANS_EVERY: Duration = Duration::from_hours(6);

/// How often the refine job polls the inbox.
#[derive(Clone, Copy)]
pub struct Cadence {
    /// The polling interval while spans are arriving.
    pub busy: Duration,
    /// The longest polling interval. A span that this same process receives ends the wait early.
    pub idle: Duration,
}

impl Cadence {
    /// How often the background jobs read an idle project's commit log.
    pub fn idle_upkeep(self) -> Duration {
        self.idle * LOOKS_BETWEEN_UPKEEP
    }
}

/// When each of the job's activities last happened.
struct Progress {
    arrival: Instant,
    settling: Instant,
    expiry: Option<Instant>,
    orphan_gc: Option<Instant>,
}

fn is_due(last: Option<Instant>, every: Duration) -> bool {
    last.is_none_or(|last| last.elapsed() > every)
}

impl Refiner {
    /// Refines until stopped. After an error, the spans stay in the inbox and the job retries.
    pub async fn run(mut self, cadence: Cadence, stop: CancellationToken) {
        let now = Instant::now();
        let mut last = Progress { arrival: now, settling: now, expiry: None, orphan_gc: None };
        let mut backlog = Vec::new();
        while !stop.is_cancelled() {
            let started = Instant::now();
            let shortest = match self.look(cadence, &mut last, &mut backlog).await {
                Ok(true) => continue,
                Ok(false) => cadence.busy.saturating_sub(started.elapsed()),
                Err(error) => {
                    self.project.meters.refine_failures.fetch_add(1, Relaxed);
                    tracing::error!(project = %self.project.id(), %error, "a refine pass failed");
                    RETRY_AFTER
                }
            };
            backlog.clear();
            let quiet_for = last.arrival.elapsed();
            let longest = match quiet_for < QUIET_AFTER {
                true => shortest,
                false => quiet_for.min(cadence.idle),
            };
            let pause = async {
                sleep(shortest).await;
                let inbox = self.project.inbox();
                _ = tokio::time::timeout(longest.saturating_sub(shortest), inbox.arrival()).await;
            };
            stop.run_until_cancelled(pause).await;
        }
    }

    /// Runs a pass, and any maintenance that is due. It polls the inbox unless `backlog` still has enough
    /// files from the last poll. Returns whether the job is behind.
    async fn look(
        &mut self,
        cadence: Cadence,
        last: &mut Progress,
        backlog: &mut Vec<InboxFile>,
    ) -> Result<bool, RefineError> {
        if backlog.iter().map(|file| file.spans).sum::<usize>() < PASS_SPANS {
            *backlog = self.project.inbox().list().await?;
        }
        // The first poll always runs a pass, which also detects outdated tables.
        let is_empty = backlog.is_empty() && last.orphan_gc.is_some();
        let spans = if is_empty { 0 } else { self.pass_over(backlog).await? };
        if spans > 0 {
            (last.arrival, last.settling) = (Instant::now(), Instant::now());
        }
        let is_idle = last.arrival.elapsed() > IDLE_AFTER;
        self.project.meters.is_idle.store(is_idle, Relaxed);

        let idle_upkeep = if is_idle { cadence.idle_upkeep() } else { Duration::ZERO };

        if last.settling.elapsed() > QUIET_AFTER.max(idle_upkeep) {
            last.settling = Instant::now();
            self.settle().await?;
        }
        if is_due(last.expiry, EXPIRE_EVERY.max(idle_upkeep)) {
            last.expiry = Some(Instant::now());
            self.expire().await?;
        }
        if is_due(last.orphan_gc, ORPHANS_EVERY) {
            last.orphan_gc = Some(Instant::now());
            self.project.gc_orphans((self.clock)()).await?;
        }
        Ok(!backlog.is_empty() && spans > PASS_SPANS / 2)
    }
}
