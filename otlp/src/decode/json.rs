//! OTLP/JSON as real senders write it, which is more than the specification allows: either case
//! of key, `null` anywhere, quoted or bare numbers, enums by name, and base64 ids.

use std::sync::LazyLock;

use opentelemetry_proto::tonic::trace::v1::span::{Event, Link, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use regex::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Signal;
use super::json_values::Object;
use super::size::{MAX_ITEMS_IN_A_REQUEST, MAX_ITEMS_IN_A_SPAN, TOO_MANY_ITEMS, json_exceeds};
use crate::DecodeError;
use crate::batch::BatchBuilder;

#[derive(Deserialize)]
#[serde(expecting = "an object with `resourceSpans`")]
struct Request<'a> {
    // `batches` is the key in a trace saved from Grafana Tempo.
    #[serde(borrow, alias = "resourceSpans", alias = "batches")]
    resource_spans: Option<Vec<ResourceSpans<'a>>>,
    /// Tempo's API puts a request under `trace`, and Jaeger's under `result`.
    #[serde(borrow, alias = "result")]
    trace: Option<Box<Request<'a>>>,
    #[serde(alias = "resourceMetrics")]
    resource_metrics: Option<IgnoredAny>,
    #[serde(alias = "resourceLogs")]
    resource_logs: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `scopeSpans`")]
struct ResourceSpans<'a> {
    #[serde(borrow)]
    resource: Option<&'a RawValue>,
    #[serde(borrow, alias = "scopeSpans", alias = "instrumentationLibrarySpans")]
    scope_spans: Option<Vec<ScopeSpans<'a>>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `spans`")]
struct ScopeSpans<'a> {
    #[serde(borrow, alias = "instrumentationLibrary")]
    scope: Option<&'a RawValue>,
    #[serde(borrow)]
    spans: Option<Vec<&'a RawValue>>,
}

static WRAPPED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^[\s\[]*\{\s*"(trace|result)""#).expect("a valid pattern"));

pub(super) fn decode(body: &[u8], batch: &mut BatchBuilder) -> Result<Signal, String> {
    let text = String::from_utf8_lossy(body);
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Ok(Signal::Nothing);
    }
    // Spans are at the seventh level of nesting. Each is counted on its own, when it is parsed.
    let levels_around =
        usize::from(text.trim_start().starts_with('[')) + usize::from(WRAPPED.is_match(text));
    if json_exceeds(text, 6 + levels_around, MAX_ITEMS_IN_A_REQUEST) {
        batch.fail(DecodeError::TooMany);
        return Ok(Signal::Traces);
    }
    if !text.trim_start().starts_with('[') {
        return read_request(serde_json::from_str(text).map_err(|error| error.to_string())?, batch);
    }
    // A list of requests, as `jq --slurp` makes of JSON lines.
    let requests: Vec<Request> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let mut signals = requests.into_iter().map(|request| read_request(request, batch));
    signals.try_fold(Signal::Nothing, |most, signal| Ok(most.min(signal?)))
}

fn read_request(request: Request, batch: &mut BatchBuilder) -> Result<Signal, String> {
    let Some(groups) = request.resource_spans else {
        if let Some(wrapped) = request.trace {
            return read_request(*wrapped, batch);
        }
        let is_other = request.resource_metrics.or(request.resource_logs).is_some();
        return Ok(if is_other { Signal::MetricsOrLogs } else { Signal::Nothing });
    };
    let whole = |part: Option<&RawValue>| part.map_or(Ok(Value::Null), |it| parse(it.get()));
    for group in groups {
        batch.set_resource(
            Object::new(whole(group.resource)?, "resource")?.attributes("attributes")?,
        );
        for ScopeSpans { scope, spans } in group.scope_spans.unwrap_or_default() {
            let mut scope = Object::new(whole(scope)?, "scope")?;
            batch.set_scope(&scope.text("name")?, &scope.text("version")?);
            for span in spans.unwrap_or_default() {
                batch.push(parse(span.get()).and_then(read_span).map(Into::into));
            }
        }
    }
    Ok(Signal::Traces)
}

/// Parses JSON, and replaces a lone surrogate if there is one. JavaScript SDKs cut long values
/// between the halves of an emoji, which must not cost the span.
fn parse(json: &str) -> Result<Value, String> {
    static SURROGATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)\\ud[89a-f][0-9a-f]{2}").expect("a valid pattern"));
    if json_exceeds(json, usize::MAX, MAX_ITEMS_IN_A_SPAN) {
        return Err(TOO_MANY_ITEMS.into());
    }
    serde_json::from_str(json)
        .or_else(|_| serde_json::from_str(&SURROGATE.replace_all(json, r"\ufffd")))
        .map_err(|error| error.to_string())
}

fn read_span(span: Value) -> Result<Span, String> {
    let mut span = Object::new(span, "a span")?;
    let mut status = span.object("status")?;
    let kind = |name: &str| SpanKind::from_str_name(name).map(i32::from);
    let code = |name: &str| StatusCode::from_str_name(name).map(i32::from);
    Ok(Span {
        trace_id: span.id("traceId", 16)?,
        span_id: span.id("spanId", 8)?,
        parent_span_id: span.id("parentSpanId", 8)?,
        trace_state: span.text("traceState")?,
        name: span.text("name")?,
        kind: span.enumeration("kind", "SPAN_KIND_", kind)?,
        start_time_unix_nano: span.integer("startTimeUnixNano")?,
        end_time_unix_nano: span.integer("endTimeUnixNano")?,
        attributes: span.attributes("attributes")?,
        events: span.list("events", read_event)?,
        links: span.list("links", read_link)?,
        status: Some(Status {
            message: status.text("message")?,
            code: status.enumeration("code", "STATUS_CODE_", code)?,
        }),
        ..Span::default()
    })
}

fn read_event(mut event: Object) -> Result<Event, String> {
    Ok(Event {
        time_unix_nano: event.integer("timeUnixNano")?,
        name: event.text("name")?,
        attributes: event.attributes("attributes")?,
        ..Event::default()
    })
}

fn read_link(mut link: Object) -> Result<Link, String> {
    Ok(Link {
        trace_id: link.id("traceId", 16).unwrap_or_default(),
        span_id: link.id("spanId", 8).unwrap_or_default(),
        attributes: link.attributes("attributes")?,
        ..Link::default()
    })
}
