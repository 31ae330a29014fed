//! Which exporter the flag and the `OTEL_*` variables ask for.

use std::error::Error;
use std::time::Duration;

use hyper::Uri;
use opentelemetry_otlp::{
    Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use tokio::runtime::{Builder, Runtime};

use crate::settings::variable;

const TRACES: &str = "/v1/traces";

fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

pub(super) struct Endpoint {
    pub url: Uri,
    protocol: Protocol,
}

impl Endpoint {
    pub fn resolve(flag: Option<&Uri>) -> Result<Self, Box<dyn Error>> {
        let stated = setting("PROTOCOL").map(|name| name.to_ascii_lowercase());
        let default_port = if stated.as_deref() == Some("grpc") { 4317 } else { 4318 };
        let url: Uri = match (flag, setting("ENDPOINT")) {
            (Some(url), _) => url.clone(),
            (None, Some(url)) if !url.contains("://") => format!("http://{url}").parse()?,
            (None, url) => url.unwrap_or(format!("http://127.0.0.1:{default_port}")).parse()?,
        };
        let path = url.path().trim_end_matches('/');
        let protocol = match (stated.as_deref(), url.port_u16()) {
            (Some("http/json"), _) => Protocol::HttpJson,
            _ if path.ends_with(TRACES) => Protocol::HttpBinary,
            (Some("grpc"), _) | (None, Some(4317)) => Protocol::Grpc,
            (None, port) if flag.is_some() && port != Some(4318) => Protocol::Grpc,
            _ => Protocol::HttpBinary,
        };
        let is_whole = path.ends_with(TRACES)
            || (flag.is_none() && variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_some());
        if protocol == Protocol::Grpc || is_whole {
            return Ok(Self { url, protocol });
        }
        let url = format!("{}{TRACES}", url.to_string().trim_end_matches('/')).parse()?;
        Ok(Self { url, protocol })
    }

    /// The gRPC exporter works only inside its runtime, and the HTTP one only outside any.
    pub fn exporter(&self) -> Result<(SpanExporter, Option<Runtime>), Box<dyn Error>> {
        let (url, is_tls) = (self.url.to_string(), self.url.scheme_str() == Some("https"));
        if self.protocol == Protocol::Grpc {
            let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
            let mut builder = SpanExporter::builder().with_tonic();
            if is_tls {
                let tls = tonic::transport::ClientTlsConfig::new().with_native_roots();
                builder = builder.with_tls_config(tls);
            }
            let inside = runtime.enter();
            let exporter = builder.with_protocol(self.protocol).with_endpoint(url).build()?;
            drop(inside);
            return Ok((exporter, Some(runtime)));
        }
        let timeout = setting("TIMEOUT").and_then(|it| it.parse().ok()).unwrap_or(10_000);
        let client = reqwest::blocking::Client::builder().timeout(Duration::from_millis(timeout));
        // Loading the system's certificates takes time, and fails where there are none.
        let client = if is_tls { client } else { client.tls_certs_only([]) };
        let builder = SpanExporter::builder().with_http().with_http_client(client.build()?);
        Ok((builder.with_protocol(self.protocol).with_endpoint(url).build()?, None))
    }
}
