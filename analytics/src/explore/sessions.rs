//! Sessions, and what happened in one. A repeat is a call with the tool and the arguments of an
//! earlier one in its session.

use super::{PagedRows, RowRange, tallies};
use crate::{QueryError, Selection};

const TIMELINE: &str = r#"
    SELECT time, coalesce(plan_tool, method) AS step, status, error_type, error_message, duration_ms, downstream_ms,
           CASE kind WHEN 'interim' THEN 'asked for input' WHEN 'in_process' THEN 'run by a tool' END AS role,
           map_keys(dependencies) AS dependencies, trace_id,
           (CAST(time AS BIGINT) - CAST(min(time) OVER () AS BIGINT)) / 1e6 AS offset_ms,
           CASE WHEN kind = 'call' AND arguments_hash IS NOT NULL THEN
                row_number() OVER (PARTITION BY server, kind, plan_tool, arguments_hash ORDER BY time, span_id) > 1 END AS repeat
    FROM selected WHERE NOT set_aside ORDER BY time, span_id"#;

impl Selection<'_> {
    fn sessions_sql(rest: &str) -> String {
        let only = |column: &str| {
            format!(
                "CASE WHEN min({column}) < max({column}) THEN '(several)' ELSE min({column}) END"
            )
        };
        format!(
            r#"SELECT * FROM (
                   SELECT session_id AS session, min(time) AS started, {} AS client, {} AS "user", {},
                          max(CAST(time AS BIGINT) - CAST(origin AS BIGINT) + coalesce(duration_ms, 0) * 1e6) / 1e6 AS length_ms,
                          CASE WHEN count(arguments_hash) > 0 THEN count(arguments_hash) - count(DISTINCT alike) END AS repeats
                   FROM (SELECT *, min(time) OVER (PARTITION BY session_id) AS origin,
                                concat(server, ' ', plan_tool, ' ') || arguments_hash AS alike
                         FROM selected WHERE session_id IS NOT NULL)
                   GROUP BY session_id
               ) {rest}"#,
            only("client"),
            only("user_id"),
            tallies(&[("calls", "true"), ("errors", "status <> 'ok'")])
        )
    }

    /// The latest first.
    pub async fn sessions(&self, slice: RowRange) -> Result<PagedRows, QueryError> {
        self.part(self.calls()?, &Self::sessions_sql("ORDER BY started DESC, session"), slice).await
    }

    /// The one with the most repeats first.
    pub async fn looping_sessions(&self, slice: RowRange) -> Result<PagedRows, QueryError> {
        let sql =
            Self::sessions_sql("WHERE repeats > 0 ORDER BY repeats DESC, started DESC, session");
        self.part(self.calls()?, &sql, slice).await
    }

    /// Calls and other requests, in order.
    pub async fn timeline(&self, slice: RowRange) -> Result<PagedRows, QueryError> {
        self.part(self.rows.clone(), TIMELINE, slice).await
    }
}
