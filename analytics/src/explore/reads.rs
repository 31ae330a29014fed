//! Resource reads and prompts, which are requests and not calls.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use uptake_query::{Dimension, QueryError, Selection};

use super::calls::of_any_tool;
use super::{ByPeriod, count_all, count_where};

/// The most resources, prompts or clients that are listed.
const MAX_ROWS: usize = 10_000;

/// The requests of one method for one resource or prompt, or from one client.
#[derive(Deserialize)]
pub struct Reads {
    pub method: String,
    pub name: Option<String>,
    pub requests: u64,
    pub errors: u64,
    pub users: Option<u64>,
    pub p95_ms: Option<f64>,
    pub last_seen: DateTime<Utc>,
}

#[derive(Default, Deserialize)]
pub struct ReadCounts {
    pub resource_reads: u64,
    pub prompts: u64,
    pub errors: u64,
}

fn counts() -> String {
    let [reads, prompts, errors] =
        ["method = 'resources/read'", "method = 'prompts/get'", "status <> 'ok'"].map(count_where);
    format!("{reads} AS resource_reads, {prompts} AS prompts, {errors} AS errors")
}

/// The requests by method and by a column, which is `target` or `client`, with the most first.
pub async fn reads_by(selection: &Selection<'_>, column: &str) -> Result<Vec<Reads>, QueryError> {
    let sql = format!(
        "SELECT method, {column} AS name, {} AS requests, {} AS errors, nullif(count_ids(user_ids), 0) AS users,
                percentiles(durations)[2] AS p95_ms, max(last_time) AS last_seen
         FROM selected GROUP BY 1, 2 ORDER BY requests DESC, 1, 2 LIMIT {MAX_ROWS}",
        count_all(),
        count_where("status <> 'ok'"),
    );
    selection.fetch(of_any_tool(selection)?.read_rollups(&[])?, &sql).await
}

pub async fn read_counts(selection: &Selection<'_>) -> Result<ReadCounts, QueryError> {
    selection
        .fetch_one(
            of_any_tool(selection)?.read_rollups(&[])?,
            &format!("SELECT {} FROM selected", counts()),
        )
        .await
}

pub async fn read_counts_by(
    selection: &Selection<'_>,
    period: Dimension,
) -> Result<Vec<ByPeriod<ReadCounts>>, QueryError> {
    let sql = format!("SELECT {} AS period, {} FROM selected GROUP BY 1", period.sql(), counts());
    selection.fetch(of_any_tool(selection)?.read_rollups(&[period])?, &sql).await
}
