//! Shinzo wraps the tool's function alone, and gives a returned `isError` the status OK.
//!
//! Its scope is the server's own name, so it is recognised by an INTERNAL span whose request id is
//! a generated UUID.

use uptake_schemas::SpanKind;

use super::{Reading, convention};
use crate::rules::observed::Observed;

pub(super) fn read<'a>(span: &Observed<'a>, parent: Option<&Observed<'a>>) -> Option<Reading<'a>> {
    let attributes = span.attributes();
    let is_shinzo = span.span.kind == SpanKind::Internal
        && attributes.get("mcp.request.id").is_some_and(|id| id.len() == 36)
        && attributes.has("mcp.tool.name")
        && !attributes.has("sentry.op");
    if !is_shinzo {
        return None;
    }
    Some(Reading {
        emitter: "shinzo".into(),
        sees_is_error: false,
        is_inside_tool: true,
        ..convention::read(span, parent)?
    })
}
