//! Evaluates the gate while `serve` runs, keeps its history, and sends alerts.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use tokio::time::Instant;
use uptake_analytics::{current_alerts, evaluate_gate, release_alert};
use uptake_gates::GateRequest;
use uptake_query::{PlanSource, QueryEngine, Snapshot};
use uptake_schemas::{Plan, Timestamp};
use uptake_store::{Alert, GateRun, Project};

use crate::webhook;

/// The gate is evaluated once in this many pauses. Within a day, only the safety checks can change.
const GATE_EVERY: u32 = 60;
/// A project that gets no spans is looked at once in so many pauses.
const PAUSES_WHEN_IDLE: u32 = 5;

/// The background task that does this for one project.
pub struct Watch {
    pub project: Project,
    pub plan: PlanSource,
    pub webhook: Option<String>,
    pub pause: Duration,
    pub engine: QueryEngine,
    pub site_url: Option<String>,
}

impl Watch {
    pub async fn run(self) {
        let mut gate_due = Instant::now();
        loop {
            let is_due = Instant::now() >= gate_due;
            let mut alerts = Vec::new();
            match tokio::time::timeout(
                self.engine.limits().deadline(),
                self.look(is_due, &mut alerts),
            )
            .await
            {
                Ok(Ok(())) if is_due => gate_due = Instant::now() + self.pause * GATE_EVERY,
                Ok(Ok(())) => {}
                Ok(Err(error)) => {
                    tracing::warn!("could not evaluate the gate or the alerts: {error:#}")
                }
                Err(_) => tracing::warn!("evaluating the gate took too long"),
            }
            if let Some(url) = &self.webhook
                && let Err(error) = webhook::deliver(&self.project, url, alerts).await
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
    async fn look(&self, is_gate_due: bool, alerts: &mut Vec<Alert>) -> Result<()> {
        let plan = self.plan.load(&self.project).await?;
        let of_plan = match plan.clone() {
            Some(plan) => self.look_with(plan, is_gate_due, alerts).await,
            None => Ok(()),
        };
        // Judging a release takes no plan.
        if self.webhook.is_some() {
            let _turn = self.engine.turn(&self.project).await?;
            alerts.extend(release_alert(&self.snapshot(plan).await?, Timestamp::now()).await?);
        }
        of_plan
    }

    async fn snapshot(&self, plan: Option<Plan>) -> Result<Snapshot> {
        let mut snapshot = Snapshot::acknowledged(&self.engine, &self.project, plan).await?;
        snapshot.site_url = self.site_url.clone();
        Ok(snapshot)
    }

    /// Evaluates the gate if it is due, and adds the alerts that depend on the plan.
    async fn look_with(
        &self,
        plan: Plan,
        is_gate_due: bool,
        alerts: &mut Vec<Alert>,
    ) -> Result<()> {
        let now = Timestamp::now();
        let as_of = uptake_schemas::Calendar(plan.timezone).day_of(now);
        let metadata = self.project.metadata().await?;
        alerts.extend(last_change(&plan.server, &metadata.gate_history));
        let last = metadata.gate_history.last();
        let is_gate_due = is_gate_due
            || last.is_none_or(|it| it.date != as_of.to_string() || it.plan_hash != plan.hash);
        if !is_gate_due && self.webhook.is_none() {
            return Ok(());
        }

        let _turn = self.engine.turn(&self.project).await?;
        let snapshot = self.snapshot(Some(plan.clone())).await?;
        // A gate that cannot be evaluated must not silence the other alerts.
        let evaluate = async {
            if !is_gate_due {
                return Ok(());
            }
            let gate =
                evaluate_gate(&snapshot, &GateRequest { as_of, now, ..GateRequest::default() })
                    .await;
            let run =
                uptake_analytics::gate_run_of(&gate.inspect_err(|error| snapshot.suspect(error))?);
            if last != Some(&run) {
                self.project.store_gate_run(&run).await?;
                alerts.extend(last_change(
                    &plan.server,
                    &self.project.metadata().await?.gate_history,
                ));
            }
            Ok(())
        };
        let evaluated = evaluate.await;
        if self.webhook.is_some() {
            alerts.extend(
                current_alerts(&snapshot, &plan, now, &self.project.hash_key().await?).await?,
            );
        }
        evaluated
    }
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
    Some(Alert { key: format!("gate {index}"), text })
}
