//! Which spans are one call, and what that call says.

use serde_json::json;
use uptake_simulate::Emitted;
use uptake_simulate::by_hand::*;

use crate::harness::Refined;

#[test]
fn nested_handlers_are_one_call_with_the_facts_of_both() {
    for inner_fails in [true, false] {
        let fail_if = |fails, span: Emitted| if fails { span.failed("no") } else { span };
        let outer = fail_if(!inner_fails, call("get").with("user.id", "u1").with("outer", 1));
        let inner = call("get").under(&outer).with("mcp.client.name", "zed").with("inner", 2);
        let refined = Refined::in_turn([vec![fail_if(inner_fails, inner)], vec![outer]]);
        let columns = ["status", "user_id", "client_name", "attributes/outer", "attributes/inner"];
        assert_eq!(refined.calls(columns), json!([["tool_error", "u1", "zed", "1", "2"]]));
    }
}

#[test]
fn siblings_stay_two_calls() {
    let parent = span("POST /mcp");
    let refined = Refined::in_turn([
        vec![call("get").under(&parent)],
        vec![call("get").under(&parent), parent],
    ]);
    assert_eq!(refined.counts()[0], 2);
}

#[test]
fn a_tool_that_another_tool_runs_is_downstream_time() {
    let outer = call("report");
    let between = span("render").under(&outer);
    let inner = call("get").under(&between).lasting(40).failed("recovered from");
    let refined = Refined::with([outer, between, inner]);
    let found = refined.calls(["tool", "status", "duration_ms", "downstream_ms"]);
    assert_eq!(found, json!([["report", "ok", 100.0, 40.0]]));
}

#[test]
fn client_gateway_and_server_spans_are_one_call_of_the_deepest_service() {
    let client = call("get").outgoing().from("agent", "sdk").failed("isError");
    let proxy = call("get").under(&client).from("gateway", "sdk");
    let server = call("get").under(&proxy);
    let refined = Refined::in_turn([vec![client], vec![proxy]]);
    assert_eq!(refined.calls(["server"]), json!([["gateway"]]));
    refined.import([server]);
    assert_eq!(refined.calls(["server", "status"]), json!([["acme-mcp", "tool_error"]]));
}

#[test]
fn leaked_trace_context_swallows_no_later_call() {
    let first = call("get").with("user.id", "u1");
    let leaked = |tool, milliseconds| call(tool).under(&first).later(milliseconds * MILLISECOND);
    let late = vec![leaked("get", 106), leaked("get", 2000).failed("no"), leaked("put", 3000)];
    // These start within 5 ms of the first call's end, so they are part of it.
    let refined =
        Refined::in_turn([late, vec![leaked("get", 105), leaked("put", 105)], vec![first]]);
    assert_eq!(
        refined.calls(["tool", "status", "user_id"]),
        json!([
            ["get", "ok", "u1"],
            ["get", "ok", null],
            ["get", "tool_error", null],
            ["put", "ok", null]
        ])
    );
}

#[test]
fn a_late_start_never_parts_a_handler_from_its_client_or_gateway() {
    let client = call("get").outgoing().from("agent", "sdk").with("user.id", "u1");
    let gateway = call("get").under(&client).from("gateway", "sdk").later(MINUTE);
    let server = call("get").under(&gateway).later(2 * MINUTE);
    let refined = Refined::with([client, gateway, server]);
    assert_eq!(refined.calls(["server", "user_id"]), json!([["acme-mcp", "u1"]]));
}

#[test]
fn a_tool_mounted_under_a_namespace_is_one_call_also_behind_a_proxy() {
    let fastmcp = |span: Emitted| span.from("gateway", "fastmcp");
    let outer = fastmcp(call("billing_get"));
    let delegate = fastmcp(span("delegate get")).under(&outer);
    let inner = fastmcp(call("get")).under(&delegate).with("error.type", "KeyError");
    let request = fastmcp(call("get")).outgoing().under(&inner);
    let upstream = call("get").under(&request);
    let refined = Refined::with([outer, delegate, inner]);
    let columns = ["server", "tool", "cause"];
    assert_eq!(refined.calls(columns), json!([["gateway", "billing_get", "server"]]));
    refined.import([request, upstream]);
    assert_eq!(refined.calls(columns), json!([["acme-mcp", "get", "server"]]));
}

#[test]
fn any_sign_of_failure_outranks_the_status() {
    let mut says_ok = call("b").with("rpc.response.status_code", "-32603").failed("");
    says_ok.span.status.as_mut().unwrap().code = 1;
    let refined = Refined::with([call("a").with("error.type", "tool_error"), says_ok]);
    let found = refined.calls(["status", "error_type"]);
    assert_eq!(found, json!([["tool_error", "tool_error"], ["protocol_error", "-32603"]]));
}

#[test]
fn calls_get_the_client_of_an_initialize_that_arrives_later() {
    let in_session = |span: Emitted| span.with("mcp.session.id", "s1");
    let calls = [MINUTE, 6 * DAY, 8 * DAY].map(|wait| in_session(call("get")).later(wait));
    let refined = Refined::in_turn([calls.into(), vec![in_session(initialize("zed"))]]);
    let clients = refined.calls(["client_name"]);
    assert_eq!(clients, json!([["zed"], ["zed"], [null]]));
}

#[test]
fn a_placeholder_is_not_an_id() {
    let scrubbed = |span: Emitted| span.with("mcp.session.id", "[Scrubbed due to 'session']");
    let refined = Refined::with([
        scrubbed(initialize("zed")),
        scrubbed(call("get")).with("user.id", "anonymous"),
    ]);
    let found = refined.calls(["session_id", "user_id", "client_name"]);
    assert_eq!(found, json!([[null, null, null]]));
}

#[test]
fn of_two_copies_the_one_with_any_sign_of_failure_wins() {
    let plain = call("get");
    let longer = plain.clone().lasting(200);
    for (key, value) in [("http.response.status_code", "500"), ("mcp.tool.is_error", "true")] {
        let refined = Refined::with([plain.clone().with(key, value), longer.clone()]);
        assert_eq!(refined.counts(), json!([1, 1, 0]), "{key}");
    }
}
