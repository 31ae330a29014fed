//! Group commit: requests that arrive during one write share the next file.

use tokio::sync::{mpsc, oneshot};
use uptake_schemas::PackedSpans;
use uptake_store::Project;

use crate::IngestError;
use crate::permits::Reservation;

const FILE_SPANS: usize = 50_000;
const FILE_BYTES: usize = 64 << 20;

struct PendingWrite {
    spans: PackedSpans,
    reservation: Reservation,
    reply: oneshot::Sender<Result<(), IngestError>>,
}

#[derive(Clone)]
pub(crate) struct Writer(mpsc::Sender<PendingWrite>);

impl Writer {
    /// Starts the task that writes the project's inbox files. It ends when the last clone is
    /// dropped.
    pub fn spawn(project: Project) -> Self {
        let (sender, receiver) = mpsc::channel(256);
        tokio::spawn(write_groups(project, receiver));
        Self(sender)
    }

    /// Returns once the spans are durable.
    pub async fn write(
        &self,
        spans: PackedSpans,
        reservation: Reservation,
    ) -> Result<(), IngestError> {
        let (reply, stored) = oneshot::channel();
        self.0
            .send(PendingWrite { spans, reservation, reply })
            .await
            .map_err(IngestError::unavailable)?;
        stored.await.map_err(IngestError::unavailable)?
    }
}

async fn write_groups(project: Project, mut queue: mpsc::Receiver<PendingWrite>) {
    while let Some(first) = queue.recv().await {
        let mut group = PackedSpans::default();
        let mut reservations = Vec::new();
        let mut replies = Vec::new();
        let mut next = Some(first);
        while let Some(PendingWrite { spans, reservation, reply }) = next {
            // A sender that gave up was not acknowledged, and sends the spans again.
            if !reply.is_closed() {
                group.append(spans);
                reservations.push(reservation);
                replies.push(reply);
            }
            let has_space = group.count() < FILE_SPANS && group.uncompressed_size() < FILE_BYTES;
            next = if has_space { queue.try_recv().ok() } else { None };
        }
        if replies.is_empty() {
            continue;
        }
        let result = project.inbox().put(group).await.map_err(|error| {
            tracing::error!(%error, "could not write to the inbox");
            IngestError::unavailable(error)
        });
        for reply in replies {
            // A sender that hung up has no use for the answer.
            let _ = reply.send(result.clone());
        }
    }
}
