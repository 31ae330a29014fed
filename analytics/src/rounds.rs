//! Finds the rounds that asked the user for input and got no answer.

use arrow::datatypes::DataType;
use datafusion::prelude::*;
use uptake_query::expr::time_literal;
use uptake_query::{Filter, QueryError, Selection};
use uptake_refine::JOIN_WINDOW;

/// The selection's interim rounds that no round of the same server, tool and caller followed within
/// [`JOIN_WINDOW`].
///
/// The columns are `day`, `tool`, `time` in nanoseconds, `trace_id`, `asks_user` and `is_overdue`. A
/// round is overdue once any selected call is past its window. Until then, its answer may still come.
pub(crate) async fn unanswered_rounds(selection: &Selection<'_>) -> Result<DataFrame, QueryError> {
    let Filter { from, to, .. } = selection.filter;
    let with_late_answers = selection.during(from, to.map(|to| to + JOIN_WINDOW))?;
    let nanos = |column| cast(col(column), DataType::Int64);
    let is_past_window =
        |column| (nanos(column) - nanos("time")).gt(lit(JOIN_WINDOW.as_nanos() as i64));
    let rounds = selection.query(with_late_answers.rows, include_str!("rounds.sql")).await?;
    Ok(rounds
        .filter(to.map_or(lit(true), |to| col("time").lt(time_literal(to))))?
        .filter(col("next_time").is_null().or(is_past_window("next_time")))?
        .select([
            col("day"),
            col("plan_tool").alias("tool"),
            nanos("time").alias("time"),
            col("trace_id"),
            col("asks_user"),
            is_past_window("newest_time").alias("is_overdue"),
        ])?)
}
