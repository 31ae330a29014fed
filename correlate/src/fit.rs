//! Decides whether a record and a call are close enough to be the same request.

use uptake_gateway_logs::Outcome;

use crate::names::Name;

pub(crate) const MILLISECOND: i64 = 1_000_000;
pub(crate) const SECOND: i64 = 1000 * MILLISECOND;
/// The tolerance, in median absolute deviations. It is large because latency has a long tail.
const DEVIATIONS: f64 = 8.0;
/// A failure faster than this is not treated as the gateway timing out on the server.
const SHORTEST_WAIT_MS: f32 = 500.0;

/// The fields of a record or a call that matching uses.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    /// In nanoseconds, by its own side's clock.
    pub at: i64,
    pub ms: Option<f32>,
    pub tool: Name,
    pub outcome: Outcome,
}

impl Point {
    /// Whether the gateway stopped waiting for the call. A log may show a timeout as a plain error,
    /// which is recognised by the call outlasting the request.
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

    /// Whether the record's outcome contradicts the call's, or `None` if the record has no outcome.
    /// An HTTP success contradicts nothing, since it can carry any MCP error.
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

/// The clock offset and the tolerances within which a record and a call can match.
#[derive(Clone, Copy)]
pub(crate) struct Fit {
    /// The gateway's clock minus the server's.
    pub offset: i64,
    /// The distance from the offset within which nearly all true pairs lie. `wide` is the distance
    /// that a slow pair may reach.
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
    /// Estimates the offset and tolerances from the gaps of known pairs. `step` is the precision of
    /// the log's times.
    pub fn learnt(gaps: &[Gap], step: i64) -> Self {
        // With few pairs the estimate is poor, so the minimum tolerance is wider.
        let least_ms = (250.0 / gaps.len().max(1) as f64).max(10.0);
        let (offset, spread) =
            centre(gaps.iter().map(|it| it.time as f64).collect()).unwrap_or_default();
        // Truncating times to a step adds a deviation of a quarter step, with no tail.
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

    /// The record's time by the server's clock.
    pub fn ours(&self, record: &Point) -> i64 {
        record.at.saturating_sub(self.offset)
    }

    pub fn distance(&self, record: &Point, call: &Point) -> i64 {
        self.ours(record).saturating_sub(call.at).saturating_abs()
    }

    /// Whether the record and the call start together and last about as long.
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

    /// A looser [`Self::is_near`]. An answered request did reach the server, so its call may be
    /// further away.
    pub fn is_possible(&self, record: &Point, call: &Point) -> bool {
        let is_longer = Gap::between(record, call).added_ms.is_some_and(|it| it < self.added_ms[0]);
        self.is_near(record, call)
            || (!record.outcome.is_failure()
                && !is_longer
                && self.distance(record, call) <= self.wide)
    }
}
