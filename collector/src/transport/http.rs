//! OTLP/HTTP, in protobuf and JSON.

use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use serde_json::{Value, json};
use uptake_otlp::{Compression, DecodeError, Encoding, Rejected};

use super::header;
use crate::{Collector, IngestError};

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

/// The paths for traces, metrics and logs, in that order.
pub(super) const PATHS: [&str; 3] = ["/v1/traces", "/v1/metrics", "/v1/logs"];

pub(super) async fn traces(
    collector: Collector,
    headers: &HeaderMap,
    body: Body,
) -> Result<Rejected, IngestError> {
    let encoding = encoding(headers)?;
    let compression = Compression::from_header(header(headers, "content-encoding"))?;
    collector.receive(body, encoding, |body| Ok((body, compression))).await
}

pub(super) fn encoding(headers: &HeaderMap) -> Result<Encoding, IngestError> {
    let content_type = header(headers, "content-type").unwrap_or_default();
    match content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
        PROTOBUF => Ok(Encoding::Protobuf),
        JSON => Ok(Encoding::Json),
        _ => {
            Err(DecodeError::Unsupported(format!("Content-Type must be {PROTOBUF} or {JSON}"))
                .into())
        }
    }
}

pub(super) fn respond(
    headers: &HeaderMap,
    result: Result<ExportTraceServiceResponse, IngestError>,
) -> Response {
    let encode = |status: StatusCode, protobuf: Vec<u8>, json: Value| match encoding(headers) {
        Ok(Encoding::Protobuf) => (status, [(CONTENT_TYPE, PROTOBUF)], protobuf).into_response(),
        _ => (status, [(CONTENT_TYPE, JSON)], json.to_string()).into_response(),
    };
    match result {
        Ok(reply) => {
            let mut json = json!({});
            if let Some(partial) = &reply.partial_success {
                json["partialSuccess"]["errorMessage"] = partial.error_message.as_str().into();
                if partial.rejected_spans > 0 {
                    json["partialSuccess"]["rejectedSpans"] =
                        partial.rejected_spans.to_string().into();
                }
            }
            encode(StatusCode::OK, reply.encode_to_vec(), json)
        }
        // Someone has opened this port in a browser.
        Err(error @ (IngestError::NoSuchRoute | IngestError::NotPost))
            if header(headers, "accept").is_some_and(|it| it.starts_with("text/html"))
                && encoding(headers).is_err() =>
        {
            let text = format!("This port takes spans, and has no pages: {error}.\n");
            (error.statuses().0, text).into_response()
        }
        Err(error) => {
            let (status, code) = error.statuses();
            let code = code as i32;
            let message = error.to_string();
            let json = json!({"code": code, "message": message});
            let protobuf = tonic_types::Status { code, message, details: Vec::new() };
            let mut response = encode(status, protobuf.encode_to_vec(), json);
            if status == StatusCode::UNAUTHORIZED {
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            if let Some(seconds) = error.retry_after_seconds() {
                response.headers_mut().insert(RETRY_AFTER, seconds.into());
            }
            response
        }
    }
}
