//! Decides whether a call failed, how it failed, and what caused the failure.

use uptake_schemas::{Cause, CompactString, Field, STATELESS, ServerOutcome, Status};

use super::downstream::Downstream;
use super::forest::Node;
use crate::rules::causes::{self, Rule};
use crate::rules::failure::{exception, http_error};

const TOOL_ERROR: &str = "tool_error";
/// The `error.type` values with which the tap and the middleware report that they saw no response.
const UNANSWERED: [&str; 6] =
    ["cancelled", "timeout", "disconnected", "no_response", "proxy_stopped", "unreachable"];

pub(super) struct Failure {
    pub status: Status,
    pub error_type: CompactString,
    pub code: Option<CompactString>,
    pub message: Option<CompactString>,
    pub cause: Cause,
    /// See [`Call::tool_exists`](uptake_schemas::Call::tool_exists).
    pub tool_exists: Option<bool>,
}

/// Describes the failure of these spans, if any. A sign of failure on any span overrides OK. Each
/// detail comes from the first span that has it.
pub(super) fn failure<'a>(
    nodes: impl Iterator<Item = &'a Node<'a>>,
    downstream: &Downstream,
) -> Option<Failure> {
    let failed: Vec<_> = nodes.filter(|node| node.has_failed()).collect();
    if failed.is_empty() {
        return None;
    }
    let rpc_code = failed.iter().find_map(|node| rpc_code(node));
    let http_status = failed.iter().find_map(|node| http_error(node.span()));
    let exception = failed.iter().find_map(|node| exception(node.span()));
    let of_exception = |key| exception.as_ref()?.attributes.get(key);
    let stated_types = || failed.iter().filter_map(|node| node.get(Field::ErrorType));
    let error_type = (stated_types().find(|&name| name != TOOL_ERROR))
        .or(rpc_code)
        .or(stated_types().next())
        .or(of_exception("exception.type"));
    let message = failed.iter().find_map(|node| node.span().status_message.as_deref());
    let message = message.or(of_exception("exception.message"));
    let code = failed.iter().find_map(|node| node.get(Field::ErrorCode)).or(rpc_code);

    let names =
        Vec::from_iter([error_type, code, of_exception("exception.type")].into_iter().flatten());
    let clues = Clues {
        rules: causes::matching(&names, message.unwrap_or_default()),
        http_status,
        declined: failed.iter().any(|node| node.get(Field::Approval) == Some("declined")),
        threw: exception.is_some(),
    };
    let stated_cause =
        failed.iter().find_map(|node| node.span().attributes.get("uptake.error.cause"));
    let stated_cause = stated_cause.and_then(|cause| cause.parse().ok());
    let cause = match stated_cause.unwrap_or_else(|| clues.cause(downstream)) {
        Cause::Caller if failed.iter().any(|node| is_closed_stream(node, &clues)) => Cause::Unknown,
        cause => cause,
    };
    let is_unanswered = failed.iter().any(|node| is_unanswered(node));
    let shows_a_handler = http_status.is_none()
        && !is_unanswered
        && shows_a_handler(cause, message, failed.iter().find_map(|node| node.get(Field::Tool)));
    let is_protocol = rpc_code.is_some() || http_status.is_some();
    Some(Failure {
        status: if is_protocol { Status::ProtocolError } else { Status::ToolError },
        error_type: (error_type.map(CompactString::from))
            .or(http_status.map(|status| status.to_string().into()))
            .unwrap_or_else(|| TOOL_ERROR.into()),
        code: code.map(CompactString::from),
        message: message.map(CompactString::from),
        cause,
        tool_exists: (clues.rules.iter().find_map(|rule| rule.tool_exists))
            .or(shows_a_handler.then_some(true)),
    })
}

/// Whether a failure that matches no SDK's wording came from inside a tool. A server that
/// dispatches tools itself may reject a name in any words, so a message that mentions a tool or
/// repeats its name proves nothing.
fn shows_a_handler(cause: Cause, message: Option<&str>, tool: Option<&str>) -> bool {
    const OF_DISPATCH: [&str; 4] = ["tool", "handler", "method", "function"];
    let message = message.map(str::to_lowercase);
    let may_refuse_the_name = message.as_ref().is_some_and(|message| {
        OF_DISPATCH.iter().any(|word| message.contains(word))
            || tool.is_some_and(|tool| message.contains(&tool.to_lowercase()))
    });
    match cause {
        Cause::Downstream => true,
        Cause::Server => !may_refuse_the_name,
        Cause::Unknown => message.is_some() && !may_refuse_the_name,
        Cause::Caller | Cause::Denied => false,
    }
}

/// Whether the client may have just closed its stream. On the stateless revision, an HTTP client
/// does that both to cancel and when a hung tool times out. Only the tap can distinguish a closed
/// stream from a cancellation message.
fn is_closed_stream(node: &Node, clues: &Clues) -> bool {
    let is_stateless_http = node.get(Field::ProtocolVersion) >= Some(STATELESS)
        && node.get(Field::Transport) != Some("pipe");
    let may_be_closed = clues.is_cancellation() && &*node.span().scope != "uptake.tap";
    is_stateless_http && (may_be_closed || node.get(Field::ErrorType) == Some("disconnected"))
}

fn is_unanswered(node: &Node) -> bool {
    node.span().scope.starts_with("uptake")
        && node.get(Field::ErrorType).is_some_and(|it| UNANSWERED.contains(&it))
}

/// The call's outcome on the server. A call that the client abandoned may still have run.
pub(super) fn of_server<'a>(own: impl Iterator<Item = &'a Node<'a>>) -> ServerOutcome {
    let (mut is_unknown, mut is_late) = (false, false);
    for node in own {
        let attributes = &node.span().attributes;
        if node.has_failed() {
            let names =
                Vec::from_iter(node.get(Field::ErrorType).into_iter().chain(rpc_code(node)));
            let rules =
                causes::matching(&names, node.span().status_message.as_deref().unwrap_or_default());
            let was_reached = is_unanswered(node) && names != ["unreachable"];
            if !was_reached && !rules.iter().any(|rule| rule.cancellation) {
                return ServerOutcome::Failed;
            }
            is_unknown = true;
        }
        is_unknown |= attributes.is("uptake.outcome_seen", false);
        is_late |= attributes.is("uptake.succeeded_late", true);
    }
    if is_unknown && !is_late { ServerOutcome::Unknown } else { ServerOutcome::Succeeded }
}

/// Whether the span has the error -32042, with which MCP 2025-11-25 asks the user to open a URL.
/// The client then calls again.
pub(super) fn asks_to_open_a_url(node: &Node) -> bool {
    rpc_code(node) == Some("-32042")
        || node.get(Field::ErrorType).is_some_and(|it| it.ends_with("UrlElicitationRequiredError"))
}

/// The JSON-RPC error code. The convention also lets `error.type` hold it.
fn rpc_code<'a>(node: &'a Node) -> Option<&'a str> {
    let is_code = |name: &&str| name.parse::<i32>().is_ok_and(|code| code < 0);
    node.get(Field::RpcCode).or(node.get(Field::ErrorType).filter(is_code))
}

/// The evidence in a failure's spans that determines its cause.
struct Clues {
    rules: Vec<&'static Rule>,
    http_status: Option<u16>,
    declined: bool,
    threw: bool,
}

impl Clues {
    fn is_cancellation(&self) -> bool {
        self.rules.iter().any(|rule| rule.cancellation)
    }

    fn cause(&self, downstream: &Downstream) -> Cause {
        if self.declined || matches!(self.http_status, Some(401 | 403)) {
            return Cause::Denied;
        }
        match self.rules.iter().find_map(|rule| Some((rule.cause?, rule.weak))) {
            Some((cause, false)) => cause,
            _ if downstream.at_fault.is_some() => Cause::Downstream,
            Some((cause, true)) => cause,
            None if self.threw || self.http_status >= Some(500) => Cause::Server,
            None => Cause::Unknown,
        }
    }
}
