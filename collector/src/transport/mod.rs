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

use crate::{Intake, Refusal, Rejected};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Grpc,
    Http,
}

impl Transport {
    /// All that is served. The first is for traces.
    pub fn paths(self) -> [&'static str; 3] {
        match self {
            Self::Grpc => grpc::PATHS,
            Self::Http => http::PATHS,
        }
    }

    pub fn router(self, intake: Intake) -> Router {
        Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            match (self, self.export(&intake, &head, body).await) {
                (_, Err(refusal)) => self.refuse(&head.headers, refusal),
                (Self::Grpc, reply) => grpc::respond(reply),
                (Self::Http, reply) => http::respond(&head.headers, reply),
            }
        })
    }

    /// In the form that the request's sender reads.
    pub fn refuse(self, headers: &HeaderMap, refusal: Refusal) -> Response {
        match self {
            Self::Grpc => grpc::refuse(headers, refusal),
            Self::Http => http::respond(headers, Err(refusal)),
        }
    }

    async fn export(
        self,
        intake: &Intake,
        head: &axum::http::request::Parts,
        body: axum::body::Body,
    ) -> Result<ExportTraceServiceResponse, Refusal> {
        let signal = self.paths().iter().position(|path| *path == head.uri.path());
        let is_traces = signal.ok_or(Refusal::NoSuchRoute)? == 0;
        if head.method != Method::POST {
            return Err(Refusal::NotPost);
        }
        let collector = intake.admit(&head.headers).await?;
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
