//! The audit log of writes, and what stands out in it.

use std::time::Duration;

use chrono::{DateTime, Utc};
use datafusion::prelude::*;
use serde::Deserialize;
use uptake_query::expr::is_kept;
use uptake_query::{CallPredicate, PagedRows, QueryError, RowRange, Selection};
use uptake_schemas::{CallKind, Interval};

use super::{count_all, count_where};

const LOG: &str = "
    SELECT time, plan_tool AS tool, arguments_hash, arguments, status, coalesce(user_id, token_id, CASE WHEN erased THEN '[erased]' END) AS caller,
           token_id, request_id, client, session_id AS session, approval, dry_run, kind = 'in_process' AS in_process, trace_id
    FROM selected ORDER BY time DESC, span_id";

/// One write in the audit log.
#[derive(Deserialize)]
pub struct AuditRow {
    pub time: DateTime<Utc>,
    pub tool: Option<String>,
    pub arguments_hash: Option<String>,
    /// The arguments' names and types, without their values.
    pub arguments: Option<String>,
    pub status: String,
    /// The user, or else the token.
    pub caller: Option<String>,
    pub token_id: Option<String>,
    pub request_id: Option<String>,
    pub client: Option<String>,
    pub session: Option<String>,
    pub approval: Option<String>,
    pub dry_run: bool,
    /// Another tool ran it, and not a client.
    pub in_process: bool,
    pub trace_id: String,
}

/// Numbers of writes. The four that count answers to a request for approval can be unknown.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WriteCounts {
    /// The tool, in a row that is for one tool.
    pub tool: Option<String>,
    pub tier: Option<String>,
    pub writes: u64,
    pub dry_runs: u64,
    pub approved: Option<u64>,
    pub declined: Option<u64>,
    pub timed_out: Option<u64>,
    pub approval_failed: Option<u64>,
    pub unattributed: u64,
}

impl WriteCounts {
    /// Whether any write carries an answer to a request for approval.
    pub fn has_approvals(&self) -> bool {
        [self.approved, self.declined, self.timed_out, self.approval_failed]
            .iter()
            .any(|&count| count > Some(0))
    }

    /// Makes the counts of approvals unknown, for a server that does not report them.
    pub fn forget_approvals(&mut self) {
        self.approved = None;
        self.declined = None;
        self.timed_out = None;
        self.approval_failed = None;
    }
}

/// One client product's writes that do not say who made them.
#[derive(Deserialize)]
pub struct Unattributed {
    pub client: Option<String>,
    pub writes: u64,
    pub last_seen: DateTime<Utc>,
    /// The fields that are missing, as a list in words.
    pub lacks: String,
}

/// The 60 minutes in which one caller made the most writes.
#[derive(Deserialize)]
pub struct BusiestHour {
    pub caller: String,
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub writes: u64,
    /// The writes reach the plan's `runaway_writes`.
    pub runaway: bool,
}

/// The writes, with the column `is_unattributed`.
fn writes(selection: &Selection) -> Result<DataFrame, QueryError> {
    let calls = selection
        .calls()?
        .with_column("is_unattributed", selection.matching(CallPredicate::Unattributed)?)?;
    Ok(calls.filter(selection.matching(CallPredicate::Write)?)?)
}

/// The select list for the counts of [`WriteCounts`].
fn counts_sql() -> String {
    format!(
        "{writes} AS writes, {dry_runs} AS dry_runs, {approved} AS approved, {declined} AS declined,
         {timed_out} AS timed_out, {failed} AS approval_failed, {unattributed} AS unattributed",
        writes = count_all(),
        dry_runs = count_where("dry_run"),
        approved = count_where("approval = 'approved'"),
        declined = count_where("approval = 'declined'"),
        timed_out = count_where("approval = 'timeout'"),
        failed = count_where("approval = 'error'"),
        unattributed = count_where("is_unattributed"),
    )
}

/// Every write, newest first, including those that other tools ran.
pub async fn audit_log(
    selection: &Selection<'_>,
    range: RowRange,
) -> Result<PagedRows<AuditRow>, QueryError> {
    let ran = is_kept(CallKind::Call).or(is_kept(CallKind::InProcess));
    let rows = selection.rows.clone().filter(ran.and(selection.matching(CallPredicate::Write)?))?;
    selection.fetch_page(rows, LOG, range).await
}

pub async fn write_counts(selection: &Selection<'_>) -> Result<WriteCounts, QueryError> {
    selection.fetch_one(writes(selection)?, &format!("SELECT {} FROM selected", counts_sql())).await
}

pub async fn write_counts_by_tool(
    selection: &Selection<'_>,
) -> Result<Vec<WriteCounts>, QueryError> {
    let sql = format!(
        "SELECT plan_tool AS tool, tier, {} FROM selected GROUP BY 1, 2 ORDER BY writes DESC, 1, 2",
        counts_sql()
    );
    selection.fetch(writes(selection)?, &sql).await
}

pub async fn unattributed_writes(
    selection: &Selection<'_>,
) -> Result<Vec<Unattributed>, QueryError> {
    let sql = format!(
        "SELECT client, {writes} AS writes, max(time) AS last_seen,
                concat_ws(', ', CASE WHEN client IS NULL THEN 'client' END,
                          CASE WHEN bool_or(coalesce(user_id, token_id) IS NULL AND NOT erased) THEN 'caller' END,
                          CASE WHEN bool_or(session_id IS NULL) THEN 'session' END) AS lacks
         FROM selected WHERE is_unattributed GROUP BY client ORDER BY writes DESC, client",
        writes = count_all()
    );
    selection.fetch(writes(selection)?, &sql).await
}

/// Each caller's busiest hour, without dry runs. The hour starts in the range, and may end after it.
pub async fn busiest_hours(
    selection: &Selection<'_>,
    runaway: u32,
    range: RowRange,
) -> Result<PagedRows<BusiestHour>, QueryError> {
    let filter = &selection.filter;
    let end = filter.to.unwrap_or(Interval::ALL.last);
    let sql = format!(
        r#"WITH hours AS (
               SELECT caller, time, sum(weight) OVER (PARTITION BY caller ORDER BY nanos
                                                      RANGE BETWEEN CURRENT ROW AND 3599999999999 FOLLOWING) AS writes
               FROM (SELECT coalesce(user_id, token_id) AS caller, time, CAST(time AS BIGINT) AS nanos, weight
                     FROM selected WHERE NOT dry_run AND coalesce(user_id, token_id) IS NOT NULL))
           SELECT caller, time AS "from", time + INTERVAL '1 hour' AS "to", CAST(round(writes) AS BIGINT) AS writes,
                  {runaway} > 0 AND round(writes) >= {runaway} AS runaway
           FROM (SELECT *, row_number() OVER (PARTITION BY caller ORDER BY writes DESC, time) AS place
                 FROM hours WHERE CAST(time AS BIGINT) < {})
           WHERE place = 1 ORDER BY 4 DESC, 1"#,
        end.0
    );
    let with_next_hour =
        selection.during(filter.from, filter.to.map(|to| to + Duration::from_hours(1)))?;
    selection.fetch_page(writes(&with_next_hour)?, &sql, range).await
}
