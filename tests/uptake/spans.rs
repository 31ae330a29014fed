//! Spans written by hand.

use serde_json::{Value, json};
pub use uptake_simulate::by_hand::*;

/// A call in OTLP/JSON. `id` is its span id, and the end of its trace id.
pub fn json_call(id: u64) -> Value {
    json!({
        "traceId": format!("{id:032x}"),
        "spanId": format!("{id:016x}"),
        "name": "tools/call get",
        "kind": 2,
        "startTimeUnixNano": nanos(NOON).to_string(),
        "endTimeUnixNano": (nanos(NOON) + MILLISECOND).to_string(),
        "attributes": [
            {"key": "mcp.method.name", "value": {"stringValue": "tools/call"}},
            {"key": "gen_ai.tool.name", "value": {"stringValue": "get"}},
        ],
    })
}

pub fn json_request(spans: impl IntoIterator<Item = Value>) -> String {
    let service = json!({"key": "service.name", "value": {"stringValue": "acme-mcp"}});
    let spans: Vec<_> = spans.into_iter().collect();
    json!({"resourceSpans": [{"resource": {"attributes": [service]}, "scopeSpans": [{"spans": spans}]}]})
        .to_string()
}
