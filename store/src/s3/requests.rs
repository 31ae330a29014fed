//! Counting the requests that a bucket bills.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService,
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

static SENT: [AtomicU64; Kind::COUNT] = [const { AtomicU64::new(0) }; Kind::COUNT];

/// By kind, all that this process has sent, retries too.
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
        self.0.execute(request).await
    }
}
