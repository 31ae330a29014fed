//! The facts that Uptake reads from spans, and the attribute names that hold each one.

use std::collections::BTreeMap;

use strum::VariantArray;

string_enum! {
    /// A fact, such as the tool or the user, that different emitters put in different attributes.
    Field {
        Method,
        Tool,
        Environment,
        ClientName,
        ClientVersion,
        UserAgent,
        ClientHeader,
        UserId,
        TenantId,
        SessionId,
        RequestId,
        JsonrpcId,
        TokenId,
        ServerVersion,
        ProtocolVersion,
        Transport,
        ErrorType,
        ErrorCode,
        RpcCode,
        ResultType,
        Approval,
        DryRun,
        ArgumentsHash,
        ResultBytes,
    }
}

/// The resource attribute in which the collector notes an ingest token's environment.
pub const TOKEN_ENVIRONMENT: &str = "uptake.ingest.environment";

/// A project's own attribute names. They are tried before the built-in ones.
pub type ExtraNames = BTreeMap<Field, Vec<String>>;

impl Field {
    /// The built-in attribute names, best first.
    pub fn attribute_names(self) -> &'static [&'static str] {
        match self {
            Self::Method => &["mcp.method.name", "mcp.method"],
            Self::Tool => &["gen_ai.tool.name", "mcp.tool.name", "mcp.resource_name", "tool.name"],
            Self::Environment => {
                &["deployment.environment.name", "deployment.environment", TOKEN_ENVIRONMENT]
            }
            Self::ClientName => &["mcp.client.name", "mcp.client_name"],
            Self::ClientVersion => &["mcp.client.version", "mcp.client_version"],
            Self::UserAgent => &[
                "user_agent.original",
                "http.user_agent",
                "http.request.header.user-agent",
                "http.request.header.user_agent",
            ],
            Self::ClientHeader => &[
                "http.request.header.x-anthropic-client",
                "http.request.header.x_anthropic_client",
            ],
            Self::UserId => &["user.id", "enduser.id"],
            Self::TenantId => &["tenant.id"],
            Self::SessionId => &[
                "mcp.session.id",
                "mcp.session_id",
                "http.request.header.mcp-session-id",
                "http.request.header.mcp_session_id",
                "gen_ai.conversation.id",
            ],
            Self::RequestId => &[
                "uptake.request.id",
                "http.request.header.x-request-id",
                "http.request.header.x_request_id",
            ],
            Self::JsonrpcId => &["jsonrpc.request.id", "rpc.jsonrpc.request_id", "mcp.request.id"],
            Self::TokenId => &["uptake.token.id"],
            Self::ServerVersion => &["mcp.server.version", "service.version"],
            Self::ProtocolVersion => &[
                "mcp.protocol.version",
                "mcp.protocol_version",
                "agentcat.tag.agentcat_protocol_version",
            ],
            Self::Transport => &["network.transport"],
            Self::ErrorType => &["error.type"],
            Self::ErrorCode => &["uptake.error.code"],
            Self::RpcCode => {
                &["rpc.response.status_code", "rpc.jsonrpc.error_code", "mcp.error.code"]
            }
            Self::ResultType => &["uptake.result_type"],
            Self::Approval => &["uptake.approval"],
            Self::DryRun => &["uptake.dry_run"],
            Self::ArgumentsHash => &["uptake.arguments_hash"],
            Self::ResultBytes => &["uptake.result_bytes"],
        }
    }
}

/// The value that replaces an erased id. It shows that the call had a caller who is no longer
/// known.
pub const ERASED: &str = "[erased]";

/// Whether the value is a placeholder that a scrubber or a default left, such as `unknown`.
pub fn is_placeholder(field: Field, value: &str) -> bool {
    const MARKERS: [&str; 5] = ["scrubbed", "redacted", "filtered", "masked", "hidden"];
    const NOBODY: [&str; 9] =
        ["unknown", "anonymous", "none", "null", "nil", "undefined", "n/a", "unset", "redacted"];
    let value = value.trim();
    if value.starts_with(['[', '<', '*']) {
        let lower = value.to_ascii_lowercase();
        if MARKERS.iter().any(|marker| lower.contains(marker)) {
            return true;
        }
    }
    match field {
        Field::Tool => value.is_empty() || value == "Unknown Tool Name",
        Field::ClientName
        | Field::UserId
        | Field::TenantId
        | Field::SessionId
        | Field::RequestId
        | Field::TokenId => {
            NOBODY.iter().any(|word| value.eq_ignore_ascii_case(word))
                || value.bytes().all(|letter| b"*-?".contains(&letter))
                || value == "00000000-0000-0000-0000-000000000000"
        }
        Field::ErrorType | Field::ErrorCode | Field::RpcCode => means_no_error(value),
        _ => value.is_empty(),
    }
}

/// Whether an error attribute's value means success. Some instrumentation sets one on every span:
/// Spring and Micrometer write `error.type=none`.
fn means_no_error(value: &str) -> bool {
    const WORDS: [&str; 12] = [
        "",
        "0",
        "none",
        "null",
        "nil",
        "undefined",
        "n/a",
        "unset",
        "false",
        "ok",
        "success",
        "noerror",
    ];
    let word =
        value.trim_matches(['<', '>', '(', ')']).to_ascii_lowercase().replace(['_', '-', ' '], "");
    WORDS.contains(&word.as_str()) || value.parse().is_ok_and(|it: u16| (200..300).contains(&it))
}

/// Whether a dialect or a figure reads the attribute, so that redaction must keep its value whatever
/// that looks like. Flags and numbers need no entry, since nothing that short is taken for a payload.
pub fn is_read_by_uptake(attribute: &str) -> bool {
    const NAMES: [&str; 21] = [
        "db.operation",
        "db.operation.name",
        "db.system",
        "db.system.name",
        "exception.type",
        "fastmcp.component.key",
        "guid:x-request-id",
        "http.host",
        "http.url",
        "mcp.event_type",
        "mcp.server.name",
        "messaging.system",
        "net.peer.name",
        "peer.service",
        "rpc.service",
        "server.address",
        "service.name",
        "service.namespace",
        "traceloop.entity.name",
        "traceloop.workflow.name",
        "url.full",
    ];
    attribute.starts_with("uptake.")
        || NAMES.contains(&attribute)
        || Field::VARIANTS.iter().any(|field| field.attribute_names().contains(&attribute))
}
