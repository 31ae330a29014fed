use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use uptake_store::{Project, StoreError};

use crate::compression::Compression;
use crate::decode::decode;
use crate::redact::Redactor;
use crate::writer::Writer;
use crate::{Batch, Encoding, Refusal, Rejected, Settings};

const CONCURRENT_REQUESTS: usize = 128;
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
    writer: Writer,
    project: Project,
}

#[derive(Clone)]
pub(crate) struct Turns {
    requests: Arc<Semaphore>,
    decoders: Arc<Semaphore>,
}

impl Default for Turns {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let [requests, decoders] = [CONCURRENT_REQUESTS, cores].map(Semaphore::new).map(Arc::new);
        Self { requests, decoders }
    }
}

impl Collector {
    pub async fn start(project: &Project, settings: &Settings) -> Result<Self, StoreError> {
        Ok(Self {
            redactor: Arc::new(Redactor::new(project.hash_key().await?, settings)),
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
    pub async fn store(&self, batch: Batch) -> Result<(), Refusal> {
        if batch.spans() == 0 { Ok(()) } else { self.writer.write(batch).await }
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
        let _turn = timeout(LONGEST_WAIT, self.turns.requests.acquire())
            .await
            .map_err(|_| Refusal::unavailable("the collector is busy"))?;
        let (message, compression) = unwrap(self.read_body(body).await?)?;
        let decoder = self.turns.decoders.clone().acquire_owned().await;
        let collector = self.clone();
        let decoding = tokio::task::spawn_blocking(move || {
            let _decoder = decoder;
            collector.decode(compression.expand(message, collector.limit)?, encoding)
        });
        let mut batch = decoding.await.map_err(Refusal::unavailable)??;
        let counts = (batch.spans(), std::mem::take(&mut batch.rejected));
        self.store(batch).await?;
        Ok(counts)
    }

    pub(crate) async fn read_body(&self, body: Body) -> Result<Bytes, Refusal> {
        // The limit is on the message, which gRPC puts after a prefix.
        let collected = timeout(LONGEST_UPLOAD, Limited::new(body, self.limit + 5).collect()).await;
        match collected.map_err(|_| Refusal::unavailable("the upload took over a minute"))? {
            Ok(collected) => Ok(collected.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => Err(Refusal::TooLarge(self.limit)),
            Err(error) => Err(Refusal::unavailable(error)),
        }
    }
}
