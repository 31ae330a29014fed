//! When the refine job does what. A bucket bills each request, so an idle project is looked at seldom.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{PASS_SPANS, RefineError, Refiner};

/// With no span for this long, small files are merged, and the pause between looks starts to grow.
const QUIET_AFTER: Duration = Duration::from_secs(10);
/// With no span for this long, the project is idle.
const IDLE_AFTER: Duration = Duration::from_secs(25);
/// An idle project's log is read once in so many looks at its inbox.
const LOOKS_BETWEEN_UPKEEP: u32 = 8;
const RETRY_AFTER: Duration = Duration::from_secs(5);
const EXPIRE_EVERY: Duration = Duration::from_mins(1);
const ORPHANS_EVERY: Duration = Duration::from_hours(6);

/// How often the job looks at the inbox.
#[derive(Clone, Copy)]
pub struct Cadence {
    /// While spans arrive.
    pub busy: Duration,
    /// At the least. A span that this same process takes in ends the pause.
    pub idle: Duration,
}

/// When each thing last happened.
struct Progress {
    arrival: Instant,
    settling: Instant,
    expiry: Option<Instant>,
    sweep: Option<Instant>,
    /// The last run of `spare_time` left work.
    has_spare_work: bool,
}

fn is_due(last: Option<Instant>, every: Duration) -> bool {
    last.is_none_or(|last| last.elapsed() > every)
}

impl Refiner {
    /// Refines until stopped. After a fault the spans stay in the inbox, and it tries again.
    /// `spare_time` runs after a pass that was not full, and says whether it has more to do.
    pub async fn run(
        mut self,
        cadence: Cadence,
        stop: CancellationToken,
        mut spare_time: impl AsyncFnMut() -> bool,
    ) {
        let now = Instant::now();
        let mut last = Progress {
            arrival: now,
            settling: now,
            expiry: None,
            sweep: None,
            has_spare_work: false,
        };
        while !stop.is_cancelled() {
            let started = Instant::now();
            let shortest = match self.look(cadence, &mut last, &mut spare_time).await {
                Ok(true) => continue,
                Ok(false) => cadence.busy.saturating_sub(started.elapsed()),
                Err(error) => {
                    self.project.meters.refine_failures.fetch_add(1, Relaxed);
                    tracing::error!(project = %self.project.id(), %error, "a refine pass failed");
                    RETRY_AFTER
                }
            };
            let quiet_for = last.arrival.elapsed();
            let longest = match quiet_for < QUIET_AFTER || last.has_spare_work {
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

    /// One look at the inbox, with the upkeep that is due. Returns whether the job is behind.
    async fn look(
        &mut self,
        cadence: Cadence,
        last: &mut Progress,
        spare_time: &mut impl AsyncFnMut() -> bool,
    ) -> Result<bool, RefineError> {
        let listed = self.project.inbox().list().await?;
        // The first look also finds tables that are outdated.
        let is_empty = listed.is_empty() && last.sweep.is_some();
        let spans = if is_empty { 0 } else { self.pass_over(&listed).await? };
        if spans > 0 {
            (last.arrival, last.settling) = (Instant::now(), Instant::now());
        }
        let is_idle = last.arrival.elapsed() > IDLE_AFTER;
        self.project.meters.is_idle.store(is_idle, Relaxed);

        let idle_upkeep =
            if is_idle { cadence.idle * LOOKS_BETWEEN_UPKEEP } else { Duration::ZERO };
        let is_settling_due = last.settling.elapsed() > QUIET_AFTER.max(idle_upkeep);
        if is_settling_due {
            last.settling = Instant::now();
            self.settle().await?;
        }
        if spans < PASS_SPANS / 4 && (!is_idle || is_settling_due || last.has_spare_work) {
            last.has_spare_work = spare_time().await;
        }
        if is_due(last.expiry, EXPIRE_EVERY.max(idle_upkeep)) {
            last.expiry = Some(Instant::now());
            self.expire().await?;
        }
        if is_due(last.sweep, ORPHANS_EVERY) {
            last.sweep = Some(Instant::now());
            self.project.gc_orphans((self.clock)()).await?;
        }
        Ok(spans < listed.iter().map(|file| file.spans).sum() && spans > PASS_SPANS / 2)
    }
}
