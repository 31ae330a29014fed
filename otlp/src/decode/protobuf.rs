//! Decodes OTLP/protobuf.

use bytes::Bytes;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::logs::v1::LogsData;
use opentelemetry_proto::tonic::metrics::v1::MetricsData;
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use super::Signal;
use super::size::{
    self, MAX_ITEMS_IN_A_REQUEST, MAX_ITEMS_IN_A_SPAN, TOO_MANY_ITEMS, protobuf_exceeds,
};
use super::span::RawSpan;
use crate::DecodeError;
use crate::batch::BatchBuilder;

// The envelope of `ExportTraceServiceRequest`, with the spans left as bytes.
#[derive(Message)]
struct Request {
    #[prost(message, repeated, tag = "1")]
    resource_spans: Vec<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, optional, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    scope_spans: Vec<ScopeSpans>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, optional, tag = "1")]
    scope: Option<InstrumentationScope>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    spans: Vec<Bytes>,
}

pub(super) fn decode(body: Bytes, batch: &mut BatchBuilder) -> Result<Signal, prost::DecodeError> {
    if protobuf_exceeds(&body, size::Message::Request, MAX_ITEMS_IN_A_REQUEST) {
        batch.fail(DecodeError::TooMany);
        return Ok(Signal::Traces);
    }
    let mut records = 0;
    let mut decoded = 0;
    for group in Request::decode(body.clone())?.resource_spans {
        batch.set_resource(group.resource.unwrap_or_default().attributes);
        for ScopeSpans { scope, spans } in group.scope_spans {
            let scope = scope.unwrap_or_default();
            batch.set_scope(&scope.name, &scope.version);
            for span in spans {
                let has_too_many_items =
                    protobuf_exceeds(&span, size::Message::Span, MAX_ITEMS_IN_A_SPAN);
                let span = if has_too_many_items {
                    Err(TOO_MANY_ITEMS.into())
                } else {
                    RawSpan::decode(&span).map_err(|error| error.to_string())
                };
                records += 1;
                decoded += usize::from(has_too_many_items || span.is_ok());
                batch.push(span);
            }
        }
    }
    // The three signals share this envelope, and differ only in its innermost records.
    let is_other = || MetricsData::decode(&*body).is_ok() || LogsData::decode(&*body).is_ok();
    Ok(match (records, decoded) {
        (0, _) => Signal::Nothing,
        (_, 0) if is_other() => Signal::MetricsOrLogs,
        _ => Signal::Traces,
    })
}
