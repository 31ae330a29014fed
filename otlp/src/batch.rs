//! Turns decoded OTLP spans into redacted rows, and rejects those that break a limit.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1 as otlp;
use serde::Serialize;
use uptake_schemas::{
    CompactString, Event, Link, PackedSpans, Span, SpanId, SpanKind, SpanPacker, SpanStatus,
    TOKEN_ENVIRONMENT, Timestamp, TraceId,
};

use crate::decode::span::RawSpan;
use crate::redact::{self, RequestRedactor};
use crate::{DecodeError, Decoder, TraceCounts};

/// The most distinct reasons that a reply gives for its rejected spans.
const REASONS_SHOWN: usize = 3;
/// The largest resource and scope. Every row repeats them, so a huge one would multiply the size of
/// a small request.
const MAX_RESOURCE_BYTES: usize = 64 * 1024;
const MAX_BATCH_BYTES: usize = 256 << 20;
/// The largest stored value. It is measured after redaction, so a payload may be of any size.
const MAX_VALUE_BYTES: usize = 4 << 20;
const MAX_ATTRIBUTES: usize = 10_000;
/// The start of 2001, in nanoseconds. A time that was sent in the wrong unit falls in 1970.
const EARLIEST: i64 = 978_307_200_000_000_000;
const MAX_TIME_AHEAD: Duration = Duration::from_hours(366 * 24);

/// Redacted spans that are ready for the inbox.
#[derive(Debug, Default)]
pub struct Batch {
    pub spans: PackedSpans,
    pub rejected: Rejected,
    /// The number of spans that each of the larger traces has in this batch.
    pub traces: TraceCounts,
}

impl Batch {
    pub fn append(&mut self, other: Self) {
        self.spans.append(other.spans);
        self.traces.append(other.traces);
        self.rejected.append(other.rejected);
    }
}

/// The spans of a request that were not accepted, and the first few reasons.
#[derive(Debug, Default)]
pub struct Rejected {
    pub count: u64,
    reasons: Vec<String>,
}

impl Rejected {
    pub fn append(&mut self, other: Self) {
        self.count += other.count;
        for reason in other.reasons {
            if self.reasons.len() < REASONS_SHOWN && !self.reasons.contains(&reason) {
                self.reasons.push(reason);
            }
        }
    }

    pub fn reasons(&self) -> String {
        self.reasons.join("; ")
    }
}

/// Collects the spans of one request. The decoders call `set_resource`, `set_scope` and `push` in
/// the order of the message.
pub(crate) struct BatchBuilder<'a> {
    redactor: RequestRedactor,
    decoder: &'a Decoder,
    latest: Timestamp,
    traces: TraceCounts,
    service: Arc<str>,
    resource: Arc<str>,
    scope: Arc<str>,
    scope_version: Arc<str>,
    repeated_bytes: usize,
    spans: SpanPacker,
    rejected: Rejected,
    /// The reason to refuse the whole request, once there is one.
    failure: Option<DecodeError>,
}

impl<'a> BatchBuilder<'a> {
    pub fn new(decoder: &'a Decoder) -> Self {
        Self {
            redactor: RequestRedactor::new(decoder.redactor.clone()),
            decoder,
            latest: Timestamp::now() + MAX_TIME_AHEAD,
            traces: Default::default(),
            service: Arc::default(),
            resource: Arc::default(),
            scope: Arc::default(),
            scope_version: Arc::default(),
            repeated_bytes: 0,
            spans: SpanPacker::default(),
            rejected: Rejected::default(),
            failure: None,
        }
    }

    pub fn set_resource(&mut self, mut attributes: Vec<KeyValue>) {
        if let Some(environment) = &self.decoder.environment {
            let value = Some(AnyValue { value: Some(Value::StringValue(environment.into())) });
            attributes.retain(|it| it.key != TOKEN_ENVIRONMENT);
            attributes.push(KeyValue {
                key: TOKEN_ENVIRONMENT.into(),
                value,
                ..KeyValue::default()
            });
        }
        let attributes = self.redactor.attributes(attributes);
        let service = attributes.get("service.name").filter(|name| !name.is_empty());
        self.service = service.unwrap_or("unknown_service").into();
        self.resource = to_json(&attributes).into();
    }

    pub fn set_scope(&mut self, name: &str, version: &str) {
        (self.scope, self.scope_version) = (name.into(), version.into());
    }

    pub fn push(&mut self, span: Result<RawSpan, String>) {
        if self.failure.is_some() {
            return;
        }
        let row = span.and_then(|span| self.row(span)).and_then(|row| {
            self.check_limits(&row)?;
            Ok(row)
        });
        match row {
            Ok(row) => self.spans.push(row),
            Err(reason) => self.rejected.append(Rejected { count: 1, reasons: vec![reason] }),
        }
        if self.repeated_bytes > MAX_BATCH_BYTES {
            self.fail(DecodeError::TooLarge(MAX_BATCH_BYTES));
        }
    }

    pub fn finish(self) -> Result<Batch, DecodeError> {
        let Self { spans, rejected, traces, failure, .. } = self;
        match failure {
            Some(error) => Err(error),
            None => Ok(Batch { spans: spans.finish(), rejected, traces: traces.only_large() }),
        }
    }

    /// Gives up on the whole request.
    pub fn fail(&mut self, error: DecodeError) {
        self.failure = Some(error);
    }

    /// Counts the span toward its trace, or gives the reason to reject it.
    fn check_limits(&mut self, row: &Span) -> Result<(), String> {
        if row.time.0 < EARLIEST {
            return Err("the start time is before 2001; it must be in nanoseconds".into());
        }
        if row.time > self.latest {
            return Err("the start time is over a year ahead".into());
        }
        if let Some(seal) = self.decoder.sealed_before.filter(|&seal| row.time < seal) {
            return Err(format!(
                "the span is from before {}, a time that has expired",
                seal.utc_day()
            ));
        }
        if row.attributes.iter().len() > MAX_ATTRIBUTES {
            return Err("the span has over 10,000 attributes".into());
        }
        if longest_value(row) > MAX_VALUE_BYTES {
            return Err("a value is over 4 MiB after redaction".into());
        }
        if !self.traces.try_count(row.trace_id, row.time, &self.decoder.trace_sizes) {
            return Err(
                "the trace has over 100,000 spans on one day; start a trace for each request"
                    .into(),
            );
        }
        Ok(())
    }

    /// Validates one span's ids and times, and redacts the rest.
    fn row(&mut self, RawSpan { span, attributes }: RawSpan) -> Result<Span, String> {
        let trace_id = TraceId::from_bytes(&span.trace_id)
            .ok_or("the trace id must be 16 bytes, not all zero")?;
        let span_id =
            SpanId::from_bytes(&span.span_id).ok_or("the span id must be 8 bytes, not all zero")?;
        if ![0, 8].contains(&span.parent_span_id.len()) {
            return Err("the parent span id must be empty or 8 bytes".into());
        }
        let start = i64::try_from(span.start_time_unix_nano).ok().filter(|&start| start > 0);
        let start = start.ok_or("the start time is missing or out of range")?;
        let end = i64::try_from(span.end_time_unix_nano).ok().filter(|&end| end >= start);
        let repeated = self.resource.len() + self.scope.len() + self.scope_version.len();
        if repeated > MAX_RESOURCE_BYTES {
            return Err("the resource and scope are over 64 KiB".into());
        }
        self.repeated_bytes += repeated;

        let kind = match span.kind() {
            otlp::span::SpanKind::Unspecified => SpanKind::Unspecified,
            otlp::span::SpanKind::Internal => SpanKind::Internal,
            otlp::span::SpanKind::Server => SpanKind::Server,
            otlp::span::SpanKind::Client => SpanKind::Client,
            otlp::span::SpanKind::Producer => SpanKind::Producer,
            otlp::span::SpanKind::Consumer => SpanKind::Consumer,
        };
        let attributes = self.redactor.span_attributes(&span.name, attributes);
        let status = span.status.unwrap_or_default();
        Ok(Span {
            time: Timestamp(start),
            duration_ns: end.map(|end| end - start),
            trace_id,
            span_id,
            parent_span_id: SpanId::from_bytes(&span.parent_span_id),
            service: self.service.clone(),
            name: redact::span_name(span.name).into(),
            kind,
            status: match status.code() {
                otlp::status::StatusCode::Unset => SpanStatus::Unset,
                otlp::status::StatusCode::Ok => SpanStatus::Ok,
                otlp::status::StatusCode::Error => SpanStatus::Error,
            },
            status_message: self.redactor.error_text(&status.message).map(Into::into),
            scope: self.scope.clone(),
            scope_version: self.scope_version.clone(),
            trace_state: redact::trace_state(&span.trace_state).map(Into::into),
            attributes,
            resource: self.resource.clone(),
            events: json_list(span.events.into_iter().map(|event| Event {
                time_unix_nano: event.time_unix_nano,
                name: self.redactor.event_name(event.name),
                attributes: self.redactor.attributes(event.attributes),
            })),
            links: json_list(span.links.into_iter().map(|link| Link {
                trace_id: hex::encode(link.trace_id),
                span_id: hex::encode(link.span_id),
                attributes: self.redactor.attributes(link.attributes),
            })),
            redaction_version: redact::VERSION,
            superseded: false,
        })
    }
}

/// The length in bytes of the longest text that a row holds.
fn longest_value(row: &Span) -> usize {
    let texts = [&row.events, &row.links, &row.trace_state].into_iter().flatten();
    let attributes = row.attributes.iter().map(|(key, value)| key.len().max(value.len()));
    attributes.chain(texts.map(CompactString::len)).fold(row.name.len(), usize::max)
}

fn json_list<T: Serialize>(items: impl ExactSizeIterator<Item = T>) -> Option<CompactString> {
    (items.len() > 0).then(|| to_json(&items.collect::<Vec<_>>()).into())
}

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data with text keys")
}
