//! When a record and a call are close enough to be one request.

use uptake_gateway_logs::Outcome;

use crate::names::Name;

pub(crate) const MILLISECOND: i64 = 1_000_000;
pub(crate) const SECOND: i64 = 1000 * MILLISECOND;
/// So many median deviations cover a long-tailed latency.
const DEVIATIONS: f64 = 8.0;
/// A failure that took less was no wait for us.
const SHORTEST_WAIT_MS: f32 = 500.0;

/// What matching needs of a record or a call.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    /// In nanoseconds, by its own side's clock.
    pub at: i64,
    pub ms: Option<f32>,
    pub tool: Name,
    pub outcome: Outcome,
}

impl Point {
    /// The server goes on after the gateway's timeout, which a log may call just an error.
    pub fn gave_up_on(&self, call: &Self) -> bool {
        let was_outlasted = self
            .ms
            .zip(call.ms)
            .is_some_and(|(theirs, ours)| SHORTEST_WAIT_MS <= theirs && theirs < ours);
        matches!(self.outcome, Outcome::TimedOut | Outcome::HungUp)
            || (self.outcome == Outcome::Failed && was_outlasted)
    }

    /// The gateway says that it did not pass the request on.
    pub fn was_stopped(&self) -> bool {
        matches!(self.outcome, Outcome::Denied | Outcome::Unreachable)
    }

    /// `None` unless the record tells. An HTTP success can carry any error of ours.
    pub fn disagrees_with(&self, call: &Self) -> Option<bool> {
        match self.outcome {
            Outcome::Unknown => None,
            Outcome::Answered => Some(false),
            outcome => Some(outcome.is_failure() != call.outcome.is_failure()),
        }
    }
}

/// How a record differs from its call.
#[derive(Clone, Copy)]
pub(crate) struct Gap {
    pub time: i64,
    pub added_ms: Option<f32>,
}

impl Gap {
    pub fn between(record: &Point, call: &Point) -> Self {
        Self {
            time: record.at.saturating_sub(call.at),
            added_ms: record.ms.zip(call.ms).map(|it| it.0 - it.1),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Fit {
    /// The gateway's clock less ours.
    pub offset: i64,
    /// How far from the offset nearly all true pairs lie, and how far a slow one may.
    pub near: i64,
    pub wide: i64,
    added_ms: [f32; 2],
}

/// The median, and the median distance from it.
fn centre(mut values: Vec<f64>) -> Option<(f64, f64)> {
    let middle =
        |values: &mut [f64]| *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1;
    let median = (!values.is_empty()).then(|| middle(&mut values))?;
    values.iter_mut().for_each(|it| *it = (*it - median).abs());
    Some((median, middle(&mut values)))
}

impl Fit {
    /// From the gaps of true pairs. `step` is the precision of the log's times.
    pub fn learnt(gaps: &[Gap], step: i64) -> Self {
        // A few pairs say little of how far the next may be off.
        let least_ms = (250.0 / gaps.len().max(1) as f64).max(10.0);
        let (offset, spread) =
            centre(gaps.iter().map(|it| it.time as f64).collect()).unwrap_or_default();
        // Times that are cut to a step deviate by a quarter of it, with no tail.
        let tail =
            DEVIATIONS * (spread - step as f64 / 4.0).max(0.0) + least_ms * MILLISECOND as f64;
        let near = step + tail.min(1e17) as i64;
        let added = centre(gaps.iter().filter_map(|it| it.added_ms).map(f64::from).collect());
        let added = added.map_or([-2.0, f64::INFINITY], |(median, spread)| {
            [(median - DEVIATIONS * spread).min(0.0) - 2.0, median + DEVIATIONS * spread + least_ms]
        });
        Self {
            offset: offset as i64,
            near,
            wide: (2 * near).max(2 * SECOND),
            added_ms: added.map(|it| it as f32),
        }
    }

    /// The record's time by our clock.
    pub fn ours(&self, record: &Point) -> i64 {
        record.at.saturating_sub(self.offset)
    }

    pub fn distance(&self, record: &Point, call: &Point) -> i64 {
        self.ours(record).saturating_sub(call.at).saturating_abs()
    }

    /// They start together, and last about as long.
    pub fn is_near(&self, record: &Point, call: &Point) -> bool {
        let [least, most] = self.added_ms;
        self.distance(record, call) <= self.near
            && match (record.outcome, Gap::between(record, call).added_ms) {
                (_, Some(added)) if record.gave_up_on(call) => added <= most,
                (_, Some(added)) => (least..=most).contains(&added),
                (_, None) if record.was_stopped() => call.outcome.is_failure(),
                (_, None) => true,
            }
    }

    /// A request that was answered did reach us, so its call is sought further off.
    pub fn is_possible(&self, record: &Point, call: &Point) -> bool {
        let is_longer = Gap::between(record, call).added_ms.is_some_and(|it| it < self.added_ms[0]);
        self.is_near(record, call)
            || (!record.outcome.is_failure()
                && !is_longer
                && self.distance(record, call) <= self.wide)
    }
}
