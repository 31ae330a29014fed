//! The path of one request: admission, reading the body, decoding, and the durable write.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::AcquireError;
use tokio::time::timeout;
use uptake_otlp::{Batch, Compression, DecodeError, Decoder, Encoding, Rejected, TraceSizes};
use uptake_store::Project;

use crate::admission::AdmissionControl;
use crate::permits::{Permits, Reservation, SharedPermits};
use crate::redaction::ProjectRedaction;
use crate::writer::Writer;
use crate::{IngestError, Settings};

/// How long a request waits for a permit to run, for a decoder or for memory.
const PERMIT_TIMEOUT: Duration = Duration::from_secs(5);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a request waits for a read from storage, such as that of its token.
pub(crate) const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);
/// The length of the prefix that gRPC puts before a message. The size limit leaves it out.
const GRPC_PREFIX: usize = 5;

/// Takes in one project's spans, whether they come by gRPC, by HTTP or from a file.
#[derive(Clone)]
pub struct Collector {
    redaction: Arc<ProjectRedaction>,
    max_bytes: usize,
    /// The environment that the request's token is bound to.
    pub(crate) environment: Option<String>,
    admission: Arc<AdmissionControl>,
    trace_sizes: Arc<TraceSizes>,
    permits: Permits,
    writer: Writer,
    project: Project,
}

/// Waits for a permit, and gives up with a retryable error after [`PERMIT_TIMEOUT`].
async fn wait_for<T>(
    reservation: impl Future<Output = Result<T, AcquireError>>,
) -> Result<T, IngestError> {
    timeout(PERMIT_TIMEOUT, reservation).await.ok().and_then(Result::ok).ok_or_else(busy)
}

fn busy() -> IngestError {
    IngestError::unavailable("the collector is busy with this project's other requests")
}

/// Runs work that waits for storage, and gives up with a retryable error at the deadline.
pub(crate) async fn with_storage_timeout<T>(
    deadline: Duration,
    work: impl Future<Output = Result<T, IngestError>>,
) -> Result<T, IngestError> {
    let late = format!("the storage did not answer in {} seconds", deadline.as_secs());
    timeout(deadline, work).await.map_err(|_| IngestError::Unavailable(late))?
}

impl Collector {
    pub async fn start(project: &Project, settings: &Settings) -> Result<Self, IngestError> {
        Self::start_among_others(project, settings, &SharedPermits::default()).await
    }

    pub(crate) async fn start_among_others(
        project: &Project,
        settings: &Settings,
        shared: &SharedPermits,
    ) -> Result<Self, IngestError> {
        let redaction = ProjectRedaction::open(project, settings).await?;
        let admission =
            AdmissionControl::open(project, settings).await.map_err(IngestError::unavailable)?;
        let max_bytes = usize::from(settings.max_request_mib.get()) << 20;
        Ok(Self {
            redaction: Arc::new(redaction),
            admission: Arc::new(admission),
            max_bytes,
            writer: Writer::spawn(project.clone()),
            environment: None,
            trace_sizes: Arc::default(),
            permits: Permits::new(shared, max_bytes + GRPC_PREFIX),
            project: project.clone(),
        })
    }

    /// A decoder with the project's current redaction rules and limits.
    pub fn decoder(&self) -> Decoder {
        Decoder {
            redactor: self.redaction.current(),
            max_bytes: self.max_bytes,
            environment: self.environment.clone(),
            sealed_before: self.admission.sealed(),
            trace_sizes: self.trace_sizes.clone(),
        }
    }

    /// Writes a batch to the inbox, and returns once it is durable.
    pub async fn store(&self, batch: Batch) -> Result<(), IngestError> {
        self.store_reserved(batch, Reservation::default()).await
    }

    /// Like [`Self::store`]. The reservation is released when the batch has left memory, which may
    /// be after its sender gave up.
    async fn store_reserved(
        &self,
        Batch { spans, traces, .. }: Batch,
        reservation: Reservation,
    ) -> Result<(), IngestError> {
        if spans.count() > 0 {
            self.writer.write(spans, reservation).await?;
        }
        self.trace_sizes.add(traces);
        Ok(())
    }

    /// Takes a request from its body to the inbox, and updates the project's metrics.
    /// `unframe_body` undoes the transport's framing.
    pub(crate) async fn receive(
        &self,
        body: Body,
        encoding: Encoding,
        unframe_body: impl FnOnce(Bytes) -> Result<(Bytes, Compression), IngestError>,
    ) -> Result<Rejected, IngestError> {
        let meters = &self.project.meters;
        let (accepted, rejected) =
            self.ingest(body, encoding, unframe_body).await.inspect_err(|_| {
                meters.exports_refused.fetch_add(1, Relaxed);
            })?;
        meters.spans_accepted.fetch_add(accepted as u64, Relaxed);
        if rejected.count > 0 {
            let project = self.project.id();
            let count = rejected.count;
            let reasons = rejected.reasons();
            tracing::warn!(%project, count, reasons, "rejected spans");
            meters.reject(count, reasons);
        }
        Ok(rejected)
    }

    /// Returns the number of spans stored, and those rejected.
    async fn ingest(
        &self,
        body: Body,
        encoding: Encoding,
        unframe_body: impl FnOnce(Bytes) -> Result<(Bytes, Compression), IngestError>,
    ) -> Result<(usize, Rejected), IngestError> {
        let admitted = async {
            let permit = wait_for(self.permits.requests.acquire()).await?;
            with_storage_timeout(LOOKUP_TIMEOUT, self.admission.admit(&self.project)).await?;
            Ok(permit)
        };
        let _permit = match admitted.await {
            Ok(permit) => permit,
            Err(error) => return Err(self.drain(body, error).await),
        };
        let (body, body_memory) = self.read_body(body).await?;
        let (message, compression) = unframe_body(body)?;
        with_storage_timeout(LOOKUP_TIMEOUT, self.redaction.refresh(&self.project)).await?;

        let own_decoder = wait_for(self.permits.own_decoders.clone().acquire_owned()).await?;
        let shared_decoder = wait_for(self.permits.shared_decoders.clone().acquire_owned()).await?;
        let decoder = self.decoder();
        // The permits go along, since decoding goes on after a sender hangs up.
        let decoding = tokio::task::spawn_blocking(move || {
            let _held = (body_memory, shared_decoder);
            let message = compression.expand(message, decoder.max_bytes);
            (message.and_then(|message| decoder.decode(message, encoding)), own_decoder)
        });
        let (batch, own_decoder) = decoding.await.map_err(IngestError::unavailable)?;
        let mut batch = batch?;
        let reservation =
            wait_for(self.permits.batches.take(batch.spans.uncompressed_size())).await?;
        drop(own_decoder);

        let accepted = batch.spans.count();
        let rejected = std::mem::take(&mut batch.rejected);
        self.admission.spend(accepted);
        with_storage_timeout(WRITE_TIMEOUT, self.store_reserved(batch, reservation)).await?;
        Ok((accepted, rejected))
    }

    /// Notes a request of metrics or logs, which are not stored.
    pub(crate) fn count_other_signal(&self) {
        self.project.meters.other_signals.fetch_add(1, Relaxed);
    }

    /// Reads and drops the rest of a body, then returns `error`. Otherwise a sender that is still
    /// writing would see a broken connection and not the error.
    async fn drain(&self, body: Body, error: IngestError) -> IngestError {
        let mut body = http_body_util::Limited::new(body, self.max_bytes);
        let _ =
            timeout(PERMIT_TIMEOUT, async { while let Some(Ok(_)) = body.frame().await {} }).await;
        error
    }

    pub(crate) async fn read_body(
        &self,
        mut body: Body,
    ) -> Result<(Bytes, Vec<Reservation>), IngestError> {
        let mut chunks = Vec::new();
        let mut reservation = Vec::new();
        let mut length = 0;
        let reading = async {
            while let Some(frame) = body.frame().await {
                let chunk =
                    frame.map_err(IngestError::unavailable)?.into_data().unwrap_or_default();
                length += chunk.len();
                if length > self.max_bytes + GRPC_PREFIX {
                    return Err(DecodeError::TooLarge(self.max_bytes).into());
                }
                reservation.push(self.permits.bodies.try_take(chunk.len()).ok_or_else(busy)?);
                chunks.push(chunk);
            }
            Ok(())
        };
        match timeout(UPLOAD_TIMEOUT, reading)
            .await
            .map_err(|_| IngestError::unavailable("the upload took over a minute"))?
        {
            Ok(()) => Ok((chunks.concat().into(), reservation)),
            Err(error) => {
                drop((chunks, reservation));
                Err(self.drain(body, error).await)
            }
        }
    }
}
