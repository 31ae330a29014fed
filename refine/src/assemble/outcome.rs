//! Whether a call failed, how, and through whose fault.

use uptake_schemas::{Cause, Event, Field, ServerOutcome, Span, SpanStatus, Status};

use super::downstream::Downstream;
use super::forest::Node;

const TOOL_ERROR: &str = "tool_error";

pub(super) struct Failure {
    pub status: Status,
    pub error_type: String,
    pub code: Option<String>,
    pub message: Option<String>,
    pub cause: Cause,
}

/// Any sign of failure on any of the spans outranks OK. The first to give a detail is believed.
pub(super) fn failure<'a>(
    nodes: impl Iterator<Item = &'a Node<'a>>,
    downstream: &Downstream,
) -> Option<Failure> {
    let failed: Vec<_> = nodes.filter(|node| has_failed(node)).collect();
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

    let stated = |key| failed.iter().find_map(|node| node.span().attributes.get(key));
    let clues = Clues {
        names: [error_type, code, of_exception("exception.type")].map(simplified),
        message: message.unwrap_or_default().to_lowercase(),
        http_status,
        declined: failed.iter().any(|node| node.get(Field::Approval) == Some("declined")),
        threw: exception.is_some(),
    };
    let stated_cause = stated("uptake.error.cause").and_then(|cause| cause.parse().ok());
    let is_protocol = rpc_code.is_some() || http_status.is_some();
    Some(Failure {
        status: if is_protocol { Status::ProtocolError } else { Status::ToolError },
        error_type: (error_type.map(str::to_owned))
            .or(http_status.map(|status| status.to_string()))
            .unwrap_or_else(|| TOOL_ERROR.into()),
        code: code.map(str::to_owned),
        message: message.map(str::to_owned),
        cause: stated_cause.unwrap_or_else(|| clues.cause(downstream)),
    })
}

/// A call that the client gave up on may have run all the same.
pub(super) fn of_server<'a>(own: impl Iterator<Item = &'a Node<'a>>) -> ServerOutcome {
    const UNANSWERED: [&str; 5] =
        ["cancelled", "timeout", "disconnected", "no_response", "proxy_stopped"];
    let (mut is_unknown, mut is_late) = (false, false);
    for node in own {
        let attributes = &node.span().attributes;
        let is_unanswered = node.span().scope.starts_with("uptake")
            && node.get(Field::ErrorType).is_some_and(|it| UNANSWERED.contains(&it));
        if has_failed(node) && !is_unanswered {
            return ServerOutcome::Failed;
        }
        is_unknown |= is_unanswered || attributes.is("uptake.outcome_seen", false);
        is_late |= attributes.is("uptake.succeeded_late", true);
    }
    if is_unknown && !is_late { ServerOutcome::Unknown } else { ServerOutcome::Succeeded }
}

pub(super) fn has_failed(node: &Node) -> bool {
    let span = node.span();
    span.status == SpanStatus::Error
        || node.get(Field::ErrorType).is_some()
        || node.reading.as_ref().is_some_and(|reading| reading.facts.is_error == Some(true))
        || rpc_code(node).is_some()
        || http_error(span).is_some()
        // An exception event alone may have been caught.
        || exception(span).is_some_and(|event| event.attributes.is("exception.escaped", true))
}

/// The convention also lets `error.type` hold the code.
fn rpc_code<'a>(node: &'a Node) -> Option<&'a str> {
    let is_success = |code: &str| ["0", "200", "ok"].iter().any(|it| code.eq_ignore_ascii_case(it));
    let is_code = |name: &&str| name.parse::<i32>().is_ok_and(|code| code < 0);
    let stated = node.get(Field::RpcCode).filter(|code| !is_success(code));
    stated.or(node.get(Field::ErrorType).filter(is_code))
}

pub(super) fn http_error(span: &Span) -> Option<u16> {
    let keys = ["http.response.status_code", "http.status_code", "http.status"];
    let status = keys.iter().find_map(|key| span.attributes.get(key))?;
    status.parse().ok().filter(|&status| status >= 400)
}

fn exception(span: &Span) -> Option<Event> {
    let events: Vec<Event> = serde_json::from_str(span.events.as_ref()?).ok()?;
    events.into_iter().find(|event| event.name == "exception")
}

/// `PermissionDenied` and `permission_denied` read alike.
fn simplified(name: Option<&str>) -> String {
    name.unwrap_or_default().to_ascii_lowercase().replace('_', "")
}

struct Clues {
    names: [String; 3],
    message: String,
    http_status: Option<u16>,
    declined: bool,
    threw: bool,
}

impl Clues {
    fn cause(&self, downstream: &Downstream) -> Cause {
        let named = |words: &[&str]| {
            self.names.iter().any(|name| words.iter().any(|word| name.contains(word)))
        };
        // Only the SDKs' own wording. A tool's message could mean anything.
        let said = |phrases: &[&str]| phrases.iter().any(|phrase| self.message.contains(phrase));
        if self.declined || matches!(self.http_status, Some(401 | 403)) {
            Cause::Denied
        } else if named(&["-32700", "-32600", "-32601", "-32602"])
            || said(&["unknown tool", "input validation error", "invalid arguments", "for call["])
        {
            Cause::Caller
        } else if downstream.at_fault.is_some() {
            Cause::Downstream
        } else if named(&["permission", "unauthorized", "forbidden", "authorization", "denied"]) {
            Cause::Denied
        } else if named(&["validation", "invalidargument", "invalidparams"]) {
            Cause::Caller
        } else if named(&["toolerror", "notfound"]) && !named(&["-32603"]) {
            // Tools raise these on purpose, for the caller's faults as for their own.
            Cause::Unknown
        } else if self.threw
            || named(&["-32603", "error", "exception"])
            || self.http_status >= Some(500)
        {
            Cause::Server
        } else {
            Cause::Unknown
        }
    }
}
