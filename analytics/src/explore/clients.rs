//! How far clients get, and which of them can show an app.

use datafusion::prelude::*;

use super::calls::{CONNECTING, LISTING, is_request};
use super::{Record, tallies, tally};
use crate::{CallPredicate, QueryError, Selection};

impl Selection<'_> {
    /// For each product: its connections, and the sessions that listed the tools and that called one.
    /// Sessions are unknown where a step's requests name none, or are sampled.
    pub async fn funnel(&self) -> Result<Vec<Record>, QueryError> {
        let step = |rows: DataFrame, name: &str| {
            let columns =
                ["client", "audience", "weight", "call_weight", "one_session", "session_ids"]
                    .map(col);
            rows.select(Vec::from_iter(columns.into_iter().chain([lit(name).alias("step")])))
        };
        let requests = self.of_any_tool()?.rollups()?;
        let steps = (step(requests.clone().filter(is_request(&CONNECTING))?, "connect")?)
            .union(step(requests.filter(is_request(&LISTING))?, "list")?)?
            .union(step(self.call_rollups()?, "call")?)?;
        let sessions = |step: &str| {
            format!(
                "CASE WHEN count(*) FILTER (WHERE step = '{step}') = 0 THEN 0
                      WHEN max(call_weight) > 1 THEN NULL
                      ELSE nullif(count_ids(one_session, session_ids) FILTER (WHERE step = '{step}'), 0) END"
            )
        };
        let sql = format!(
            "SELECT client, audience, {}, {} AS listed, {} AS called
             FROM selected GROUP BY client, audience ORDER BY connections DESC, calls DESC, client, audience",
            tallies(&[("connections", "step = 'connect'"), ("listings", "step = 'list'"), ("calls", "step = 'call'")]),
            sessions("list"),
            sessions("call"),
        );
        self.records(steps, &sql).await
    }

    /// For each product, its calls of the tools that have an app.
    pub async fn apps(&self) -> Result<Vec<Record>, QueryError> {
        let calls =
            (self.call_rollups()?.with_column("is_app", self.matching(CallPredicate::App)?)?)
                .with_column("is_from_view", self.matching(CallPredicate::FromView)?)?;
        let sql = format!(
            "SELECT client, {} FROM selected WHERE is_app OR is_from_view GROUP BY client ORDER BY {} DESC, client",
            tallies(&[
                ("with_ui", "is_app AND client_ui = 'true'"),
                ("finished_with_ui", "is_app AND client_ui = 'true' AND status = 'ok'"),
                ("text_only", "is_app AND client_ui = 'false'"),
                ("unknown", "is_app AND coalesce(client_ui, '') NOT IN ('true', 'false')"),
                ("from_view", "is_from_view"),
            ]),
            tally("true")
        );
        self.records(calls, &sql).await
    }
}
