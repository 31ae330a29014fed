use std::sync::Arc;

use crate::{Attributes, SpanId, Timestamp, TraceId};

/// The MCP method of a call.
pub const TOOL_CALL: &str = "tools/call";

/// The first revision of MCP that has no sessions. Revisions are dates, so they sort as text.
pub const STATELESS: &str = "2026-07-28";

words!(Status { Ok, ToolError, ProtocolError });
words!(Cause { Caller, Denied, Server, Downstream, Unknown });

words! {
    /// What the server did, whatever the asking side saw.
    ServerOutcome { Succeeded, Failed, Unknown }
}

words!(Vantage { Server, Client });

words! {
    /// How asking the user went. Of several answers in one call, the last of these stands.
    Approval {
        /// An answer came that may or may not have been for this call.
        Unclear,
        Approved, Timeout, Error, Declined }
}

words! {
    /// What a row of the stored `calls` table stands for. Figures count only `Call`.
    CallKind {
        Call,
        /// A round that stopped to ask for input.
        Interim,
        /// A tool that another tool of the same service ran.
        InProcess,
        /// Any other MCP method, such as `initialize`.
        Request,
    }
}

words! {
    /// Which source to believe when two report one service's calls. The first is the highest.
    Rank { Tap, Middleware, Analytics, Named, Response }
}

row! {
    /// One logical MCP request, assembled from all the spans that report it. The time and ids are
    /// those of the server's outermost handler span.
    #[derive(Clone, Debug, PartialEq)]
    Call in Calls {
        time: Timestamp,
        server: Option<Arc<str>>,
        environment: Option<String>,
        tool: Option<String>,
        status: Status,
        error_type: Option<String>,
        error_code: Option<String>,
        error_message: Option<String>,
        cause: Option<Cause>,
        duration_ms: Option<f64>,
        downstream_ms: Option<f64>,
        /// The milliseconds spent in each service, host, database or tool that the call used.
        dependencies: Attributes,
        /// The one whose fault the failure is.
        failed_dependency: Option<String>,
        client_name: Option<String>,
        client_version: Option<String>,
        user_agent: Option<String>,
        client_header: Option<String>,
        user_id: Option<String>,
        tenant_id: Option<String>,
        session_id: Option<String>,
        request_id: Option<String>,
        jsonrpc_id: Option<String>,
        token_id: Option<String>,
        approval: Option<Approval>,
        dry_run: bool,
        server_outcome: ServerOutcome,
        /// The arguments' keys and types, as JSON.
        arguments: Option<String>,
        arguments_hash: Option<String>,
        result_bytes: Option<i64>,
        server_version: Option<String>,
        protocol_version: Option<String>,
        transport: Option<String>,
        trace_id: TraceId,
        span_id: SpanId,
        vantage: Vantage,
        weight: f64,
        emitter: Arc<str>,
        /// How many spans reported it.
        reports: i32,
        /// False when none of the call's spans would have shown a returned `isError`.
        errors_visible: bool,
        /// The attributes of the call's own spans that no column holds.
        attributes: Attributes,
        kind: CallKind,
        method: Arc<str>,
        rank: Rank,
        /// A higher-ranked source reported this service's requests at about the same time.
        set_aside: bool,
        /// The [`Context`](crate::Context) fields that the call leaves to its session.
        session_fields: i32,
        /// On a `tools/list` request, its [`ListedTool`](crate::ListedTool)s as JSON.
        listing: Option<String>,
    }
}

row! {
    /// The columns of a [`Call`] that decide whether it is set aside.
    CallSource in Calls {
        time: Timestamp,
        server: Option<Arc<str>>,
        environment: Option<Arc<str>>,
        vantage: Vantage,
        kind: CallKind,
        method: Arc<str>,
        rank: Rank,
        set_aside: bool,
    }
}
