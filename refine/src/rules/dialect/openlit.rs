//! OpenLIT's instrumentation of Python SDK 1. It wraps the SDK's functions, and so gives the kind
//! CLIENT and the method `call_tool` to a client's request, to the server's handler and to each
//! step inside that.

use uptake_schemas::{Field, Span, SpanKind, TOOL_CALL};

use super::{Reading, Side, payload};
use crate::rules::observed::Observed;

/// Whether OpenLIT emitted the span. Apart from calls, its spans cover SDK functions such as
/// `add_tool` and `run`, which are not requests.
pub(super) fn made(span: &Span) -> bool {
    span.scope.starts_with("openlit.instrumentation.mcp") || is_call(span)
}

fn is_call(span: &Span) -> bool {
    span.attributes.get("mcp.method") == Some("call_tool")
}

pub(super) fn read<'a>(span: &Observed<'a>, parent: Option<&Observed<'a>>) -> Option<Reading<'a>> {
    if !is_call(span.span) {
        return None;
    }
    let (request, response) =
        (payload(span, "mcp.request.payload"), payload(span, "mcp.response.payload"));
    let names_tool = span.get(Field::Tool).is_some()
        || request.as_ref().is_some_and(|it| it.kept.tool.is_some());
    let side = match span.span.kind {
        // With no tool, it is the decorator that registers the handler at start-up.
        SpanKind::Server if !names_tool => return None,
        SpanKind::Server => Side::Handler,
        _ if span.attributes().has("mcp.server.name") => Side::Handler,
        _ if parent.is_some_and(|parent| is_call(parent.span)) => return None,
        _ => Side::Asking,
    };
    // A returned `isError` shows only in the response, which is left out with the request.
    let sees_is_error = request.is_some() || response.is_some();
    Some(Reading {
        sees_is_error,
        ..Reading::new(span, side, TOOL_CALL).with_messages(request, response)
    })
}
