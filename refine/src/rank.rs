//! Two sources on one service may report the same call with nothing to join them. The lower-ranked
//! one is then set aside wherever the higher one is reporting too.
//!
//! Each file's summary says when each rank was reporting, so the rule needs no rows to decide.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use uptake_schemas::{
    Call, CallKind, CallSource, Interval, Rank, TOOL_CALL, Table, Timestamp, Vantage,
};
use uptake_store::{Coverage, Draft, StoreError};

use crate::horizon::NEAR;
use crate::tables::{files_in, update};

/// The methods that sources of more than one rank report.
const RANKED_METHODS: [&str; 4] = [TOOL_CALL, "initialize", "server/discover", "tools/list"];

const FEW_SOURCES: usize = 32;

/// Server, method, rank and environment.
type Source = (Arc<str>, Arc<str>, Rank, Option<String>);

/// By source, the time within [`NEAR`] of a call.
#[derive(Clone, Default)]
pub(crate) struct Sources(BTreeMap<Source, Vec<Interval>>);

/// A call, or as much of one as the rule needs.
pub(crate) trait Ranked {
    fn time(&self) -> Timestamp;
    /// `None` where the rule does not apply.
    fn source(&self) -> Option<(&str, &str, Rank, Option<&str>)>;
}

macro_rules! ranked {
    ($row:ty) => {
        impl Ranked for $row {
            fn time(&self) -> Timestamp {
                self.time
            }

            fn source(&self) -> Option<(&str, &str, Rank, Option<&str>)> {
                let is_ranked = self.vantage == Vantage::Server
                    && self.kind != CallKind::InProcess
                    && RANKED_METHODS.contains(&&*self.method);
                let server = self.server.as_deref().filter(|_| is_ranked)?;
                Some((server, &self.method, self.rank, self.environment.as_deref()))
            }
        }
    };
}

ranked!(Call);
ranked!(CallSource);

fn owned((server, method, rank, environment): (&str, &str, Rank, Option<&str>)) -> Source {
    (server.into(), method.into(), rank, environment.map(Into::into))
}

fn source_covered(coverage: &Coverage) -> Source {
    (coverage.server.clone(), coverage.method.clone(), coverage.rank, coverage.environment.clone())
}

impl Sources {
    fn collect(intervals: impl Iterator<Item = (Source, Interval)>) -> Self {
        let mut sources = BTreeMap::<_, Vec<_>>::new();
        for (source, interval) in intervals {
            sources.entry(source).or_default().push(interval);
        }
        Self(sources.into_iter().map(|(source, all)| (source, Interval::union(all))).collect())
    }

    fn intervals(&self) -> impl Iterator<Item = (Source, Interval)> {
        self.0.iter().flat_map(|(source, all)| all.iter().map(|&one| (source.clone(), one)))
    }

    pub fn of<'a, C: Ranked + 'a>(calls: impl IntoIterator<Item = &'a C>) -> Self {
        let mut sources = foldhash::HashMap::<_, Vec<Interval>>::default();
        for (source, time) in calls.into_iter().filter_map(|it| Some((it.source()?, it.time()))) {
            let (all, around) =
                (sources.entry(source).or_default(), Interval::at(time).widened(NEAR));
            match all.last_mut() {
                Some(last) if last.overlaps(around) => *last = last.hull(around),
                _ => all.push(around),
            }
        }
        Self(
            sources
                .into_iter()
                .map(|(source, all)| (owned(source), Interval::union(all)))
                .collect(),
        )
    }

    /// Complete for all the time that a change to calls in `changed` can affect.
    pub fn stored(draft: &Draft, changed: Interval) -> Self {
        let files = files_in(draft, Table::Calls, changed.widened(2 * NEAR));
        Self::collect(files.iter().flat_map(|file| &file.summary.coverage).flat_map(|coverage| {
            let source = source_covered(coverage);
            coverage.intervals.iter().map(move |&interval| (source.clone(), interval))
        }))
    }

    pub fn into_coverage(self) -> Vec<Coverage> {
        let coverage = |((server, method, rank, environment), intervals)| Coverage {
            server,
            method,
            rank,
            environment,
            intervals,
        };
        self.0.into_iter().map(coverage).collect()
    }

    pub fn and(&self, other: &Self) -> Self {
        Self::collect(self.intervals().chain(other.intervals()))
    }

    pub fn without(&self, other: &Self) -> Self {
        Self::collect(self.intervals().flat_map(|(source, interval)| {
            let parts = interval.without(other.0.get(&source).map_or(&[], Vec::as_slice));
            parts.into_iter().map(move |part| (source.clone(), part))
        }))
    }

    /// The same sources, within one stretch of time.
    pub fn within(&self, time: Interval) -> Self {
        let inside = self.intervals().filter(|(_, interval)| interval.overlaps(time));
        Self::collect(inside.map(|(source, Interval { first, last })| {
            (source, Interval { first: first.max(time.first), last: last.min(time.last) })
        }))
    }

    /// A source in staging says nothing of production. One that names no environment may be in any.
    fn outrank(&self, (server, method, rank, environment): Source, time: Interval) -> bool {
        let higher =
            (server.clone(), method.clone(), Rank::Tap, None)..(server, method, rank, None);
        let is_here =
            |other: &Option<_>| other.is_none() || environment.is_none() || *other == environment;
        self.0.range(higher).filter(|(source, _)| is_here(&source.3)).any(|(_, intervals)| {
            let next = intervals.partition_point(|interval| interval.last < time.first);
            intervals.get(next).is_some_and(|interval| interval.overlaps(time))
        })
    }

    pub fn set_aside(&self, call: &impl Ranked) -> bool {
        // Mostly there is one rank, and a lookup is not worth its copy of the names.
        let has_higher = |rank| self.0.len() > FEW_SOURCES || self.0.keys().any(|it| it.2 < rank);
        let source = call.source().filter(|source| has_higher(source.2));
        source.is_some_and(|source| self.outrank(owned(source), Interval::at(call.time())))
    }
}

/// Decides anew for the stored calls that rank below a source in the time where it `changed`.
pub(crate) async fn revisit(
    draft: &mut Draft,
    changed: &Sources,
    now: &Sources,
) -> Result<(), StoreError> {
    let Some(time) = changed.intervals().map(|(_, it)| it).reduce(Interval::hull) else {
        return Ok(());
    };
    for file in files_in(draft, Table::Calls, time) {
        let mut sources = file.summary.coverage.iter().map(source_covered);
        if !sources.any(|source| changed.outrank(source, file.time)) {
            continue;
        }
        let is_wrong =
            |call: &CallSource| changed.set_aside(call) && now.set_aside(call) != call.set_aside;
        let numbers = draft.read(&file, None).await?.iter().positions(is_wrong).collect_vec();
        if !numbers.is_empty() {
            let calls = draft.read::<Call>(&file, Some(&numbers)).await?.into_iter();
            let flipped = calls.map(|call| Call { set_aside: !call.set_aside, ..call });
            update(draft, &file, &["set_aside"], numbers.into_iter().zip(flipped)).await?;
        }
    }
    Ok(())
}
