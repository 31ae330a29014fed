//! Sessions, and what happened in one.
//!
//! A repeat is a call with the tool and the arguments of an earlier call in its session.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use uptake_query::{PagedRows, QueryError, RowRange, Selection};

use super::{count_all, count_where};

const TIMELINE: &str = r#"
    SELECT time, coalesce(plan_tool, method) AS step, status, error_message, duration_ms, downstream_ms,
           CASE kind WHEN 'interim' THEN 'asked for input' WHEN 'in_process' THEN 'run by a tool' END AS role,
           map_keys(dependencies) AS dependencies, trace_id,
           (CAST(time AS BIGINT) - CAST(min(time) OVER () AS BIGINT)) / 1e6 AS offset_ms,
           CASE WHEN kind = 'call' AND arguments_hash IS NOT NULL THEN
                row_number() OVER (PARTITION BY server, kind, plan_tool, arguments_hash ORDER BY time, span_id) > 1 END AS repeat
    FROM selected WHERE NOT set_aside ORDER BY time, span_id"#;

#[derive(Deserialize)]
pub struct SessionRow {
    pub session: String,
    /// The time of the first call.
    pub started: DateTime<Utc>,
    pub client: Option<String>,
    pub user: Option<String>,
    pub calls: u64,
    pub errors: u64,
    /// From the start of the first call to the end of the last.
    pub length_ms: f64,
    /// The number of repeats. It is unknown if no call has a hash of its arguments.
    pub repeats: Option<u64>,
}

/// One call or request in a session's timeline.
#[derive(Deserialize)]
pub struct Step {
    pub time: DateTime<Utc>,
    /// The tool, or else the request's method.
    pub step: Option<String>,
    pub status: String,
    pub error_message: Option<String>,
    pub duration_ms: Option<f64>,
    pub downstream_ms: Option<f64>,
    /// Why the step does not count as a call, if it does not.
    pub role: Option<String>,
    pub dependencies: Option<Vec<String>>,
    pub trace_id: String,
    /// The time since the session's first step.
    pub offset_ms: f64,
    pub repeat: Option<bool>,
}

/// SQL for the one value that a column has in a group, or `(several)`.
fn only_value(column: &str) -> String {
    format!("CASE WHEN min({column}) < max({column}) THEN '(several)' ELSE min({column}) END")
}

/// A query of [`SessionRow`]s, in no order.
fn sessions_sql() -> String {
    format!(
        r#"SELECT session_id AS session, min(time) AS started, {client} AS client, {user} AS "user",
                  {calls} AS calls, {errors} AS errors,
                  max(CAST(time AS BIGINT) - CAST(origin AS BIGINT) + coalesce(duration_ms, 0) * 1e6) / 1e6 AS length_ms,
                  CASE WHEN count(arguments_hash) > 0 THEN count(arguments_hash) - count(DISTINCT alike) END AS repeats
           FROM (SELECT *, min(time) OVER (PARTITION BY session_id) AS origin,
                        concat(server, ' ', plan_tool, ' ') || arguments_hash AS alike
                 FROM selected WHERE session_id IS NOT NULL)
           GROUP BY session_id"#,
        client = only_value("client"),
        user = only_value("user_id"),
        calls = count_all(),
        errors = count_where("status <> 'ok'"),
    )
}

/// The sessions, latest first.
pub async fn latest_sessions(
    selection: &Selection<'_>,
    range: RowRange,
) -> Result<PagedRows<SessionRow>, QueryError> {
    let sql = format!("SELECT * FROM ({}) ORDER BY started DESC, session", sessions_sql());
    selection.fetch_page(selection.calls()?, &sql, range).await
}

/// The sessions that have repeats, with the most repeats first.
pub async fn looping_sessions(
    selection: &Selection<'_>,
    range: RowRange,
) -> Result<PagedRows<SessionRow>, QueryError> {
    let order = "ORDER BY repeats DESC, started DESC, session";
    let sql = format!("SELECT * FROM ({}) WHERE repeats > 0 {order}", sessions_sql());
    selection.fetch_page(selection.calls()?, &sql, range).await
}

/// The calls and other requests, in order of time.
pub async fn timeline(
    selection: &Selection<'_>,
    range: RowRange,
) -> Result<PagedRows<Step>, QueryError> {
    selection.fetch_page(selection.rows.clone(), TIMELINE, range).await
}
