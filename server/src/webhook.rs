//! Posting alerts. One that the webhook does not take is stored, and tried again.

use std::time::Duration;

use chrono::{SubsecRound, TimeDelta, Utc};
use itertools::Itertools;
use reqwest::StatusCode;
use uptake_store::{Alert, AlertFailure, Project, StoreError};

use crate::message::Format;

const LONGEST_POST: Duration = Duration::from_secs(15);
/// A failure that goes on is written down no more often than this.
const NOTE_AGAIN_AFTER: TimeDelta = TimeDelta::hours(1);

/// Where one project's alerts go.
#[derive(Clone)]
pub struct Webhook {
    /// A secret, which is never logged.
    pub url: String,
    pub format: Format,
    pub gets_digest: bool,
}

/// Posts the alerts that still wait, and then those of `current` that are new.
pub async fn deliver(
    project: &Project,
    webhook: &Webhook,
    current: Vec<Alert>,
) -> Result<(), StoreError> {
    let metadata = project.metadata().await?;
    let all = metadata.undelivered_alerts.iter().cloned().chain(current);
    let new = all.filter(|alert| !metadata.alerts.contains(&alert.key));
    let due = new.unique_by(|alert| alert.key.clone()).collect_vec();

    let mut undelivered = Vec::new();
    let mut fault = None;
    let mut is_reachable = true;
    for alert in due {
        if is_reachable {
            match post(&webhook.url, webhook.format.body(project.id(), &alert)).await {
                Ok(status) if status.is_success() => {
                    project.mark_alerted(&alert.key).await?;
                    continue;
                }
                Ok(status) => fault = Some(explain(status)),
                Err(error) => {
                    let error = anyhow::Error::from(error.without_url());
                    fault = Some(format!("the webhook cannot be reached: {}", error.root_cause()));
                    is_reachable = false;
                }
            }
        }
        undelivered.push(alert);
    }

    let Some(reason) = fault else { return Ok(()) };
    tracing::warn!(reason, waiting = undelivered.len(), "an alert was not delivered");
    let failure = AlertFailure { time: Utc::now().trunc_subsecs(0), reason };
    let is_noted = |last: &AlertFailure| {
        last.reason == failure.reason && failure.time - last.time < NOTE_AGAIN_AFTER
    };
    if undelivered != metadata.undelivered_alerts
        || !metadata.last_alert_failure.as_ref().is_some_and(is_noted)
    {
        project.store_alert_failure(&failure, &undelivered).await?;
    }
    Ok(())
}

fn explain(status: StatusCode) -> String {
    match status.is_redirection() {
        true => {
            format!("the webhook answered {status}, a redirect, so its URL is probably mistyped")
        }
        false => format!("the webhook answered {status}"),
    }
}

/// Posts one message. It follows no redirect, because Slack answers a mistyped URL with a redirect
/// to a page that gives 200.
async fn post(url: &str, body: serde_json::Value) -> reqwest::Result<StatusCode> {
    let client = reqwest::Client::builder()
        .timeout(LONGEST_POST)
        .redirect(reqwest::redirect::Policy::none());
    let client = if url.starts_with("https:") { client } else { client.tls_certs_only([]) };
    let post = client.build()?.post(url).header("content-type", "application/json");
    Ok(post.body(body.to_string()).send().await?.status())
}
