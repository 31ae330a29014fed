//! `/readyz`: whether this node can do its job now, for a load balancer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio::sync::Mutex;
use uptake_store::Store;

use crate::AppState;

const LONGEST_PROBE: Duration = Duration::from_secs(3);
/// How long a probe's result is reused. Anyone may ask, and a bucket bills each request.
const REMEMBER_FOR: Duration = Duration::from_secs(1);

pub struct Readiness {
    /// Whether the node must be able to write, as a collector or a refiner must.
    must_write: bool,
    /// When the last probe ended, and whether it succeeded.
    last: Mutex<Option<(Instant, bool)>>,
}

impl Readiness {
    pub fn new(must_write: bool) -> Self {
        Self { must_write, last: Mutex::default() }
    }

    async fn is_ready(&self, store: &Store) -> bool {
        let mut last = self.last.lock().await;
        if let Some((_, was_ready)) = last.filter(|(time, _)| time.elapsed() < REMEMBER_FOR) {
            return was_ready;
        }
        let probe = async {
            store.projects().await?;
            if self.must_write { store.try_writing().await } else { Ok(()) }
        };
        let fault = match tokio::time::timeout(LONGEST_PROBE, probe).await {
            Ok(result) => result.err().map(|error| error.to_string()),
            Err(_) => Some("the storage does not answer".into()),
        };
        if let Some(reason) = &fault {
            tracing::warn!(reason, "this node is not ready");
        }
        last.insert((Instant::now(), fault.is_none())).1
    }
}

/// Answers `/readyz`. The reason for a failure goes only to the log, since it may name a bucket or
/// a path.
pub(crate) async fn show(State(app): State<Arc<AppState>>) -> Response {
    if app.readiness.is_ready(&app.store).await {
        return "ready\n".into_response();
    }
    let access = if app.readiness.must_write { "read and write" } else { "read" };
    let text = format!("not ready: this node cannot {access} its storage; its log says why\n");
    (StatusCode::SERVICE_UNAVAILABLE, text).into_response()
}
