//! The audit log of writes, and what stands out in it.

use chrono::{DateTime, Utc};
use datafusion::prelude::*;
use serde::Deserialize;
use uptake_query::expr::is_kept;
use uptake_query::{CallPredicate, PagedRows, QueryError, RowRange, Selection};
use uptake_schemas::CallKind;

use super::newest::newest_first;
use super::{count_all, count_where};

const LOG: &str = "
    SELECT time, plan_tool AS tool, arguments_hash, arguments, kept_arguments, status, coalesce(user_id, token_id, CASE WHEN erased THEN '[erased]' END) AS caller,
           token_id, request_id, client, session_id AS session, approval, dry_run, kind = 'in_process' AS in_process, trace_id
    FROM selected ORDER BY time DESC, span_id";

/// One write in the audit log.
#[derive(Clone, Deserialize, serde::Serialize, schemars::JsonSchema)]
pub struct AuditRow {
    pub time: DateTime<Utc>,
    pub tool: Option<String>,
    pub arguments_hash: Option<String>,
    /// The arguments' names and types, without their values.
    pub arguments: Option<String>,
    /// The values that the operator chose to keep, as a JSON object by path.
    pub kept_arguments: Option<String>,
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

impl AuditRow {
    /// The kept arguments for a person to read, as in `invoice_id = INV-42`.
    pub fn kept_in_words(&self) -> Option<String> {
        let kept: uptake_schemas::Attributes =
            serde_json::from_str(self.kept_arguments.as_ref()?).ok()?;
        Some(
            Vec::from_iter(kept.iter().map(|(path, value)| format!("{path} = {value}"))).join("; "),
        )
    }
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

/// The rollups of writes, with the column `is_unattributed`.
fn writes(selection: &Selection) -> Result<DataFrame, QueryError> {
    let calls = selection
        .call_rollups()?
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
    let test = ran.and(selection.matching(CallPredicate::Write)?);
    let rows = [selection.rows()?.filter(test.clone())?, selection.rollups()?.filter(test)?];
    newest_first(selection, rows, LOG, range).await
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
        "SELECT client, {writes} AS writes, max(last_time) AS last_seen,
                concat_ws(', ', CASE WHEN client IS NULL THEN 'client' END,
                          CASE WHEN bool_or(NOT (has_user OR has_token OR erased)) THEN 'caller' END,
                          CASE WHEN bool_or(NOT has_session) THEN 'session' END) AS lacks
         FROM selected WHERE is_unattributed GROUP BY client ORDER BY writes DESC, client",
        writes = count_all()
    );
    selection.fetch(writes(selection)?, &sql).await
}
