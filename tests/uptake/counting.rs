//! Each call counts once, with the right outcome and caller.

use serde_json::json;

use crate::harness::{Folder, pick, wait_until, wait_until_refined};
use crate::spans::*;

#[test]
fn a_call_that_only_the_client_saw_counts_only_when_asked_for() {
    let folder = Folder::with([call("get").outgoing().from("agent", "sdk")]);
    assert_eq!(folder.metrics(&[])["totals"]["calls"], 0);
    assert_eq!(folder.metrics(&["--include-client-side"])["totals"]["calls"], 1);
    assert_eq!(folder.sql("SELECT vantage FROM calls"), json!([["client"]]));
    assert_eq!(folder.metrics(&["--server", "acme-mcp"])["apart"]["no_server"], 1);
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
