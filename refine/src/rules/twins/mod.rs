//! Twins are two sources' reports of one call that share no trace. [`matching`] pairs them, and
//! [`pool`] merges their facts into one row.

pub(crate) mod matching;
pub(crate) mod pool;

use uptake_schemas::{Call, SpanId, Timestamp, TraceId};

/// Identifies a call by the trace id, span id and time of one of its spans.
pub(crate) type Anchor = (TraceId, SpanId, Timestamp);

pub(crate) fn anchor(call: &Call) -> Anchor {
    (call.trace_id, call.span_id, call.time)
}
