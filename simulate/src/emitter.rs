//! The spans that each kind of instrumentation emits for a call.

use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use rand::{Rng, SeedableRng};

use crate::simulator::{Call, Fault, SECOND, Trouble};
use crate::world::{SERVER, TOOLS};
use crate::{Emitted, Visit};

/// The kind of instrumentation to simulate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Emitter {
    /// An HTTP span over one handler. The client is named on `initialize` alone.
    Sdk,
    /// Two nested handlers. Only the outer one shows a failure, and the inner one runs another tool.
    Stacked,
    /// A client, a proxy and the server. Only the proxy's outgoing span shows a failure.
    Gateway,
    /// Each call asks for input once before it runs.
    Interactive,
    /// On a server of its own, AgentCat reports each call again in another trace.
    Doubled,
    /// Like `Sdk`, on one replica of a fleet that also has the tap. The tap reports each call again in
    /// another trace, and cannot see its downstream requests.
    Tapped,
}

impl Emitter {
    pub const ALL: [Self; 6] =
        [Self::Sdk, Self::Stacked, Self::Gateway, Self::Interactive, Self::Doubled, Self::Tapped];

    fn server(self) -> &'static str {
        if self == Self::Doubled { "demo-doubled-mcp" } else { SERVER }
    }
}

fn root(visit: &Visit, name: &str, start: u64, duration: u64, random: &mut impl Rng) -> Emitted {
    let span = Span {
        trace_id: random.random::<[u8; 16]>().into(),
        span_id: random.random::<[u8; 8]>().into(),
        name: name.into(),
        kind: SpanKind::Server.into(),
        start_time_unix_nano: start,
        end_time_unix_nano: start + duration,
        ..Span::default()
    };
    Emitted {
        service: visit.emitter.server(),
        version: visit.version,
        scope: "mcp-python-sdk",
        span,
    }
}

fn child(parent: &Emitted, name: &str, kind: SpanKind, random: &mut impl Rng) -> Emitted {
    let span = Span {
        trace_id: parent.span.trace_id.clone(),
        span_id: random.random::<[u8; 8]>().into(),
        parent_span_id: parent.span.span_id.clone(),
        name: name.into(),
        kind: kind.into(),
        start_time_unix_nano: parent.span.start_time_unix_nano + 20_000,
        end_time_unix_nano: parent.span.end_time_unix_nano - 20_000,
        ..Span::default()
    };
    Emitted { span, ..*parent }
}

fn session_id(session: u64) -> String {
    format!("{session:016x}")
}

pub(crate) fn connect(
    visit: &Visit,
    session: u64,
    random: &mut impl Rng,
    spans: &mut Vec<Emitted>,
) {
    let span = root(visit, "initialize", visit.start, 3_000_000, random)
        .with("mcp.method.name", "initialize")
        .with("mcp.session.id", session_id(session))
        .with("mcp.client.name", visit.client);
    let span = if visit.is_audited {
        span.with("mcp.client.version", ["1.4.2", "1.4.2", "1.3.0"][visit.user as usize % 3])
    } else {
        span
    };
    spans.push(span);
    if visit.is_audited && (visit.calls > 0 || session.is_multiple_of(2)) {
        let listed = TOOLS.iter().filter(|tool| visit.may_write || !tool.writes());
        let listed = listed.map(|tool| tool.listed(visit.version));
        let span = root(visit, "tools/list", visit.start + 4_000_000, 1_000_000, random)
            .with("mcp.method.name", "tools/list")
            .with("mcp.session.id", session_id(session));
        // As with the tap, only some `tools/list` spans carry the listing.
        let listing = format!(r#"{{"tools":[{}]}}"#, listed.collect::<Vec<_>>().join(","));
        spans.push(if session.is_multiple_of(16) {
            span.with("uptake.tools.listing", listing)
        } else {
            span
        });
    }
}

/// The resource that a session reads, or the prompt that it gets, if it does.
pub(crate) fn read(visit: &Visit, session: u64) -> Option<Emitted> {
    let (method, attribute, target) = match session % 14 {
        1 | 3 => (
            "resources/read",
            "mcp.resource.uri",
            format!("demo://invoices/INV-{}/pdf", session % 1000),
        ),
        5 => ("resources/read", "mcp.resource.uri", "demo://guides/tax-rates".into()),
        7 => ("prompts/get", "gen_ai.prompt.name", "chase_overdue_invoices".into()),
        _ => return None,
    };
    let random = &mut rand_chacha::ChaCha8Rng::seed_from_u64(session);
    let span = root(
        visit,
        method,
        visit.start + 6_000_000,
        random.random_range(4_000_000..60_000_000),
        random,
    );
    let span = span.with("mcp.method.name", method).with("mcp.session.id", session_id(session));
    Some(span.with("user.id", visit.user_id()).with(attribute, target))
}

pub(crate) fn emit(call: &Call, random: &mut impl Rng, spans: &mut Vec<Emitted>) {
    let visit = call.visit;
    let name = format!("tools/call {}", call.tool);
    let about = |span: Emitted, tool| {
        span.with("mcp.method.name", "tools/call").with("gen_ai.tool.name", tool)
    };
    let by_caller = |span: Emitted| {
        let mut span = span.with("mcp.session.id", session_id(call.session));
        if !visit.is_anonymous {
            span = span
                .with("user.id", visit.user_id())
                .with("tenant.id", format!("tenant-{}", visit.tenant));
        }
        if visit.is_audited { audited(span, call) } else { span }
    };
    let handler = |span| {
        let span = by_caller(about(span, call.tool)).with("jsonrpc.request.id", call.number);
        span.with("mcp.protocol.version", "2025-11-25")
    };
    let http = root(visit, "POST /mcp", call.start, call.duration, random)
        .with("http.request.method", "POST")
        .with("http.response.status_code", 200);

    // Outermost first; the last is the handler that does the work.
    let mut chain = match visit.emitter {
        Emitter::Sdk | Emitter::Doubled | Emitter::Tapped => {
            let only = handler(child(&http, &name, SpanKind::Server, random));
            vec![http, outcome(only, call)]
        }
        Emitter::Interactive => {
            let asking = handler(root(visit, &name, call.start - SECOND, 1_000_000, random));
            spans.push(asking.with("uptake.result_type", "input_required"));
            let last = handler(child(&http, &name, SpanKind::Server, random));
            vec![http, outcome(last.with("uptake.result_type", "complete"), call)]
        }
        Emitter::Stacked => {
            let outer = about(child(&http, &name, SpanKind::Internal, random), call.tool);
            let inner = Emitted {
                scope: "fastmcp",
                ..handler(child(&outer, &name, SpanKind::Server, random))
            };
            spans.push(about(
                child(&inner, "tools/call demo_audit", SpanKind::Server, random),
                "demo_audit",
            ));
            vec![http, outcome(outer, call), inner]
        }
        Emitter::Gateway => {
            let mut client =
                about(root(visit, &name, call.start, call.duration, random), call.tool);
            (client.service, client.span.kind) = ("demo-agent", SpanKind::Client.into());
            let proxy = about(child(&client, &name, SpanKind::Server, random), call.tool);
            let proxy = Emitted { service: "demo-gateway", ..proxy };
            let outgoing = about(child(&proxy, &name, SpanKind::Client, random), call.tool);
            let server = Emitted {
                service: SERVER,
                ..handler(child(&outgoing, &name, SpanKind::Server, random))
            };
            vec![client, proxy, outcome(outgoing, call), server]
        }
    };
    if visit.emitter == Emitter::Doubled {
        let again = by_caller(root(visit, "mcp:tools/call", call.start, call.duration, random))
            .with("mcp.event_type", "mcp:tools/call")
            .with("mcp.resource_name", call.tool);
        spans.push(outcome(Emitted { scope: "agentcat", ..again }, call));
    }
    if visit.emitter == Emitter::Tapped {
        let again =
            handler(root(visit, &name, call.start - 300_000, call.duration + 600_000, random));
        let again = Emitted { scope: "uptake.tap", ..again }.with("mcp.client.name", visit.client);
        spans.push(if call.fault.is_some() {
            again.with("error.type", "tool_error")
        } else {
            again
        });
    }
    if let Some(worker) = chain.last().filter(|_| call.downstream > 0) {
        let mut request = child(worker, "GET", SpanKind::Client, random)
            .with("server.address", "billing.example");
        request.span.end_time_unix_nano = request.span.start_time_unix_nano + call.downstream;
        chain.push(match call.fault {
            Some(Fault::Downstream) => request.with("http.response.status_code", 503).failed(""),
            _ => request.with("http.response.status_code", 200),
        });
    }
    spans.extend(chain.into_iter().rev());
}

fn audited(span: Emitted, call: &Call) -> Emitted {
    let visit = call.visit;
    let invoice = match visit.trouble {
        Some(Trouble::ReadLoop | Trouble::RetriedWrite) => 7,
        _ => call.duration % if visit.is_looping { 2 } else { 200 },
    };
    let is_misnamed =
        visit.trouble == Some(Trouble::MisnamedArgument) && call.tool == "demo_get_invoice";
    let argument = if is_misnamed { "invoiceId" } else { "invoice" };
    let mut span = span
        .with("account.plan", ["team", "enterprise", "free"][visit.tenant as usize % 3])
        .with("uptake.request.id", format!("{:x}-{}", call.session, call.number))
        .with("gen_ai.tool.call.arguments", format!(r#"{{"{argument}":{invoice}}}"#))
        .with("network.transport", "tcp")
        .with("uptake.client.ui", ["claude-ai", "openai-mcp (ChatGPT)"].contains(&visit.client))
        .with("uptake.result_bytes", 300 + call.duration / 50_000);
    if !visit.is_anonymous {
        span = span.with("uptake.token.id", format!("token-{}", visit.user));
    }
    if call.tool == "demo_create_invoice" && invoice.is_multiple_of(8) {
        span = span.with("uptake.dry_run", true);
    }
    if TOOLS.iter().any(|tool| tool.name == call.tool && tool.tier == "critical") {
        span = span.with("uptake.approval", "approved").with("uptake.kept.invoice", invoice);
    }
    span
}

fn outcome(span: Emitted, call: &Call) -> Emitted {
    match call.fault {
        None => span,
        Some(Fault::UnknownTool) => {
            span.with("rpc.response.status_code", -32602).failed("Unknown tool")
        }
        Some(Fault::InvalidArguments) => {
            span.with("error.type", "ValidationError").failed("Invalid arguments")
        }
        Some(Fault::ExpiredToken) => span
            .with("error.type", "Unauthorized")
            .with("uptake.error.cause", "denied")
            .failed("The token has expired"),
        Some(Fault::Timeout) => {
            span.with("error.type", "TimeoutError").failed("The billing API timed out")
        }
        Some(Fault::Returned) => span.with("error.type", "tool_error"),
        Some(Fault::Downstream) => {
            span.with("error.type", "HTTPError").failed("Service Unavailable")
        }
    }
}
