//! A worker's port. It runs any plan that it is sent, so every request must carry the cluster's secret.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use async_trait::async_trait;
use axum::Router;
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::put;
use bytes::Bytes;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::ScalarUDF;
use datafusion::prelude::SessionContext;
use datafusion_distributed::{DistributedExt, Worker, WorkerQueryContext, WorkerSessionBuilder};
use tokio::runtime::Handle;
use uptake_store::Store;

use crate::cluster::link::{Links, QUERY, RELEASE, credential, release};
use crate::functions::{UdfSpec, with_aggregates};
use crate::{MAX_QUERY_TIME, QueryEngine, QueryError};

/// The number of panics in this process, counted by its panic hook. A task that panics ends its
/// stream as if it were done, so a worker fails every query during which anything panicked.
static PANICS: AtomicU64 = AtomicU64::new(0);

struct Query {
    functions: Vec<ScalarUDF>,
    began: Instant,
    panics_before: u64,
}

#[derive(Clone)]
struct Shared {
    engine: QueryEngine,
    credential: blake3::Hash,
    links: Links,
    runtime: Handle,
    queries: Arc<Mutex<HashMap<String, Query>>>,
}

impl Shared {
    fn queries(&self) -> MutexGuard<'_, HashMap<String, Query>> {
        self.queries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The routes of a worker's port. Plans run on `runtime`, so that connections still answer pings
/// while every core is busy.
#[expect(
    clippy::disallowed_methods,
    reason = "this port has a guard of its own, around every route"
)]
pub fn worker_router(
    engine: &QueryEngine,
    store: &Store,
    secret: &str,
    runtime: Handle,
) -> Result<Router, QueryError> {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICS.fetch_add(1, SeqCst);
        usual(panic)
    }));
    let credential = blake3::hash(credential(secret).as_bytes());
    let links = Links::new(secret);
    let shared =
        Shared { engine: engine.clone(), credential, links, runtime, queries: Arc::default() };
    let worker = Worker::from_session_builder(shared.clone())
        .with_runtime_env(engine.worker_runtime(store)?);
    Ok(Router::new()
        .route("/queries/{id}", put(begin).delete(end).layer(DefaultBodyLimit::disable()))
        .fallback_service(worker.into_worker_server())
        .layer(from_fn_with_state(shared.clone(), guard))
        .with_state(shared))
}

async fn guard(State(shared): State<Shared>, request: Request, next: Next) -> Response {
    let [given, theirs] = [AUTHORIZATION, RELEASE]
        .map(|name| request.headers().get(name).map_or(&[][..], HeaderValue::as_bytes));
    // Hashes compare in constant time.
    if blake3::hash(given) != shared.credential {
        return (StatusCode::UNAUTHORIZED, "the cluster's secret is missing or wrong")
            .into_response();
    }
    if release() != theirs {
        let reason = format!("this worker is {:?}, and all must be alike", release());
        return (StatusCode::CONFLICT, reason).into_response();
    }
    let answer = shared.runtime.spawn(next.run(request)).await;
    answer.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

async fn begin(
    State(shared): State<Shared>,
    Path(id): Path<String>,
    specs: Bytes,
) -> Result<(), StatusCode> {
    let specs: BTreeMap<String, UdfSpec> =
        serde_json::from_slice(&specs).or(Err(StatusCode::BAD_REQUEST))?;
    let functions = specs.into_iter().map(|(name, spec)| spec.named(&name)).collect();
    let mut queries = shared.queries();
    queries.retain(|_, query| query.began.elapsed() < MAX_QUERY_TIME);
    queries
        .insert(id, Query { functions, began: Instant::now(), panics_before: PANICS.load(SeqCst) });
    Ok(())
}

/// Ends a query. It succeeds only if this process has neither restarted nor panicked since the
/// query began.
async fn end(
    State(shared): State<Shared>,
    Path(id): Path<String>,
) -> Result<(), (StatusCode, &'static str)> {
    match shared.queries().remove(&id) {
        Some(query) if query.panics_before == PANICS.load(SeqCst) => Ok(()),
        Some(_) => {
            Err((StatusCode::INTERNAL_SERVER_ERROR, "a task crashed, which is a bug in Uptake"))
        }
        None => Err((StatusCode::GONE, "it has restarted since the query began")),
    }
}

#[async_trait]
impl WorkerSessionBuilder for Shared {
    async fn build_session_state(&self, request: WorkerQueryContext) -> Result<SessionState> {
        let id = request.headers.get(QUERY).and_then(|id| id.to_str().ok()).unwrap_or_default();
        let functions = self.queries().get(id).map(|query| query.functions.clone());
        let functions =
            functions.ok_or_else(|| exec_datafusion_err!("the query has not begun here"))?;
        let state = request.builder.with_distributed_channel_resolver(self.links.clone()).build();
        let context = with_aggregates(SessionContext::new_with_state(state));
        functions.into_iter().for_each(|function| context.register_udf(function));
        self.engine.cluster_counters().worker_tasks.fetch_add(1, Relaxed);
        Ok(context.state())
    }
}
