//! OTLP's two transports.

mod grpc;
mod http;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderMap, Method};
use axum::response::Response;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};
use uptake_otlp::Rejected;

use crate::{CollectorRegistry, IngestError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Grpc,
    Http,
}

impl Transport {
    /// The paths for traces, metrics and logs, in that order. No other path is served.
    pub fn paths(self) -> [&'static str; 3] {
        match self {
            Self::Grpc => grpc::PATHS,
            Self::Http => http::PATHS,
        }
    }

    pub fn router(self, registry: CollectorRegistry) -> Router {
        Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            match (self, self.export(&registry, &head, body).await) {
                (_, Err(error)) => self.refuse(&head.headers, error),
                (Self::Grpc, reply) => grpc::respond(reply),
                (Self::Http, reply) => http::respond(&head.headers, reply),
            }
        })
    }

    /// Answers with an error, in the form that the request's sender reads.
    pub fn refuse(self, headers: &HeaderMap, error: IngestError) -> Response {
        match self {
            Self::Grpc => grpc::refuse(headers, error),
            Self::Http => http::respond(headers, Err(error)),
        }
    }

    async fn export(
        self,
        registry: &CollectorRegistry,
        head: &axum::http::request::Parts,
        body: axum::body::Body,
    ) -> Result<ExportTraceServiceResponse, IngestError> {
        let signal = self.paths().iter().position(|path| *path == head.uri.path());
        let is_traces = signal.ok_or(IngestError::NoSuchRoute)? == 0;
        if head.method != Method::POST {
            return Err(IngestError::NotPost);
        }
        let collector = registry.admit(&head.headers).await?;
        match self {
            Self::Grpc if is_traces => {
                grpc::traces(collector, &head.headers, body).await.map(reply)
            }
            Self::Http if is_traces => {
                http::traces(collector, &head.headers, body).await.map(reply)
            }
            _ => {
                drop(collector.read_body(body).await?);
                if self == Self::Http {
                    http::encoding(&head.headers)?;
                }
                // Many SDKs send metrics and logs to the same endpoint, and log an error for any warning.
                collector.count_other_signal();
                Ok(ExportTraceServiceResponse::default())
            }
        }
    }
}

fn reply(rejected: Rejected) -> ExportTraceServiceResponse {
    match rejected.count {
        0 => ExportTraceServiceResponse::default(),
        count => partial_success(count as i64, rejected.reasons()),
    }
}

fn partial_success(rejected_spans: i64, error_message: String) -> ExportTraceServiceResponse {
    let partial_success = Some(ExportTracePartialSuccess { rejected_spans, error_message });
    ExportTraceServiceResponse { partial_success }
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
