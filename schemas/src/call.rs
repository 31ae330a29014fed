//! The row of the `calls` table, and the enums of its columns.

use std::sync::Arc;
use std::time::Duration;

use crate::{
    Approval, Attributes, Cause, CompactString, Context, DAY, Interval, SpanId, Timestamp, TraceId,
};

/// The MCP methods that read a resource and get a prompt.
pub const READ_METHODS: [&str; 2] = ["resources/read", "prompts/get"];

string_enum!(Status { Ok, ToolError, ProtocolError });

string_enum! {
    /// What the server did, regardless of what the client saw.
    ServerOutcome { Succeeded, Failed, Unknown }
}

string_enum!(Vantage { Server, Client });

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
    /// The priority of a source when two report the same call, highest first.
    Rank { Tap, Middleware, Analytics, Named, Response }
}

string_enum! {
    /// A row's role in a request that two or more sources reported in unrelated spans.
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
        environment: Option<CompactString>,
        tool: Option<CompactString>,
        status: Status,
        error_type: Option<CompactString>,
        error_code: Option<CompactString>,
        error_message: Option<CompactString>,
        cause: Option<Cause>,
        duration_ms: Option<f64>,
        downstream_ms: Option<f64>,
        /// The milliseconds spent in each service, host, database or tool that the call used.
        dependencies: Attributes,
        /// The dependency that caused the failure.
        failed_dependency: Option<CompactString>,
        client_name: Option<CompactString>,
        client_version: Option<CompactString>,
        user_agent: Option<CompactString>,
        client_header: Option<CompactString>,
        user_id: Option<CompactString>,
        tenant_id: Option<CompactString>,
        session_id: Option<CompactString>,
        request_id: Option<CompactString>,
        jsonrpc_id: Option<CompactString>,
        token_id: Option<CompactString>,
        approval: Option<Approval>,
        dry_run: bool,
        server_outcome: ServerOutcome,
        /// The arguments' keys and types, as JSON.
        arguments: Option<CompactString>,
        arguments_hash: Option<CompactString>,
        result_bytes: Option<i64>,
        server_version: Option<CompactString>,
        protocol_version: Option<CompactString>,
        transport: Option<CompactString>,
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
        method: CompactString,
        rank: Rank,
        /// True for a report that is not counted, because a pooled row replaces it. See [`Twin`].
        set_aside: bool,
        /// The [`Context`](crate::Context) fields that the call inherits from its session.
        session_fields: i32,
        /// On a `tools/list` request, its [`ListedTool`](crate::ListedTool)s as JSON.
        listing: Option<CompactString>,
        // Format 2 added the columns from here on. They are null in the sealed calls of format 1.
        twin: Option<Twin>,
        /// The sources of its spans, sorted, one on each line. Null for a row that can have no twin.
        sources: Option<CompactString>,
        /// Whether `session_id` came from the transport, so that any other source would see the
        /// same id.
        session_from_wire: Option<bool>,
        /// Whether `jsonrpc_id` came from the request itself.
        jsonrpc_id_from_wire: Option<bool>,
        /// For a call that shows no failure, the dependency whose last request failed. It becomes
        /// the cause if a twin shows that the call did fail.
        failing_dependency: Option<CompactString>,
        /// True if the call reached the tool, and false if the server said that it has no such
        /// tool. Null if the spans do not say, or if success already implies it.
        tool_exists: Option<bool>,
        /// The handler sent a request that changes something, such as an HTTP DELETE.
        sent_write: Option<bool>,
        caller_sampling: Option<CallerSampling>,
        /// The values of the [kept arguments](crate::KeptArgument), as a JSON object by path.
        kept_arguments: Option<CompactString>,
        /// What a request of one of [`READ_METHODS`] asked for: a prompt's name, or a masked URI.
        target: Option<CompactString>,
    }
}

impl Call {
    /// The cap on a call's duration when it is matched with other reports, as for a span.
    const LONGEST_REACH: Duration = DAY;

    /// The time from the call's start to its end. A call with no duration is an instant.
    pub fn reach(&self) -> Interval {
        reach(self.time, self.duration_ms)
    }

    /// Marks each of the client, user and tenant that the call lacks as inherited from its session.
    pub fn leave_unknowns_to_session(&mut self) {
        let lacking =
            |value: &Option<CompactString>, field| if value.is_none() { field } else { 0 };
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
        method: CompactString,
        sources: Option<CompactString>,
    }
}

row! {
    /// The columns of a [`Call`] that say whether it counts, and how it went.
    CallOutcome in Calls {
        server: Option<Arc<str>>,
        tool: Option<Arc<str>>,
        status: Status,
        duration_ms: Option<f64>,
        vantage: Vantage,
        weight: f64,
        kind: CallKind,
        set_aside: bool,
    }
}

row! {
    /// The kept arguments of a [`Call`].
    CallArguments in Calls {
        time: Timestamp,
        kept_arguments: Option<CompactString>,
    }
}
