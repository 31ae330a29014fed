//! Traceloop's MCP instrumentation, in Python and TypeScript.

use uptake_schemas::{Rank, SpanKind, TOOL_CALL};

use super::{Reading, Side, payload};
use crate::rules::observed::Observed;

pub(super) fn read<'a>(span: &Observed<'a>, parent: Option<&Observed<'a>>) -> Option<Reading<'a>> {
    if &*span.span.name == "ResponseStreamWriter" {
        return read_response(span);
    }
    let attributes = span.attributes();
    let is_tool = attributes.get("traceloop.span.kind") == Some("tool");
    let method = if is_tool { TOOL_CALL } else { span.span.name.strip_suffix(".mcp")? };
    // Both sides name the span `{tool}.tool`. Only a FastMCP server wraps it in `mcp.server`.
    let under_server = parent.is_some_and(|parent| {
        &*parent.span.name == "mcp.server" && parent.span.service == span.span.service
    });
    // Traceloop also marks agent frameworks' tools this way, and those are not MCP.
    if !span.span.scope.contains("mcp") && !under_server {
        return None;
    }
    let in_server_workflow =
        attributes.get("traceloop.workflow.name").is_some_and(|name| name.ends_with(".mcp"));
    let is_handler = match span.span.kind {
        SpanKind::Client => false,
        SpanKind::Server => true,
        _ => is_tool && (under_server || in_server_workflow),
    };
    let side = if is_handler { Side::Handler } else { Side::Asking };
    // On the server the output is the tool's own value, not a result with an `isError`.
    let output = payload(span, "traceloop.entity.output").filter(|_| !is_handler);
    let mut reading = Reading::new(span, side, method)
        .with_messages(payload(span, "traceloop.entity.input"), output);
    if let Some(tool) = attributes.get("traceloop.entity.name").filter(|_| is_tool) {
        reading.facts.tool = Some(tool.to_owned());
    }
    Some(reading)
}

/// Reads the span that Traceloop emits for each message written. The method has to be inferred from
/// the shape of the response.
fn read_response<'a>(span: &Observed<'a>) -> Option<Reading<'a>> {
    let response = payload(span, "mcp.response.value")?;
    let has = |key: &str| response.shape.get(key).is_some();
    let method = if has("content") && response.kept.is_error.is_some() {
        TOOL_CALL
    } else if has("serverInfo") {
        "initialize"
    } else if has("tools") {
        "tools/list"
    } else {
        return None;
    };
    let reading = Reading::new(span, Side::Handler, method).with_messages(None, Some(response));
    Some(Reading { rank: Rank::Response, is_timed: false, ..reading })
}
