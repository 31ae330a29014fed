//! Each call counts once, with the right outcome and caller.

use serde_json::json;
use uptake_simulate::Emitted;

use crate::harness::{Folder, pick, wait_until, wait_until_refined};
use crate::spans::*;

#[test]
fn nested_handlers_are_one_call_with_the_facts_of_both() {
    for inner_fails in [true, false] {
        let fail_if = |fails, span: Emitted| if fails { span.failed("no") } else { span };
        let outer = fail_if(!inner_fails, call("get").with("user.id", "u1").with("outer", 1));
        let inner = call("get").under(&outer).with("mcp.client.name", "zed").with("inner", 2);
        let folder = Folder::in_turn([vec![fail_if(inner_fails, inner)], vec![outer]]);
        let query = "SELECT status, user_id, client_name, attributes['outer'], attributes['inner'] \
                     FROM calls";
        assert_eq!(folder.sql(query), json!([["tool_error", "u1", "zed", "1", "2"]]));
    }
}

#[test]
fn siblings_stay_two_calls() {
    let parent = span("POST /mcp");
    let folder = Folder::in_turn([
        vec![call("get").under(&parent)],
        vec![call("get").under(&parent), parent],
    ]);
    assert_eq!(folder.metrics(&[])["totals"]["calls"], 2);
}

#[test]
fn a_tool_that_another_tool_runs_is_downstream_time() {
    let outer = call("report");
    let between = span("render").under(&outer);
    let inner = call("get").under(&between).lasting(40).failed("recovered from");
    let folder = Folder::with([outer, between, inner]);
    let found = folder.sql("SELECT tool, status, duration_ms, downstream_ms FROM calls");
    assert_eq!(found, json!([["report", "ok", 100.0, 40.0]]));
}

#[test]
fn client_gateway_and_server_spans_are_one_call_of_the_deepest_service() {
    let client = call("get").outgoing().from("agent", "sdk").failed("isError");
    let proxy = call("get").under(&client).from("gateway", "sdk");
    let server = call("get").under(&proxy);
    let folder = Folder::in_turn([vec![client], vec![proxy]]);
    assert_eq!(folder.sql("SELECT server FROM calls"), json!([["gateway"]]));
    folder.import([server]);
    assert_eq!(folder.sql("SELECT server, status FROM calls"), json!([["acme-mcp", "tool_error"]]));
}

#[test]
fn a_call_that_only_the_client_saw_counts_only_when_asked_for() {
    let folder = Folder::with([call("get").outgoing().from("agent", "sdk")]);
    assert_eq!(folder.metrics(&[])["totals"]["calls"], 0);
    assert_eq!(folder.metrics(&["--include-client-side"])["totals"]["calls"], 1);
    assert_eq!(folder.sql("SELECT vantage FROM calls"), json!([["client"]]));
    assert_eq!(folder.metrics(&["--server", "acme-mcp"])["apart"]["no_server"], 1);
}

#[test]
fn leaked_trace_context_swallows_no_later_call() {
    let first = call("get").with("user.id", "u1");
    let leaked = |tool, milliseconds| call(tool).under(&first).later(milliseconds * MILLISECOND);
    let late = vec![leaked("get", 106), leaked("get", 2000).failed("no"), leaked("put", 3000)];
    // These start within 5 ms of the first call's end, so they are part of it.
    let folder = Folder::in_turn([late, vec![leaked("get", 105), leaked("put", 105)], vec![first]]);
    assert_eq!(
        folder.sql("SELECT tool, status, user_id FROM calls ORDER BY time"),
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
    let folder = Folder::with([client, gateway, server]);
    assert_eq!(folder.sql("SELECT server, user_id FROM calls"), json!([["acme-mcp", "u1"]]));
}

#[test]
fn an_error_type_that_says_there_was_none_is_no_error() {
    let values = ["none", "None", "", "null", "ok", "success", "no_error", "200"];
    let folder = Folder::with(values.map(|value| call("get").with("error.type", value)));
    folder.import([call("put").with("error.type", "none").failed("no")]);
    assert_eq!(
        folder.sql("SELECT tool, error_type, count(*) FROM calls GROUP BY 1, 2 ORDER BY 1"),
        json!([["get", null, 8], ["put", "tool_error", 1]])
    );
}

#[test]
fn a_tool_mounted_under_a_namespace_is_one_call_also_behind_a_proxy() {
    let fastmcp = |span: Emitted| span.from("gateway", "fastmcp");
    let outer = fastmcp(call("billing_get"));
    let delegate = fastmcp(span("delegate get")).under(&outer);
    let inner = fastmcp(call("get")).under(&delegate).with("error.type", "KeyError");
    let request = fastmcp(call("get")).outgoing().under(&inner);
    let upstream = call("get").under(&request);
    let folder = Folder::with([outer, delegate, inner]);
    let query = "SELECT server, tool, cause FROM calls";
    assert_eq!(folder.sql(query), json!([["gateway", "billing_get", "server"]]));
    folder.import([request, upstream]);
    assert_eq!(folder.sql(query), json!([["acme-mcp", "get", "server"]]));
}

#[test]
fn only_the_final_round_of_a_request_for_input_counts() {
    let round = |tool, result| call(tool).with("user.id", "u1").with("uptake.result_type", result);
    let folder = Folder::with([
        round("delete", "input_required"),
        round("delete", "complete").later(MINUTE),
        round("send", "input_required"),
    ]);
    let metrics = folder.metrics(&["--by", "tool"]);
    assert_eq!(pick(&metrics["rows"], &["tool", "calls", "errors"]), json!([["delete", 1, 0]]));
    assert_eq!(pick(&metrics["apart"], &["interim", "unanswered"]), json!([2, 1]));
}

#[test]
fn a_resent_batch_counts_once_after_compaction_and_after_a_restart() {
    let (folder, batch) = (Folder::new(), [call("get")]);
    let server = folder.serve();
    server.send(batch.clone());
    server.send(batch.clone());
    wait_until_refined(&folder);
    server.send([span("another file")]);
    wait_until_refined(&folder);
    let span_files = || {
        let is_spans = |path: &&std::path::PathBuf| path.iter().any(|part| part == "spans");
        folder.files().iter().filter(is_spans).count()
    };
    wait_until("the two files are merged into a third", || span_files() == 3);
    server.send(batch.clone());
    drop(server);
    let server = folder.serve();
    server.send(batch);
    wait_until_refined(&folder);
    let query = "SELECT (SELECT count(*) FROM calls) AS calls, count(*) FROM spans";
    assert_eq!(folder.sql(query), json!([[1, 2]]));
}

#[test]
fn conflicting_copies_resolve_alike_in_either_order() {
    let plain = call("get");
    let failed = plain.clone().failed("no");
    for copies in [[plain.clone(), failed.clone()], [failed, plain]] {
        let folder = Folder::in_turn(copies.map(|copy| vec![copy]));
        let query = "SELECT status, (SELECT count(*) FROM spans) FROM calls";
        assert_eq!(folder.sql(query), json!([["tool_error", 1]]));
    }
}

#[test]
fn any_sign_of_failure_outranks_the_status() {
    let mut says_ok = call("b").with("rpc.response.status_code", "-32603").failed("");
    says_ok.span.status.as_mut().unwrap().code = 1;
    let folder = Folder::with([call("a").with("error.type", "tool_error"), says_ok]);
    let found = folder.sql("SELECT status, error_type FROM calls ORDER BY tool");
    assert_eq!(found, json!([["tool_error", "tool_error"], ["protocol_error", "-32603"]]));
}

#[test]
fn calls_get_the_client_of_an_initialize_that_arrives_later() {
    let in_session = |span: Emitted| span.with("mcp.session.id", "s1");
    let calls = [MINUTE, 6 * DAY, 8 * DAY].map(|wait| in_session(call("get")).later(wait));
    let folder = Folder::in_turn([calls.into(), vec![in_session(initialize("zed"))]]);
    let clients = folder.sql("SELECT client_name FROM calls ORDER BY time");
    assert_eq!(clients, json!([["zed"], ["zed"], [null]]));
}

#[test]
fn sessions_are_not_users_and_no_user_is_not_a_user() {
    let named = times(5, |number| call("get").with("user.id", "u1").with("mcp.session.id", number));
    let metrics =
        Folder::with([named, times(5, |_| call("get"))].concat()).metrics(&["--by", "user"]);
    assert_eq!(pick(&metrics["totals"], &["calls", "users", "sessions"]), json!([10, 1, 5]));
    assert_eq!(pick(&metrics["rows"], &["user", "calls"]), json!([[null, 5], ["u1", 5]]));
}

#[test]
fn an_id_that_fastmcp_makes_up_for_one_request_is_no_session() {
    let calls = ["2025-11-25", "2026-07-28"].map(|version| {
        call("get")
            .from("acme-mcp", "fastmcp")
            .with("mcp.protocol.version", version)
            .with("mcp.session.id", version)
    });
    assert_eq!(Folder::with(calls).metrics(&[])["totals"]["sessions"], 1);
}

#[test]
fn a_placeholder_is_not_an_id() {
    let scrubbed = |span: Emitted| span.with("mcp.session.id", "[Scrubbed due to 'session']");
    let folder = Folder::with([
        scrubbed(initialize("zed")),
        scrubbed(call("get")).with("user.id", "anonymous"),
    ]);
    let found = folder.sql("SELECT session_id, user_id, client_name FROM calls");
    assert_eq!(found, json!([[null, null, null]]));
}

#[test]
fn clients_that_only_connect_make_no_calls() {
    let connections = [times(100, |_| initialize("mcp-scanner")), times(50, |_| initialize("mcp"))];
    let folder = Folder::with(connections.concat());
    folder.import([call("get").with("mcp.client.name", "opencode")]);
    let rows = &folder.metrics(&["--by", "client_name"])["rows"];
    assert_eq!(pick(rows, &["client_name", "calls"]), json!([["opencode", 1]]));
    let found = folder.sql("SELECT audience, count(*) FROM requests GROUP BY 1 ORDER BY 1");
    assert_eq!(found, json!([["test", 100], ["unknown", 50]]));
}

#[test]
fn days_are_cut_in_the_zone_of_the_plan() {
    let days = |zone: &str, times: &[&str]| {
        let folder = Folder::with(times.iter().map(|time| call("get").at(time)));
        folder.plan(&format!("timezone = '{zone}'"));
        pick(&folder.metrics(&["--by", "day"])["rows"], &["day"])
    };
    let around_midnight = ["2026-03-02T18:29:00Z", "2026-03-02T18:31:00Z"];
    assert_eq!(days("Asia/Kolkata", &around_midnight), json!([["2026-03-02"], ["2026-03-03"]]));
    assert_eq!(days("America/Denver", &["2026-03-09T06:30:00Z"]), json!([["2026-03-09"]]));
}

#[test]
fn sampled_calls_are_weighted_and_marked() {
    let mut sampled = call("get").failed("no");
    sampled.span.trace_state = "ot=th:c".into();
    let totals = &Folder::with([sampled, call("get")]).metrics(&[])["totals"];
    let found = pick(totals, &["calls", "errors", "calls_seen", "estimated"]);
    assert_eq!(found, json!([5, 4, 2, true]));
}

#[test]
fn a_mapped_attribute_corrects_history_and_applies_from_then_on() {
    let folder = Folder::with([call("get").with("app.account", "u1")]);
    folder.succeed(&["rebuild", "--map", "user_id=app.account"]);
    folder.import([call("get").with("app.account", "u2")]);
    assert_eq!(folder.sql("SELECT user_id FROM calls ORDER BY 1"), json!([["u1"], ["u2"]]));
}
