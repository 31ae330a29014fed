//! Storing what this process alone has seen, whatever its roles: rejected spans, dropped metrics and
//! logs, and damaged files.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use uptake_schemas::Timestamp;
use uptake_store::{Project, Store};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// How often the count of rejected spans is stored, so that a sender of bad spans cannot flood the
/// project's log.
const REJECTIONS_EVERY: Duration = Duration::from_secs(30);

/// How often the count of dropped metrics and logs is stored. They come all day, even to a project
/// with no calls.
const OTHER_SIGNALS_EVERY: Duration = Duration::from_mins(10);

/// Stores these facts until `stop`. Each project has its own task, so that one whose storage hangs
/// delays no other.
pub async fn keep(store: Store, stop: CancellationToken) -> std::io::Result<()> {
    let mut known = BTreeSet::new();
    let mut tasks = JoinSet::new();
    loop {
        let is_last = stop.run_until_cancelled(tokio::time::sleep(LOOK_EVERY)).await.is_none();
        for project in store.opened_projects() {
            if known.insert(project.id().clone()) {
                tasks.spawn(keep_for(project, stop.clone()));
            }
        }
        if is_last {
            tasks.join_all().await;
            return Ok(());
        }
    }
}

async fn keep_for(project: Project, stop: CancellationToken) {
    let mut last_stored = Instant::now();
    let mut signals_due = Instant::now();
    loop {
        let is_last = stop.run_until_cancelled(tokio::time::sleep(LOOK_EVERY)).await.is_none();
        if let Err(error) = project.quarantine_suspects(Timestamp::now()).await {
            tracing::error!(project = %project.id(), %error, "cannot quarantine a damaged file");
        }
        if is_last || last_stored.elapsed() > REJECTIONS_EVERY {
            last_stored = Instant::now();
            if let Err(error) = project.store_rejections(Timestamp::now().utc_day()).await {
                tracing::error!(project = %project.id(), %error, "cannot store the count of rejected spans");
            }
        }
        if is_last || Instant::now() >= signals_due {
            match project.store_other_signals(Timestamp::now().utc_day()).await {
                Ok(false) => {}
                stored => {
                    signals_due = Instant::now() + OTHER_SIGNALS_EVERY;
                    if let Err(error) = stored {
                        tracing::error!(project = %project.id(), %error, "cannot store the count of metrics and logs");
                    }
                }
            }
        }
        if is_last {
            return;
        }
    }
}
