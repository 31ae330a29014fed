//! OTLP/gRPC: the unary `Export` calls. The frame is read here and not by tonic's server, whose
//! gzip stops after one member and whose statuses for oversized or undecodable messages are not
//! OTLP's.

use std::time::Duration;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use bytes::{Buf, Bytes};
use http_body_util::{BodyExt, Full};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use tonic::Status;
use tonic_types::{ErrorDetails, StatusExt};
use uptake_otlp::{Compression, DecodeError, Encoding, Rejected};

use super::header;
use crate::{Collector, IngestError};

/// The paths for traces, metrics and logs, in that order.
pub(super) const PATHS: [&str; 3] = [
    "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
    "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
];

pub(super) async fn traces(
    collector: Collector,
    headers: &HeaderMap,
    body: Body,
) -> Result<Rejected, IngestError> {
    let unframe_body = |frame| unframe(frame, header(headers, "grpc-encoding"));
    collector.receive(body, Encoding::Protobuf, unframe_body).await
}

/// Answers with an error. A sender that does not speak gRPC gets an HTTP error, since it would take
/// gRPC's HTTP 200 for success.
pub(super) fn refuse(headers: &HeaderMap, error: IngestError) -> Response {
    if header(headers, "content-type").is_some_and(|it| it.starts_with("application/grpc")) {
        return respond(Err(error));
    }
    let advice = "this port speaks OTLP/gRPC; send OTLP/HTTP to its own port, by default 4318";
    (error.statuses().0, advice).into_response()
}

fn unframe(mut frame: Bytes, encoding: Option<&str>) -> Result<(Bytes, Compression), IngestError> {
    let flag = frame.try_get_u8();
    let length = frame.try_get_u32();
    match flag.ok().filter(|_| length.is_ok_and(|length| length as usize == frame.len())) {
        Some(0) => Ok((frame, Compression::None)),
        Some(1) => Ok((frame, Compression::from_header(encoding)?)),
        _ => Err(DecodeError::Undecodable("the body is not one gRPC message".into()).into()),
    }
}

pub(super) fn respond(result: Result<ExportTraceServiceResponse, IngestError>) -> Response {
    let mut response = match result {
        Ok(reply) => {
            let length = (reply.encoded_len() as u32).to_be_bytes();
            let frame = Bytes::from([&[0], &length[..], &reply.encode_to_vec()].concat());
            let mut trailers = HeaderMap::new();
            trailers.insert(Status::GRPC_STATUS, HeaderValue::from_static("0"));
            let body = Full::new(frame).with_trailers(std::future::ready(Some(Ok(trailers))));
            ([(CONTENT_TYPE, "application/grpc")], Body::new(body)).into_response()
        }
        Err(error) => {
            let code = error.statuses().1;
            let message = error.to_string();
            let status = match error.retry_after_seconds().map(Duration::from_secs) {
                None => Status::new(code, message),
                delay => {
                    Status::with_error_details(code, message, ErrorDetails::with_retry_info(delay))
                }
            };
            status.into_http()
        }
    };
    response.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("gzip,zstd"));
    response
}
