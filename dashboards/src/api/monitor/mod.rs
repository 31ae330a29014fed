//! `/metrics`, for Prometheus.

mod usage;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::time::timeout;
use uptake_query::ClusterCounters;
use uptake_store::{Meters, Project};

use crate::AppState;
use crate::auth::caller::Caller;
use crate::problem::Problem;

type ByProject<T> = Family<[(&'static str, String); 1], T>;

/// Prometheus gives up on a scrape after 10 seconds.
const LONGEST_READ: Duration = Duration::from_secs(2);

/// A count that this process keeps for each project.
struct ProjectCounter {
    name: &'static str,
    help: &'static str,
    meter: fn(&Meters) -> &AtomicU64,
}

const COUNTERS: [ProjectCounter; 5] = [
    ProjectCounter {
        name: "spans_accepted",
        help: "Spans that this process acknowledged",
        meter: |meters| &meters.spans_accepted,
    },
    ProjectCounter {
        name: "spans_rejected",
        help: "Invalid spans that this process dropped from otherwise valid requests",
        meter: |meters| &meters.spans_rejected,
    },
    ProjectCounter {
        name: "exports_refused",
        help: "Export requests that this process refused",
        meter: |meters| &meters.exports_refused,
    },
    ProjectCounter {
        name: "refine_failures",
        help: "Refine passes of this process that failed",
        meter: |meters| &meters.refine_failures,
    },
    ProjectCounter {
        name: "queries_refused",
        help: "Requests refused because this process's query queue was full",
        meter: |meters| &meters.queries_refused,
    },
];

/// A project's current state. A level is `None` if it cannot be read.
struct Levels {
    inbox_spans: Option<i64>,
    damaged_files: Option<i64>,
    last_commit: Option<i64>,
    is_readable: bool,
    is_refined_here: bool,
}

/// One of a project's [`Levels`], as Prometheus shows it.
struct ProjectGauge {
    name: &'static str,
    help: &'static str,
    level: fn(&Levels) -> Option<i64>,
}

const GAUGES: [ProjectGauge; 5] = [
    ProjectGauge {
        name: "inbox_spans",
        help: "Spans that are acknowledged and not yet refined",
        level: |levels| levels.inbox_spans,
    },
    ProjectGauge {
        name: "damaged_files",
        help: "Quarantined files. Figures for their time ranges are refused",
        level: |levels| levels.damaged_files,
    },
    ProjectGauge {
        name: "last_commit_timestamp_seconds",
        help: "When the tables last changed",
        level: |levels| levels.last_commit,
    },
    ProjectGauge {
        name: "project_readable",
        help: "0 if the project's inbox or logs cannot be read",
        level: |levels| Some(levels.is_readable.into()),
    },
    ProjectGauge {
        name: "refining",
        help: "1 if this process is the project's refiner",
        level: |levels| Some(levels.is_refined_here.into()),
    },
];

/// Adds the counts of all projects together, which only a site admin may see.
fn register_the_process(registry: &mut Registry, cluster: &ClusterCounters) {
    let mut register = |name, help, count: &AtomicU64| {
        registry.register(name, help, ConstCounter::new(count.load(Relaxed)));
    };
    register(
        "queries_distributed",
        "Queries of this process that workers answered",
        &cluster.distributed,
    );
    register(
        "queries_rerun",
        "Queries of this process that lost a worker and ran again",
        &cluster.rerun,
    );
    register(
        "queries_fallen_back",
        "Queries meant for workers that this process ran itself",
        &cluster.fallen_back,
    );
    register("worker_tasks", "Tasks that this process began as a worker", &cluster.worker_tasks);
    let requests = Family::<[(&str, &str); 1], Counter>::default();
    for (kind, count) in uptake_store::requests_to_s3() {
        requests.get_or_create(&[("kind", kind)]).inc_by(count);
    }
    registry.register("s3_requests", "Requests that this process sent to the bucket", requests);
}

async fn read_levels(project: &Project) -> Levels {
    async fn soon<T, E>(read: impl Future<Output = Result<T, E>>) -> Option<T> {
        timeout(LONGEST_READ, read).await.ok()?.ok()
    }
    let inbox = project.inbox();
    let (inbox, catalog, metadata) =
        tokio::join!(soon(inbox.list()), soon(project.recent_catalog()), soon(project.metadata()));
    let is_readable = inbox.is_some() && catalog.is_some() && metadata.is_some();
    Levels {
        inbox_spans: inbox.map(|files| files.iter().map(|file| file.spans as i64).sum()),
        damaged_files: catalog.as_ref().map(|it| it.damaged.len() as i64),
        last_commit: catalog.and_then(|it| it.committed_at).map(|time| time.to_utc().timestamp()),
        is_readable,
        is_refined_here: project.meters.is_refined_here.load(Relaxed),
    }
}

pub(crate) async fn show(
    State(app): State<Arc<AppState>>,
    Extension(caller): Extension<Caller>,
) -> Result<impl IntoResponse, Problem> {
    let viewer = if matches!(caller, Caller::Monitor) { Caller::Local } else { caller };
    let mut registry = Registry::with_prefix("uptake");
    if viewer.is_site_admin() {
        register_the_process(&mut registry, app.engine.cluster_counters());
    }
    let listed = timeout(LONGEST_READ, viewer.projects(&app)).await;
    let projects =
        match listed.unwrap_or_else(|_| Err(Problem::unavailable("the storage does not answer"))) {
            // While the store is away, this process's own counts matter most.
            Err(_) if viewer.is_site_admin() => app.store.opened_projects(),
            listed => listed?.own.into_iter().map(|(project, _)| project).collect(),
        };
    let levels = futures::future::join_all(projects.iter().map(read_levels));
    // Counting calls takes queries, which only a web node runs.
    let (all_levels, usage) =
        tokio::join!(levels, usage::Usage::of(&app, if app.has_pages { &projects } else { &[] }));
    registry.register_collector(Box::new(usage));
    let label = |project: &Project| [("project", project.id().to_string())];
    for counter in COUNTERS {
        let family = ByProject::<Counter>::default();
        for project in &projects {
            family
                .get_or_create(&label(project))
                .inc_by((counter.meter)(&project.meters).load(Relaxed));
        }
        registry.register(counter.name, counter.help, family);
    }
    for gauge in GAUGES {
        let family = ByProject::<Gauge>::default();
        for (project, levels) in projects.iter().zip(&all_levels) {
            if let Some(level) = (gauge.level)(levels) {
                family.get_or_create(&label(project)).set(level);
            }
        }
        registry.register(gauge.name, gauge.help, family);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(Problem::internal)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
