//! Judges the gate and the newest release while `serve` runs, keeps their verdicts, and sends alerts.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use chrono::Days;
use itertools::Itertools;
use tokio::time::Instant;
use uptake_analytics::{
    DigestRequest, FindingsScope, Request, evaluate_gate, find, finding_alerts, gate_run_of,
    judge_newest_release, threshold_alerts,
};
use uptake_dashboards::{digest_as_alert, digest_key};
use uptake_gates::GateRequest;
use uptake_query::{PlanSource, QueryEngine, Snapshot};
use uptake_schemas::{Calendar, Plan, Timestamp};
use uptake_store::{Alert, GateRun, Project};

use crate::webhook::{self, Webhook};

/// The gate is evaluated once in this many pauses. Within a day, only the safety checks can change.
const GATE_EVERY: u32 = 60;
/// With no webhook, only `/metrics` shows the verdict on a release, so it is judged this seldom.
const RELEASE_EVERY: u32 = 5;
/// A project that gets no spans is looked at once in so many pauses.
const PAUSES_WHEN_IDLE: u32 = 5;
/// How long after the end of a week its digest waits for late spans.
const DIGEST_DELAY: Duration = Duration::from_hours(1);

/// The background task that does this for one project.
pub struct Watch {
    pub project: Project,
    pub plan: PlanSource,
    pub webhook: Option<Webhook>,
    pub pause: Duration,
    pub engine: QueryEngine,
    pub site_url: Option<String>,
}

/// When the work that is not done at every look is next due.
struct Due {
    gate: Instant,
    release: Instant,
}

/// One that fails must not silence the others.
fn warn_if_failed(part: &str, result: Result<()>) {
    if let Err(error) = result {
        tracing::warn!("could not evaluate {part}: {error:#}");
    }
}

impl Watch {
    pub async fn run(self) {
        let mut due = Due { gate: Instant::now(), release: Instant::now() };
        loop {
            let mut alerts = Vec::new();
            match tokio::time::timeout(
                self.engine.limits().deadline(),
                self.look(&mut due, &mut alerts),
            )
            .await
            {
                Ok(result) => warn_if_failed("the gate or the alerts", result),
                Err(_) => tracing::warn!("evaluating the gate and the alerts took too long"),
            }
            if let Some(webhook) = &self.webhook
                && let Err(error) = webhook::deliver(&self.project, webhook, alerts).await
            {
                tracing::warn!(%error, "cannot keep track of the alerts");
            }
            self.rest().await;
        }
    }

    async fn rest(&self) {
        for _ in 0..PAUSES_WHEN_IDLE {
            tokio::time::sleep(self.pause).await;
            if !self.project.meters.is_idle.load(Relaxed) {
                return;
            }
        }
    }

    /// Adds the alerts that hold now. It adds as many as it can, even if it then fails.
    async fn look(&self, due: &mut Due, alerts: &mut Vec<Alert>) -> Result<()> {
        let (plan, metadata) =
            (self.plan.load(&self.project).await?, self.project.metadata().await?);
        alerts.extend(plan.as_ref().and_then(|plan| self.gate_alert(plan, &metadata.gate_history)));
        let is_outdated = |plan: &&Plan| {
            let today = Calendar(plan.timezone).day_of(Timestamp::now()).to_string();
            due.gate <= Instant::now()
                || metadata
                    .gate_history
                    .last()
                    .is_none_or(|it| it.date != today || it.plan_hash != plan.hash)
        };
        let gate_plan = plan.as_ref().filter(is_outdated).cloned();
        let is_release_due = self.webhook.is_some() || due.release <= Instant::now();
        if gate_plan.is_none() && !is_release_due {
            return Ok(());
        }

        let _turn = self.engine.turn(&self.project).await?;
        let mut snapshot = Snapshot::acknowledged(&self.engine, &self.project, plan).await?;
        snapshot.site_url = self.site_url.clone();
        if self.webhook.is_some() {
            warn_if_failed("the findings", Box::pin(self.add_findings(&snapshot, alerts)).await);
        }
        if let Some(plan) = gate_plan {
            let judged = Box::pin(self.judge_gate(&snapshot, &plan, alerts)).await;
            warn_if_failed(
                "the gate",
                judged.map(|()| due.gate = Instant::now() + self.pause * GATE_EVERY),
            );
        }
        if is_release_due {
            due.release = Instant::now() + self.pause * RELEASE_EVERY;
            warn_if_failed("the release", Box::pin(self.judge_release(&snapshot, alerts)).await);
        }
        if self.webhook.as_ref().is_some_and(|it| it.gets_digest) {
            warn_if_failed("the digest", add_digests(&snapshot, alerts).await);
        }
        Ok(())
    }

    async fn add_findings(&self, snapshot: &Snapshot, alerts: &mut Vec<Alert>) -> Result<()> {
        let (now, secret) = (Timestamp::now(), self.project.hash_key().await?);
        let found = find(snapshot, &FindingsScope::at(now))
            .await
            .inspect_err(|error| snapshot.suspect(error));
        let findings = found.as_ref().map_or(&[][..], |found| &found.findings);
        alerts.extend(finding_alerts(
            findings,
            &snapshot.metadata,
            &secret,
            snapshot.calendar,
            now,
        ));
        if let Some(plan) = &snapshot.plan {
            alerts.extend(threshold_alerts(snapshot, plan, findings, now, &secret).await?);
        }
        Ok(found.map(drop)?)
    }

    async fn judge_gate(
        &self,
        snapshot: &Snapshot,
        plan: &Plan,
        alerts: &mut Vec<Alert>,
    ) -> Result<()> {
        let now = Timestamp::now();
        let request =
            GateRequest { as_of: snapshot.calendar.day_of(now), now, ..GateRequest::default() };
        let run = gate_run_of(
            &evaluate_gate(snapshot, &request)
                .await
                .inspect_err(|error| snapshot.suspect(error))?,
        );
        if snapshot.metadata.gate_history.last() != Some(&run) {
            self.project.store_gate_run(&run).await?;
            alerts.extend(self.gate_alert(plan, &self.project.metadata().await?.gate_history));
        }
        Ok(())
    }

    /// The alert for the latest change in the gate's history.
    fn gate_alert(&self, plan: &Plan, history: &[GateRun]) -> Option<Alert> {
        let plan = Plan {
            dashboard_url: plan.dashboard_url.clone().or(self.site_url.clone()),
            ..plan.clone()
        };
        let link = Some(format!("{}/readiness", plan.pages_of(self.project.id())));
        last_change(&plan.server, history).map(|alert| Alert { link, ..alert })
    }

    async fn judge_release(&self, snapshot: &Snapshot, alerts: &mut Vec<Alert>) -> Result<()> {
        let Some((run, alert)) = judge_newest_release(snapshot, Timestamp::now()).await? else {
            return Ok(());
        };
        alerts.extend(alert);
        Ok(self.project.store_release_run(&run).await?)
    }
}

/// Adds the last whole week's digest of each server, unless it has been sent or the server had no call yet.
async fn add_digests(snapshot: &Snapshot, alerts: &mut Vec<Alert>) -> Result<()> {
    let (calendar, metadata) = (snapshot.calendar, &snapshot.metadata);
    let this_week = Calendar::monday_of(calendar.day_of(Timestamp::now() - DIGEST_DELAY));
    let week = this_week - Days::new(7);
    for server in
        snapshot.plan.as_ref().map_or_else(|| snapshot.servers(), |plan| vec![plan.server.clone()])
    {
        let key = digest_key(week, &server);
        let is_told = metadata.alerts.contains(&key)
            || metadata.undelivered_alerts.iter().any(|it| it.key == key);
        if !is_told && snapshot.extent(Some(&server), calendar.start_of(this_week)).is_some() {
            let request = DigestRequest {
                week: Some(uptake_schemas::Date(week)),
                server: Some(server),
                environment: None,
            };
            alerts.push(digest_as_alert(&request.answer(snapshot).await?));
        }
    }
    Ok(())
}

fn last_change(server: &str, history: &[GateRun]) -> Option<Alert> {
    let differs = |pair: &[GateRun]| {
        (&pair[0].checks, &pair[0].recommendation) != (&pair[1].checks, &pair[1].recommendation)
    };
    let index = history.windows(2).rposition(differs)?;
    let before = &history[index];
    let GateRun { stage, verdict, recommendation, checks, date, .. } = &history[index + 1];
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
    Some(Alert {
        key: format!("gate {index}"),
        text,
        title: format!("The gate of {server} has changed"),
        ..Alert::default()
    })
}
