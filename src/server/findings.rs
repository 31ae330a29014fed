//! Storing what this process alone has seen, whatever its roles: rejected spans, and damaged files.

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use uptake_schemas::Timestamp;
use uptake_store::Store;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// So that a sender of bad spans cannot flood the project's log.
const REJECTIONS_EVERY: Duration = Duration::from_secs(30);

pub async fn keep(store: Store, stop: CancellationToken) -> std::io::Result<()> {
    let mut last_stored = Instant::now();
    loop {
        let is_last = stop.run_until_cancelled(tokio::time::sleep(LOOK_EVERY)).await.is_none();
        let is_due = is_last || last_stored.elapsed() > REJECTIONS_EVERY;
        for project in store.met_projects() {
            if let Err(error) = project.set_suspects_aside(Timestamp::now()).await {
                tracing::error!(%error, "cannot set a damaged file aside");
            }
            if is_due && let Err(error) = project.store_rejections(Timestamp::now().utc_day()).await
            {
                tracing::error!(%error, "cannot store the count of rejected spans");
            }
        }
        if is_last {
            return Ok(());
        } else if is_due {
            last_stored = Instant::now();
        }
    }
}
