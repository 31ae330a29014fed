//! One refine pass: takes spans into an overlay and brings every table up to date with them.

mod contexts;
pub(crate) mod index;
pub(crate) mod session;
pub(crate) mod tables;
mod twins;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashMapExt, HashSet};
use uptake_schemas::{Call, Interval, Span, Table, Twin};
use uptake_store::{FileId, Overlay, StoreError, TableSnapshot};

use crate::RowEditor;
use crate::maintenance::erase::Scrubber;
use crate::pass::contexts::NewContexts;
use crate::pass::index::{Indexes, Key, hash};
use crate::pass::tables::{CallEdits, append, files_in, update};
use crate::rules::assemble::add_calls_of;
use crate::rules::horizon::{inheritable, needed_for};
use crate::rules::observed::Observer;
use crate::rules::trace::{Held, Stored, Trace, linked};
use crate::rules::twins::{Anchor, anchor};

/// Refines spans from the inbox. Spans of a sealed day are dropped and counted as late.
pub(crate) async fn refine_unsealed(
    tables: &mut Overlay,
    indexes: &mut Indexes,
    mut arrived: Vec<Span>,
) -> Result<(), StoreError> {
    let all = arrived.len();
    arrived.retain(|span| !tables.retention_state().is_sealed(span.time));
    tables.late_spans += (all - arrived.len()) as u64;
    refine(tables, indexes, arrived).await
}

/// Stores the spans, and recomputes the contexts and calls that they affect.
pub(crate) async fn refine(
    tables: &mut Overlay,
    indexes: &mut Indexes,
    mut arrived: Vec<Span>,
) -> Result<(), StoreError> {
    if let Some(mut scrubber) = Scrubber::of(tables).await? {
        arrived.iter_mut().for_each(|span| _ = scrubber.span(span));
    }
    let mut traces = gather(tables, indexes, arrived).await?;
    let times = traces.iter().flat_map(|trace| &trace.spans).map(|held| held.span.reach());
    if let Some(time) = times.reduce(Interval::hull) {
        tables.include(needed_for(inheritable(time))).await?;
    }
    let spans = traces.iter().flat_map(|trace| &trace.spans).map(|held| &held.span);
    let observer = Observer::new(&tables.rules.names, spans);
    traces.iter_mut().for_each(|trace| trace.resolve(&observer));

    let is_open = |time| !tables.retention_state().is_sealed(time);
    let (mut calls, mut contexts) = (Vec::with_capacity(traces.len()), NewContexts::default());
    for trace in &traces {
        let observed = trace.observe(&observer);
        for (held, span) in trace.spans.iter().zip(&observed) {
            if held.stored.is_none() && is_open(held.span.time) {
                contexts.add(span);
            }
        }
        add_calls_of(linked(observed), &mut calls);
    }
    calls.retain(|call| is_open(call.time));
    let contexts = contexts.into_rows();
    let held = || traces.iter().flat_map(|trace| &trace.spans);
    let redone = (held().filter(|held| held.stored.is_some() && is_open(held.span.time)))
        .map(|Held { span, .. }| (span.trace_id, span.span_id, span.time))
        .collect();

    store_spans(tables, traces).await?;
    session::learn(tables, indexes, contexts).await?;
    replace_calls(tables, indexes, redone, calls).await
}

/// Assembles calls from these spans alone, without session inheritance or twin pairing.
pub fn calls_in(spans: Vec<Span>) -> Vec<Call> {
    let observer = Observer::new(&Default::default(), spans.iter());
    let mut traces = BTreeMap::<_, Trace>::new();
    for span in spans {
        traces.entry(span.trace_id).or_default().spans.push(Held { span, stored: None });
    }
    let mut calls = Vec::new();
    for mut trace in traces.into_values() {
        trace.sort_and_dedup();
        trace.resolve(&observer);
        add_calls_of(linked(trace.observe(&observer)), &mut calls);
    }
    calls
}

/// A trace, and how far the search for its stored spans has come.
struct Search {
    trace: Trace,
    hash: u64,
    window: Option<Interval>,
    searched: Option<Interval>,
}

impl Search {
    fn needs(&self, file_time: Interval) -> bool {
        let overlaps = |time: Option<Interval>| time.is_some_and(|time| time.overlaps(file_time));
        overlaps(self.window) && !overlaps(self.searched)
    }
}

/// Groups the new spans by trace, and loads every stored span that could be related to them. Each
/// span found may widen the time range to search, so this repeats until the range stops growing.
async fn gather(
    tables: &mut TableSnapshot,
    indexes: &mut Indexes,
    arrived: Vec<Span>,
) -> Result<Vec<Trace>, StoreError> {
    let mut positions = HashMap::with_capacity(arrived.len());
    let mut searches: Vec<Search> = Vec::with_capacity(arrived.len());
    for span in arrived {
        let position = *positions.entry(span.trace_id).or_insert_with(|| {
            let hash = hash(&span.trace_id.to_hex());
            searches.push(Search { trace: Trace::default(), hash, window: None, searched: None });
            searches.len() - 1
        });
        let span = Span { superseded: false, ..span };
        let spans = &mut searches[position].trace.spans;
        // Most traces have a span or two, and a vector starts with room for four.
        spans.reserve_exact(usize::from(spans.len() < 4));
        spans.push(Held { span, stored: None });
    }

    let mut open: Vec<_> = (0..searches.len()).collect();
    loop {
        for &position in &open {
            let search = &mut searches[position];
            search.trace.sort_and_dedup();
            let hull = |window: Interval| search.searched.map_or(window, |it| it.hull(window));
            search.window = search.trace.window().map(hull);
        }
        let windows = open.iter().filter_map(|&position| searches[position].window);
        let Some(time) = windows.reduce(Interval::hull) else { break };
        tables.include(time).await?;
        let mut grown = Vec::new();
        for file in files_in(tables, Table::Spans, time) {
            let needing = open.iter().map(|&it| &searches[it]).filter(|it| it.needs(file.time));
            let hashes = needing.map(|search| search.hash).collect();
            for (row, mut span) in indexes.find::<Span>(tables, &file, Key::Trace, hashes).await? {
                let position = positions.get(&span.trace_id).copied();
                if let Some(position) = position.filter(|&it| searches[it].needs(file.time)) {
                    let superseded = std::mem::take(&mut span.superseded);
                    let stored = Some(Stored { file: file.id, row, superseded });
                    searches[position].trace.spans.push(Held { span, stored });
                    grown.push(position);
                }
            }
        }
        open.iter().for_each(|&position| searches[position].searched = searches[position].window);
        grown.sort_unstable();
        grown.dedup();
        open = grown;
    }
    Ok(searches.into_iter().map(|search| search.trace).collect())
}

async fn store_spans(tables: &mut Overlay, traces: Vec<Trace>) -> Result<(), StoreError> {
    let held = || traces.iter().flat_map(|trace| &trace.spans);
    let mut flipped = HashMap::<FileId, Vec<_>>::default();
    for Held { span, stored } in held() {
        if let Some(stored) = stored.filter(|stored| stored.superseded != span.superseded) {
            flipped.entry(stored.file).or_default().push((stored.row, span.clone()));
        }
    }
    let files = tables.files(Table::Spans).filter(|file| flipped.contains_key(&file.id));
    for file in files.cloned().collect::<Vec<_>>() {
        update(tables, &file, &["superseded"], flipped.remove(&file.id).unwrap_or_default())
            .await?;
    }
    let new: Vec<_> = held().filter(|held| held.stored.is_none()).map(|held| &held.span).collect();
    append(tables, new).await
}

/// Puts `calls` in place of those anchored at `redone`. A row that stays the same stays in its file.
async fn replace_calls(
    tables: &mut Overlay,
    indexes: &mut Indexes,
    redone: HashSet<Anchor>,
    mut calls: Vec<Call>,
) -> Result<(), StoreError> {
    let times = calls.iter().map(|call| call.time).chain(redone.iter().map(|anchor| anchor.2));
    let Some(time) = times.map(Interval::at).reduce(Interval::hull) else { return Ok(()) };
    session::inherit(tables, indexes, &mut calls).await?;

    // Only a trace that has stored spans can have stored calls.
    let redone_traces: HashSet<_> = redone.iter().map(|&(trace, _, _)| trace).collect();
    let maybe_stored = calls.iter().filter(|call| redone_traces.contains(&call.trace_id));
    let mut maybe_stored: HashMap<_, _> = maybe_stored.map(|call| (anchor(call), call)).collect();
    let (mut edits, mut stale, mut unchanged) =
        (CallEdits::default(), Vec::new(), HashSet::default());
    for file in files_in(tables, Table::Calls, time) {
        let inside = redone.iter().filter(|(_, _, time)| file.time.contains(*time));
        let hashes: HashSet<_> = inside.map(|(trace, _, _)| hash(&trace.to_hex())).collect();
        let found = indexes.find::<Call>(tables, &file, Key::Trace, Vec::from_iter(hashes)).await?;
        // A pooled row has the anchor of its lead, and `twins` replaces it when that changes.
        for (number, old) in found.into_iter().filter(|it| it.1.twin != Some(Twin::Pooled)) {
            let (key, report) = (anchor(&old), Call { twin: None, set_aside: false, ..old });
            if maybe_stored.get(&key) == Some(&&report) {
                maybe_stored.remove(&key);
                unchanged.insert(key);
            } else if redone.contains(&key) {
                edits.remove(&file, number);
                stale.push(report);
            }
        }
    }
    calls.retain(|call| !unchanged.contains(&anchor(call)));
    twins::pair(tables, indexes, &mut calls, &stale, &mut edits).await?;
    edits.apply(tables).await?;
    append(tables, &calls).await
}
