use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use uptake_schemas::Field;
use uptake_store::{Project, StoreError};

use crate::compression::Compression;
use crate::decode::decode;
use crate::gate::Gate;
use crate::redact::Redactor;
use crate::writer::Writer;
use crate::{Batch, Encoding, Refusal, Rejected, Settings};

const CONCURRENT_REQUESTS: usize = 128;
/// It must hold the largest request that can be allowed.
const BYTES_UNDER_WAY: usize = 256 << 20;
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_UPLOAD: Duration = Duration::from_secs(60);

/// The one way in for spans, whether they come by gRPC, HTTP or file.
#[derive(Clone)]
pub struct Collector {
    pub(crate) redactor: Arc<Redactor>,
    pub(crate) limit: usize,
    /// Of the request's token.
    pub(crate) environment: Option<String>,
    pub(crate) turns: Turns,
    pub(crate) gate: Arc<Gate>,
    writer: Writer,
    project: Project,
}

#[derive(Clone)]
pub(crate) struct Turns {
    requests: Arc<Semaphore>,
    decoders: Arc<Semaphore>,
    /// One for each byte of the bodies under way, and of the batches that wait for the disk.
    bodies: Arc<Semaphore>,
    batches: Arc<Semaphore>,
}

impl Default for Turns {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let [requests, decoders, bodies, batches] =
            [CONCURRENT_REQUESTS, cores, BYTES_UNDER_WAY, BYTES_UNDER_WAY]
                .map(Semaphore::new)
                .map(Arc::new);
        Self { requests, decoders, bodies, batches }
    }
}

impl Collector {
    pub async fn start(project: &Project, settings: &Settings) -> Result<Self, Refusal> {
        let opened = async {
            if let Some(key) = &settings.pseudonyms {
                project.begin_pseudonyms(&key.check()).await?;
            }
            let mapped = project
                .catalog()
                .await?
                .rules
                .names
                .get(&Field::UserId)
                .cloned()
                .unwrap_or_default();
            Ok::<_, StoreError>((
                Redactor::new(project.hash_key().await?, settings, &mapped),
                Gate::open(project, settings).await?,
            ))
        };
        let (redactor, gate) = opened.await.map_err(Refusal::unavailable)?;
        settings.check_key(project).await?;
        Ok(Self {
            redactor: Arc::new(redactor),
            gate: Arc::new(gate),
            limit: usize::from(settings.max_request_mib.get()) << 20,
            writer: Writer::spawn(project.clone()),
            environment: None,
            turns: Turns::default(),
            project: project.clone(),
        })
    }

    /// Decodes and redacts one export request.
    pub fn decode(&self, message: Bytes, encoding: Encoding) -> Result<Batch, Refusal> {
        decode(message, encoding, self).map(|(_, batch)| batch)
    }

    /// Returns once the spans are durable.
    pub async fn store(&self, mut batch: Batch) -> Result<(), Refusal> {
        let traces = std::mem::take(&mut batch.traces);
        if batch.spans() > 0 {
            self.writer.write(batch).await?;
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
        let busy = || Refusal::unavailable("the collector is busy");
        let admitted = async {
            self.gate.admit(&self.project).await?;
            timeout(LONGEST_WAIT, self.turns.requests.acquire()).await.map_err(|_| busy())
        };
        let _turn = match admitted.await {
            Ok(turn) => turn,
            Err(refusal) => return Err(self.drain(body, refusal).await),
        };
        let (body, room) = self.read_body(body).await?;
        let (message, compression) = unwrap(body)?;
        let decoder = timeout(LONGEST_WAIT, self.turns.decoders.clone().acquire_owned())
            .await
            .map_err(|_| busy())?;
        let collector = self.clone();
        let decoding = tokio::task::spawn_blocking(move || {
            let _room = room;
            (
                compression
                    .expand(message, collector.limit)
                    .and_then(|it| collector.decode(it, encoding)),
                decoder,
            )
        });
        let (batch, decoder) = decoding.await.map_err(Refusal::unavailable)?;
        let mut batch = batch?;
        let _room =
            self.turns.batches.acquire_many(batch.bytes().min(BYTES_UNDER_WAY) as u32).await;
        drop(decoder);
        let counts = (batch.spans(), std::mem::take(&mut batch.rejected));
        self.gate.spend(counts.0);
        self.store(batch).await?;
        Ok(counts)
    }

    /// A sender that is still writing would see a broken connection, and not the refusal.
    async fn drain(&self, body: Body, refusal: Refusal) -> Refusal {
        let mut body = http_body_util::Limited::new(body, self.limit);
        let _ =
            timeout(LONGEST_WAIT, async { while let Some(Ok(_)) = body.frame().await {} }).await;
        refusal
    }

    pub(crate) async fn read_body(
        &self,
        mut body: Body,
    ) -> Result<(Bytes, Vec<OwnedSemaphorePermit>), Refusal> {
        let (mut chunks, mut room, mut length) = (Vec::new(), Vec::new(), 0);
        let reading = async {
            while let Some(frame) = body.frame().await {
                let chunk = frame.map_err(Refusal::unavailable)?.into_data().unwrap_or_default();
                length += chunk.len();
                // The limit is on the message, which gRPC puts after a prefix.
                if length > self.limit + 5 {
                    return Err(Refusal::TooLarge(self.limit));
                }
                let taken = self.turns.bodies.clone().try_acquire_many_owned(chunk.len() as u32);
                room.push(taken.map_err(|_| Refusal::unavailable("the collector is busy"))?);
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
