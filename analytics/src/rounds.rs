//! Finds the rounds that asked the user for input and got no answer.

use arrow::datatypes::DataType;
use chrono::{DateTime, Utc};
use datafusion::prelude::*;
use serde::Deserialize;
use uptake_query::expr::time_literal;
use uptake_query::{Filter, QueryError, Selection};
use uptake_refine::JOIN_WINDOW;
use uptake_schemas::Timestamp;

const TOOLS: &str = "
    SELECT tool AS name, bool_or(kind = 'interim') AS asks, max(last_time) AS last
    FROM selected WHERE kind IN ('call', 'interim') AND NOT set_aside GROUP BY 1";
/// The most tools that a query names one by one.
const MAX_NAMED_TOOLS: usize = 100;

/// One row of [`TOOLS`].
#[derive(Deserialize)]
struct Tool {
    name: Option<String>,
    asks: bool,
    last: DateTime<Utc>,
}

/// The selection's interim rounds that no round of the same server, tool and caller followed within
/// [`JOIN_WINDOW`].
///
/// The columns are `day`, `tool`, `time` in nanoseconds, `trace_id`, `asks_user` and `is_overdue`. A
/// round is overdue once any selected call is past its window. Until then, its answer may still come.
pub(crate) async fn unanswered_rounds(selection: &Selection<'_>) -> Result<DataFrame, QueryError> {
    let Filter { from, to, .. } = selection.filter;
    let with_late_answers = selection.during(from, to.map(|to| to + JOIN_WINDOW))?;
    let nanos = |time| cast(time, DataType::Int64);
    let is_past_window =
        |time| (nanos(time) - nanos(col("time"))).gt(lit(JOIN_WINDOW.as_nanos() as i64));

    // Rollups say which tools ask for input, so that only those tools' calls are put in order.
    let tools: Vec<Tool> = with_late_answers.fetch(with_late_answers.rollups()?, TOOLS).await?;
    let newest = tools.iter().map(|tool| Timestamp::from(tool.last)).max().unwrap_or_default();
    let is_tool = |tool: &Tool| {
        tool.name.as_ref().map_or(col("tool").is_null(), |name| col("tool").eq(lit(name)))
    };
    let asking = Vec::from_iter(tools.iter().filter(|tool| tool.asks));
    let is_asking = match asking.len() {
        ..=MAX_NAMED_TOOLS => asking.into_iter().map(is_tool).fold(lit(false), Expr::or),
        _ => lit(true),
    };
    let rounds = selection
        .query(with_late_answers.rows()?.filter(is_asking)?, include_str!("rounds.sql"))
        .await?;
    Ok(rounds
        .filter(to.map_or(lit(true), |to| col("time").lt(time_literal(to))))?
        .filter(col("next_time").is_null().or(is_past_window(col("next_time"))))?
        .select([
            col("day"),
            col("plan_tool").alias("tool"),
            nanos(col("time")).alias("time"),
            col("trace_id"),
            col("asks_user"),
            is_past_window(time_literal(newest)).alias("is_overdue"),
        ])?)
}
