//! The fields that figures and checks depend on.

use uptake_query::CallField;

/// The easiest way to supply a field.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Supplier {
    Tap,
    /// The tap, from a bearer token or a header.
    Token,
    Plan,
    /// An OpenTelemetry resource attribute.
    Resource,
}

/// A field that `doctor` looks for, and what is lost without it.
pub(super) struct Needed {
    pub field: CallField,
    /// The span attribute, or other source, that provides the field.
    pub attribute: &'static str,
    pub figures: &'static [&'static str],
    pub checks: &'static [&'static str],
    pub supplier: Supplier,
}

pub(super) const FIELDS: [Needed; 14] = [
    Needed {
        field: CallField::Tool,
        attribute: "gen_ai.tool.name",
        figures: &["per-tool usage", "write share"],
        checks: &["read_only", "audit_trail"],
        supplier: Supplier::Tap,
    },
    Needed {
        field: CallField::Outcome,
        attribute: "error.type",
        figures: &["a full error rate"],
        checks: &["error_rate"],
        supplier: Supplier::Tap,
    },
    Needed {
        field: CallField::DurationMs,
        attribute: "a span around the handler",
        figures: &["latency"],
        checks: &[],
        supplier: Supplier::Tap,
    },
    Needed {
        field: CallField::ClientName,
        attribute: "mcp.client.name",
        figures: &["client mix", "leaving out test traffic"],
        checks: &["attribution"],
        supplier: Supplier::Tap,
    },
    Needed {
        field: CallField::SessionId,
        attribute: "mcp.session.id",
        figures: &["sessions"],
        checks: &["attribution"],
        supplier: Supplier::Tap,
    },
    Needed {
        field: CallField::UserId,
        attribute: "user.id",
        figures: &["active users"],
        checks: &["attribution", "audit_trail"],
        supplier: Supplier::Token,
    },
    Needed {
        field: CallField::TenantId,
        attribute: "tenant.id",
        figures: &["active tenants"],
        checks: &[],
        supplier: Supplier::Token,
    },
    Needed {
        field: CallField::TokenId,
        attribute: "uptake.token.id",
        figures: &[],
        checks: &["audit_trail"],
        supplier: Supplier::Token,
    },
    Needed {
        field: CallField::RequestId,
        attribute: "uptake.request.id",
        figures: &[],
        checks: &["audit_trail"],
        supplier: Supplier::Tap,
    },
    Needed {
        field: CallField::Arguments,
        attribute: "gen_ai.tool.call.arguments",
        figures: &[],
        checks: &["audit_trail"],
        supplier: Supplier::Tap,
    },
    Needed {
        field: CallField::Approval,
        attribute: "uptake.approval",
        figures: &[],
        checks: &["approval"],
        supplier: Supplier::Tap,
    },
    Needed {
        field: CallField::ServerVersion,
        attribute: "service.version",
        figures: &[],
        checks: &["surface"],
        supplier: Supplier::Tap,
    },
    Needed {
        field: CallField::Tier,
        attribute: "a tier in the plan",
        figures: &["write share"],
        checks: &["read_only", "safety_coverage"],
        supplier: Supplier::Plan,
    },
    Needed {
        field: CallField::Environment,
        attribute: "deployment.environment.name",
        figures: &["figures by environment"],
        checks: &[],
        supplier: Supplier::Resource,
    },
];
