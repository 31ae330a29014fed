//! The fields that figures and checks rest on.

/// The shortest way to supply a field.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Supplier {
    Tap,
    /// The tap, from a bearer token or a header.
    Token,
    Plan,
    Resource,
}

pub(super) struct Needed {
    pub name: &'static str,
    /// SQL that is true of a call that has it.
    pub test: &'static str,
    pub attribute: &'static str,
    pub figures: &'static [&'static str],
    pub checks: &'static [&'static str],
    pub supplier: Supplier,
}

const fn field(
    (name, test, attribute): (&'static str, &'static str, &'static str),
    figures: &'static [&'static str],
    checks: &'static [&'static str],
    supplier: Supplier,
) -> Needed {
    Needed { name, test, attribute, figures, checks, supplier }
}

/// Only some writes ask for it, so one answer shows that it is instrumented.
pub(super) const APPROVAL: &str = "approval";

#[rustfmt::skip]
pub(super) const FIELDS: [Needed; 14] = {
    use Supplier::*;
    [
        field(("tool", "tool IS NOT NULL", "gen_ai.tool.name"), &["per-tool usage", "write share"], &["read_only", "audit_trail"], Tap),
        field(("outcome", "errors_visible", "error.type"), &["a full error rate"], &["error_rate"], Tap),
        field(("duration_ms", "duration_ms IS NOT NULL", "a span around the handler"), &["latency"], &[], Tap),
        field(("client_name", "client IS NOT NULL", "mcp.client.name"), &["client mix", "leaving out test traffic"], &["attribution"], Tap),
        // The stateless protocol has no sessions to lack.
        field(("session_id", "session_id IS NOT NULL OR protocol_version >= '2026-07-28'", "mcp.session.id"), &["sessions"], &["attribution"], Tap),
        field(("user_id", "user_id IS NOT NULL OR had_user", "user.id"), &["active users"], &["attribution", "audit_trail"], Token),
        field(("tenant_id", "tenant_id IS NOT NULL", "tenant.id"), &["active tenants"], &[], Token),
        field(("token_id", "token_id IS NOT NULL OR had_token", "uptake.token.id"), &[], &["audit_trail"], Token),
        field(("request_id", "request_id IS NOT NULL", "uptake.request.id"), &[], &["audit_trail"], Tap),
        field(("arguments", "arguments IS NOT NULL AND arguments_hash IS NOT NULL", "gen_ai.tool.call.arguments"), &[], &["audit_trail"], Tap),
        field((APPROVAL, "approval IS NOT NULL", "uptake.approval"), &[], &["approval"], Tap),
        field(("server_version", "server_version IS NOT NULL", "service.version"), &[], &["surface"], Tap),
        field(("tier", "tier <> 'unclassified'", "a tier in the plan"), &["write share"], &["read_only", "safety_coverage"], Plan),
        field(("environment", "environment IS NOT NULL", "deployment.environment.name"), &["figures by environment"], &[], Resource),
    ]
};
