//! Builders for the spans that tests write one by one.

use std::sync::atomic::{AtomicU64, Ordering};

use chrono::DateTime;
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;

use crate::Emitted;

pub const MILLISECOND: u64 = 1_000_000;
pub const MINUTE: u64 = 60_000 * MILLISECOND;
pub const DAY: u64 = 1440 * MINUTE;

/// When spans start unless they say otherwise.
pub const NOON: &str = "2026-03-02T12:00:00Z";

pub fn nanos(time: &str) -> u64 {
    DateTime::parse_from_rfc3339(time).unwrap().timestamp_nanos_opt().unwrap() as u64
}

/// A SERVER span of `acme-mcp` that lasts 100 ms, in a trace of its own.
pub fn span(name: &str) -> Emitted {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let id = NEXT.fetch_add(1, Ordering::Relaxed);
    let span = Span {
        trace_id: u128::from(id).to_be_bytes().into(),
        span_id: id.to_be_bytes().into(),
        name: name.into(),
        kind: SpanKind::Server.into(),
        start_time_unix_nano: nanos(NOON),
        end_time_unix_nano: nanos(NOON) + 100 * MILLISECOND,
        ..Span::default()
    };
    Emitted { service: "acme-mcp", version: "1.0.0", scope: "sdk", span }
}

pub fn call(tool: &str) -> Emitted {
    span(&format!("tools/call {tool}"))
        .with("mcp.method.name", "tools/call")
        .with("gen_ai.tool.name", tool)
}

/// A call as the tap reports it.
pub fn tapped(tool: &str) -> Emitted {
    call(tool).from("acme-mcp", "uptake.tap")
}

/// A call as AgentCat reports it.
pub fn agentcat(tool: &str) -> Emitted {
    span("mcp:tools/call").with("mcp.event_type", "mcp:tools/call").with("mcp.resource_name", tool)
}

pub fn initialize(client: &str) -> Emitted {
    span("initialize").with("mcp.method.name", "initialize").with("mcp.client.name", client)
}

pub fn times(count: usize, make: impl Fn(usize) -> Emitted) -> Vec<Emitted> {
    (0..count).map(make).collect()
}

/// Places a span in its trace and in time.
pub trait Arrange {
    fn under(self, parent: &Emitted) -> Self;
    fn at(self, time: &str) -> Self;
    fn later(self, nanos: u64) -> Self;
    fn lasting(self, milliseconds: u64) -> Self;
    fn outgoing(self) -> Self;
    fn from(self, service: &'static str, scope: &'static str) -> Self;
}

impl Arrange for Emitted {
    fn under(mut self, parent: &Emitted) -> Self {
        self.span.trace_id.clone_from(&parent.span.trace_id);
        self.span.parent_span_id.clone_from(&parent.span.span_id);
        self
    }

    fn at(mut self, time: &str) -> Self {
        let duration = self.span.end_time_unix_nano - self.span.start_time_unix_nano;
        self.span.start_time_unix_nano = nanos(time);
        self.span.end_time_unix_nano = nanos(time) + duration;
        self
    }

    fn later(mut self, nanos: u64) -> Self {
        self.span.start_time_unix_nano += nanos;
        self.span.end_time_unix_nano += nanos;
        self
    }

    fn lasting(mut self, milliseconds: u64) -> Self {
        self.span.end_time_unix_nano = self.span.start_time_unix_nano + milliseconds * MILLISECOND;
        self
    }

    fn outgoing(mut self) -> Self {
        self.span.kind = SpanKind::Client.into();
        self
    }

    fn from(self, service: &'static str, scope: &'static str) -> Self {
        Self { service, scope, ..self }
    }
}
