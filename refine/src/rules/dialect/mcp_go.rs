//! The span that mcp-go puts around a tool's own function. The span above it follows the convention.

use uptake_schemas::{SpanStatus, TOOL_CALL};

use super::{Reading, Side};
use crate::rules::observed::Observed;

pub(super) fn read<'a>(span: &Observed<'a>, parent: Option<&Observed<'a>>) -> Option<Reading<'a>> {
    if !span.span.name.starts_with("tool.") || &*parent?.span.name != "mcp.tools/call" {
        return None;
    }
    let mut reading =
        Reading { is_inside_tool: true, ..Reading::new(span, Side::Handler, TOOL_CALL) };
    // A function that returns a Go error is answered with JSON-RPC's internal error.
    let is_result = span.span.status_message.as_deref() == Some("tool returned error result");
    if span.span.status == SpanStatus::Error && !is_result {
        reading.facts.rpc_code = Some("-32603".into());
    }
    Some(reading)
}
