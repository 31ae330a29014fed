//! The MCP tools that no command has: the list of releases, and one trace.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use uptake_analytics::explore::trace::{Search, calls_of_trace, find_trace};
use uptake_analytics::{Measure, Releases, VersionUse, figures_by};
use uptake_query::{Dimension, QueryError, RowRange, Snapshot};
use uptake_schemas::Moment;

use super::MAX_ROWS;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReleasesQuestion {
    /// [default: the plan's server, else the only one]
    server: Option<String>,
    /// [default: the plan's environments, else the only one]
    environment: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct TraceQuestion {
    /// The trace's id, or a link to it from a finding or a verdict
    trace_id: String,
    /// A date or a time at which the trace has a span, which says where to look first
    at: Option<Moment>,
}

pub(super) async fn releases(
    snapshot: &Snapshot,
    question: ReleasesQuestion,
) -> Result<Value, QueryError> {
    let releases = Releases::of(snapshot, question.server, question.environment, None).await?;
    let by_version = figures_by(
        &snapshot.select(releases.filter().clone())?,
        &[Dimension::ServerVersion],
        &[Measure::P95],
    )
    .await?;
    let row = |VersionUse { version, time }: VersionUse| {
        let figures = &by_version
            .iter()
            .find(|row| row.key(Dimension::ServerVersion) == Some(&version))?
            .figures;
        Some(json!({
            "version": version, "first_call": time.first.to_utc(), "last_call": time.last.to_utc(),
            "calls": figures.calls, "errors": figures.errors, "error_rate": figures.error_rate, "p95_ms": figures.p95_ms,
        }))
    };
    Ok(json!({"rows": Vec::from_iter(releases.versions().into_iter().filter_map(row))}))
}

pub(super) async fn trace(
    snapshot: &Snapshot,
    TraceQuestion { trace_id, at }: TraceQuestion,
) -> Result<Value, QueryError> {
    let end = trace_id.trim().rsplit('/').next().unwrap_or_default();
    let (id, linked_at) = end.split_once("?at=").unwrap_or((end, ""));
    let search = at
        .or(linked_at.parse().ok())
        .map_or(Search::Newest, |at| Search::Day(at.day(snapshot.calendar.0)));
    let trace = find_trace(snapshot, id, search).await?;
    let calls =
        calls_of_trace(snapshot, id, &trace, search, RowRange { skip: 0, most: MAX_ROWS }).await?;
    if trace.spans.is_empty() && calls.rows.is_empty() {
        return Err(QueryError::InvalidRequest(format!("no span has the trace id `{id}`")));
    }
    Ok(json!({"trace_id": id, "calls": calls.rows, "rows": trace.spans}))
}
