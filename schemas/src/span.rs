//! The row of the `spans` table.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Attributes, CompactString, Interval, SpanId, Timestamp, TraceId};

string_enum!(SpanKind { Unspecified, Internal, Server, Client, Producer, Consumer });
string_enum!(SpanStatus { Unset, Ok, Error });

row! {
    /// One span after redaction. Every other table is derived from these.
    #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
    Span in Spans {
        time: Timestamp,
        /// Unknown if the span ends before it starts.
        duration_ns: Option<i64>,
        trace_id: TraceId,
        span_id: SpanId,
        parent_span_id: Option<SpanId>,
        service: Arc<str>,
        name: Arc<str>,
        kind: SpanKind,
        status: SpanStatus,
        status_message: Option<CompactString>,
        scope: Arc<str>,
        scope_version: Arc<str>,
        trace_state: Option<CompactString>,
        attributes: Attributes,
        /// The resource's [`Attributes`] as JSON. One repeated string is far cheaper to write than
        /// a map on every row.
        resource: Arc<str>,
        /// [`Event`]s as JSON.
        events: Option<CompactString>,
        /// [`Link`]s as JSON.
        links: Option<CompactString>,
        redaction_version: i32,
        /// Another copy of this span took precedence. This copy is kept, since it was acknowledged
        /// too.
        superseded: bool,
    }
}

impl Span {
    /// The cap on a span's duration when it is related to other spans, so that one bad end time
    /// cannot make every later pass read its file.
    const LONGEST_REACH: Duration = Duration::from_hours(24);

    pub fn end(&self) -> Timestamp {
        Timestamp(self.time.0.saturating_add(self.duration_ns.unwrap_or(0)))
    }

    /// The time in which the span can be related to others.
    pub fn reach(&self) -> Interval {
        Interval { first: self.time, last: self.end().min(self.time + Self::LONGEST_REACH) }
    }
}

/// An event of a span, such as an exception.
#[derive(Debug, Serialize, Deserialize)]
pub struct Event {
    pub time_unix_nano: u64,
    pub name: String,
    pub attributes: Attributes,
}

/// A link from a span to another span.
#[derive(Debug, Serialize, Deserialize)]
pub struct Link {
    pub trace_id: String,
    pub span_id: String,
    pub attributes: Attributes,
}
