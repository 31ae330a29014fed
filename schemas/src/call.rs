use std::sync::Arc;
use std::time::Duration;

use crate::{Attributes, Context, DAY, Interval, SpanId, Timestamp, TraceId};

/// The MCP method of a call.
pub const TOOL_CALL: &str = "tools/call";

/// The first revision of MCP that has no sessions. Revisions are dates, so they sort as text.
pub const STATELESS: &str = "2026-07-28";

string_enum!(Status { Ok, ToolError, ProtocolError });
string_enum!(Cause { Caller, Denied, Server, Downstream, Unknown });

string_enum! {
    /// What the server did, whatever the asking side saw.
    ServerOutcome { Succeeded, Failed, Unknown }
}

string_enum!(Vantage { Server, Client });

string_enum! {
    /// How asking the user went. Of several answers in one call, the last of these stands.
    Approval {
        /// An answer came that may or may not have been for this call.
        Unclear,
        Approved, Timeout, Error, Declined }
}

string_enum! {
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

string_enum! {
    /// Which source to believe when two report one service's calls. The first is the highest.
    Rank { Tap, Middleware, Analytics, Named, Response }
}

string_enum! {
    /// A row's part in a request that two or more sources reported in unrelated spans.
    Twin {
        /// The request itself, with the facts of all its reports. Figures count this row alone.
        Pooled,
        /// The highest-ranked report, as its own spans gave it. It is kept so that a late span can
        /// change the pairing, and no query sees it.
        Lead,
        /// Each other report.
        Duplicate,
    }
}

string_enum! {
    /// How a span that continues its caller's trace may be sampled. OpenTelemetry's default sampler
    /// follows the caller's decision, and others copy the caller's probability without obeying it.
    CallerSampling {
        /// The span states no probability, so calls that the caller did not sample may be missing.
        Unstated,
        /// The span states a probability under 1, which may be the caller's and not the server's.
        Stated,
    }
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
        /// Another row counts in this one's place. See [`Twin`].
        set_aside: bool,
        /// The [`Context`](crate::Context) fields that the call leaves to its session.
        session_fields: i32,
        /// On a `tools/list` request, its [`ListedTool`](crate::ListedTool)s as JSON.
        listing: Option<String>,
        // Format 2 added the columns from here on. They are null in the sealed calls of format 1.
        twin: Option<Twin>,
        /// The sources of its spans, sorted, one on each line. Null for a row that can have no twin.
        sources: Option<Arc<str>>,
        /// `session_id` is the transport's own, which any other source would read alike.
        session_from_wire: Option<bool>,
        /// Likewise for `jsonrpc_id`.
        jsonrpc_id_from_wire: Option<bool>,
        /// Of a call that shows no failure, the dependency whose last request failed. It is the cause
        /// if a twin shows that the call failed after all.
        failing_dependency: Option<String>,
        /// True if the call got as far as the tool, and false if the server said that it has no such
        /// tool. Null where the spans do not tell, or where success says it all.
        tool_exists: Option<bool>,
        /// The handler sent a request that changes something, such as an HTTP DELETE.
        sent_write: Option<bool>,
        caller_sampling: Option<CallerSampling>,
    }
}

impl Call {
    /// Past this a call's length no longer ties it to other reports, as for a span.
    const LONGEST_REACH: Duration = DAY;

    /// From its start to its end. A call that no span times is an instant.
    pub fn reach(&self) -> Interval {
        reach(self.time, self.duration_ms)
    }

    /// Leaves to the session each of the client, user and tenant that the call does not name.
    pub fn leave_unknowns_to_session(&mut self) {
        let lacking = |value: &Option<String>, field| if value.is_none() { field } else { 0 };
        let has_session = self.vantage == Vantage::Server && self.session_id.is_some();
        let fields = lacking(&self.client_name, Context::CLIENT)
            | lacking(&self.user_id, Context::USER)
            | lacking(&self.tenant_id, Context::TENANT);
        self.session_fields = if has_session { fields } else { 0 };
    }
}

row! {
    /// The columns of a [`Call`] that say when it ran.
    CallTime in Calls {
        time: Timestamp,
        duration_ms: Option<f64>,
    }
}

impl CallTime {
    /// See [`Call::reach`].
    pub fn reach(&self) -> Interval {
        reach(self.time, self.duration_ms)
    }
}

fn reach(start: Timestamp, duration_ms: Option<f64>) -> Interval {
    let length = Duration::from_nanos((duration_ms.unwrap_or(0.0) * 1e6).round() as u64);
    Interval { first: start, last: start + length.min(Call::LONGEST_REACH) }
}

row! {
    /// The columns of a [`Call`] that a file's summary is made from.
    CallSource in Calls {
        time: Timestamp,
        server: Option<Arc<str>>,
        method: Arc<str>,
        sources: Option<Arc<str>>,
    }
}
