//! Two sources on one service may report the same call with nothing to join them. The lower-ranked
//! one is then set aside wherever the higher one is reporting too.
//!
//! Each file's summary says when each rank was reporting, so the rule needs no rows to decide.

use std::collections::BTreeMap;
use std::sync::Arc;

use uptake_schemas::{Call, CallKind, Interval, Rank, TOOL_CALL, Table, Vantage};
use uptake_store::{Coverage, Draft, StoreError};

use crate::horizon::NEAR;
use crate::tables::{files_in, rewrite};

/// The methods that sources of more than one rank report.
const RANKED_METHODS: [&str; 4] = [TOOL_CALL, "initialize", "server/discover", "tools/list"];

/// Server, method, rank and environment.
type Source = (Arc<str>, Arc<str>, Rank, Option<String>);

/// By source, the time within [`NEAR`] of a call.
#[derive(Clone, Default)]
pub(crate) struct Sources(BTreeMap<Source, Vec<Interval>>);

fn source_of(call: &Call) -> Option<Source> {
    let is_ranked = call.vantage == Vantage::Server
        && call.kind != CallKind::InProcess
        && RANKED_METHODS.contains(&&*call.method);
    let server = call.server.clone().filter(|_| is_ranked)?;
    Some((server, call.method.clone(), call.rank, call.environment.clone()))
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

    pub fn of_calls(calls: &[Call]) -> Self {
        let around = |call: &Call| Some((source_of(call)?, Interval::at(call.time).widened(NEAR)));
        Self::collect(calls.iter().filter_map(around))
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

    pub fn set_aside(&self, call: &Call) -> bool {
        source_of(call).is_some_and(|source| self.outrank(source, Interval::at(call.time)))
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
        let decide = |calls: &mut Vec<Call>| {
            let mut has_changed = false;
            for call in calls.iter_mut().filter(|call| changed.set_aside(call)) {
                let set_aside = now.set_aside(call);
                has_changed |= std::mem::replace(&mut call.set_aside, set_aside) != set_aside;
            }
            has_changed
        };
        rewrite(draft, &file, decide).await?;
    }
    Ok(())
}
