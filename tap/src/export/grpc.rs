//! The OTLP/gRPC exporter. The SDK's own is not used because it reports only a status's code, while
//! `RESOURCE_EXHAUSTED` means "slow down" with `RetryInfo` and "too large" without it.

use std::error::Error;
use std::time::Duration;

use hyper::Uri;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;
use percent_encoding::percent_decode_str;
use tokio::runtime::{Builder, Runtime};
use tonic::codec::CompressionEncoding;
use tonic::metadata::{MetadataKey, MetadataMap};
use tonic::transport::{Channel, ClientTlsConfig};
use tonic::{Code, Request, Status};
use tonic_types::StatusExt;

use super::endpoint::setting;
use super::{ExportError, Remedy};

pub(super) struct GrpcExporter {
    runtime: Runtime,
    client: TraceServiceClient<Channel>,
    headers: MetadataMap,
}

impl GrpcExporter {
    pub fn new(url: &Uri, timeout: Duration) -> Result<Self, Box<dyn Error>> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let mut endpoint = Channel::builder(url.clone()).timeout(timeout).connect_timeout(timeout);
        if url.scheme_str() == Some("https") {
            endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
        }
        let client = TraceServiceClient::new(runtime.block_on(async { endpoint.connect_lazy() }));
        let client = match setting("COMPRESSION").map(|name| name.to_ascii_lowercase()).as_deref() {
            None | Some("none") => client,
            Some("gzip") => client.send_compressed(CompressionEncoding::Gzip),
            Some("zstd") => client.send_compressed(CompressionEncoding::Zstd),
            Some(other) => {
                return Err(format!("the compression `{other}` is not gzip, zstd or none").into());
            }
        };
        let mut headers = MetadataMap::new();
        for (name, value) in
            setting("HEADERS").unwrap_or_default().split(',').filter_map(|it| it.split_once('='))
        {
            let value = percent_decode_str(value.trim()).decode_utf8_lossy();
            headers.insert(MetadataKey::from_bytes(name.trim().as_bytes())?, value.parse()?);
        }
        Ok(Self { runtime, client, headers })
    }

    pub fn export(&mut self, batch: Vec<SpanData>, resource: &Resource) -> Result<(), ExportError> {
        let resource_spans = group_spans_by_resource_and_scope(batch, &resource.into());
        let message = ExportTraceServiceRequest { resource_spans };
        let request = Request::from_parts(self.headers.clone(), Default::default(), message);
        self.runtime
            .block_on(self.client.export(request))
            .map(drop)
            .map_err(|status| explain(&status))
    }
}

fn explain(status: &Status) -> ExportError {
    let remedy = match (status.code(), status.get_details_retry_info()) {
        (Code::ResourceExhausted | Code::Unavailable, Some(info)) => {
            Remedy::Wait(info.retry_delay.unwrap_or_default())
        }
        (Code::ResourceExhausted | Code::InvalidArgument | Code::OutOfRange, _) => Remedy::Split,
        _ => Remedy::Retry,
    };
    // Omit the server's message, which may repeat a credential. The error's source is local, such
    // as a refused connection, and is safe to show.
    let cause = std::iter::successors(status.source(), |&error| error.source()).last();
    let cause = cause.map(|error| format!(": {error}")).unwrap_or_default();
    ExportError { message: format!("gRPC code {:?}{cause}", status.code()), remedy }
}
