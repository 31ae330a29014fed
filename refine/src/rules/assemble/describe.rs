//! Builds a call's row from its spans.

use uptake_schemas::{
    Approval, Attributes, Call, CallKind, Cause, CompactString, Field, ListedTool, Payload,
    READ_METHODS, Status, Vantage, mask,
};

use super::downstream::Downstream;
use super::forest::{Forest, Node};
use super::{Assembled, changes, outcome, sources, weight};
use crate::rules::dialect::Side;

pub(super) fn call(assembled: &Assembled, forest: &Forest) -> Option<Call> {
    let Assembled { unit, kind, .. } = *assembled;
    let node = |&index: &usize| &forest.nodes[index];
    let own = || assembled.forwarded.iter().chain(&unit.spans).map(node);
    let absorbed = || assembled.absorbed.iter().map(node);
    let exclusive = || assembled.exclusive.iter().map(node);
    let ancestors: Vec<_> = forest.ancestors(*unit.spans.last()?).map(|it| node(&it)).collect();
    let in_service = |node: &&Node| *node.span().service == *unit.service;

    // Where to look for a fact, by whom it describes: the server, this request, or the caller.
    let of_server = || own().chain(ancestors.iter().copied().take_while(in_service));
    // A tool may run another for a different tenant, who must not be shown the first one's caller.
    let own_tenant =
        own().find_map(|it| it.get(Field::TenantId)).filter(|_| kind == CallKind::InProcess);
    let is_of_tenant = |node: &&Node| {
        own_tenant.zip(node.get(Field::TenantId)).is_none_or(|(own, its)| own == its)
    };
    let of_request = || of_server().chain(absorbed()).take_while(is_of_tenant);
    let of_caller =
        || own().chain(absorbed()).chain(ancestors.iter().copied()).take_while(is_of_tenant);

    let outermost = own().next()?;
    let (span, reading) = (outermost.span(), outermost.reading.as_ref()?);
    let is_handler = unit.side == Side::Handler;
    let server = match is_handler {
        true => Some(span.service.clone()),
        false => {
            of_request().find_map(|it| it.span().attributes.get("mcp.server.name")).map(Into::into)
        }
    };
    let timed =
        own().find(|node| node.reading.as_ref().is_some_and(|it| it.is_timed)).map(Node::span);
    let downstream = Downstream::below(unit, forest);
    let failure = match kind {
        CallKind::Interim => None,
        _ => outcome::failure(own().rev(), &downstream)
            .or_else(|| outcome::failure(exclusive(), &downstream)),
    };
    let status = failure.as_ref().map_or(Status::Ok, |failure| failure.status);
    let has_run = !downstream.is_empty()
        || own().any(|it| it.reading.as_ref().is_some_and(|it| it.is_inside_tool));
    let tool_exists = match (failure.as_ref().and_then(|it| it.tool_exists), has_run) {
        // Ambiguous: either the server looked the name up in its database, or a tool relayed
        // another server's "unknown tool" error.
        (Some(false), true) => None,
        (worded, has_run) => worded.or(has_run.then_some(true)),
    };
    let (error_type, error_code, error_message, cause) = failure
        .map_or_else(Default::default, |it| {
            (Some(it.error_type), it.code, it.message, Some(it.cause))
        });
    let client = of_caller().find(|node| node.get(Field::ClientName).is_some());
    // Requests of other methods keep no attributes.
    let with_attributes = || own().chain(exclusive()).filter(|_| kind != CallKind::Request);

    let weight = of_server().find_map(|node| weight::stated(node.span()));
    // The tap makes its own sampling decision, regardless of the caller's.
    let entry = of_server().last().filter(|_| !own().any(|it| &*it.span().scope == "uptake.tap"));
    let can_have_twin = is_handler && kind != CallKind::InProcess;

    let mut call = Call {
        time: span.time,
        server,
        environment: first(of_server(), Field::Environment),
        tool: assembled.tool.map(Into::into),
        status,
        error_type,
        error_code,
        error_message,
        cause,
        duration_ms: timed.and_then(|span| span.duration_ns).map(milliseconds),
        downstream_ms: timed.and_then(|span| downstream.nanoseconds_within(span)).map(milliseconds),
        dependencies: downstream.by_dependency(timed),
        failed_dependency: downstream
            .at_fault
            .filter(|_| cause == Some(Cause::Downstream))
            .map(Into::into),
        client_name: first(client.into_iter(), Field::ClientName),
        client_version: first(client.into_iter(), Field::ClientVersion),
        user_agent: first(of_request(), Field::UserAgent),
        client_header: first(of_request(), Field::ClientHeader),
        user_id: first(of_caller(), Field::UserId),
        tenant_id: first(of_caller(), Field::TenantId),
        session_id: first(of_request(), Field::SessionId),
        request_id: first(of_request(), Field::RequestId),
        jsonrpc_id: first(own(), Field::JsonrpcId),
        token_id: first(of_request(), Field::TokenId),
        approval: of_server().filter_map(approval).max(),
        server_outcome: outcome::of_server(own()),
        dry_run: first(own(), Field::DryRun).is_some_and(|it| it.eq_ignore_ascii_case("true")),
        arguments: (own().chain(exclusive())).find_map(|node| {
            Some(node.reading.as_ref()?.facts.arguments.as_ref()?.to_string().into())
        }),
        arguments_hash: first(own().chain(exclusive()), Field::ArgumentsHash),
        result_bytes: own().chain(exclusive()).find_map(|node| {
            let stated = node.get(Field::ResultBytes).and_then(|bytes| bytes.parse().ok());
            stated.or(node.reading.as_ref()?.result_bytes)
        }),
        server_version: first(own(), Field::ServerVersion).filter(|_| is_handler),
        protocol_version: first(of_request(), Field::ProtocolVersion),
        transport: first(own(), Field::Transport),
        trace_id: span.trace_id,
        span_id: span.span_id,
        vantage: if is_handler { Vantage::Server } else { Vantage::Client },
        weight: weight.unwrap_or(1.0),
        emitter: reading.emitter.clone(),
        reports: (unit.spans.len() + assembled.exclusive.len()) as i32,
        errors_visible: (own().chain(exclusive()))
            .any(|node| node.reading.as_ref().is_some_and(|it| it.sees_is_error)),
        attributes: leftovers(with_attributes()),
        kind,
        method: unit.method.into(),
        rank: own().filter_map(|node| Some(node.reading.as_ref()?.rank)).min()?,
        set_aside: false,
        session_fields: 0,
        listing: own().chain(exclusive()).filter(|_| unit.method == "tools/list").find_map(listing),
        twin: None,
        sources: can_have_twin.then(|| sources::of(own())),
        session_from_wire: (of_server().find(|node| node.get(Field::SessionId).is_some()))
            .map(sources::has_wire_session),
        jsonrpc_id_from_wire: (own().find(|node| node.get(Field::JsonrpcId).is_some()))
            .map(sources::has_wire_jsonrpc_id),
        failing_dependency: downstream.at_fault.filter(|_| status == Status::Ok).map(Into::into),
        tool_exists,
        sent_write: changes::were_sent(unit, forest).then_some(true),
        caller_sampling: (entry.filter(|_| can_have_twin))
            .and_then(|node| weight::caller_sampling(node.span(), weight)),
        kept_arguments: kept_arguments(with_attributes()),
        target: own()
            .filter(|_| READ_METHODS.contains(&unit.method))
            .find_map(|it| target(it, unit.method)),
    };
    call.leave_unknowns_to_session();
    Some(call)
}

fn first<'a>(mut nodes: impl Iterator<Item = &'a Node<'a>>, field: Field) -> Option<CompactString> {
    nodes.find_map(|node| node.get(field)).map(Into::into)
}

fn approval(node: &Node) -> Option<Approval> {
    let is_unclear = node.span().attributes.is("uptake.approval_unclear", true);
    node.get(Field::Approval)
        .and_then(|it| it.parse().ok())
        .or(is_unclear.then_some(Approval::Unclear))
}

fn milliseconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / 1e6
}

fn listing(node: &Node) -> Option<CompactString> {
    let tools = node.reading.as_ref()?.facts.tools.as_ref()?;
    serde_json::to_string(&ListedTool::all_in(tools)).ok().map(Into::into)
}

/// The attributes that no column holds. If several spans have a key, the first one wins.
fn leftovers<'a>(nodes: impl Iterator<Item = &'a Node<'a>>) -> Attributes {
    let mut of_each = nodes.map(|node| node.observed.leftovers());
    let first = of_each.next().unwrap_or_default();
    match Vec::from_iter(of_each) {
        others if others.is_empty() => first,
        others => first.iter().chain(others.iter().flat_map(Attributes::iter)).collect(),
    }
}

/// The kept arguments as a JSON object, if there are any.
fn kept_arguments<'a>(nodes: impl Iterator<Item = &'a Node<'a>>) -> Option<CompactString> {
    let mut by_path = nodes.flat_map(|node| node.observed.kept_arguments()).peekable();
    by_path.peek()?;
    serde_json::to_string(&Attributes::from_iter(by_path)).ok().map(Into::into)
}

/// The resource or the prompt that a span asks for.
fn target(node: &Node, method: &str) -> Option<CompactString> {
    const NAMES: [&str; 3] = ["mcp.resource.uri", "gen_ai.prompt.name", "mcp.prompt.name"];
    let span = node.span();
    let is_redacted = |value: &&str| serde_json::from_str::<Payload>(value).is_ok();
    let stated =
        NAMES.iter().filter_map(|name| span.attributes.get(name)).find(|it| !is_redacted(it));
    let target = stated.or_else(|| span.name.strip_prefix(method)?.strip_prefix(' '))?;
    Some(if target.contains([':', '/']) { mask::uri(target).into() } else { target.into() })
}
