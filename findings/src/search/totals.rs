//! Running totals by period, from which the sums of any run of periods take two lookups.

use std::ops::Range;

use crate::Sums;

pub(super) struct RunningTotals {
    periods: Vec<u32>,
    /// The total up to and with each of those periods.
    totals: Vec<Sums>,
}

impl RunningTotals {
    /// The rows must be in order of period.
    pub fn new(rows: impl Iterator<Item = (usize, Sums)>) -> Self {
        let mut total = Sums::default();
        let add = |(period, sums): (usize, Sums)| {
            total += sums;
            (period as u32, total)
        };
        let most = rows.size_hint().1.unwrap_or(0);
        let mut columns = (Vec::with_capacity(most), Vec::with_capacity(most));
        columns.extend(rows.map(add));
        let (periods, totals) = columns;
        Self { periods, totals }
    }

    fn before(&self, end: usize) -> Sums {
        let count = self.periods.partition_point(|&period| (period as usize) < end);
        count.checked_sub(1).map(|last| self.totals[last]).unwrap_or_default()
    }

    pub fn within(&self, periods: &Range<usize>) -> Sums {
        let mut sums = self.before(periods.end);
        sums += self.before(periods.start).times(-1.0);
        sums
    }
}
