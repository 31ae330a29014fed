//! The spans of one trace, as a tree.

use std::time::Duration;

use chrono::{DateTime, Days, NaiveDate, Utc};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::prelude::*;
use itertools::Itertools;
use serde::Deserialize;
use uptake_schemas::{Attributes, DAY, Interval, Table, Timestamp};

use super::calls::{CallRow, LIST};
use uptake_query::{Filter, PagedRows, QueryError, RowRange, Snapshot, collect, scan};
use uptake_refine::JOIN_WINDOW;
use uptake_store::DataFile;

const MAX_SPANS: usize = 20_000;
/// A store with no more spans than this is always searched whole, unless there is a hint.
const SPANS_SEARCHED_FIRST: usize = 10_000_000;

#[derive(Debug, Deserialize, serde::Serialize)]
pub struct TraceSpan {
    pub time: DateTime<Utc>,
    pub span_id: String,
    pub parent_span_id: Option<String>,
    pub service: String,
    pub name: String,
    pub status: String,
    pub status_message: Option<String>,
    pub attributes: Attributes,
    pub peer: Option<String>,
    pub duration_ms: Option<f64>,
    /// The time since the start of the trace.
    #[serde(default)]
    pub offset_ms: f64,
    #[serde(default)]
    pub depth: usize,
}

/// Where to look for a trace. A trace id says nothing of its time, so without a hint every file may
/// hold some of its spans.
#[derive(Clone, Copy)]
pub enum Search {
    /// On this day, and as far beyond it as the spans reach. If it has none, as for `Newest`.
    Day(NaiveDate),
    /// From the newest day back. In a large store it ends a day before the earliest span found.
    Newest,
    Everywhere,
}

/// The spans of a trace, with each span before its children and siblings in order of time.
pub struct Trace {
    pub spans: Vec<TraceSpan>,
    /// The time that was searched, if some stored spans are outside it.
    pub searched: Option<Interval>,
}

/// The files of spans that a search reads.
#[derive(Clone, Copy)]
struct Searched {
    /// Every file that has a span which starts in this time.
    time: Interval,
    /// Also those with a span that began earlier, and is still running in this time.
    reach: Option<Interval>,
}

impl Searched {
    fn during(time: Interval) -> Self {
        Self { time, reach: None }
    }

    fn reaching(self, reach: Option<Interval>) -> Self {
        Self { time: reach.map_or(self.time, |it| it.hull(self.time)), reach }
    }

    fn has(self, file: &DataFile) -> bool {
        file.start_times().overlaps(self.time)
            || self.reach.is_some_and(|it| it.overlaps(file.time))
    }
}

pub async fn find_trace(
    snapshot: &Snapshot,
    id: &str,
    search: Search,
) -> Result<Trace, QueryError> {
    let id = id.to_ascii_lowercase();
    let (mut found, mut searched) = (Vec::new(), Searched::during(Interval::ALL));
    let all_files = || snapshot.tables.files(Table::Spans);
    if let Search::Day(day) = search {
        searched = Searched::during(day_of(snapshot, day));
        loop {
            found = spans_in(snapshot, &id, searched).await?;
            let (so_far, wider) = (searched, searched.reaching(reach_of(&found)));
            searched = wider;
            if wider.time == so_far.time && all_files().all(|it| so_far.has(it) || !wider.has(it)) {
                break;
            }
        }
    }
    if found.is_empty() {
        for start in starts_of_search(snapshot, search) {
            searched = Searched::during(Interval { first: start, ..Interval::ALL });
            found = spans_in(snapshot, &id, searched).await?;
            if reach_of(&found).is_some_and(|reach| start + DAY <= reach.first) {
                break;
            }
        }
    }
    let is_partial = all_files().any(|file| !searched.has(file));
    Ok(Trace { spans: as_tree(found), searched: is_partial.then_some(searched.time) })
}

fn day_of(snapshot: &Snapshot, day: NaiveDate) -> Interval {
    let [start, end] = [day, day + Days::new(1)].map(|day| snapshot.calendar.start_of(day));
    Interval { first: start, last: end - Duration::from_nanos(1) }
}

/// The time in which there may be spans that are joined to these.
fn reach_of(spans: &[TraceSpan]) -> Option<Interval> {
    let reach = |span: &TraceSpan| {
        let length =
            Duration::try_from_secs_f64(span.duration_ms.unwrap_or(0.0) / 1e3).unwrap_or_default();
        Interval { first: span.time.into(), last: Timestamp::from(span.time) + length.min(DAY) }
    };
    spans.iter().map(reach).reduce(Interval::hull).map(|time| time.widened(JOIN_WINDOW))
}

/// Ever earlier times to search from, each with twice the spans of the one before. The last is the
/// start of time.
fn starts_of_search(snapshot: &Snapshot, search: Search) -> Vec<Timestamp> {
    let mut starts = Vec::new();
    if !matches!(search, Search::Everywhere) {
        let mut spans = 0;
        for file in snapshot.tables.files(Table::Spans).sorted_by_key(|file| file.time).rev() {
            spans += file.rows;
            if spans > SPANS_SEARCHED_FIRST << starts.len() {
                starts.push(file.time.first);
            }
        }
    }
    starts.push(Interval::ALL.first);
    starts
}

/// Where a search of only the newest spans starts. `None` if the store is small enough to be searched whole.
pub(super) fn start_of_newest_spans(snapshot: &Snapshot) -> Option<Timestamp> {
    starts_of_search(snapshot, Search::Newest)
        .first()
        .copied()
        .filter(|&it| it != Interval::ALL.first)
}

/// The trace's spans in these files, in order of time.
async fn spans_in(
    snapshot: &Snapshot,
    id: &str,
    searched: Searched,
) -> Result<Vec<TraceSpan>, QueryError> {
    let tables = &snapshot.tables;
    let files = Vec::from_iter(tables.files(Table::Spans).filter(|it| searched.has(it)).cloned());
    let mut wanted = tables.files_with_trace(&files, id).await?;
    // A damaged file of the inbox may have spans of many days.
    let damaged = tables.damaged.iter().map(|it| &it.file);
    wanted.extend(damaged.filter(|it| it.time.overlaps(searched.time)).map(|it| it.id));
    let spans = scan(&snapshot.context(), tables, Table::Spans, |file| wanted.contains(&file.id))?
        .filter(col("trace_id").eq(lit(id)).and(not(col("superseded"))))?
        .with_column("duration_ms", col("duration_ns") / lit(1e6))?
        .with_column("peer", get_field(col("attributes"), "server.address"))?
        .drop_columns(&["resource", "events", "links"])?
        .sort_by(vec![col("time"), col("span_id")])?;
    let spans: Vec<TraceSpan> = collect(spans.limit(0, Some(MAX_SPANS + 1))?).await?;
    if spans.len() > MAX_SPANS {
        let advice = format!("the trace has over {MAX_SPANS} spans; read it with SQL");
        return Err(QueryError::InvalidRequest(advice));
    }
    Ok(spans)
}

/// The calls and requests of a trace. Each has the time of one of its spans, unless that span has
/// expired.
pub async fn calls_of_trace(
    snapshot: &Snapshot,
    id: &str,
    trace: &Trace,
    search: Search,
    range: RowRange,
) -> Result<PagedRows<CallRow>, QueryError> {
    let sealed = snapshot.tables.retention_state().sealed;
    let expired = sealed.map(|sealed| Interval { last: sealed, ..Interval::ALL });
    let may_have_expired = match search {
        Search::Day(day) => expired.map(|_| day_of(snapshot, day)),
        _ => expired.filter(|&time| trace.searched.is_none_or(|searched| searched.overlaps(time))),
    };
    let times = trace.spans.iter().map(|span| Interval::at(span.time.into()));
    let Some(time) = times.chain(may_have_expired).reduce(Interval::hull) else {
        return Ok(PagedRows::default());
    };
    let (from, to) = (Some(time.first), Some(time.last + Duration::from_nanos(1)));
    let then =
        snapshot.select(Filter { from, to, include_client_side: true, ..Filter::default() })?;
    let rows = then.rows()?.filter(col("trace_id").eq(lit(id.to_ascii_lowercase())))?;
    then.fetch_page(rows, LIST, range).await
}

fn as_tree(spans: Vec<TraceSpan>) -> Vec<TraceSpan> {
    let start = spans.first().map(|span| span.time).unwrap_or_default();
    let places: std::collections::HashMap<_, _> =
        spans.iter().map(|it| &it.span_id).zip(0..).collect();
    let parent = |span: &TraceSpan| places.get(span.parent_span_id.as_ref()?).copied();
    let mut children = spans.iter().map(parent).zip(0..).into_group_map();
    // After the roots comes every span again, for those whose parents form a cycle.
    let starts = children.remove(&None).into_iter().flatten().chain(0..spans.len());
    let mut open = starts.map(|index| (index, 0)).rev().collect_vec();
    let mut left = spans.into_iter().map(Some).collect_vec();
    let mut tree = Vec::new();
    while let Some((index, depth)) = open.pop() {
        let Some(span) = left[index].take() else { continue };
        let offset_ms = (span.time - start).as_seconds_f64() * 1e3;
        tree.push(TraceSpan { depth, offset_ms, ..span });
        let below = children.remove(&Some(index)).into_iter().flatten();
        open.extend(below.rev().map(|child| (child, depth + 1)));
    }
    tree
}
