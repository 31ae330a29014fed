//! Calls as spans of the MCP semantic convention, one for each.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde_json::{Value, json};
use uptake_query::{Record, text_of};
use uptake_schemas::{Field, TOOL_CALL, Timestamp};

const SERVER_KIND: u8 = 2;
const ERROR_STATUS: u8 = 2;

const OF_SPAN: [(&str, Field); 14] = [
    ("tool", Field::Tool),
    ("error_code", Field::ErrorCode),
    ("client_name", Field::ClientName),
    ("client_version", Field::ClientVersion),
    ("user_id", Field::UserId),
    ("tenant_id", Field::TenantId),
    ("session_id", Field::SessionId),
    ("request_id", Field::RequestId),
    ("jsonrpc_id", Field::JsonrpcId),
    ("approval", Field::Approval),
    ("dry_run", Field::DryRun),
    ("result_bytes", Field::ResultBytes),
    ("protocol_version", Field::ProtocolVersion),
    ("transport", Field::Transport),
];
const OF_RESOURCE: [(&str, &str); 3] = [
    ("server", "service.name"),
    ("server_version", "service.version"),
    ("environment", "deployment.environment.name"),
];

fn attributes<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Value {
    let attribute = |(key, value): (&str, &Value)| {
        let value = match value {
            Value::Null | Value::Bool(false) => return None,
            Value::Bool(true) => json!({"boolValue": true}),
            Value::Number(number) => json!({"intValue": number.to_string()}),
            text => json!({"stringValue": text}),
        };
        Some(json!({"key": key, "value": value}))
    };
    pairs.into_iter().filter_map(attribute).collect()
}

fn span(call: &Record) -> Value {
    let start =
        Timestamp::from(text_of(&call["time"]).parse::<DateTime<Utc>>().unwrap_or_default()).0;
    let end = start + (call["duration_ms"].as_f64().unwrap_or(0.0) * 1e6).round() as i64;
    let error = [&call["error_type"], &call["status"]]
        .into_iter()
        .find(|it| call["status"] != "ok" && !it.is_null());
    let method = json!(TOOL_CALL);
    let own = [
        ("mcp.method.name", &method),
        ("error.type", error.unwrap_or(&Value::Null)),
        ("uptake.error.cause", &call["cause"]),
    ];
    let fields = OF_SPAN.iter().map(|(column, field)| (field.attribute_names()[0], &call[*column]));
    // The share of spans that sampling rejected, out of 2^56.
    let threshold = call["weight"]
        .as_f64()
        .filter(|&it| it > 1.0)
        .map(|it| (1_u64 << 56) - ((1_u64 << 56) as f64 / it) as u64);
    json!({
        "traceId": call["trace_id"], "spanId": call["span_id"],
        "traceState": threshold.map(|it| format!("ot=th:{it:014x}")).unwrap_or_default(),
        "name": format!("{TOOL_CALL} {}", text_of(&call["tool"])).trim_end(), "kind": SERVER_KIND,
        "startTimeUnixNano": start.to_string(), "endTimeUnixNano": end.to_string(),
        "attributes": attributes(own.into_iter().chain(fields)),
        "status": error.map_or(json!({}), |_| json!({"code": ERROR_STATUS})),
    })
}

pub(super) fn request(calls: &[Record]) -> Value {
    let groups = calls.iter().into_group_map_by(|call| OF_RESOURCE.map(|it| text_of(&call[it.0])));
    let group = |(_, calls): (_, Vec<&Record>)| {
        let resource = attributes(OF_RESOURCE.map(|(column, key)| (key, &calls[0][column])));
        let spans = calls.into_iter().map(span).collect_vec();
        json!({"resource": {"attributes": resource}, "scopeSpans": [{"scope": {"name": "uptake-export"}, "spans": spans}]})
    };
    json!({"resourceSpans": groups.into_iter().sorted_by(|one, other| one.0.cmp(&other.0)).map(group).collect_vec()})
}
