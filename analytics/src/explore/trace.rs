//! The spans of one trace, as a tree.

use chrono::{DateTime, Utc};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::prelude::*;
use itertools::Itertools;
use serde::Deserialize;
use uptake_schemas::{Attributes, Table, Timestamp};

use super::calls::{CallRow, LIST};
use uptake_query::{Filter, PagedRows, QueryError, RowRange, Snapshot, collect, scan};

const MAX_SPANS: usize = 20_000;

#[derive(Debug, Deserialize)]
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

/// The spans of a trace, with each span before its children and siblings in order of time.
pub async fn spans_of_trace(snapshot: &Snapshot, id: &str) -> Result<Vec<TraceSpan>, QueryError> {
    let id = id.to_ascii_lowercase();
    let without = snapshot.tables.files_without_trace(&id).await?;
    let spans =
        scan(&snapshot.context(), &snapshot.tables, Table::Spans, |it| !without.contains(&it.id))?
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
    Ok(as_tree(spans))
}

/// The calls and requests of a trace. Each has the time of one of `spans`, unless that span has
/// expired.
pub async fn calls_of_trace(
    snapshot: &Snapshot,
    id: &str,
    spans: &[TraceSpan],
    range: RowRange,
) -> Result<PagedRows<CallRow>, QueryError> {
    let sealed = snapshot.tables.retention_state().sealed;
    let times = || spans.iter().filter_map(|span| span.time.timestamp_nanos_opt());
    let Some(to) = times().max().map(|last| Timestamp(last + 1)).max(sealed) else {
        return Ok(PagedRows::default());
    };
    let from = times().min().map(Timestamp).filter(|_| sealed.is_none());
    let filter = Filter { from, to: Some(to), include_client_side: true, ..Filter::default() };
    let then = snapshot.select(filter)?;
    let rows = then.rows.clone().filter(col("trace_id").eq(lit(id.to_ascii_lowercase())))?;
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
