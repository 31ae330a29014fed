//! Spans as OTLP messages.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status};
use prost::Message;

/// A span, and the process that sends it.
#[derive(Clone, Debug)]
pub struct Emitted {
    pub service: &'static str,
    pub version: &'static str,
    pub scope: &'static str,
    pub span: Span,
}

impl Emitted {
    #[must_use]
    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.span.attributes.push(attribute(key, value.to_string()));
        self
    }

    #[must_use]
    pub fn failed(mut self, message: &str) -> Self {
        self.span.status = Some(Status { message: message.into(), code: StatusCode::Error.into() });
        self
    }
}

pub(crate) fn attribute(key: &str, value: String) -> KeyValue {
    let value = Some(AnyValue { value: Some(any_value::Value::StringValue(value)) });
    KeyValue { key: key.into(), value, ..KeyValue::default() }
}

fn resource(service: &str, version: &str) -> Resource {
    let attributes = [
        ("service.name", service),
        ("service.version", version),
        ("deployment.environment.name", "production"),
        ("telemetry.sdk.name", "uptake-simulate"),
    ];
    let attributes = attributes.map(|(key, value)| attribute(key, value.into())).into();
    Resource { attributes, ..Default::default() }
}

/// Builds an OTLP export request, grouping the spans by service, version and scope.
pub fn request(spans: impl IntoIterator<Item = Emitted>) -> ExportTraceServiceRequest {
    let mut groups = BTreeMap::<_, Vec<Span>>::new();
    for Emitted { service, version, scope, span } in spans {
        groups.entry((service, version, scope)).or_default().push(span);
    }
    let group = |((service, version, scope), spans): ((&str, &str, &str), _)| {
        let scope = Some(InstrumentationScope { name: scope.into(), ..Default::default() });
        ResourceSpans {
            resource: Some(resource(service, version)),
            scope_spans: vec![ScopeSpans { scope, spans, ..Default::default() }],
            ..Default::default()
        }
    };
    ExportTraceServiceRequest { resource_spans: groups.into_iter().map(group).collect() }
}

/// Appends a protobuf field that holds a message, given in parts.
pub(crate) fn add_field(message: &mut Vec<u8>, number: u8, parts: &[&[u8]]) {
    const LENGTH_DELIMITED: u8 = 2;
    message.push(number << 3 | LENGTH_DELIMITED);
    let length = parts.iter().map(|part| part.len()).sum();
    prost::encode_length_delimiter(length, message).expect("a vector grows");
    parts.iter().for_each(|part| message.extend_from_slice(part));
}

/// An encoded export request that holds one encoded `ScopeSpans`.
pub(crate) fn encoded_request(service: &str, version: &str, scope_spans: &[u8]) -> Vec<u8> {
    let resource = Some(resource(service, version));
    let mut resource_spans = ResourceSpans { resource, ..Default::default() }.encode_to_vec();
    add_field(&mut resource_spans, 2, &[scope_spans]);
    let mut request = Vec::new();
    add_field(&mut request, 1, &[&resource_spans]);
    request
}
