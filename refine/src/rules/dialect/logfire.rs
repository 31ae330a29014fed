//! Logfire's `instrument_mcp`. The span's name tells side and method; the rest is in the messages.

use super::{Reading, Side, payload};
use crate::rules::observed::Observed;

pub(super) fn read<'a>(span: &Observed<'a>, _: Option<&Observed<'a>>) -> Option<Reading<'a>> {
    let name = &span.span.name;
    let (side, rest) = match name.strip_prefix("MCP server handle request: ") {
        Some(rest) => (Side::Handler, rest),
        None => (Side::Asking, name.strip_prefix("MCP request: ")?),
    };
    // A pending span announces one that is still to come.
    if span.attributes().get("logfire.span_type") == Some("pending_span") {
        return None;
    }
    let (method, tool) =
        rest.split_once(' ').map_or((rest, None), |(method, tool)| (method, Some(tool)));
    let mut reading = Reading::new(span, side, method)
        .with_messages(payload(span, "request"), payload(span, "response"));
    reading.facts.tool = reading.facts.tool.take().or(tool.map(str::to_owned));
    Some(reading)
}
