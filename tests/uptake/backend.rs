//! An OTLP backend that keeps each span as it was sent, where Uptake would mask and merge it.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::routing::post;
use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::{Map, Value, json};

use crate::mock::Mock;

/// A span's attributes, and its `name`, `message`, `trace`, `parent`, `tracestate`, `scope`,
/// `service` and `end`.
pub type Flat = Map<String, Value>;

pub struct Backend {
    mock: Mock,
    spans: Arc<Mutex<Vec<(u64, Flat)>>>,
}

impl Backend {
    pub fn new() -> Self {
        let spans = Arc::new(Mutex::new(Vec::new()));
        let kept = spans.clone();
        let receive = async move |body: Bytes| {
            kept.lock().unwrap().extend(flatten(ExportTraceServiceRequest::decode(body).unwrap()));
        };
        Self { mock: Mock::new(|_| Router::new().route("/v1/traces", post(receive))), spans }
    }

    pub fn url(&self) -> &str {
        &self.mock.url
    }

    /// The spans of one instrumentation scope, in the order that they started.
    pub fn spans(&self, scope: &str) -> Vec<Flat> {
        let mut spans = self.spans.lock().unwrap().clone();
        spans.sort_by_key(|(start, _)| *start);
        spans.into_iter().map(|(_, span)| span).filter(|span| span["scope"] == scope).collect()
    }
}

/// Each span with its start time.
fn flatten(request: ExportTraceServiceRequest) -> Vec<(u64, Flat)> {
    let mut spans = Vec::new();
    for group in request.resource_spans {
        let resource = attributes(&group.resource.unwrap_or_default().attributes);
        for scoped in group.scope_spans {
            let scope = scoped.scope.unwrap_or_default().name;
            let flat = |span: Span| {
                let hex = |id: &[u8]| String::from_iter(id.iter().map(|it| format!("{it:02x}")));
                let own = [
                    ("name", json!(span.name)),
                    ("message", json!(span.status.unwrap_or_default().message)),
                    ("trace", json!(hex(&span.trace_id))),
                    ("parent", json!(hex(&span.parent_span_id))),
                    ("tracestate", json!(span.trace_state)),
                    ("scope", json!(scope)),
                    ("end", json!(span.end_time_unix_nano)),
                    ("service", resource["service.name"].clone()),
                ];
                let mut flat = attributes(&span.attributes);
                flat.extend(own.map(|(key, value)| (key.to_owned(), value)));
                (span.start_time_unix_nano, flat)
            };
            spans.extend(scoped.spans.into_iter().map(flat));
        }
    }
    spans
}

fn attributes(list: &[KeyValue]) -> Flat {
    let entry = |it: &KeyValue| (it.key.clone(), it.value.as_ref().map_or(Value::Null, plain));
    list.iter().map(entry).collect()
}

fn plain(value: &AnyValue) -> Value {
    match &value.value {
        Some(any_value::Value::StringValue(text)) => json!(text),
        Some(any_value::Value::BoolValue(flag)) => json!(flag),
        Some(any_value::Value::IntValue(number)) => json!(number),
        Some(any_value::Value::ArrayValue(array)) => array.values.iter().map(plain).collect(),
        other => panic!("no attribute of ours has the type of {other:?}"),
    }
}
