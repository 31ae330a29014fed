//! What is worth a message now, beside a change of verdict.

use std::time::Duration;

use datafusion::prelude::*;
use serde::Deserialize;
use uptake_schemas::{Plan, Timestamp, plural};

use uptake_store::Alert;

use crate::sql::collect;
use crate::{Filter, QueryError, Selection, Snapshot};

const HOUR: Duration = Duration::from_hours(1);
const USUAL_CALLS: u64 = 20;

const WRITERS: &str = "
    SELECT coalesce(user_id, token_id) AS caller, CAST(round(sum(weight)) AS BIGINT) AS writes, max(trace_id) AS trace_id
    FROM selected
    WHERE tier NOT IN ('read_only', 'unclassified') AND NOT dry_run AND coalesce(user_id, token_id) IS NOT NULL
    GROUP BY 1, stretch ORDER BY 2 DESC, 1 LIMIT 20";

#[derive(Deserialize)]
pub(crate) struct Writer {
    caller: String,
    pub writes: u64,
    trace_id: String,
}

impl Selection<'_> {
    /// By clock hour.
    pub(crate) async fn busiest_writers(&self) -> Result<Vec<Writer>, QueryError> {
        self.writers(date_trunc(lit("hour"), col("time"))).await
    }

    async fn writers(&self, stretch: Expr) -> Result<Vec<Writer>, QueryError> {
        collect(self.query(self.calls()?.with_column("stretch", stretch)?, WRITERS).await?).await
    }
}

impl Snapshot {
    pub async fn alerts(
        &self,
        plan: &Plan,
        now: Timestamp,
        key: &[u8; 32],
    ) -> Result<Vec<Alert>, QueryError> {
        let (server, limits, mut alerts) = (&plan.server, &plan.thresholds, Vec::new());
        let between =
            |from, to| self.select(Filter { from: Some(from), to, ..Filter::of_plan(plan) });

        // A night or a weekend is no silence, so the same hours a week before must have been busy.
        let (quiet, week) = (HOUR * limits.silent_hours.into(), HOUR * 24 * 7);
        if !quiet.is_zero()
            && between(now - quiet, None)?.newest().await?.is_none()
            && between(now - week - quiet, Some(now - week))?.showing(&[]).totals().await?.calls
                >= USUAL_CALLS
            && let Some(newest) = between(now - week - quiet, None)?.newest().await?
        {
            let text = format!(
                "{server} has fallen silent: its last span was at {}.",
                newest.format("%F %R UTC")
            );
            alerts.push(Alert { key: format!("silent {server} {newest}"), text });
        }

        let dashboard_url = plan.dashboard_url.clone().or_else(|| self.site_url.clone());
        let plan = Plan { dashboard_url, ..plan.clone() };
        let writers = between(now - HOUR, None)?.writers(lit(0)).await?;
        for Writer { caller, writes, trace_id } in writers {
            if limits.runaway_writes > 0 && writes >= limits.runaway_writes.into() {
                let who = blake3::keyed_hash(key, caller.as_bytes()).to_hex();
                let text = format!(
                    "One caller of {server} made {} in the last hour: {}",
                    plural(writes, "write"),
                    plan.link_to(&self.project, &trace_id)
                );
                alerts.push(Alert {
                    key: format!("runaway {server} {} {}", &who[..16], self.calendar.day_of(now)),
                    text,
                });
            }
        }
        Ok(alerts)
    }
}
