//! The calls that no rise explains yet, by scope.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::scope::Scope;
use super::totals::RunningTotals;
use crate::statistics::Share;
use crate::{CallKey, Failure, Name, Sums, Traffic};

/// The most scopes that are examined. Callers can make up any number of tools and clients.
const MAX_SCOPES: usize = 20_000;

/// Up to this many rows of a group are added up at each lookup. More get running totals.
const FEW_ROWS: usize = 16;

/// The calls of one key.
pub(super) struct Group<'a> {
    pub key: CallKey,
    /// Its sums by period, in order.
    pub rows: &'a [(usize, Sums)],
    /// Its failures, each with its period and its place in the traffic's list.
    failures: Vec<(usize, usize, &'a Failure)>,
    /// The periods and the weights of those that are from one of the most stuck sessions.
    stuck: Vec<(usize, f64)>,
    /// The periods that a rise explains.
    explained: Vec<Range<usize>>,
    /// The sum of the rows that are left.
    total: Sums,
    /// Their running totals, which most groups never need.
    running_totals: OnceLock<RunningTotals>,
}

impl<'a> Group<'a> {
    fn is_left(&self, period: usize) -> bool {
        !self.explained.iter().any(|periods| periods.contains(&period))
    }

    pub fn rows_left(&self) -> impl Iterator<Item = &(usize, Sums)> + Clone {
        self.rows.iter().filter(|(period, _)| self.is_left(*period))
    }

    pub fn failures_left(&self) -> impl Iterator<Item = (usize, usize, &'a Failure)> + Clone {
        self.failures.iter().copied().filter(|(period, ..)| self.is_left(*period))
    }

    /// The sums of the calls in these periods that are left.
    pub fn sums_in(&self, periods: &Range<usize>) -> Sums {
        let ends = [self.rows.first(), self.rows.last()];
        if ends.into_iter().flatten().all(|(period, _)| periods.contains(period)) {
            return self.total;
        }
        if self.rows.len() <= FEW_ROWS {
            return sum(self.rows_left().filter(|(period, _)| periods.contains(period)));
        }
        self.running_totals
            .get_or_init(|| RunningTotals::new(self.rows_left().copied()))
            .within(periods)
    }

    /// A negative row for each failure of a stuck session. Added to the rows that are left, they leave those
    /// failures out.
    pub fn stuck_failures_undone(&self) -> impl Iterator<Item = (usize, Sums)> + Clone {
        let stuck = self.stuck.iter().filter(|(period, _)| self.is_left(*period));
        stuck.map(|&(period, weight)| {
            (period, Sums { calls: -weight, errors: -weight, ..Sums::default() })
        })
    }

    /// The errors among the calls before a period. A stuck session says nothing of what is usual.
    pub fn errors_before(&self, end: usize) -> Share {
        let undone = self.stuck_failures_undone().filter(|(period, _)| *period < end);
        let mut sums = self.sums_in(&(0..end));
        sums += undone.map(|(_, sums)| sums).sum();
        Share { hits: sums.errors.max(0.0), trials: sums.calls.max(0.0) }
    }

    /// The sums of all the calls in these periods, explained or not.
    pub fn all_in(&self, periods: &Range<usize>) -> Sums {
        if self.explained.is_empty() {
            return self.sums_in(periods);
        }
        let place = |end: usize| self.rows.partition_point(|(period, _)| *period < end);
        sum(self.rows[place(periods.start)..place(periods.end)].iter())
    }
}

fn sum<'a>(rows: impl Iterator<Item = &'a (usize, Sums)>) -> Sums {
    rows.map(|(_, sums)| *sums).sum()
}

pub(super) struct Remainder<'a> {
    pub traffic: &'a Traffic,
    pub groups: Vec<Group<'a>>,
    /// The places in `groups` of each scope's groups.
    members: HashMap<Scope, Vec<usize>>,
    /// For each of a scope's names, the logarithm of how many values it could have had.
    costs: [f64; 5],
    all: Sums,
}

impl<'a> Remainder<'a> {
    /// Only scopes for which `size` of their sums reaches `least` are kept. `failures` are the traffic's,
    /// or none for a search that does not look at them.
    pub fn new(
        traffic: &'a Traffic,
        failures: &'a [Failure],
        size: fn(&Sums) -> f64,
        least: f64,
    ) -> Self {
        let groups = groups_of(traffic, failures);
        let mut uses = HashMap::<Name, Vec<Name>>::default();
        for (&dependency, tools) in &traffic.dependencies {
            tools.iter().for_each(|&tool| uses.entry(tool).or_default().push(dependency));
        }
        let mut scopes = HashMap::<Scope, (f64, Vec<usize>)>::default();
        for (place, group) in groups.iter().enumerate() {
            let size = size(&group.total);
            for scope in Scope::all_with(group.key, uses.get(&group.key.tool).map_or(&[], |it| it))
            {
                let (total, members) = scopes.entry(scope).or_default();
                *total += size;
                members.push(place);
            }
        }
        let mut costs: [f64; 5] = std::array::from_fn(|place| {
            let values = HashSet::from_iter(scopes.keys().map(|scope| scope.names()[place]));
            (values.len().max(2) as f64).ln()
        });
        costs[3] = costs[3].max((traffic.tenants.max(1) as f64).ln());
        let largest = (scopes.into_iter().filter(|(_, (total, _))| *total >= least))
            .k_smallest_by_key(MAX_SCOPES, |(scope, (total, _))| (Reverse(*total as u64), *scope));
        let members = largest.map(|(scope, (_, members))| (scope, members)).collect();
        let all = groups.iter().map(|group| group.total).sum();
        Self { traffic, groups, members, costs, all }
    }

    pub fn scopes(&self) -> Vec<Scope> {
        self.members.keys().copied().sorted().collect()
    }

    /// A scope's groups, each with its place among all groups.
    pub fn numbered_groups(
        &self,
        scope: Scope,
    ) -> impl Iterator<Item = (usize, &Group<'a>)> + Clone {
        self.members.get(&scope).into_iter().flatten().map(|&place| (place, &self.groups[place]))
    }

    pub fn groups_in(&self, scope: Scope) -> impl Iterator<Item = &Group<'a>> + Clone {
        self.numbered_groups(scope).map(|(_, group)| group)
    }

    /// The sums of a scope's calls in these periods that are left.
    pub fn sums_in(&self, scope: Scope, periods: &Range<usize>) -> Sums {
        self.groups_in(scope).map(|group| group.sums_in(periods)).sum()
    }

    /// Whether a scope names a version that was taken out of service after a run, as by a rollback. The
    /// server has since had calls enough for many sessions of that version, and next to none came.
    pub fn is_withdrawn(&self, scope: Scope, run: &Range<usize>) -> bool {
        const MIN_SESSIONS_MISSED: f64 = 10.0;
        let key = CallKey { version: scope.key.version, ..Scope::ALL.key };
        let later = run.end..self.traffic.periods.count();
        let calls = |scope, periods| -> f64 {
            self.groups_in(scope).map(|group| group.all_in(periods).calls).sum()
        };
        let [[inside, after], [all_inside, all_after]] = [Scope { key, ..Scope::ALL }, Scope::ALL]
            .map(|scope| [run, &later].map(|periods| calls(scope, periods)));
        let at_its_share = all_after * inside / all_inside;
        at_its_share >= MIN_SESSIONS_MISSED * self.traffic.calls_per_session
            && after < 0.02 * at_its_share
    }

    /// The sums of all the server's calls, explained or not.
    pub fn sums_of_server(&self) -> Sums {
        self.all
    }

    /// The evidence that it takes to single out this scope among all of its kind.
    pub fn cost_of(&self, scope: Scope) -> f64 {
        let named =
            scope.names().into_iter().zip(self.costs).filter(|(name, _)| *name != Name::UNKNOWN);
        named.map(|(_, cost)| cost).sum()
    }

    /// What a scope's score is lowered by, so that a value is named only if that explains more. A version
    /// that came just as the rise began explains it better than no value at all.
    pub fn penalty_of(&self, scope: Scope, start: usize) -> f64 {
        let version =
            Scope { key: CallKey { version: scope.key.version, ..Scope::ALL.key }, ..Scope::ALL };
        if scope == version && scope != Scope::ALL {
            let periods = self.traffic.periods;
            let earlier = 0..periods.of(periods.start_of(start) - crate::periods::HOUR);
            if self.sums_in(scope, &earlier).calls < 0.5
                && self.sums_in(Scope::ALL, &earlier).calls > 0.5
            {
                return -1.0;
            }
        }
        2.0 * self.cost_of(scope)
    }

    pub fn set_aside(&mut self, scope: Scope, periods: Range<usize>) {
        for &place in &self.members[&scope] {
            let group = &mut self.groups[place];
            group.explained.push(periods.clone());
            group.total = sum(group.rows_left());
            group.running_totals = OnceLock::new();
        }
    }
}

/// The few sessions with the most failures, if those are many.
fn stuck_sessions(failures: &[Failure]) -> Vec<Option<u64>> {
    const MOST: usize = 10;
    const MIN_FAILURES: u32 = 50;
    // Sessions share these slots, so a slot's count is at least each of theirs. It rules out nearly all.
    let mut slots = vec![0_u32; (failures.len() / 8).next_power_of_two()];
    let mask = slots.len() - 1;
    let slot_of = |failure: &Failure| failure.session.unwrap_or_default() as usize & mask;
    failures.iter().for_each(|failure| slots[slot_of(failure)] += failure.seen);
    let may_be_stuck = |it: &&Failure| it.session.is_some() && slots[slot_of(it)] >= MIN_FAILURES;
    let mut counts = HashMap::<_, u32>::default();
    for failure in failures.iter().filter(may_be_stuck) {
        *counts.entry(failure.session).or_default() += failure.seen;
    }
    let stuck = counts.into_iter().filter(|(_, count)| *count >= MIN_FAILURES);
    stuck.k_largest_by_key(MOST, |&(session, count)| (count, session)).map(|it| it.0).collect()
}

fn groups_of<'a>(traffic: &'a Traffic, failures: &'a [Failure]) -> Vec<Group<'a>> {
    let group = |(key, rows): &'a (CallKey, Vec<(usize, Sums)>)| Group {
        key: *key,
        total: sum(rows.iter()),
        rows,
        running_totals: OnceLock::new(),
        failures: Vec::new(),
        stuck: Vec::new(),
        explained: Vec::new(),
    };
    let mut groups = traffic.groups().iter().map(group).collect_vec();
    let places = HashMap::from_iter(groups.iter().enumerate().map(|(place, it)| (it.key, place)));
    let stuck = stuck_sessions(failures);
    for (number, failure) in failures.iter().enumerate() {
        let of_any_tenant = CallKey { tenant: Name::UNKNOWN, ..failure.key };
        if let Some(&place) = places.get(&failure.key).or(places.get(&of_any_tenant)) {
            let (group, period) = (&mut groups[place], traffic.periods.of(failure.first));
            group.failures.push((period, number, failure));
            group
                .stuck
                .extend(stuck.contains(&failure.session).then_some((period, failure.weight)));
        }
    }
    groups
}
