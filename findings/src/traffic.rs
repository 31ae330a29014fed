//! One server's recent calls, in the form that the searches read.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::OnceLock;

use foldhash::HashMap;
use itertools::Itertools;
use uptake_schemas::Timestamp;

use crate::Periods;
use crate::periods::{HOUR, by_period};
use crate::telemetry::{CarriedField, Coverage};

/// A tool, client, version, tenant or dependency, as its number in a [`Traffic`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(u32);

impl Name {
    pub const UNKNOWN: Self = Self(0);
}

/// What a call is counted by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallKey {
    pub tool: Name,
    pub client: Name,
    pub version: Name,
    pub tenant: Name,
}

/// Sums over some calls, weighted by sampling.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sums {
    pub calls: f64,
    pub errors: f64,
    /// The calls that succeeded and have a duration. Only those count toward latency.
    pub timed: f64,
    /// The sum of ln(1 + milliseconds), which a few very slow calls cannot move far.
    pub log_ms: f64,
    pub log_ms_squared: f64,
}

impl Sums {
    pub(crate) fn times(self, factor: f64) -> Self {
        Self {
            calls: factor * self.calls,
            errors: factor * self.errors,
            timed: factor * self.timed,
            log_ms: factor * self.log_ms,
            log_ms_squared: factor * self.log_ms_squared,
        }
    }
}

impl std::ops::AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.errors += other.errors;
        self.timed += other.timed;
        self.log_ms += other.log_ms;
        self.log_ms_squared += other.log_ms_squared;
    }
}

impl std::iter::Sum for Sums {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut all = Self::default();
        parts.for_each(|part| all += part);
        all
    }
}

/// The failed calls of one session in one period that agree in their key and their dependency.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub first: Timestamp,
    pub last: Timestamp,
    pub key: CallKey,
    /// The dependency that was at fault.
    pub dependency: Name,
    /// A hash of the session, else of the caller. Without either, each call stands for itself.
    pub session: Option<u64>,
    pub caller: Option<u64>,
    /// The number of calls, not weighted by sampling.
    pub seen: u32,
    pub weight: f64,
}

impl Failure {
    /// Its session and its hour. A long session that fails now and then is a new trial in each hour.
    pub(crate) fn episode(&self) -> Option<(u64, i64)> {
        Some((self.session?, self.first.0.div_euclid(HOUR.as_nanos() as i64)))
    }
}

/// A count for each key in each hour. A busy server has a million failures, which come a day at a time.
/// One table for each hour keeps those that are in use in the processor's cache.
pub(crate) struct HourlyCounts<K>(HashMap<i64, HashMap<K, u32>>);

impl<K: Copy + Eq + Hash> HourlyCounts<K> {
    pub fn new() -> Self {
        Self(HashMap::default())
    }

    pub fn of(&mut self, (key, hour): (K, i64)) -> &mut u32 {
        self.0.entry(hour).or_default().entry(key).or_default()
    }

    /// Each key with an hour, and its count then.
    pub fn iter(&self) -> impl Iterator<Item = ((K, i64), u32)> {
        let hours = self.0.iter();
        hours.flat_map(|(&hour, counts)| counts.iter().map(move |(&key, &it)| ((key, hour), it)))
    }
}

/// Some sums, each with its period.
type Rows = Vec<(usize, Sums)>;

/// One server's calls, by period and key.
pub struct Traffic {
    pub periods: Periods,
    /// How many calls a session has, on average.
    pub calls_per_session: f64,
    /// The same for some of the tenants that are told apart.
    pub tenants_calls_per_session: HashMap<Name, f64>,
    /// How many tenants there are. The more there are, the more evidence it takes to name one.
    pub tenants: usize,
    pub failures: Vec<Failure>,
    /// The time of the latest call.
    pub last_call: Option<Timestamp>,
    /// Each key's sums, with their periods. A period may come several times.
    added: HashMap<CallKey, Rows>,
    /// The same, as [`Self::groups`] gives them.
    in_order: OnceLock<Vec<(CallKey, Rows)>>,
    pub(crate) coverage: Vec<Coverage>,
    /// The tools that use each dependency.
    pub(crate) dependencies: BTreeMap<Name, BTreeSet<Name>>,
    names: Vec<String>,
    numbers: HashMap<String, Name>,
}

impl Traffic {
    pub fn new(periods: Periods) -> Self {
        Self {
            periods,
            calls_per_session: 1.0,
            tenants_calls_per_session: HashMap::default(),
            tenants: 0,
            failures: Vec::new(),
            last_call: None,
            added: HashMap::default(),
            in_order: OnceLock::new(),
            coverage: vec![Coverage::default(); periods.count()],
            dependencies: BTreeMap::new(),
            names: Vec::new(),
            numbers: HashMap::default(),
        }
    }

    /// The number of a name, which is given one if it has none yet.
    pub fn name(&mut self, text: Option<&str>) -> Name {
        let Some(text) = text else { return Name::UNKNOWN };
        if let Some(&name) = self.numbers.get(text) {
            return name;
        }
        self.names.push(text.into());
        *self.numbers.entry(text.into()).or_insert(Name(self.names.len() as u32))
    }

    pub(crate) fn number_of(&self, text: &str) -> Option<Name> {
        self.numbers.get(text).copied()
    }

    pub(crate) fn text_of(&self, name: Name) -> Option<String> {
        Some(self.names[name.0.checked_sub(1)? as usize].clone())
    }

    /// Adds calls of one period. Only a tenant that is in the key here can be named by a finding.
    pub fn add(&mut self, time: Timestamp, key: CallKey, sums: Sums) {
        self.in_order.take();
        let (period, rows) = (self.periods.of(time), self.added.entry(key).or_default());
        match rows.last_mut() {
            Some((latest, so_far)) if *latest == period => *so_far += sums,
            _ => rows.push((period, sums)),
        }
    }

    /// Gives calls that were added without a tenant to the tenant in `key`.
    pub fn set_apart(&mut self, time: Timestamp, key: CallKey, sums: Sums) {
        self.add(time, key, sums);
        self.add(time, CallKey { tenant: Name::UNKNOWN, ..key }, sums.times(-1.0));
    }

    /// Records which fields some calls of one period carry, and when the last of them came.
    pub fn add_coverage(
        &mut self,
        last: Timestamp,
        calls: f64,
        has: impl Fn(CarriedField) -> bool,
    ) {
        self.coverage[self.periods.of(last)].add(calls, has);
        self.last_call = self.last_call.max(Some(last));
    }

    /// Each key with its sums by period. Both the keys and the periods are in order, and come once.
    pub(crate) fn groups(&self) -> &[(CallKey, Rows)] {
        let group = |(&key, rows): (&CallKey, &Rows)| {
            let mut rows = by_period(rows.iter().copied(), self.periods.count());
            // A tenant that was set apart may leave nothing.
            rows.retain(|(_, sums)| sums.calls > 1e-6);
            (key, rows)
        };
        self.in_order
            .get_or_init(|| self.added.iter().map(group).sorted_by_key(|it| it.0).collect())
    }

    /// Whether any calls are told apart by their tenant.
    pub fn names_a_tenant(&self) -> bool {
        self.added.keys().any(|key| key.tenant != Name::UNKNOWN)
    }

    pub fn add_dependency(&mut self, dependency: &str, tool: &str) {
        let [dependency, tool] = [dependency, tool].map(|text| self.name(Some(text)));
        self.dependencies.entry(dependency).or_default().insert(tool);
    }

    /// Roughly how many bytes it holds, and a search of it needs.
    pub fn bytes(&self) -> usize {
        let rows: usize = self.added.values().map(Vec::capacity).sum();
        5 * (rows * size_of::<(usize, Sums)>() + self.failures.len() * size_of::<Failure>())
    }
}
