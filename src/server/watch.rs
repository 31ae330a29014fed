//! While `serve` runs: the gate's history, and the webhook.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Deserialize;
use tokio::time::Instant;
use uptake_analytics::{Alert, GateRequest, PlanSource, Snapshot, deadline};
use uptake_schemas::{ProjectId, Timestamp};
use uptake_store::{GateRun, Project};

use crate::config::Secret;

/// Within a day, only the safety checks can change.
const GATE_EVERY: u32 = 60;

/// The `[alerts]` table of the configuration file.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    every_seconds: std::num::NonZeroU16,
    /// A webhook's URL is a secret, and is never logged.
    webhooks: BTreeMap<ProjectId, Secret>,
}

impl Default for Alerts {
    fn default() -> Self {
        let every_seconds = std::num::NonZeroU16::new(60).expect("not zero");
        Self { every_seconds, webhooks: BTreeMap::new() }
    }
}

impl Alerts {
    pub fn pause(&self) -> Duration {
        Duration::from_secs(self.every_seconds.get().into())
    }

    /// The variable is for one project alone, so that no team gets another's alerts.
    pub fn webhooks(&self, home: &ProjectId) -> Result<BTreeMap<ProjectId, String>> {
        let of_home = Secret::of_variable("UPTAKE_WEBHOOK_URL")?.map(|url| Ok((home.clone(), url)));
        let listed = self.webhooks.iter().map(|(project, secret)| {
            Ok((
                project.clone(),
                secret.read().with_context(|| format!("alerts.webhooks.{project}"))?,
            ))
        });
        let webhooks: BTreeMap<_, String> =
            of_home.into_iter().chain(listed).collect::<Result<_>>()?;
        for (project, url) in &webhooks {
            ensure!(url::Url::parse(url).is_ok(), "the webhook of `{project}` is no URL");
        }
        Ok(webhooks)
    }
}

pub struct Watch {
    pub project: Project,
    pub plan: PlanSource,
    pub webhook: Option<String>,
    pub pause: Duration,
}

impl Watch {
    pub async fn run(self) {
        let Self { webhook, pause, .. } = &self;
        let mut gate_due = Instant::now();
        loop {
            let is_due = Instant::now() >= gate_due;
            match tokio::time::timeout(deadline(), self.look(is_due, webhook.as_deref())).await {
                Ok(Ok(())) if is_due => gate_due = Instant::now() + *pause * GATE_EVERY,
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::warn!("could not evaluate or alert: {error:#}"),
                Err(_) => tracing::warn!("evaluating the gate took too long"),
            }
            tokio::time::sleep(*pause).await;
        }
    }

    async fn look(&self, is_gate_due: bool, webhook: Option<&str>) -> Result<()> {
        let Some(plan) = self.plan.load(&self.project).await? else { return Ok(()) };
        let now = Timestamp::now();
        let as_of = uptake_analytics::Calendar(plan.timezone).day_of(now);
        let last = self.project.records().await?.gate_history.last().cloned();
        let is_gate_due = is_gate_due
            || last
                .as_ref()
                .is_none_or(|it| it.date != as_of.to_string() || it.plan_hash != plan.hash);
        if !is_gate_due && webhook.is_none() {
            return Ok(());
        }
        let snapshot = Snapshot::acknowledged(&self.project, Some(plan.clone())).await?;
        // A gate that cannot be evaluated must not silence the other alerts.
        let evaluated = async {
            let gate = snapshot.gate(&GateRequest { as_of, now, ..GateRequest::default() }).await?;
            let run = gate.as_run();
            if last.as_ref() != Some(&run) {
                self.project.store_gate_run(&run).await?;
            }
            Ok(())
        };
        let evaluated = if is_gate_due { evaluated.await } else { Ok(()) };

        let Some(webhook) = webhook else { return evaluated };
        let (records, key) = (self.project.records().await?, self.project.hash_key().await?);
        let alerts = last_change(&plan.server, &records.gate_history)
            .into_iter()
            .chain(snapshot.alerts(&plan, now, &key).await?);
        for alert in alerts.filter(|alert| !records.alerts.contains(&alert.key)) {
            post(webhook, &alert.text)
                .await
                .map_err(reqwest::Error::without_url)
                .context("the webhook")?;
            self.project.mark_alerted(&alert.key).await?;
        }
        evaluated
    }
}

fn last_change(server: &str, history: &[GateRun]) -> Option<Alert> {
    let differs = |pair: &[GateRun]| {
        (&pair[0].checks, &pair[0].recommendation) != (&pair[1].checks, &pair[1].recommendation)
    };
    let index = history.windows(2).rposition(differs)?;
    let (before, GateRun { stage, verdict, recommendation, checks, date, .. }) =
        (&history[index], &history[index + 1]);
    let changed = checks.iter().filter(|(id, verdict)| before.checks.get(*id) != Some(verdict));
    let changed = changed
        .map(|(id, verdict)| {
            format!(" {id}: {} → {verdict}.", before.checks.get(id).map_or("new", |it| it))
        })
        .join("");
    let text = format!(
        "{server}, stage {stage}, {date}: {verdict}, so {recommendation} (was {}).{changed}",
        before.verdict
    );
    Some(Alert { key: format!("gate {index}"), text })
}

async fn post(webhook: &str, text: &str) -> reqwest::Result<()> {
    // Slack reads these three as markup.
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let client = reqwest::Client::builder().timeout(Duration::from_secs(15));
    let client = if webhook.starts_with("https:") { client } else { client.tls_certs_only([]) };
    let post = client.build()?.post(webhook).header("content-type", "application/json");
    post.body(serde_json::json!({"text": text}).to_string())
        .send()
        .await?
        .error_for_status()
        .map(drop)
}
