//! Summarises arguments, results and whole messages as their size, shape and hash.

use serde_json::{Map, Value};
use uptake_schemas::{Kept, Payload, mask};

use crate::decode::size::{MAX_ITEMS_IN_A_SPAN, json_exceeds};

const MAX_NAME_CHARS: usize = 128;

type HashKey = [u8; 32];

pub(super) fn of_data(text: &str, key: &HashKey) -> Payload {
    summarize(text, key, |_| Kept::default())
}

pub(super) fn of_result(text: &str, key: &HashKey) -> Payload {
    summarize(text, key, outcome)
}

/// A message's parameters or result, without its envelope.
fn body_of(message: &Value) -> &Value {
    message.get("params").or(rpc_result(message)).unwrap_or(message)
}

/// The tool that a request calls, and its arguments.
pub(super) fn tool_and_arguments(message: &Value) -> (&Value, Option<&Value>) {
    let body = body_of(message);
    match message["method"].as_str() {
        // OpenLIT gives the positional arguments of the SDK's function.
        Some("call_tool") if body["args"].is_array() => (&body["args"][0], body["args"].get(1)),
        Some("tools/call" | "call_tool") => (&body["name"], body.get("arguments")),
        _ => (&body["tool_name"], body.get("arguments")),
    }
}

pub(super) fn of_message(text: &str, key: &HashKey) -> Payload {
    summarize(text, key, |message| {
        let body = body_of(message);
        let is_request = message["method"].is_string();
        let meta = body.get("_meta").unwrap_or(&body["meta"]);
        let client = body.get("clientInfo").unwrap_or(&meta["io.modelcontextprotocol/clientInfo"]);
        let version = body.get("protocolVersion");
        let (tool, arguments) = tool_and_arguments(message);
        Kept {
            jsonrpc_id: name(&message["id"]).filter(|_| is_request),
            tool: name(tool),
            arguments_hash: arguments.map(|arguments| hash(arguments.clone(), key)),
            arguments: arguments.map(mask::shape),
            client_name: name(&client["name"]),
            client_version: name(&client["version"]),
            server_name: name(&body["serverInfo"]["name"]),
            protocol_version: name(
                version.unwrap_or(&meta["io.modelcontextprotocol/protocolVersion"]),
            ),
            tools: listing(&body["tools"]),
            ..outcome(message)
        }
    })
}

/// Whether parsing this JSON would take far more memory than its text. Such a value is treated as
/// text.
pub(super) fn is_huge(text: &str) -> bool {
    json_exceeds(text, usize::MAX, 5 * MAX_ITEMS_IN_A_SPAN)
}

fn summarize(text: &str, key: &HashKey, keep: impl FnOnce(&Value) -> Kept) -> Payload {
    let parsed = (!is_huge(text)).then(|| serde_json::from_str(text).ok()).flatten();
    let value = parsed.unwrap_or_else(|| Value::String(text.to_owned()));
    let shape = mask::shape(&value);
    let kept = keep(&value);
    Payload { bytes: text.len(), hash: hash(value, key), shape, kept, suspected: false }
}

/// A keyed hash. Equal JSON gives an equal hash, whatever its spacing and key order.
pub(super) fn hash(mut value: Value, key: &HashKey) -> String {
    value.sort_all_objects();
    blake3::keyed_hash(key, value.to_string().as_bytes()).to_hex()[..32].into()
}

fn rpc_result(message: &Value) -> Option<&Value> {
    message.get("jsonrpc").and(message.get("result"))
}

fn outcome(message: &Value) -> Kept {
    let result = rpc_result(message).unwrap_or(message);
    let is_error = result["isError"].as_bool().or(result["is_error"].as_bool());
    // Only JSON-RPC's reserved range marks an error that comes without its envelope.
    let error = message.get("jsonrpc").and(message.get("error"));
    let bare = result["code"].as_i64().filter(|code| (-32768..=-32000).contains(code));
    let result_type = result["resultType"].as_str();
    Kept {
        is_error,
        result_type: result_type
            .filter(|kind| ["complete", "input_required", "task"].contains(kind))
            .map(str::to_owned),
        rpc_code: error.and_then(|error| error["code"].as_i64()).or(bare).map(|it| it.to_string()),
        error_code: if is_error == Some(true) { mask::error_code(result) } else { None },
        ..Kept::default()
    }
}

fn listing(tools: &Value) -> Option<Vec<Value>> {
    let tool = |tool: &Value| {
        tool["name"].as_str().and(tool.get("inputSchema"))?;
        let keys = ["name", "title", "description", "inputSchema", "outputSchema", "annotations"];
        let fields =
            keys.into_iter().filter_map(|key| Some((key.to_owned(), tool.get(key)?.clone())));
        let mut fields: Map<_, _> = fields.collect();
        if let Some(ui) = tool.get("_meta").unwrap_or(&tool["meta"]).get("ui") {
            fields.insert("_meta".into(), serde_json::json!({ "ui": ui }));
        }
        Some(Value::Object(fields))
    };
    tools.as_array()?.iter().map(tool).collect()
}

fn name(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => {
            Some(super::text::plain(text.chars().take(MAX_NAME_CHARS).collect::<String>()).into())
        }
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_hash_follows_the_value_and_the_key() {
        let hash = |text, key| of_data(text, &[key; 32]).hash;
        assert_eq!(hash(r#"{"a":1,"b":2}"#, 1), hash(r#"{ "b": 2, "a": 1 }"#, 1));
        assert_ne!(hash(r#"{"a":1}"#, 1), hash(r#"{"a":2}"#, 1));
        assert_ne!(hash(r#"{"a":1}"#, 1), hash(r#"{"a":1}"#, 2));
    }

    #[test]
    fn arguments_that_look_like_protocol_fields_are_not_kept() {
        let text = r#"{"tool_name": "x", "clientInfo": {"name": "y"}}"#;
        let payload = of_data(text, &[0; 32]);
        assert_eq!(payload.kept, Kept::default());
    }

    #[test]
    fn only_a_failed_result_keeps_its_code() {
        let code = |is_error| {
            let result =
                json!({"isError": is_error, "structuredContent": {"code": "RATE_LIMITED"}});
            of_message(&result.to_string(), &[0; 32]).kept.error_code
        };
        assert_eq!((code(true).as_deref(), code(false)), (Some("RATE_LIMITED"), None));
    }
}
