use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::AcquireError;
use tokio::time::timeout;
use uptake_store::Project;

use crate::compression::Compression;
use crate::decode::decode;
use crate::gate::Gate;
use crate::permits::{Permits, Room, SharedPermits};
use crate::redact::ProjectRedaction;
use crate::writer::Writer;
use crate::{Batch, Encoding, Refusal, Rejected, Settings};

/// For a turn, a decoder or memory.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_UPLOAD: Duration = Duration::from_secs(60);
/// For what is read from storage before a request's body is.
pub(crate) const LONGEST_LOOKUP: Duration = Duration::from_secs(10);
const LONGEST_WRITE: Duration = Duration::from_secs(20);
/// The limit is on the message, which gRPC puts after a prefix of this length.
const GRPC_PREFIX: usize = 5;

/// The one way in for spans, whether they come by gRPC, HTTP or file.
#[derive(Clone)]
pub struct Collector {
    pub(crate) redaction: Arc<ProjectRedaction>,
    pub(crate) limit: usize,
    /// Of the request's token.
    pub(crate) environment: Option<String>,
    pub(crate) gate: Arc<Gate>,
    permits: Permits,
    writer: Writer,
    project: Project,
}

/// Waits for something that the collector has too little of just now.
async fn wait_for<T>(room: impl Future<Output = Result<T, AcquireError>>) -> Result<T, Refusal> {
    timeout(LONGEST_WAIT, room).await.ok().and_then(Result::ok).ok_or_else(busy)
}

fn busy() -> Refusal {
    Refusal::unavailable("the collector is busy with this project's other requests")
}

/// Gives up on work that waits for storage.
pub(crate) async fn within<T>(
    deadline: Duration,
    work: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Refusal> {
    let late = format!("the storage did not answer in {} seconds", deadline.as_secs());
    timeout(deadline, work).await.map_err(|_| Refusal::Unavailable(late))?
}

impl Collector {
    pub async fn start(project: &Project, settings: &Settings) -> Result<Self, Refusal> {
        Self::start_among_others(project, settings, &SharedPermits::default()).await
    }

    pub(crate) async fn start_among_others(
        project: &Project,
        settings: &Settings,
        shared: &SharedPermits,
    ) -> Result<Self, Refusal> {
        let redaction = ProjectRedaction::open(project, settings).await?;
        let gate = Gate::open(project, settings).await.map_err(Refusal::unavailable)?;
        let limit = usize::from(settings.max_request_mib.get()) << 20;
        Ok(Self {
            redaction: Arc::new(redaction),
            gate: Arc::new(gate),
            limit,
            writer: Writer::spawn(project.clone()),
            environment: None,
            permits: Permits::new(shared, limit + GRPC_PREFIX),
            project: project.clone(),
        })
    }

    /// Decodes and redacts one export request.
    pub fn decode(&self, message: Bytes, encoding: Encoding) -> Result<Batch, Refusal> {
        decode(message, encoding, self).map(|(_, batch)| batch)
    }

    /// Returns once the spans are durable.
    pub async fn store(&self, batch: Batch) -> Result<(), Refusal> {
        self.store_in(batch, Room::default()).await
    }

    /// `room` is given back when the batch has left memory, which may be after its sender gave up.
    async fn store_in(&self, mut batch: Batch, room: Room) -> Result<(), Refusal> {
        let traces = std::mem::take(&mut batch.traces);
        if batch.spans() > 0 {
            self.writer.write(batch, room).await?;
        }
        self.gate.count(traces);
        Ok(())
    }

    /// Takes a request from its body to the inbox. `unwrap` undoes the transport's framing.
    pub(crate) async fn receive(
        &self,
        body: Body,
        encoding: Encoding,
        unwrap: impl FnOnce(Bytes) -> Result<(Bytes, Compression), Refusal>,
    ) -> Result<Rejected, Refusal> {
        let meters = &self.project.meters;
        let (accepted, rejected) = self.take(body, encoding, unwrap).await.inspect_err(|_| {
            meters.exports_refused.fetch_add(1, Relaxed);
        })?;
        meters.spans_accepted.fetch_add(accepted as u64, Relaxed);
        if rejected.count > 0 {
            let (project, count, reasons) = (self.project.id(), rejected.count, rejected.reasons());
            tracing::warn!(%project, count, reasons, "rejected spans");
            meters.reject(count, reasons);
        }
        Ok(rejected)
    }

    async fn take(
        &self,
        body: Body,
        encoding: Encoding,
        unwrap: impl FnOnce(Bytes) -> Result<(Bytes, Compression), Refusal>,
    ) -> Result<(usize, Rejected), Refusal> {
        let admitted = async {
            let turn = wait_for(self.permits.requests.acquire()).await?;
            within(LONGEST_LOOKUP, self.gate.admit(&self.project)).await?;
            Ok(turn)
        };
        let _turn = match admitted.await {
            Ok(turn) => turn,
            Err(refusal) => return Err(self.drain(body, refusal).await),
        };
        let (body, body_room) = self.read_body(body).await?;
        let (message, compression) = unwrap(body)?;
        within(LONGEST_LOOKUP, self.redaction.refresh(&self.project)).await?;

        let own_decoder = wait_for(self.permits.own_decoders.clone().acquire_owned()).await?;
        let shared_decoder = wait_for(self.permits.shared_decoders.clone().acquire_owned()).await?;
        let collector = self.clone();
        // The permits go along, since decoding goes on after a sender hangs up.
        let decoding = tokio::task::spawn_blocking(move || {
            let _held = (body_room, shared_decoder);
            let message = compression.expand(message, collector.limit);
            (message.and_then(|message| collector.decode(message, encoding)), own_decoder)
        });
        let (batch, own_decoder) = decoding.await.map_err(Refusal::unavailable)?;
        let mut batch = batch?;
        let room = wait_for(self.permits.batches.take(batch.bytes())).await?;
        drop(own_decoder);

        let counts = (batch.spans(), std::mem::take(&mut batch.rejected));
        self.gate.spend(counts.0);
        within(LONGEST_WRITE, self.store_in(batch, room)).await?;
        Ok(counts)
    }

    /// Notes a request of metrics or logs, which are not stored.
    pub(crate) fn count_other_signal(&self) {
        self.project.meters.other_signals.fetch_add(1, Relaxed);
    }

    /// A sender that is still writing would see a broken connection, and not the refusal.
    async fn drain(&self, body: Body, refusal: Refusal) -> Refusal {
        let mut body = http_body_util::Limited::new(body, self.limit);
        let _ =
            timeout(LONGEST_WAIT, async { while let Some(Ok(_)) = body.frame().await {} }).await;
        refusal
    }

    pub(crate) async fn read_body(&self, mut body: Body) -> Result<(Bytes, Vec<Room>), Refusal> {
        let (mut chunks, mut room, mut length) = (Vec::new(), Vec::new(), 0);
        let reading = async {
            while let Some(frame) = body.frame().await {
                let chunk = frame.map_err(Refusal::unavailable)?.into_data().unwrap_or_default();
                length += chunk.len();
                if length > self.limit + GRPC_PREFIX {
                    return Err(Refusal::TooLarge(self.limit));
                }
                room.push(self.permits.bodies.try_take(chunk.len()).ok_or_else(busy)?);
                chunks.push(chunk);
            }
            Ok(())
        };
        match timeout(LONGEST_UPLOAD, reading)
            .await
            .map_err(|_| Refusal::unavailable("the upload took over a minute"))?
        {
            Ok(()) => Ok((chunks.concat().into(), room)),
            Err(refusal) => {
                drop((chunks, room));
                Err(self.drain(body, refusal).await)
            }
        }
    }
}
