//! The past that a kind of call is compared with: its own, its tool's and the whole server's.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;

use super::remainder::{Group, Remainder};
use super::totals::RunningTotals;
use crate::periods::by_period;
use crate::{CallKey, Name, Sums};

/// Up to this many groups are added up at each lookup. More get running totals of their own.
const FEW_GROUPS: usize = 8;

/// Whether the failures of the most stuck sessions count toward what is usual.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StuckSessions {
    Kept,
    LeftOut,
}

/// Some groups taken together.
#[derive(Default)]
struct Union {
    /// Their places in the remainder.
    places: Vec<usize>,
    totals: OnceLock<RunningTotals>,
}

/// The sums of earlier calls, by tool and by key. It is valid only for the remainder that it was made
/// from, until the next `set_aside`.
pub(super) struct Past {
    stuck: StuckSessions,
    all: Union,
    by_tool: HashMap<Name, Union>,
    by_key: HashMap<CallKey, Union>,
}

/// A new version has to match the one before it.
fn of_any_version(key: CallKey) -> CallKey {
    CallKey { version: Name::UNKNOWN, ..key }
}

impl Past {
    pub fn new(remainder: &Remainder, stuck: StuckSessions) -> Self {
        let mut past = Self {
            stuck,
            all: Union::default(),
            by_tool: HashMap::default(),
            by_key: HashMap::default(),
        };
        for (place, group) in remainder.groups.iter().enumerate() {
            past.all.places.push(place);
            past.by_tool.entry(group.key.tool).or_default().places.push(place);
            past.by_key.entry(of_any_version(group.key)).or_default().places.push(place);
        }
        past
    }

    /// The whole server's sums in these periods.
    pub fn of_server(&self, remainder: &Remainder, periods: &Range<usize>) -> Sums {
        self.sums_in(remainder, &self.all, periods)
    }

    /// The sums before a period of a group's tool, and of its key in any version.
    pub fn of(&self, remainder: &Remainder, key: CallKey, end: usize) -> [Sums; 2] {
        [&self.by_tool[&key.tool], &self.by_key[&of_any_version(key)]]
            .map(|union| self.sums_in(remainder, union, &(0..end)))
    }

    fn sums_in(&self, remainder: &Remainder, union: &Union, periods: &Range<usize>) -> Sums {
        let groups = union.places.iter().map(|&place| &remainder.groups[place]);
        let undone = (groups.clone().filter(|_| self.stuck == StuckSessions::LeftOut))
            .flat_map(Group::stuck_failures_undone);
        if union.places.len() <= FEW_GROUPS {
            let undone = undone.filter(|(period, _)| periods.contains(period)).map(|it| it.1);
            return groups.map(|group| group.sums_in(periods)).chain(undone).sum();
        }
        let totals = union.totals.get_or_init(|| {
            let rows = groups.flat_map(Group::rows_left).copied().chain(undone);
            RunningTotals::new(by_period(rows, remainder.traffic.periods.count()).into_iter())
        });
        totals.within(periods)
    }
}
