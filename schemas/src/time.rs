//! Timestamps and intervals of time.

use std::ops::{Add, Sub};
use std::time::Duration;

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};

pub const DAY: Duration = Duration::from_hours(24);

/// Nanoseconds since 1970, UTC. Arithmetic saturates.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub fn now() -> Self {
        Utc::now().into()
    }

    pub fn to_utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_nanos(self.0)
    }

    /// The start of its UTC day.
    pub fn utc_midnight(self) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(DAY.as_nanos() as i64)))
    }

    pub fn utc_day(self) -> NaiveDate {
        self.to_utc().date_naive()
    }
}

impl From<DateTime<Utc>> for Timestamp {
    fn from(time: DateTime<Utc>) -> Self {
        let nearest_bound = if time.timestamp() < 0 { i64::MIN } else { i64::MAX };
        Self(time.timestamp_nanos_opt().unwrap_or(nearest_bound))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos() as i64))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_nanos() as i64))
    }
}

/// A stretch of time that includes both its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Interval {
    pub first: Timestamp,
    pub last: Timestamp,
}

impl Interval {
    pub const ALL: Self = Self { first: Timestamp(i64::MIN), last: Timestamp(i64::MAX) };

    pub fn at(time: Timestamp) -> Self {
        Self { first: time, last: time }
    }

    /// The first instant after it.
    pub fn end(self) -> Timestamp {
        self.last + Duration::from_nanos(1)
    }

    /// The whole UTC days that it touches.
    pub fn utc_days(self) -> Self {
        let last = self.last.utc_midnight() + (DAY - Duration::from_nanos(1));
        Self { first: self.first.utc_midnight(), last }
    }

    pub fn contains(self, time: Timestamp) -> bool {
        self.first <= time && time <= self.last
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    pub fn widened(self, margin: Duration) -> Self {
        Self { first: self.first - margin, last: self.last + margin }
    }

    /// The shortest interval that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    /// Merges intervals into a sorted list of intervals that do not overlap.
    pub fn union(mut intervals: Vec<Self>) -> Vec<Self> {
        intervals.sort_unstable();
        intervals.dedup_by(|later, earlier| {
            let joins = later.first <= earlier.last;
            if joins {
                *earlier = earlier.hull(*later);
            }
            joins
        });
        intervals
    }

    /// The parts of this interval that lie outside a [`union`](Self::union).
    pub fn without(mut self, union: &[Self]) -> Vec<Self> {
        let mut parts = Vec::new();
        let start = union.partition_point(|other| other.last < self.first);
        for other in union[start..].iter().take_while(|other| other.first <= self.last) {
            if self.first < other.first {
                parts.push(Self { first: self.first, last: Timestamp(other.first.0 - 1) });
            }
            if self.last <= other.last {
                return parts;
            }
            self.first = Timestamp(other.last.0 + 1);
        }
        parts.push(self);
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn intervals(bounds: &[(i64, i64)]) -> Vec<Interval> {
        let interval = |&(first, last)| Interval { first: Timestamp(first), last: Timestamp(last) };
        bounds.iter().map(interval).collect()
    }

    #[test]
    fn union_joins_what_touches() {
        let union = Interval::union(intervals(&[(7, 9), (0, 5), (1, 2), (5, 6)]));
        assert_eq!(union, intervals(&[(0, 6), (7, 9)]));
    }

    #[test]
    fn without_leaves_exactly_the_uncovered_instants() {
        let whole = intervals(&[(0, 10)])[0];
        let parts = whole.without(&intervals(&[(-5, 0), (3, 4), (11, 12)]));
        assert_eq!(parts, intervals(&[(1, 2), (5, 10)]));
        assert_eq!(whole.without(&[Interval::ALL]), []);
    }
}
