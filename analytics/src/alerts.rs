//! Finds what to alert on, other than a change of verdict: a silent server, a runaway caller or a failed
//! release.

use std::time::Duration;

use datafusion::prelude::*;
use serde::Deserialize;
use uptake_gates::Verdict;
use uptake_schemas::{DAY, Plan, Timestamp, plural};

use uptake_query::{Filter, QueryError, Selection, Snapshot, collect};
use uptake_store::Alert;

use crate::coverage::newest_request;
use crate::metrics::total_figures;
use crate::{ReleaseChoice, Releases};

const HOUR: Duration = Duration::from_hours(1);
const USUAL_CALLS: u64 = 20;

const WRITERS: &str = "
    SELECT coalesce(user_id, token_id) AS caller, CAST(round(sum(weight)) AS BIGINT) AS writes, max(trace_id) AS trace_id
    FROM selected
    WHERE is_write AND NOT dry_run AND coalesce(user_id, token_id) IS NOT NULL
    GROUP BY 1, stretch ORDER BY 2 DESC, 1 LIMIT 20";

#[derive(Deserialize)]
pub(crate) struct Writer {
    caller: String,
    pub writes: u64,
    trace_id: String,
}

/// The callers with the most writes in one clock hour.
pub(crate) async fn busiest_writers(selection: &Selection<'_>) -> Result<Vec<Writer>, QueryError> {
    writers_by(selection, date_trunc(lit("hour"), col("time"))).await
}

async fn writers_by(selection: &Selection<'_>, stretch: Expr) -> Result<Vec<Writer>, QueryError> {
    collect(selection.query(selection.calls()?.with_column("stretch", stretch)?, WRITERS).await?)
        .await
}

/// An alert if the newest version fails against its baseline, and has had a call in the last day.
pub async fn release_alert(
    snapshot: &Snapshot,
    now: Timestamp,
) -> Result<Option<Alert>, QueryError> {
    let releases = match Releases::of(snapshot, None, None, None).await {
        // It is not clear which server or environment to judge.
        Err(QueryError::InvalidRequest(_)) => return Ok(None),
        releases => releases?,
    };
    let newest = releases.versions().into_iter().next();
    let Some(newest) = newest.filter(|it| it.time.last > now - DAY) else { return Ok(None) };
    let server = releases.filter().server.clone().unwrap_or_default();
    let key = format!("release {server} {}", newest.version);
    if snapshot.metadata.alerts.contains(&key)
        || releases.judge(&ReleaseChoice::default()).await?.verdict != Verdict::Fail
    {
        return Ok(None);
    }
    let verdict = releases.compare(&ReleaseChoice::default()).await?;
    let example = verdict.examples.first().map(|it| format!(" Example: {}", it.link));
    let text = format!(
        "A release of {server} has failed. {}{}",
        verdict.summary,
        example.unwrap_or_default()
    );
    Ok(Some(Alert { key, text }))
}

pub async fn current_alerts(
    snapshot: &Snapshot,
    plan: &Plan,
    now: Timestamp,
    key: &[u8; 32],
) -> Result<Vec<Alert>, QueryError> {
    let server = &plan.server;
    let limits = &plan.thresholds;
    let mut alerts = Vec::new();
    let between =
        |from, to| snapshot.select(Filter { from: Some(from), to, ..Filter::of_plan(plan) });

    // A quiet night or weekend is normal, so the same hours a week before must have been busy.
    let quiet = HOUR * limits.silent_hours.into();
    let week = HOUR * 24 * 7;
    if !quiet.is_zero()
        && newest_request(&between(now - quiet, None)?).await?.is_none()
        && total_figures(&between(now - week - quiet, Some(now - week))?, &[]).await?.calls
            >= USUAL_CALLS
        && let Some(newest) = newest_request(&between(now - week - quiet, None)?).await?
    {
        let text = format!(
            "{server} has fallen silent: its last span was at {}.",
            newest.format("%F %R UTC")
        );
        alerts.push(Alert { key: format!("silent {server} {newest}"), text });
    }

    let dashboard_url = plan.dashboard_url.clone().or_else(|| snapshot.site_url.clone());
    let plan = Plan { dashboard_url, ..plan.clone() };
    let writers = writers_by(&between(now - HOUR, None)?, lit(0)).await?;
    for Writer { caller, writes, trace_id } in writers {
        if limits.runaway_writes > 0 && writes >= limits.runaway_writes.into() {
            let who = blake3::keyed_hash(key, caller.as_bytes()).to_hex();
            let text = format!(
                "One caller of {server} made {} in the last hour: {}",
                plural(writes, "write"),
                plan.link_to(&snapshot.project, &trace_id, snapshot.calendar.day_of(now))
            );
            alerts.push(Alert {
                key: format!("runaway {server} {} {}", &who[..16], snapshot.calendar.day_of(now)),
                text,
            });
        }
    }
    Ok(alerts)
}
