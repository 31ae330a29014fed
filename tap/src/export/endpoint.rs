//! Chooses the OTLP exporter from the endpoint flag and the `OTEL_*` variables.

use std::error::Error;
use std::time::Duration;

use hyper::Uri;
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanExporter as _};

use super::grpc::GrpcExporter;
use super::{ExportError, Remedy};
use crate::settings::variable;

const TRACES: &str = "/v1/traces";

pub(super) fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Grpc,
    HttpBinary,
    HttpJson,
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
            (None, Some(url)) if !url.contains("://") => {
                let is_secure =
                    setting("INSECURE").is_some_and(|it| it.eq_ignore_ascii_case("false"));
                format!("{}://{url}", if is_secure { "https" } else { "http" }).parse()?
            }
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

    pub fn exporter(&self) -> Result<Exporter, Box<dyn Error>> {
        let timeout = setting("TIMEOUT").and_then(|it| it.parse().ok()).unwrap_or(10_000);
        let timeout = Duration::from_millis(timeout);
        let protocol = match self.protocol {
            Protocol::Grpc => {
                return Ok(Exporter::Grpc(GrpcExporter::new(&self.url, timeout)?.into()));
            }
            Protocol::HttpBinary => opentelemetry_otlp::Protocol::HttpBinary,
            Protocol::HttpJson => opentelemetry_otlp::Protocol::HttpJson,
        };
        let client = reqwest::blocking::Client::builder().timeout(timeout);
        // Loading the system's certificates takes time, and fails where there are none.
        let is_tls = self.url.scheme_str() == Some("https");
        let client = if is_tls { client } else { client.tls_certs_only([]) };
        let builder = SpanExporter::builder().with_http().with_http_client(client.build()?);
        let builder = builder.with_protocol(protocol).with_endpoint(self.url.to_string());
        Ok(Exporter::Http(builder.build()?.into()))
    }
}

pub(super) enum Exporter {
    Grpc(Box<GrpcExporter>),
    Http(Box<SpanExporter>),
}

impl Exporter {
    /// Blocks until the collector has answered, so it must run outside any async runtime.
    pub fn export(&mut self, batch: Vec<SpanData>, resource: &Resource) -> Result<(), ExportError> {
        let exporter = match self {
            Self::Grpc(exporter) => return exporter.export(batch, resource),
            Self::Http(exporter) => exporter,
        };
        exporter.set_resource(resource);
        futures::executor::block_on(exporter.export(batch)).map_err(|error| {
            // The SDK reports the HTTP status only in the error's text.
            let message = error.to_string();
            let is_refusal = ["code: 400", "code: 413"].iter().any(|it| message.contains(it));
            ExportError { message, remedy: if is_refusal { Remedy::Split } else { Remedy::Retry } }
        })
    }
}
