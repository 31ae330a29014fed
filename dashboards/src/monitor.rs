//! `/metrics`, for Prometheus.

use std::sync::Arc;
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
use uptake_store::Project;

use crate::AppState;
use crate::caller::Caller;
use crate::problem::Problem;

type ByProject<T> = Family<[(&'static str, String); 1], T>;

/// Prometheus gives up on a scrape after 10 seconds.
const LONGEST_READ: Duration = Duration::from_secs(2);

const COUNTERS: [(&str, &str); 5] = [
    ("spans_accepted", "Spans that this process acknowledged"),
    ("spans_rejected", "Bad spans that this process rejected alone"),
    ("exports_refused", "Export requests that this process refused whole"),
    ("refine_failures", "Refine passes of this process that failed"),
    ("queries_refused", "Requests that found no place in this process's queue of queries"),
];
const GAUGES: [(&str, &str); 5] = [
    ("inbox_spans", "Spans that are acknowledged and not yet refined"),
    ("damaged_files", "Files that are set aside, so that figures of their time are refused"),
    ("last_commit_timestamp_seconds", "When the tables last changed"),
    ("project_readable", "0 if the project's inbox or logs cannot be read"),
    ("refining", "1 if this process is the project's refiner"),
];

/// These are of all projects together, so no single team sees them.
fn register_the_process(registry: &mut Registry) {
    for (name, help, count) in uptake_analytics::cluster_counters() {
        registry.register(name, help, ConstCounter::new(count));
    }
    let requests = Family::<[(&str, &str); 1], Counter>::default();
    for (kind, count) in uptake_store::requests_to_s3() {
        requests.get_or_create(&[("kind", kind)]).inc_by(count);
    }
    registry.register("s3_requests", "Requests that this process sent to the bucket", requests);
}

/// In the order of [`GAUGES`]. `None` for what cannot be read.
async fn read_levels(project: &Project) -> [Option<i64>; 5] {
    async fn soon<T, E>(read: impl Future<Output = Result<T, E>>) -> Option<T> {
        timeout(LONGEST_READ, read).await.ok()?.ok()
    }
    let inbox = project.inbox();
    let (inbox, catalog, metadata) =
        tokio::join!(soon(inbox.list()), soon(project.catalog()), soon(project.metadata()));
    let is_readable = inbox.is_some() && catalog.is_some() && metadata.is_some();
    [
        inbox.map(|files| files.iter().map(|file| file.spans as i64).sum()),
        catalog.as_ref().map(|it| it.damaged.len() as i64),
        catalog.and_then(|it| it.committed_at).map(|time| time.to_utc().timestamp()),
        Some(is_readable.into()),
        Some(project.meters.is_refined_here.load(Relaxed).into()),
    ]
}

pub(crate) async fn show(
    State(app): State<Arc<AppState>>,
    Extension(caller): Extension<Caller>,
) -> Result<impl IntoResponse, Problem> {
    let viewer = if matches!(caller, Caller::Monitor) { Caller::Local } else { caller };
    let mut registry = Registry::with_prefix("uptake");
    if viewer.is_site_admin() {
        register_the_process(&mut registry);
    }
    let counters = COUNTERS.map(|(name, help)| {
        let family = ByProject::<Counter>::default();
        registry.register(name, help, family.clone());
        family
    });
    let gauges = GAUGES.map(|(name, help)| {
        let family = ByProject::<Gauge>::default();
        registry.register(name, help, family.clone());
        family
    });
    let listed = timeout(LONGEST_READ, viewer.projects(&app)).await;
    let projects =
        match listed.unwrap_or_else(|_| Err(Problem::unavailable("the storage does not answer"))) {
            // While the store is away, this process's own counts matter most.
            Err(_) if viewer.is_site_admin() => app.store.opened_projects(),
            listed => listed?.own.into_iter().map(|(project, _)| project).collect(),
        };
    let all_levels = futures::future::join_all(projects.iter().map(read_levels)).await;
    for (project, levels) in projects.iter().zip(all_levels) {
        let (label, it) = ([("project", project.id().to_string())], &project.meters);
        let counts = [
            &it.spans_accepted,
            &it.spans_rejected,
            &it.exports_refused,
            &it.refine_failures,
            &it.queries_refused,
        ];
        for (family, count) in counters.iter().zip(counts) {
            family.get_or_create(&label).inc_by(count.load(Relaxed));
        }
        for (family, level) in gauges.iter().zip(levels) {
            if let Some(level) = level {
                family.get_or_create(&label).set(level);
            }
        }
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(Problem::internal)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
