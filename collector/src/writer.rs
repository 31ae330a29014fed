//! Group commit: requests that arrive during one write share the next file.

use tokio::sync::{mpsc, oneshot};
use uptake_store::{Encoded, Project, StoreError};

use crate::{Batch, Refusal};

const FILE_SPANS: usize = 50_000;
const FILE_BYTES: usize = 64 << 20;

type Waiting = (Batch, oneshot::Sender<Result<(), Refusal>>);

#[derive(Clone)]
pub(crate) struct Writer(mpsc::Sender<Waiting>);

impl Writer {
    /// The task ends with the last clone.
    pub fn spawn(project: Project) -> Self {
        let (sender, receiver) = mpsc::channel(256);
        tokio::spawn(write_groups(project, receiver));
        Self(sender)
    }

    pub async fn write(&self, batch: Batch) -> Result<(), Refusal> {
        let (reply, stored) = oneshot::channel();
        self.0.send((batch, reply)).await.map_err(Refusal::unavailable)?;
        stored.await.map_err(Refusal::unavailable)?
    }
}

async fn write_groups(project: Project, mut queue: mpsc::Receiver<Waiting>) {
    while let Some((mut group, reply)) = queue.recv().await {
        let mut replies = vec![reply];
        while group.spans() < FILE_SPANS
            && group.bytes() < FILE_BYTES
            && let Ok((batch, reply)) = queue.try_recv()
        {
            group.append(batch);
            replies.push(reply);
        }
        let encoded = tokio::task::spawn_blocking(move || Encoded::new(&group.chunks)).await;
        let stored = async {
            project.inbox().put(encoded.map_err(|it| StoreError::Encoding(it.to_string()))??).await
        };
        let result = stored.await.map_err(|error| {
            tracing::error!(%error, "could not write to the inbox");
            Refusal::unavailable(error)
        });
        for reply in replies {
            // A sender that hung up has no use for the answer.
            let _ = reply.send(result.clone());
        }
    }
}
