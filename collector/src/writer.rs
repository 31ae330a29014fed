//! Group commit: requests that arrive during one write share the next file.

use tokio::sync::{mpsc, oneshot};
use uptake_otlp::Batch;
use uptake_store::{EncodedSpans, Project, StoreError};

use crate::IngestError;
use crate::permits::Reservation;

const FILE_SPANS: usize = 50_000;
const FILE_BYTES: usize = 64 << 20;

struct PendingWrite {
    batch: Batch,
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

    /// Returns once the batch is durable.
    pub async fn write(&self, batch: Batch, reservation: Reservation) -> Result<(), IngestError> {
        let (reply, stored) = oneshot::channel();
        self.0
            .send(PendingWrite { batch, reservation, reply })
            .await
            .map_err(IngestError::unavailable)?;
        stored.await.map_err(IngestError::unavailable)?
    }
}

async fn write_groups(project: Project, mut queue: mpsc::Receiver<PendingWrite>) {
    while let Some(first) = queue.recv().await {
        let mut group = Batch::default();
        let mut reservations = Vec::new();
        let mut replies = Vec::new();
        let mut next = Some(first);
        while let Some(PendingWrite { batch, reservation, reply }) = next {
            // A sender that gave up was not acknowledged, and sends the spans again.
            if !reply.is_closed() {
                group.append(batch);
                reservations.push(reservation);
                replies.push(reply);
            }
            let has_space = group.spans() < FILE_SPANS && group.bytes() < FILE_BYTES;
            next = if has_space { queue.try_recv().ok() } else { None };
        }
        if replies.is_empty() {
            continue;
        }
        let encoded = tokio::task::spawn_blocking(move || EncodedSpans::new(&group.chunks)).await;
        let stored = async {
            project.inbox().put(encoded.map_err(|it| StoreError::Encoding(it.to_string()))??).await
        };
        let result = stored.await.map_err(|error| {
            tracing::error!(%error, "could not write to the inbox");
            IngestError::unavailable(error)
        });
        for reply in replies {
            // A sender that hung up has no use for the answer.
            let _ = reply.send(result.clone());
        }
    }
}
