//! What each emitter's spans say about MCP. To add an emitter, add a file and a line to
//! [`DIALECTS`], and raise the rules version.

mod agentcat;
mod convention;
mod fastmcp;
mod gateways;
mod logfire;
mod mcp_go;
mod openlit;
mod shinzo;
mod traceloop;

use std::sync::Arc;

use uptake_schemas::{Field, Kept, Payload, Rank, Span, SpanKind, TOOL_CALL, is_placeholder};

use crate::rules::observed::Observed;

type Dialect = for<'a> fn(&Observed<'a>, Option<&Observed<'a>>) -> Option<Reading<'a>>;

/// The dialects in order of priority. The first one that recognises a span reads it.
const DIALECTS: [Dialect; 8] = [
    agentcat::read,
    logfire::read,
    traceloop::read,
    gateways::read,
    fastmcp::read,
    mcp_go::read,
    shinzo::read,
    convention::read,
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Side {
    Handler,
    /// A client, or a known gateway.
    Asking,
}

/// A span that reports an MCP request.
pub(crate) struct Reading<'a> {
    pub side: Side,
    pub method: &'a str,
    pub rank: Rank,
    pub emitter: Arc<str>,
    /// The span would show a result returned with `isError`.
    pub sees_is_error: bool,
    /// The span lasts as long as the request.
    pub is_timed: bool,
    /// The parent handler forwarded its own request to this span, which may name the tool
    /// differently.
    pub is_delegated: bool,
    /// The span wraps the tool's own function, so a call of an unknown tool has none.
    pub is_inside_tool: bool,
    pub result_bytes: Option<i64>,
    /// Facts that the dialect extracted. The span's own attributes take precedence over these.
    pub facts: Box<Kept>,
}

impl<'a> Reading<'a> {
    fn new(span: &Observed<'a>, side: Side, method: &'a str) -> Self {
        Self {
            side,
            method,
            rank: Rank::Named,
            emitter: span.span.scope.clone(),
            sees_is_error: true,
            is_timed: true,
            is_delegated: false,
            is_inside_tool: false,
            result_bytes: None,
            facts: Box::default(),
        }
    }

    /// Takes the protocol fields that redaction kept of a request and its response.
    fn with_messages(mut self, request: Option<Payload>, response: Option<Payload>) -> Self {
        self.result_bytes = response.as_ref().map(|response| response.bytes as i64);
        let [request, response] =
            [request, response].map(|it| it.map(|it| it.kept).unwrap_or_default());
        *self.facts = Kept {
            jsonrpc_id: request.jsonrpc_id,
            tool: request.tool,
            arguments: request.arguments,
            arguments_hash: request.arguments_hash,
            client_name: request.client_name,
            client_version: request.client_version,
            protocol_version: response.protocol_version.or(request.protocol_version),
            ..response
        };
        self
    }

    pub fn is_tool_call(&self) -> bool {
        self.method == TOOL_CALL
    }

    pub fn fact(&self, field: Field) -> Option<&str> {
        let fact = match field {
            Field::Tool => &self.facts.tool,
            Field::JsonrpcId => &self.facts.jsonrpc_id,
            Field::ClientName => &self.facts.client_name,
            Field::ClientVersion => &self.facts.client_version,
            Field::ProtocolVersion => &self.facts.protocol_version,
            Field::ResultType => &self.facts.result_type,
            Field::RpcCode => &self.facts.rpc_code,
            Field::ErrorCode => &self.facts.error_code,
            Field::ArgumentsHash => &self.facts.arguments_hash,
            _ => return None,
        };
        fact.as_deref().filter(|value| !is_placeholder(field, value))
    }
}

pub(crate) fn read<'a>(span: &Observed<'a>, parent: Option<&Observed<'a>>) -> Option<Reading<'a>> {
    if openlit::made(span.span) {
        return openlit::read(span, parent);
    }
    let reading = DIALECTS.iter().find_map(|dialect| dialect(span, parent))?;
    (!reading.method.starts_with("notifications/")).then_some(reading)
}

/// Whether the span's kind says that it is an outgoing request, and can be believed.
pub(crate) fn is_outgoing(span: &Span) -> bool {
    matches!(span.kind, SpanKind::Client | SpanKind::Producer) && !openlit::made(span)
}

fn payload(span: &Observed, key: &str) -> Option<Payload> {
    serde_json::from_str(span.attributes().get(key)?).ok()
}
