use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use serde_json::{Value, json};

use super::{header, not_kept, reply};
use crate::compression::Compression;
use crate::{Collector, Encoding, Refusal};

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

pub fn http_router(collector: Collector) -> Router {
    Router::new()
        .route("/v1/traces", post(traces))
        .route("/v1/metrics", post(other_signal))
        .route("/v1/logs", post(other_signal))
        .fallback(async |headers: HeaderMap| respond(&headers, Err(Refusal::NoSuchRoute)))
        .method_not_allowed_fallback(async |headers: HeaderMap| {
            respond(&headers, Err(Refusal::NotPost))
        })
        .with_state(collector)
}

async fn traces(State(collector): State<Collector>, headers: HeaderMap, body: Body) -> Response {
    let result = async {
        let encoding = encoding(&headers)?;
        let compression = Compression::from_header(header(&headers, "content-encoding"))?;
        collector.receive(body, encoding, |body| Ok((body, compression))).await.map(reply)
    };
    respond(&headers, result.await)
}

async fn other_signal(
    State(collector): State<Collector>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let read = collector.read_body(body).await;
    respond(&headers, encoding(&headers).and(read).map(|_| not_kept()))
}

fn encoding(headers: &HeaderMap) -> Result<Encoding, Refusal> {
    let content_type = header(headers, "content-type").unwrap_or_default();
    match content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
        PROTOBUF => Ok(Encoding::Protobuf),
        JSON => Ok(Encoding::Json),
        _ => Err(Refusal::Unsupported(format!("Content-Type must be {PROTOBUF} or {JSON}"))),
    }
}

fn respond(headers: &HeaderMap, result: Result<ExportTraceServiceResponse, Refusal>) -> Response {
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
        Err(refusal) => {
            let (status, code) = refusal.statuses();
            let (code, message) = (code as i32, refusal.to_string());
            let json = json!({"code": code, "message": message});
            let protobuf = tonic_types::Status { code, message, details: Vec::new() };
            let mut response = encode(status, protobuf.encode_to_vec(), json);
            if let Some(seconds) = refusal.retry_after_seconds() {
                response.headers_mut().insert(RETRY_AFTER, seconds.into());
            }
            response
        }
    }
}
