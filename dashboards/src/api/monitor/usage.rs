//! The calls, their latency and the verdicts of each project.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use strum::VariantArray;
use tokio::time::{Instant, timeout_at};
use uptake_analytics::call_counters;
use uptake_query::{QueryError, Snapshot};
use uptake_schemas::{LATENCY_BOUNDS_MS, Status, ToolCounts};
use uptake_store::{Project, ProjectMetadata};

use crate::AppState;

/// How long the calls of all projects may take to count. Prometheus gives up after 10 seconds.
const LONGEST_COUNT: Duration = Duration::from_secs(5);
const VERDICTS: [&str; 3] = ["pass", "fail", "inconclusive"];

#[derive(Debug)]
struct ProjectUsage {
    name: String,
    metadata: Arc<ProjectMetadata>,
    /// Whether its calls were counted for this scrape. If not, it has the counts of an earlier one.
    is_fresh: bool,
}

#[derive(Debug)]
pub(super) struct Usage(Vec<ProjectUsage>);

/// Counts a project's calls, and stores any count that has risen. Only stored counts are served, so that
/// none falls after a restart, or from one web node to another.
async fn refresh(app: &AppState, project: &Project) -> Result<(), QueryError> {
    let plan = app.plan_source(project.id()).load(project).await?;
    let _turn = app.engine.turn(project).await?;
    let snapshot = Snapshot::acknowledged(&app.engine, project, plan).await?;
    Ok(project.raise_counters(&call_counters(&snapshot).await?).await?)
}

impl Usage {
    pub async fn of(app: &AppState, projects: &[Project]) -> Self {
        let deadline = Instant::now() + LONGEST_COUNT;
        let read = async |project: &Project| {
            let is_fresh = matches!(timeout_at(deadline, refresh(app, project)).await, Ok(Ok(())));
            let metadata =
                timeout_at(deadline + super::LONGEST_READ, project.metadata()).await.ok()?.ok()?;
            Some(ProjectUsage { name: project.id().to_string(), metadata, is_fresh })
        };
        let all = futures::future::join_all(Vec::from_iter(projects.iter().map(read))).await;
        Self(all.into_iter().flatten().collect())
    }

    /// The counts of each tool, with the labels `project`, `server` and `tool`.
    fn tools(&self) -> impl Iterator<Item = (Labels, &ToolCounts)> {
        self.0.iter().flat_map(|ProjectUsage { name, metadata, .. }| {
            let labelled = move |(server, tool, counts)| {
                (labels([("project", name), ("server", server), ("tool", tool)]), counts)
            };
            metadata.call_counters.iter().map(labelled)
        })
    }

    /// For each name and help text, the series that have a verdict.
    fn verdicts(&self) -> [(&'static str, &'static str, Vec<Judged<'_>>); 3] {
        let (mut gates, mut checks, mut releases) = (Vec::new(), Vec::new(), Vec::new());
        for ProjectUsage { name, metadata, .. } in &self.0 {
            if let Some(run) = metadata.gate_history.last() {
                gates.push((labels([("project", name)]), &*run.verdict));
                let judged =
                    run.checks.iter().filter(|(_, verdict)| VERDICTS.contains(&verdict.as_str()));
                checks.extend(judged.map(|(check, verdict)| {
                    (labels([("project", name), ("check", check)]), &**verdict)
                }));
            }
            if let Some(run) = &metadata.release_run {
                releases.push((
                    labels([("project", name), ("server", &run.server), ("version", &run.version)]),
                    &*run.verdict,
                ));
            }
        }
        [
            ("gate_verdict", "1 for the gate's latest verdict, and 0 for the others", gates),
            ("check_verdict", "1 for a check's latest verdict, and 0 for the others", checks),
            (
                "release_verdict",
                "1 for the verdict on the newest version, and 0 for the others",
                releases,
            ),
        ]
    }
}

type Labels = Vec<(&'static str, String)>;
/// What was judged, and its verdict.
type Judged<'a> = (Labels, &'a str);

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

fn with(labels: &Labels, name: &'static str, value: &str) -> Labels {
    labels.iter().cloned().chain([(name, value.into())]).collect()
}

fn whole(count: f64) -> u64 {
    count.round() as u64
}

impl Collector for Usage {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let mut calls = encoder.encode_descriptor(
            "calls",
            "Tool calls that servers handled",
            None,
            MetricType::Counter,
        )?;
        for (labels, counts) in self.tools() {
            for (status, count) in Status::VARIANTS.iter().zip(counts.by_status) {
                calls
                    .encode_family(&with(&labels, "status", status.as_str()))?
                    .encode_counter::<NoLabelSet, _, u64>(&whole(count), None)?;
            }
        }
        let mut errors = encoder.encode_descriptor(
            "call_errors",
            "Tool calls that failed",
            None,
            MetricType::Counter,
        )?;
        for (labels, ToolCounts { by_status: [_, failed @ ..], .. }) in self.tools() {
            errors
                .encode_family(&labels)?
                .encode_counter::<NoLabelSet, _, u64>(&whole(failed.iter().sum()), None)?;
        }
        let mut durations = encoder.encode_descriptor(
            "call_duration_seconds",
            "How long tool calls took",
            None,
            MetricType::Histogram,
        )?;
        for (labels, counts) in self.tools() {
            // The encoder writes the greatest number as +Inf.
            let bounds = LATENCY_BOUNDS_MS.into_iter().map(|bound| bound / 1e3).chain([f64::MAX]);
            let bands = Vec::from_iter(bounds.zip(counts.by_latency.map(whole)));
            let all = bands.iter().map(|(_, calls)| calls).sum();
            durations.encode_family(&labels)?.encode_histogram::<NoLabelSet>(
                counts.total_ms / 1e3,
                all,
                &bands,
                None,
            )?;
        }
        let help =
            "0 if the calls could not be counted for this scrape, so that the counters stand still";
        let mut fresh = encoder.encode_descriptor("calls_fresh", help, None, MetricType::Gauge)?;
        for project in &self.0 {
            fresh
                .encode_family(&labels([("project", &project.name)]))?
                .encode_gauge(&i64::from(project.is_fresh))?;
        }
        for (name, help, series) in self.verdicts() {
            let mut gauge = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for ((labels, verdict), one) in itertools::iproduct!(&series, VERDICTS) {
                gauge
                    .encode_family(&with(labels, "verdict", one))?
                    .encode_gauge(&i64::from(*verdict == one))?;
            }
        }
        Ok(())
    }
}
