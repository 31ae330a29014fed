//! The audit log, and what stands out in it.

use std::time::Duration;

use datafusion::prelude::*;
use uptake_schemas::{CallKind, Interval};

use super::{PagedRows, Record, RowRange, tallies, tally};
use crate::snapshot::is_kept;
use crate::{CallPredicate, QueryError, Selection};

const LOG: &str = "
    SELECT time, plan_tool AS tool, arguments_hash, arguments, status, coalesce(user_id, token_id, CASE WHEN erased THEN '[erased]' END) AS caller,
           token_id, request_id, client, session_id AS session, approval, dry_run, kind = 'in_process' AS in_process, trace_id
    FROM selected ORDER BY time DESC, span_id";

const COUNTS: [(&str, &str); 7] = [
    ("writes", "true"),
    ("dry_runs", "dry_run"),
    ("approved", "approval = 'approved'"),
    ("declined", "approval = 'declined'"),
    ("timed_out", "approval = 'timeout'"),
    ("approval_failed", "approval = 'error'"),
    ("unattributed", "is_unattributed"),
];

impl Selection<'_> {
    fn writes(&self) -> Result<DataFrame, QueryError> {
        let calls = self
            .calls()?
            .with_column("is_unattributed", self.matching(CallPredicate::Unattributed)?)?;
        Ok(calls.filter(self.matching(CallPredicate::Write)?)?)
    }

    /// The newest first, with the writes that other tools ran.
    pub async fn audit_log(&self, slice: RowRange) -> Result<PagedRows, QueryError> {
        let ran = is_kept(CallKind::Call).or(is_kept(CallKind::InProcess));
        self.part(
            self.rows.clone().filter(ran.and(self.matching(CallPredicate::Write)?))?,
            LOG,
            slice,
        )
        .await
    }

    pub async fn write_counts(&self) -> Result<Record, QueryError> {
        let sql = format!("SELECT {} FROM selected", tallies(&COUNTS));
        Ok(self.records(self.writes()?, &sql).await?.pop().unwrap_or_default())
    }

    pub async fn write_counts_by_tool(&self) -> Result<Vec<Record>, QueryError> {
        let sql = format!(
            "SELECT plan_tool AS tool, tier, {} FROM selected GROUP BY 1, 2 ORDER BY writes DESC, 1, 2",
            tallies(&COUNTS)
        );
        self.records(self.writes()?, &sql).await
    }

    pub async fn unattributed_writes(&self) -> Result<Vec<Record>, QueryError> {
        let sql = format!(
            "SELECT client, {} AS writes, max(time) AS last_seen,
                    concat_ws(', ', CASE WHEN client IS NULL THEN 'client' END,
                              CASE WHEN bool_or(coalesce(user_id, token_id) IS NULL AND NOT erased) THEN 'caller' END,
                              CASE WHEN bool_or(session_id IS NULL) THEN 'session' END) AS lacks
             FROM selected WHERE is_unattributed GROUP BY client ORDER BY writes DESC, client",
            tally("true")
        );
        self.records(self.writes()?, &sql).await
    }

    /// The most writes that one caller made in 60 minutes, dry runs aside. `from` and `to` hold them.
    /// They start in the range, and may end after it.
    pub async fn busiest_hours(
        &self,
        runaway: u32,
        slice: RowRange,
    ) -> Result<PagedRows, QueryError> {
        let end = self.filter.to.unwrap_or(Interval::ALL.last);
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
        let reach =
            self.during(self.filter.from, self.filter.to.map(|to| to + Duration::from_hours(1)))?;
        self.part(reach.writes()?, &sql, slice).await
    }
}
