//! Gateways whose spans would otherwise be mistaken for the server's, or missed. They count as
//! client-side spans.

use uptake_schemas::TOOL_CALL;

use super::{Reading, Side, convention};
use crate::rules::observed::Observed;

pub(super) fn read<'a>(span: &Observed<'a>, parent: Option<&Observed<'a>>) -> Option<Reading<'a>> {
    let (name, attributes) = (&*span.span.name, span.attributes());
    let call = || Reading::new(span, Side::Asking, TOOL_CALL);
    match name {
        // IBM ContextForge, which reports a failure under the status OK.
        "tool.invoke" | "mcp.client.call"
            if &*span.span.scope == "mcp-gateway" || attributes.has("tool.gateway_id") =>
        {
            let mut reading = call();
            reading.facts.is_error = Some(attributes.is("success", false));
            Some(reading)
        }
        // Docker MCP Gateway.
        "mcp.tool.call" if attributes.has("mcp.server.type") => {
            Some(Reading { sees_is_error: false, ..call() })
        }
        _ if name.starts_with("AgentCore.Gateway.InvokeTool") => {
            Some(Reading { sees_is_error: false, ..call() })
        }
        _ => {
            let scope = &span.span.scope;
            let is_agentgateway = attributes.has("mcp.target") || scope.contains("agentgateway");
            let is_azure = attributes.get("api.type") == Some("Mcp");
            if !(is_agentgateway || is_azure || scope.contains("toolhive")) {
                return None;
            }
            Some(Reading {
                side: Side::Asking,
                sees_is_error: false,
                ..convention::read(span, parent)?
            })
        }
    }
}
