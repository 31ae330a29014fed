//! OTLP's two transports.

mod grpc;
mod http;

use axum::http::HeaderMap;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};

use crate::Rejected;
pub use grpc::grpc_router;
pub use http::http_router;

/// The reply to metrics and logs, which many SDKs send to the same endpoint. All three signals
/// encode a partial success alike, and one that rejects nothing is a warning.
fn not_kept() -> ExportTraceServiceResponse {
    partial_success(0, "Uptake keeps traces only; metrics and logs are not kept".into())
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

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
