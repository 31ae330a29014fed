//! The evidence for a rise in errors, counted in sessions.
//!
//! Failures cluster, since an expired key fails a whole session. A session therefore counts once, however
//! many of its calls failed. Sessions with several failures are rarer than those with one, and a rise in
//! them is seen sooner, so each of a few levels is counted and the strongest is taken.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::remainder::{Group, Remainder};
use super::scope::Scope;
use crate::statistics::Share;
use crate::traffic::HourlyCounts;

/// A session reaches a level if it has so many failures within one clock hour.
pub(crate) const LEVELS: [u32; 3] = [1, 3, 8];

/// How many sessions reached each level.
type ByLevel = [f64; LEVELS.len()];

/// The sessions of some calls.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sessions {
    failed: ByLevel,
    /// An estimate of the others, from the calls that succeeded.
    others: f64,
}

/// How many of the whole server's sessions had reached each level by each period, counted by the hour.
pub(super) struct ServerSessions([Vec<f64>; LEVELS.len()]);

impl ServerSessions {
    pub fn new(remainder: &Remainder) -> Self {
        let mut counts = LEVELS.map(|_| vec![0.0; remainder.traffic.periods.count() + 1]);
        let failures = remainder.groups.iter().flat_map(Group::failures_left);
        let mut failures =
            Vec::from_iter(failures.map(|(period, _, it)| (period, it.episode(), it.seen)));
        failures.sort_unstable_by_key(|(period, ..)| *period);
        let mut episodes = HourlyCounts::new();
        for (period, episode, seen) in failures {
            let Some(episode) = episode else {
                counts[0][period + 1] += f64::from(seen);
                continue;
            };
            let so_far = episodes.of(episode);
            let reached = *so_far + 1..=*so_far + seen;
            *so_far += seen;
            counts
                .iter_mut()
                .zip(LEVELS)
                .filter(|(_, least)| reached.contains(least))
                .for_each(|(counts, _)| counts[period + 1] += 1.0);
        }
        for counts in &mut counts {
            (1..counts.len()).for_each(|period| counts[period] += counts[period - 1]);
        }
        Self(counts)
    }

    /// The same as [`Sessions::of`] all the calls before a period, by the hour. `successes` are those calls'.
    pub fn before(&self, end: usize, successes: f64, calls_per_session: f64) -> Sessions {
        Sessions {
            failed: self.0.each_ref().map(|counts| counts[end]),
            others: successes.max(0.0) / calls_per_session,
        }
    }
}

impl Sessions {
    /// The sessions of a scope's calls in these periods. With `by_the_hour`, a session counts again in each
    /// hour. That is for the time before a rise, where it can only make the rise harder to prove.
    pub fn of(
        remainder: &Remainder,
        scope: Scope,
        periods: &Range<usize>,
        by_the_hour: bool,
    ) -> Self {
        let (mut failed, mut episodes) = (ByLevel::default(), HashMap::<_, u32>::default());
        let failures = remainder.groups_in(scope).flat_map(|group| group.failures_left());
        for (_, _, failure) in failures.filter(|(period, ..)| periods.contains(period)) {
            match failure.episode() {
                Some(episode) => *episodes.entry(episode).or_default() += failure.seen,
                None => failed[0] += f64::from(failure.seen),
            }
        }
        for (count, least) in failed.iter_mut().zip(LEVELS) {
            let reached = episodes.iter().filter(|(_, failures)| **failures >= least);
            *count += match by_the_hour {
                true => reached.count(),
                false => HashSet::from_iter(reached.map(|((session, _), _)| session)).len(),
            } as f64;
        }
        let (sums, traffic) = (remainder.sums_in(scope, periods), remainder.traffic);
        let length = traffic
            .tenants_calls_per_session
            .get(&scope.key.tenant)
            .unwrap_or(&traffic.calls_per_session);
        Self { failed, others: (sums.calls - sums.errors).max(0.0) / length }
    }

    pub fn failed(self) -> f64 {
        self.failed[0]
    }

    fn at(self, level: usize) -> Share {
        Share { hits: self.failed[level], trials: self.failed[0] + self.others }
    }

    /// The same sessions, had this many times as many of them failed.
    pub fn times(self, factor: f64) -> Self {
        let all = self.failed[0] + self.others;
        let failed = self.failed.map(|failed| (factor * failed).min(all));
        Self { failed, others: all - failed[0] }
    }

    /// The evidence that a greater share of these sessions failed than of `before`. Where those are few, it
    /// leans on `server`, which are all the sessions of that earlier time.
    pub fn above(self, before: Self, server: Option<Self>) -> f64 {
        /// The share that is assumed where there is no history.
        const ASSUMED: ByLevel = [0.02, 0.01, 0.005];
        /// The server's share weighs as much as this many failed sessions.
        const LEANING: f64 = 3.0;
        let evidence = |level: usize| {
            let prior =
                server.map(|it| it.at(level).rate_near(ASSUMED[level], 1.0 / ASSUMED[level]));
            let prior = prior.map(|prior| Share { hits: LEANING, trials: LEANING / prior });
            self.at(level).above(before.at(level) + prior.unwrap_or_default())
        };
        let is_counted = |level: &usize| self.failed[*level] >= super::MIN_SESSIONS as f64;
        (0..LEVELS.len()).filter(is_counted).map(evidence).fold(0.0, f64::max)
    }
}
