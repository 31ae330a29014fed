//! Counting the requests that a bucket bills, and giving each a deadline.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    SpawnedReqwestConnector,
};
use strum::{EnumCount, IntoEnumIterator};

#[derive(Clone, Copy, EnumCount, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Kind {
    Get,
    List,
    Put,
    Delete,
}

/// How long a bucket has to begin its reply, plus one second for each MiB sent.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
/// The deadline of a delete request, which may cover up to a thousand files.
const LONGEST_DELETE: Duration = Duration::from_secs(60);

static SENT: [AtomicU64; Kind::COUNT] = [const { AtomicU64::new(0) }; Kind::COUNT];

/// The number of S3 requests that this process has sent, by kind, including retries.
pub fn requests_to_s3() -> impl Iterator<Item = (&'static str, u64)> {
    Kind::iter().map(|kind| (kind.into(), SENT[kind as usize].load(Relaxed)))
}

#[derive(Debug)]
pub(super) struct Counted<T>(T);

impl Counted<SpawnedReqwestConnector> {
    pub fn on_this_runtime() -> Self {
        Self(SpawnedReqwestConnector::new(tokio::runtime::Handle::current()))
    }
}

impl HttpConnector for Counted<SpawnedReqwestConnector> {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Counted(self.0.connect(options)?)))
    }
}

#[async_trait]
impl HttpService for Counted<HttpClient> {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let kind = match request.method().as_str() {
            "PUT" => Kind::Put,
            "POST" | "DELETE" => Kind::Delete,
            _ if request.uri().query().is_some_and(|it| it.contains("list-type=")) => Kind::List,
            _ => Kind::Get,
        };
        SENT[kind as usize].fetch_add(1, Relaxed);
        let deadline = match kind {
            Kind::Delete => LONGEST_DELETE,
            _ => {
                LONGEST_SILENCE + Duration::from_secs(request.body().content_length() as u64 >> 20)
            }
        };
        tokio::time::timeout(deadline, self.0.execute(request)).await.unwrap_or_else(|_| {
            let reason = format!("the bucket did not answer in {} seconds", deadline.as_secs());
            Err(HttpError::new(HttpErrorKind::Timeout, std::io::Error::other(reason)))
        })
    }
}
