//! Connections to workers. Every request carries the cluster's secret and our release.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use bytes::Bytes;
use datafusion::error::{DataFusionError, Result};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, WorkerChannel};
use http_body_util::{BodyExt, Full};
use tokio::runtime::Handle;
use tonic::body::Body;
use tonic::transport::{ClientTlsConfig, Endpoint};
use tower::ServiceExt;
use url::Url;

use crate::functions::hash_of;

pub(crate) const RELEASE: HeaderName = HeaderName::from_static("uptake-release");
pub(crate) const QUERY: HeaderName = HeaderName::from_static("uptake-query");

const LONGEST_CONNECT: Duration = Duration::from_secs(3);
const PING_EVERY: Duration = Duration::from_secs(2);
/// A worker that answers no ping for this long is dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
/// How long a dead worker is not asked again, so that not every query waits for it.
const SHUNNED_FOR: Duration = Duration::from_secs(10);

/// Names this build and processor. Rows are split among workers by hashes, which another release or
/// processor may compute differently, so all nodes must match.
pub(crate) fn release() -> HeaderValue {
    let version = env!("CARGO_PKG_VERSION");
    let processor = std::env::consts::ARCH;
    let text = format!("{version} on {processor} ({:04x})", hash_of(version) as u16);
    text.try_into().expect("plain text")
}

/// The `Authorization` header for the cluster's secret. It is a hash, since the secret may hold
/// characters that a header cannot.
pub(crate) fn credential(secret: &str) -> HeaderValue {
    let key =
        blake3::Hash::from(blake3::derive_key("Uptake cluster credential", secret.as_bytes()));
    let mut value = HeaderValue::try_from(format!("Bearer {key}")).expect("plain text");
    value.set_sensitive(true);
    value
}

#[derive(Clone, Debug)]
pub(crate) struct Links {
    headers: HeaderMap,
    runtime: Handle,
    channels: Arc<Mutex<HashMap<Url, BoxCloneSyncChannel>>>,
    failed: Arc<Mutex<HashMap<Url, Instant>>>,
}

impl Links {
    pub fn new(secret: &str) -> Self {
        let headers =
            HeaderMap::from_iter([(AUTHORIZATION, credential(secret)), (RELEASE, release())]);
        Self {
            headers,
            runtime: Handle::current(),
            channels: Arc::default(),
            failed: Arc::default(),
        }
    }

    /// The connection to a worker. It connects on first use, and again after a break.
    fn channel(&self, url: &Url) -> Result<BoxCloneSyncChannel, tonic::transport::Error> {
        let mut channels = self.channels.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(channel) = channels.get(url) {
            return Ok(channel.clone());
        }
        let mut endpoint = Endpoint::from_shared(url.to_string())?
            .connect_timeout(LONGEST_CONNECT)
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(LONGEST_SILENCE);
        if url.scheme() == "https" {
            endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
        }
        let _inside = self.runtime.enter();
        let headers = self.headers.clone();
        let channel = endpoint.connect_lazy().map_request(move |mut request: Request<Body>| {
            request.headers_mut().extend(headers.clone());
            request
        });
        Ok(channels.entry(url.clone()).or_insert(BoxCloneSyncChannel::new(channel)).clone())
    }

    pub fn has_failed_of_late(&self, url: &Url) -> bool {
        let failed = self.failed.lock().unwrap_or_else(PoisonError::into_inner);
        failed.get(url).is_some_and(|time| time.elapsed() < SHUNNED_FOR)
    }

    /// Sends each worker the request about a query, and returns those that take it.
    pub async fn tell(
        &self,
        workers: &[Url],
        method: Method,
        query: &str,
        body: Bytes,
    ) -> Vec<Url> {
        let tell = async |url: &Url| {
            let request =
                Request::builder().method(method.clone()).uri(format!("/queries/{query}"));
            let request = request.body(Body::new(Full::new(body.clone())));
            let sent = async { self.send(url, request?).await };
            let Err(error) = sent.await else { return Some(url.clone()) };
            let causes =
                std::iter::successors(Some(&*error as &dyn std::error::Error), |it| it.source());
            let reason = causes.last().map(ToString::to_string);
            tracing::warn!(worker = %url, reason, "doing without a worker");
            self.failed
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(url.clone(), Instant::now());
            None
        };
        let told = Vec::from_iter(workers.iter().map(tell));
        futures::future::join_all(told).await.into_iter().flatten().collect()
    }

    async fn send(&self, url: &Url, request: Request<Body>) -> Result<(), tower::BoxError> {
        let (head, body) = self.channel(url)?.oneshot(request).await?.into_parts();
        if head.status.is_success() {
            return Ok(());
        }
        let text = body.collect().await?.to_bytes();
        Err(format!("{}: {:.200}", head.status, String::from_utf8_lossy(&text)).into())
    }
}

#[async_trait]
impl ChannelResolver for Links {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        self.channel(url)
            .map(create_worker_client)
            .map_err(|error| DataFusionError::External(error.into()))
    }
}
