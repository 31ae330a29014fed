//! What to alert on, other than a change of the gate: findings, a failed release, and the plan's thresholds.

mod findings;

use std::time::Duration;

use datafusion::prelude::*;
use serde::Deserialize;
use uptake_gates::Verdict;
use uptake_schemas::{DAY, Plan, Timestamp, plural};

use uptake_findings::{Finding, FindingKind};
use uptake_query::{Filter, QueryError, Selection, Snapshot, collect};
use uptake_store::{Alert, ReleaseRun};

use crate::coverage::newest_request;
use crate::findings::FALLEN_SILENT;
use crate::metrics::total_figures;
use crate::{ReleaseChoice, Releases};

pub use findings::finding_alerts;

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

/// The verdict on the newest version, if that has had a call in the last day, and an alert if it fails.
pub async fn judge_newest_release(
    snapshot: &Snapshot,
    now: Timestamp,
) -> Result<Option<(ReleaseRun, Option<Alert>)>, QueryError> {
    let releases = match Releases::of(snapshot, None, None, None).await {
        // It is not clear which server or environment to judge.
        Err(QueryError::InvalidRequest(_)) => return Ok(None),
        releases => releases?,
    };
    let [newest, _, ..] = &releases.versions()[..] else { return Ok(None) };
    let server = releases.filter().server.clone().unwrap_or_default();
    let key = format!("release {server} {}", newest.version);
    if newest.time.last <= now - DAY || snapshot.metadata.alerts.contains(&key) {
        return Ok(None);
    }
    let release = releases.compare(&ReleaseChoice::default()).await?;
    let alert = (release.verdict == Verdict::Fail).then(|| Alert {
        key,
        text: format!("A release of {server} has failed. {}", release.summary),
        title: format!("Release {} of {server} has failed", newest.version),
        link: release.examples.first().map(|it| it.link.clone()),
        ..Alert::default()
    });
    Ok(Some((
        ReleaseRun {
            server,
            version: newest.version.clone(),
            verdict: release.verdict.to_string(),
        },
        alert,
    )))
}

/// The alerts of the plan's `silent_hours` and `runaway_writes`, less those that one of `findings` tells of.
pub async fn threshold_alerts(
    snapshot: &Snapshot,
    plan: &Plan,
    findings: &[Finding],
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
        && !findings
            .iter()
            .any(|it| it.kind == FindingKind::Telemetry && it.summary.contains(FALLEN_SILENT))
        && newest_request(&between(now - quiet, None)?).await?.is_none()
        && total_figures(&between(now - week - quiet, Some(now - week))?, &[]).await?.calls
            >= USUAL_CALLS
        && let Some(newest) = newest_request(&between(now - week - quiet, None)?).await?
    {
        let text = format!(
            "{server} {FALLEN_SILENT}: its last span was at {}.",
            newest.format("%F %R UTC")
        );
        alerts.push(Alert {
            key: format!("silent {server} {newest}"),
            text,
            title: format!("{server} is silent"),
            ..Alert::default()
        });
    }

    let dashboard_url = plan.dashboard_url.clone().or_else(|| snapshot.site_url.clone());
    let plan = Plan { dashboard_url, ..plan.clone() };
    let writers = writers_by(&between(now - HOUR, None)?, lit(0)).await?;
    for Writer { caller, writes, trace_id } in writers {
        let is_found = |it: &Finding| {
            it.kind == FindingKind::Runaway
                && it.slice.user.as_ref().is_none_or(|user| *user == caller)
        };
        if limits.runaway_writes > 0
            && !findings.iter().any(is_found)
            && writes >= limits.runaway_writes.into()
        {
            let who = blake3::keyed_hash(key, caller.as_bytes()).to_hex();
            let text = format!(
                "One caller of {server} made {} in the last hour.",
                plural(writes, "write")
            );
            alerts.push(Alert {
                key: format!("runaway {server} {} {}", &who[..16], snapshot.calendar.day_of(now)),
                text,
                title: format!("Many writes by one caller of {server}"),
                link: Some(plan.link_to(
                    &snapshot.project,
                    &trace_id,
                    snapshot.calendar.day_of(now),
                )),
                ..Alert::default()
            });
        }
    }
    Ok(alerts)
}
