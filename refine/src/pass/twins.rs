//! Twins: reports of one request from two sources on one service, with no span to join them.
//!
//! A report is a duplicate only if it has a twin, because a tap on one replica says nothing about the
//! others. `matching` decides which reports are twins, and `pool` makes one call of them. This file
//! finds the stored reports that a pass can affect, and rewrites those whose pairing changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use itertools::Itertools;
use uptake_schemas::{Call, CallTime, Interval, Table, Twin};
use uptake_store::{Coverage, DataFile, StoreError, TableSnapshot};

use crate::pass::index::Indexes;
use crate::pass::session;
use crate::pass::tables::{CallEdits, coverage};
use crate::rules::horizon::TWIN_GAP;
use crate::rules::twins::anchor;
use crate::rules::twins::{matching, pool};
use matching::{Candidates, share_a_source};

/// The margin that the first search reads around a changed report. It doubles until it is enough.
const FIRST_MARGIN: Duration = Duration::from_millis(500);

/// A row of `calls`, and where it is stored.
struct StoredRow {
    file: Arc<DataFile>,
    number: usize,
    call: Call,
}

/// Where a report that takes part in the pairing comes from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// Its position among the pass's new calls.
    New(usize),
    /// Its position among the stored rows that were read.
    Stored(usize),
    /// A stored report that this pass removes.
    Stale,
}

/// The reports whose pairing a pass may change.
struct Affected {
    /// Each set of twins, and each report that has none.
    groups: Vec<Vec<Origin>>,
    /// The positions of the stored pooled rows that these reports had.
    pooled: Vec<usize>,
}

/// Pairs the `new` calls with their twins, given that the `stale` ones are going. It marks the new
/// calls, adds the pooled rows to them, and notes in `edits` what changes among the stored rows.
pub(crate) async fn pair(
    tables: &TableSnapshot,
    indexes: &mut Indexes,
    new: &mut Vec<Call>,
    stale: &[Call],
    edits: &mut CallEdits,
) -> Result<(), StoreError> {
    let servers = servers_with_two_sources(tables, new.iter().chain(stale));
    let can_pair = |call: &Call| {
        call.sources.is_some() && call.server.as_ref().is_some_and(|it| servers.contains(it))
    };
    let changed = new.iter().chain(stale).filter(|call| can_pair(call));
    let mut margin = FIRST_MARGIN;
    let mut window = Interval::union(changed.map(|call| call.reach().widened(margin)).collect());
    if window.is_empty() {
        return Ok(());
    }
    let (stored, affected) = loop {
        let mut stored = read_overlapping(tables, &servers, &window).await?;
        stored.retain(|row| can_pair(&row.call) && !edits.is_removed(&row.file, row.number));
        match affected(new, stale, &stored, &window, can_pair) {
            Ok(affected) => break (stored, affected),
            Err(unsettled) => {
                margin *= 2;
                window.extend(unsettled.into_iter().map(|time| time.widened(margin)));
                window = Interval::union(window);
            }
        }
    };

    let mut pooled = Vec::new();
    for group in affected.groups {
        let report = |origin: Origin| match origin {
            Origin::New(position) => Some(&new[position]),
            Origin::Stored(position) => Some(&stored[position].call),
            Origin::Stale => None,
        };
        let ranked = group.into_iter().filter_map(|origin| Some((origin, report(origin)?)));
        let (origins, reports): (Vec<_>, Vec<_>) =
            ranked.sorted_by_key(|(_, call)| (call.rank, &call.sources)).unzip();
        let has_twin = reports.len() > 1;
        if has_twin && !tables.retention_state().is_sealed(reports[0].time) {
            pooled.push(pool::pooled(&reports));
        }
        for (place, origin) in origins.into_iter().enumerate() {
            let twin = has_twin.then_some(if place == 0 { Twin::Lead } else { Twin::Duplicate });
            match origin {
                Origin::New(position) => {
                    new[position].twin = twin;
                    new[position].set_aside = has_twin;
                }
                Origin::Stored(position) if stored[position].call.twin != twin => {
                    let StoredRow { file, number, call } = &stored[position];
                    edits.set_twin(
                        file,
                        *number,
                        Call { twin, set_aside: has_twin, ..call.clone() },
                    );
                }
                Origin::Stored(_) | Origin::Stale => {}
            }
        }
    }
    session::inherit(tables, indexes, &mut pooled).await?;

    let mut pooled: BTreeMap<_, _> = pooled.into_iter().map(|call| (anchor(&call), call)).collect();
    for StoredRow { file, number, call } in affected.pooled.into_iter().map(|it| &stored[it]) {
        if pooled.get(&anchor(call)) == Some(call) {
            pooled.remove(&anchor(call));
        } else {
            edits.remove(file, *number);
        }
    }
    new.extend(pooled.into_values());
    Ok(())
}

/// The time from the earliest start to the latest end of a file's calls.
fn reach_of(file: &DataFile) -> Interval {
    Interval { last: file.summary.last_end.unwrap_or(file.time.last), ..file.time }
}

/// The servers that may have twins at the time of these calls. Most have one source, and their
/// passes read nothing more.
fn servers_with_two_sources<'a>(
    tables: &TableSnapshot,
    changed: impl Iterator<Item = &'a Call> + Clone,
) -> BTreeSet<Arc<str>> {
    let Some(time) = changed.clone().map(Call::reach).reduce(Interval::hull) else {
        return BTreeSet::new();
    };
    let own = coverage(changed.map(|it| (&it.server, &*it.method, &it.sources)));
    let near =
        tables.files(Table::Calls).filter(|it| reach_of(it).overlaps(time.widened(TWIN_GAP)));
    let all: BTreeSet<_> = near.flat_map(|file| &file.summary.coverage).chain(&own).collect();
    let has_other_source = |one: &&Coverage| {
        all.iter().any(|other| {
            (&one.server, &one.method) == (&other.server, &other.method)
                && !share_a_source(&one.sources, &other.sources)
        })
    };
    own.iter().filter(has_other_source).map(|it| it.server.clone()).collect()
}

/// The first part of a sorted window that does not end before `time` starts.
fn part_at(window: &[Interval], time: Interval) -> Option<Interval> {
    window.get(window.partition_point(|part| part.last < time.first)).copied()
}

/// The stored rows that ran at any time in the window, in the files that have these servers.
async fn read_overlapping(
    tables: &TableSnapshot,
    servers: &BTreeSet<Arc<str>>,
    window: &[Interval],
) -> Result<Vec<StoredRow>, StoreError> {
    let overlaps = |time| part_at(window, time).is_some_and(|part| part.overlaps(time));
    let mut rows = Vec::new();
    for file in tables.files(Table::Calls).filter(|file| overlaps(reach_of(file))) {
        if !file.summary.coverage.iter().any(|it| servers.contains(&it.server)) {
            continue;
        }
        let times = tables.read::<CallTime>(file, None).await?;
        let numbers = times.iter().positions(|call| overlaps(call.reach())).collect_vec();
        if !numbers.is_empty() {
            let calls = tables.read::<Call>(file, Some(&numbers)).await?;
            let row = |(number, call)| StoredRow { file: file.clone(), number, call };
            rows.extend(numbers.into_iter().zip(calls).map(row));
        }
    }
    Ok(rows)
}

/// Finds the reports whose pairing may change. `stored` holds the rows in `window`. If the result
/// depends on rows outside the window, the error lists the additional times to read.
fn affected(
    new: &[Call],
    stale: &[Call],
    stored: &[StoredRow],
    window: &[Interval],
    can_pair: impl Fn(&Call) -> bool,
) -> Result<Affected, Vec<Interval>> {
    let is_pooled = |row: &StoredRow| row.call.twin == Some(Twin::Pooled);
    let kept = stored.iter().enumerate().filter(|(_, row)| !is_pooled(row));
    let (origins, reports): (Vec<_>, Vec<_>) = (kept
        .map(|(at, row)| (Origin::Stored(at), &row.call)))
    .chain(new.iter().enumerate().map(|(at, call)| (Origin::New(at), call)))
    .chain(stale.iter().map(|call| (Origin::Stale, call)))
    .filter(|(_, call)| can_pair(call))
    .unzip();
    let candidates = Candidates::among(&reports);
    let is_changed = |report: usize| !matches!(origins[report], Origin::Stored(_));
    let has_unread_neighbours = |report: usize| {
        let near = reports[report].reach().widened(TWIN_GAP);
        part_at(window, near).is_none_or(|part| part.hull(near) != part)
    };
    let is_affected = candidates
        .affected(is_changed, has_unread_neighbours)
        .map_err(|unsettled| unsettled.iter().map(|&it| reports[it].reach()).collect_vec())?;

    let pooled_rows: HashMap<_, _> =
        stored.iter().positions(is_pooled).map(|at| (anchor(&stored[at].call), at)).collect();
    let leads = (0..reports.len()).filter(|&report| is_affected[report]);
    let pooled = leads.filter_map(|report| pooled_rows.get(&anchor(reports[report])).copied());
    let groups = candidates.groups(|report| origins[report] != Origin::Stale).into_iter();
    let groups = groups.filter(|group| is_affected[group[0]]);
    Ok(Affected {
        pooled: pooled.unique().collect(),
        groups: groups.map(|group| group.into_iter().map(|it| origins[it]).collect()).collect(),
    })
}
