//! The periods in which traffic is counted: quarters of an hour, and minutes for the last hour, so that
//! an outage shows within minutes.

use std::ops::Range;
use std::time::Duration;

use uptake_schemas::{DAY, Timestamp};

const MINUTE: i64 = 60_000_000_000;
const QUARTER: i64 = 15 * MINUTE;
pub(crate) const HOUR: Duration = Duration::from_hours(1);

/// Consecutive periods, numbered from 0.
#[derive(Clone, Copy, Debug)]
pub struct Periods {
    pub start: Timestamp,
    /// Where quarters end and minutes begin.
    pub minutes_from: Timestamp,
    /// The first instant after the last period.
    pub end: Timestamp,
}

impl Periods {
    pub fn new(start: Timestamp, end: Timestamp) -> Self {
        let quarter_of = |time: Timestamp| Timestamp(time.0 - time.0.rem_euclid(QUARTER));
        Self { start: quarter_of(start), minutes_from: quarter_of(end - HOUR), end }
    }

    fn quarters(self) -> usize {
        ((self.minutes_from.0 - self.start.0) / QUARTER) as usize
    }

    pub(crate) fn count(self) -> usize {
        self.of(self.end - Duration::from_nanos(1)) + 1
    }

    /// The number of the period that holds a time, or of the nearest one.
    #[inline]
    pub(crate) fn of(self, time: Timestamp) -> usize {
        let time = time.0.clamp(self.start.0, self.end.0 - 1);
        match time < self.minutes_from.0 {
            true => ((time - self.start.0) / QUARTER) as usize,
            false => self.quarters() + ((time - self.minutes_from.0) / MINUTE) as usize,
        }
    }

    pub(crate) fn start_of(self, period: usize) -> Timestamp {
        let quarters = period.min(self.quarters());
        let start = self.start.0 + quarters as i64 * QUARTER + (period - quarters) as i64 * MINUTE;
        Timestamp(start).min(self.end)
    }

    /// The same times a week earlier, if those are among the periods and do not overlap them.
    pub(crate) fn a_week_earlier(self, periods: &Range<usize>) -> Option<Range<usize>> {
        let [first, end] =
            [periods.start, periods.end].map(|period| self.start_of(period) - DAY * 7);
        let earlier = self.of(first)..self.of(end - Duration::from_nanos(1)) + 1;
        (first >= self.start && earlier.end <= periods.start).then_some(earlier)
    }

    /// The same times of day as `periods`, on up to seven earlier days that do not overlap them.
    pub(crate) fn on_earlier_days(self, periods: &Range<usize>) -> Vec<Range<usize>> {
        let (first, end) = (self.start_of(periods.start), self.start_of(periods.end));
        let whole_days = (end.0 - first.0) / DAY.as_nanos() as i64;
        let shifts = (1..=7).map(|days| DAY * (whole_days as u32 + days));
        let shifted =
            |shift| self.of(first - shift)..self.of(end - shift - Duration::from_nanos(1)) + 1;
        shifts.filter(|&shift| first - shift >= self.start).map(shifted).collect()
    }
}

/// Adds up the values of each period, and puts the periods in order.
pub(crate) fn by_period<T: Copy + Default + std::ops::AddAssign>(
    values: impl Iterator<Item = (usize, T)> + Clone,
    periods: usize,
) -> Vec<(usize, T)> {
    // A few values are quicker to sort. Any more are added up in a slot for each period.
    let most_to_sort = periods / 8;
    let mut sums = Vec::from_iter(values.clone().take(most_to_sort + 1));
    for (period, _) in &sums {
        assert!(*period < periods, "there is no period {period}");
    }
    if sums.len() <= most_to_sort {
        sums.sort_by_key(|(period, _)| *period);
        sums.dedup_by(|later, earlier| {
            let is_same = later.0 == earlier.0;
            if is_same {
                earlier.1 += later.1;
            }
            is_same
        });
        return sums;
    }
    let (mut slots, mut is_used) = (vec![T::default(); periods], vec![false; periods]);
    values.for_each(|(period, value)| {
        slots[period] += value;
        is_used[period] = true;
    });
    let mut sums = Vec::with_capacity(is_used.iter().filter(|it| **it).count());
    sums.extend(slots.into_iter().enumerate().filter(|(period, _)| is_used[*period]));
    sums
}
