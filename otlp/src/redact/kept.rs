//! Finds the kept arguments of a span, before its payloads are redacted.

use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use serde_json::Value;
use uptake_schemas::{Field, KeptArgument};

use super::payload::{is_huge, tool_and_arguments};
use super::to_value;
use crate::decode::span::Attribute;

/// The attribute that holds a call's arguments.
const ARGUMENTS: &str = "gen_ai.tool.call.arguments";
/// The attributes that may hold a whole request.
const REQUESTS: [&str; 3] = ["request", "mcp.request.payload", "traceloop.entity.input"];

fn value_of(attributes: &[Attribute], name: &str) -> Option<Value> {
    attributes.iter().find_map(|attribute| match attribute {
        Attribute::Text(key, text) => (*key == name).then(|| Value::from(*text)),
        Attribute::Other(key, value) => (key == name).then(|| to_value(value.clone())),
    })
}

/// An attribute that is a map, or is one as JSON text.
fn json_of(attributes: &[Attribute], name: &str) -> Option<Value> {
    match value_of(attributes, name)? {
        Value::String(text) if is_huge(&text) => None,
        Value::String(text) => serde_json::from_str(&text).ok(),
        structure => Some(structure),
    }
}

/// The tool that a span calls, and its arguments.
fn call_in(span_name: &str, attributes: &[Attribute]) -> Option<(Value, Value)> {
    let Some(arguments) = json_of(attributes, ARGUMENTS) else {
        let request = REQUESTS.iter().find_map(|name| json_of(attributes, name))?;
        let (tool, arguments) = tool_and_arguments(&request);
        return Some((tool.clone(), arguments?.clone()));
    };
    let named = Field::Tool.attribute_names().iter().find_map(|name| value_of(attributes, name));
    Some((named.or_else(|| span_name.strip_prefix("tools/call ").map(Value::from))?, arguments))
}

/// An attribute for each of the `kept` arguments that the span has.
pub(super) fn attributes(
    kept: &[KeptArgument],
    span_name: &str,
    attributes: &[Attribute],
) -> Vec<Attribute<'static>> {
    let Some((Value::String(tool), arguments)) = call_in(span_name, attributes) else {
        return Vec::new();
    };
    let attribute = |(name, text)| {
        Attribute::Other(name, Some(AnyValue { value: Some(Any::StringValue(text)) }))
    };
    kept.iter().filter_map(|it| it.attribute(&tool, &arguments)).map(attribute).collect()
}
