//! When each version of a server served calls, and how many.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::Deserialize;
use uptake_query::{QueryError, Selection};
use uptake_schemas::{DAY, Interval, Plan, Timestamp};

use crate::gates::refuse_several_environments;

const DAYS: &str = "
    SELECT nullif(server_version, '') AS version, coalesce(environment, '') AS environment,
           min(time) AS first, max(last_time) AS last, sum(seen) AS calls
    FROM selected GROUP BY 1, 2, local_day(time)";
/// Versions that are seen this soon after the data begins may have been released in any order.
const FROM_THE_START: Duration = Duration::from_mins(10);

/// One version's calls on one day.
#[derive(Deserialize)]
struct Day {
    version: Option<String>,
    environment: String,
    first: DateTime<Utc>,
    last: DateTime<Utc>,
    calls: f64,
}

impl Day {
    fn time(&self) -> Interval {
        Interval { first: self.first.into(), last: self.last.into() }
    }
}

/// The time from a version's first call to its last.
#[derive(Clone)]
pub struct VersionUse {
    pub version: String,
    pub time: Interval,
}

pub(super) struct Versions(Vec<Day>);

/// The numbers in a version, in order.
fn numbers_in(version: &str) -> Vec<u64> {
    version.split(|it: char| !it.is_ascii_digit()).filter_map(|it| it.parse().ok()).collect()
}

impl Versions {
    pub async fn of(selection: &Selection<'_>, plan: &Plan) -> Result<Self, QueryError> {
        let days: Vec<Day> = selection.fetch(selection.call_rollups()?, DAYS).await?;
        let environments = BTreeSet::from_iter(days.iter().map(|day| day.environment.clone()));
        refuse_several_environments(plan, &environments).map(|()| Self(days))
    }

    /// From the first call to the last, whatever their versions.
    pub fn whole_time(&self) -> Option<Interval> {
        self.0.iter().map(Day::time).reduce(Interval::hull)
    }

    pub fn newest_first(&self) -> Vec<VersionUse> {
        let named = self.0.iter().filter_map(|day| Some((day.version.as_ref()?, day.time())));
        let times = named.into_grouping_map().reduce(|all, _, time| all.hull(time));
        let start =
            times.values().map(|time| time.first).min().unwrap_or_default() + FROM_THE_START;
        let all =
            times.into_iter().map(|(version, time)| VersionUse { version: version.clone(), time });
        all.sorted_by_cached_key(|it| {
            (it.time.first.max(start), numbers_in(&it.version), it.time.first, it.version.clone())
        })
        .rev()
        .collect()
    }

    /// About how many calls a version had in this time. Those of a day are taken to come evenly.
    pub fn calls_in(&self, version: Option<&str>, time: Interval) -> f64 {
        self.calls_of(time, |day| day.version.as_deref() == version)
    }

    /// Like [`Self::calls_in`], where `None` stands for all versions.
    pub fn calls_of_side(&self, version: Option<&str>, time: Interval) -> f64 {
        self.calls_of(time, |day| version.is_none() || day.version.as_deref() == version)
    }

    fn calls_of(&self, time: Interval, is_wanted: impl Fn(&Day) -> bool) -> f64 {
        let length = |first: Timestamp, last: Timestamp| last.0.abs_diff(first.0) as f64 + 1.0;
        let inside = |day: &Day| {
            let Interval { first, last } = day.time();
            day.calls * length(first.max(time.first), last.min(time.last)) / length(first, last)
        };
        self.0.iter().filter(|day| is_wanted(day) && day.time().overlaps(time)).map(inside).sum()
    }

    /// The version that served most calls before the candidate. The calls that count are those of the
    /// last 24 hours in which an earlier version ran, since a version of long ago says little.
    pub fn baseline_of(&self, candidate: &VersionUse) -> Option<VersionUse> {
        let all = self.newest_first().into_iter();
        let earlier = all.skip_while(|it| it.version != candidate.version).skip(1).collect_vec();
        let end =
            earlier.iter().map(|it| it.time.last).max()?.min(candidate.time.first + FROM_THE_START);
        let calls = |it: &VersionUse| {
            self.calls_in(Some(&it.version), Interval { first: end - DAY, last: end })
        };
        earlier.into_iter().rev().max_by(|one, other| calls(one).total_cmp(&calls(other)))
    }
}
