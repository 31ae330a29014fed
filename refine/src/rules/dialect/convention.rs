//! The MCP semantic convention: the official SDKs, Sentry, and hand-written middleware.

use uptake_schemas::{Field, Rank, SpanKind, TOOL_CALL};

use super::{Reading, Side, payload};
use crate::rules::observed::Observed;

pub(super) fn read<'a>(span: &Observed<'a>, _: Option<&Observed<'a>>) -> Option<Reading<'a>> {
    let attributes = span.attributes();
    let method = span.get(Field::Method).or_else(|| {
        let mut methods = ["rpc.method", "gen_ai.operation.name"].into_iter();
        methods.find_map(|key| attributes.get(key).filter(|method| *method == TOOL_CALL))
    })?;
    // Several emitters give a handler the kind INTERNAL, so only CLIENT and PRODUCER are reliable.
    let side = match span.span.kind {
        SpanKind::Client | SpanKind::Producer => Side::Asking,
        _ => Side::Handler,
    };
    let mut reading = Reading::new(span, side, method);
    let results = ["gen_ai.tool.call.result", "uptake.tools.listing"];
    if let Some(result) = results.iter().find_map(|key| payload(span, key)) {
        reading = reading.with_messages(None, Some(result));
    }
    if let Some(arguments) = payload(span, "gen_ai.tool.call.arguments") {
        reading.facts.arguments = Some(arguments.shape);
        reading.facts.arguments_hash = Some(arguments.hash);
    }
    reading.sees_is_error = !attributes.is("uptake.outcome_seen", false)
        && !attributes.is("uptake.errors_visible", false);
    if ["mcp.tool.result.is_error", "mcp.tool.is_error"].iter().any(|key| attributes.is(key, true))
    {
        reading.facts.is_error = Some(true);
    }
    if span.get(Field::Tool).is_none() {
        let target = span.span.name.split_once("tools/call ").map(|(_, tool)| tool.to_owned());
        reading.facts.tool = target;
    }
    // A server may use both the tap and the middleware. The tap also sees the requests that never
    // reach a handler.
    reading.rank = match &*span.span.scope {
        "uptake.tap" => Rank::Tap,
        "uptake.middleware" | "uptake" => Rank::Middleware,
        _ => Rank::Named,
    };
    Some(reading)
}
