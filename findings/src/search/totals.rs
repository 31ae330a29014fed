//! Running totals by period, from which the sums of any run of periods take two lookups.

use std::hash::Hash;
use std::ops::Range;

use foldhash::HashMap;
use itertools::Itertools;

use super::remainder::{Group, Remainder, by_period};
use crate::{CallKey, Name, Sums};

#[derive(Default)]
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
        let (periods, totals) = rows.map(add).unzip();
        Self { periods, totals }
    }

    pub fn before(&self, end: usize) -> Sums {
        let count = self.periods.partition_point(|&period| (period as usize) < end);
        count.checked_sub(1).map(|last| self.totals[last]).unwrap_or_default()
    }

    pub fn within(&self, periods: &Range<usize>) -> Sums {
        let mut sums = self.before(periods.end);
        sums += self.before(periods.start).times(-1.0);
        sums
    }
}

/// The past that a kind of call is compared with: its own, its tool's and the whole server's.
pub(super) struct Past {
    pub all: RunningTotals,
    by_tool: HashMap<Name, RunningTotals>,
    by_key: HashMap<CallKey, RunningTotals>,
}

/// A new version has to match the one before it.
fn of_any_version(key: CallKey) -> CallKey {
    CallKey { version: Name::UNKNOWN, ..key }
}

impl Past {
    /// `rows` gives those of a group's sums that say what is usual, in any order.
    pub fn new<'a, Rows: Iterator<Item = (usize, Sums)>>(
        remainder: &'a Remainder,
        rows: impl Fn(&'a Group<'a>) -> Rows,
    ) -> Self {
        fn by<'a, Key: Hash + Eq>(
            groups: &'a [Group<'a>],
            key: impl Fn(CallKey) -> Key,
            totals: impl Fn(Vec<&'a Group<'a>>) -> RunningTotals,
        ) -> HashMap<Key, RunningTotals> {
            let members = groups.iter().into_group_map_by(|group| key(group.key));
            members.into_iter().map(|(key, groups)| (key, totals(groups))).collect()
        }
        let periods = remainder.traffic.periods.count();
        let totals = |groups: Vec<&'a Group<'a>>| {
            RunningTotals::new(by_period(groups.into_iter().flat_map(&rows), periods).into_iter())
        };
        Self {
            all: totals(remainder.groups.iter().collect()),
            by_tool: by(&remainder.groups, |key| key.tool, totals),
            by_key: by(&remainder.groups, of_any_version, totals),
        }
    }

    /// The sums before a period of a group's tool, and of its key in any version.
    pub fn of(&self, key: CallKey, end: usize) -> [Sums; 2] {
        [&self.by_tool[&key.tool], &self.by_key[&of_any_version(key)]]
            .map(|totals| totals.before(end))
    }
}
