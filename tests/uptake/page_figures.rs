//! The figures that only the dashboard has, on calls few enough to count by eye.

use serde_json::{Value, json};
use uptake_simulate::Emitted;

use crate::harness::{Folder, JSON, Server, pick};
use crate::spans::*;
use crate::verdicts::listing;

/// Days 7 to 13. The week before is days 0 to 6.
pub const RANGE: &str = "from=2026-03-09&to=2026-03-16";

fn by(call: Emitted, user: &str, day: u64, minute: u64) -> Emitted {
    let (client, tenant) = if user == "u3" { ("claude-ai", "blue") } else { ("zed", "red") };
    let version = if day < 7 { "1.0.0" } else { "2.0.0" };
    let call = call.with("user.id", user).with("tenant.id", tenant).with("mcp.client.name", client);
    let call = call.with("mcp.session.id", format!("{user}-{day}")).with("account.plan", tenant);
    Emitted { version, ..call.later(day * DAY + minute * MINUTE) }
}

pub fn busy() -> (Folder, Server) {
    let get = |id: u8| {
        let call = call("get").with("gen_ai.tool.call.arguments", json!({"id": id}));
        call.with("uptake.result_bytes", 400).with("uptake.client.ui", id == 1)
    };
    let tools = |description| json!([{"name": "get", "description": description, "_meta": {"ui": {"resourceUri": "ui://a"}}}, {"name": "idle"}]);
    let failed = by(get(2).with("error.type", "HTTPError"), "u3", 8, 0);
    let request = |milliseconds| {
        let request =
            span("GET").outgoing().under(&failed).with("server.address", "billing.example");
        request.later(8 * DAY).lasting(milliseconds)
    };
    let other = call("other_tool")
        .with("mcp.client.name", "other")
        .with("tenant.id", "other")
        .with("user.id", "other");
    let folder = Folder::with([
        listing(0, "1.0.0", tools("Old.")).at("2026-03-02T00:00:00Z"),
        by(get(1), "u1", 0, 0),
        by(get(1), "u1", 1, 0),
        by(initialize("zed"), "u1", 7, 0),
        by(initialize("zed"), "u9", 7, 1),
        by(listing(0, "2.0.0", tools("New.")), "u1", 7, 0),
        by(get(1), "u1", 7, 1),
        by(get(1), "u1", 7, 2),
        by(get(2), "u1", 7, 3),
        by(call("gett").with("rpc.response.status_code", -32602), "u2", 8, 0),
        by(
            call("put").with("uptake.approval", "approved").with("uptake.request.id", "r7"),
            "u2",
            8,
            1,
        ),
        by(call("put"), "u2", 8, 60),
        by(call("put"), "u2", 8, 62),
        by(call("put").with("uptake.dry_run", true), "u2", 8, 30),
        call("put").later(9 * DAY),
        request(30),
        request(60).with("http.response.status_code", 503),
        failed,
        other
            .with("deployment.environment.name", "staging")
            .with("error.type", "other")
            .later(9 * DAY),
    ]);
    folder.plan(
        "environments = ['production']\nthresholds.runaway_writes = 2\nsegments.plan.attribute = 'account.plan'\n\
         tools.get.tier = 'read_only'\ntools.put.tier = 'minimal'",
    );
    let server = folder.serve();
    (folder, server)
}

#[track_caller]
fn rows(view: &Value, table: &str, keys: &[&str]) -> Value {
    assert!(view["tables"][table].is_object(), "{view}");
    pick(&view["tables"][table]["rows"], keys)
}

#[test]
fn the_overview_compares_with_the_period_before_only_where_there_was_one() {
    let (_folder, server) = busy();
    let view = server.view("overview", RANGE);
    assert_eq!([&view["figures"]["calls"], &view["previous"]["calls"]], [11, 2]);
    assert_eq!(
        rows(&view, "calls_over_time", &["calls"]),
        json!([[3], [6], [2], [0], [0], [0], [0]])
    );
    assert_eq!(server.view("overview", "from=2026-03-08&to=2026-03-16")["previous"], Value::Null);
}

#[test]
fn tools_show_the_unused_the_guessed_their_cost_and_each_change() {
    let (_folder, server) = busy();
    let view = server.view("tools", &format!("{RANGE}&environment=production"));
    assert_eq!(rows(&view, "unused", &["tool", "never_called"]), json!([["idle", true]]));
    assert_eq!(rows(&view, "attempts", &["tool", "nearest", "calls"]), json!([["gett", "get", 1]]));
    // ["get","New.",{}] is 17 bytes, and ["idle",null,{}] is 16.
    let costs =
        rows(&view, "tokens", &["tool", "listing_tokens", "tokens_per_result", "result_tokens"]);
    assert_eq!(costs, json!([["get", 4.0, 100.0, 400.0], ["idle", 4.0, null, null]]));

    let view = server.view("tool", &format!("tool=get&{RANGE}"));
    assert_eq!(
        rows(&view, "changes", &["change", "calls_before", "calls_after", "error_rate_after"]),
        json!([["Release 2.0.0", 2, 4, 0.25], ["New description: New.", 2, 4, 0.25]])
    );
    let used = rows(&view, "dependencies", &["dependency", "calls", "mean_ms", "errors"]);
    assert_eq!(used, json!([["billing.example", 1, 60.0, 1]]));
}

#[test]
fn clients_narrow_from_connected_to_called_and_some_can_show_an_app() {
    let (_folder, server) = busy();
    let view = server.view("clients", &format!("{RANGE}&client=Zed"));
    assert_eq!(
        rows(&view, "funnel", &["connections", "listed", "called", "calls"]),
        json!([[2, 1, 2, 8]])
    );
    assert_eq!(
        rows(&view, "apps", &["with_ui", "finished_with_ui", "text_only", "unknown"]),
        json!([[2, 2, 1, 0]])
    );
}

#[test]
fn a_user_is_new_once() {
    let (_folder, server) = busy();
    let view = server.view("adoption", &format!("{RANGE}&environment=production"));
    assert_eq!(
        pick(&view["figures"], &["users", "new_users", "returning_users"]),
        json!([3, 2, 1])
    );
    let days = rows(&view, "users_over_time", &["new_users", "returning_users"]);
    assert_eq!(days.as_array().unwrap()[..3], [json!([0, 1]), json!([2, 0]), json!([0, 0])]);
    assert_eq!(
        rows(&view, "retention", &["cohort", "users", "week_1"]),
        json!([["2026-03-02", 1, 1.0], ["2026-03-09", 2, null]])
    );
}

#[test]
fn errors_are_parted_by_whose_they_are() {
    let (_folder, server) = busy();
    let view = server.view("errors", &format!("{RANGE}&environment=production"));
    assert_eq!(
        rows(&view, "faults", &["cause", "tools", "errors"]),
        json!([["downstream", ["get"], 1]])
    );
    assert_eq!(
        rows(&view, "mistakes", &["cause", "tools", "errors"]),
        json!([["caller", ["gett"], 1]])
    );
}

#[test]
fn a_session_marks_its_repeats_and_any_id_leads_to_its_waterfall() {
    let (_folder, server) = busy();
    let view = server.view("sessions", RANGE);
    assert_eq!(
        rows(&view, "looping", &["session", "calls", "repeats", "length_ms"]),
        json!([["u1-7", 3, 1, 120_100.0]])
    );
    let steps =
        rows(&server.view("session", "session=u1-7&days=1"), "timeline", &["step", "repeat"]);
    assert_eq!(
        steps.as_array().unwrap()[2..],
        [json!(["get", false]), json!(["get", true]), json!(["get", false])]
    );

    let found = |id: &str| {
        rows(&server.view("sessions", &format!("days=1&q={id}")), "found", &["tool", "trace_id"])
    };
    assert_eq!(found("r7")[0][0], "put");
    let trace = found("u3-8")[0][1].as_str().unwrap().to_owned();
    assert_eq!(
        found(&format!("00-{}-0000000000000001-01", trace.to_uppercase())),
        json!([["get", trace]])
    );
    assert_eq!(
        rows(
            &server.view("trace", &format!("trace={trace}")),
            "spans",
            &["name", "depth", "duration_ms"]
        ),
        json!([["tools/call get", 0, 100.0], ["GET", 1, 30.0], ["GET", 1, 60.0]])
    );
}

#[test]
fn writes_show_the_unattributed_and_a_runaway_across_clock_hours() {
    let (_folder, server) = busy();
    let view = server.view("writes", RANGE);
    assert_eq!(
        pick(&view["figures"], &["writes", "dry_runs", "approved", "unattributed"]),
        json!([5, 1, 1, 1])
    );
    assert_eq!(rows(&view, "unattributed", &["lacks"]), json!([["client, caller, session"]]));
    assert_eq!(
        rows(&view, "callers", &["caller", "from", "writes", "runaway"]),
        json!([["u2", "2026-03-10T12:01:00Z", 2, true]])
    );
    assert_eq!(view["tables"]["audit_log"]["total_rows"], 5);
}

#[test]
fn data_quality_counts_merged_spans_and_remembers_rejected_ones() {
    let outer = call("get");
    let folder = Folder::with([call("get").under(&outer), outer]);
    let mut server = folder.serve();
    let mut bad = json_call(1);
    bad["traceId"] = json!("0".repeat(32));
    assert_eq!(server.post(JSON, json_request([bad.clone(), bad])).status(), 200);
    server.process.terminate();
    let view = folder.serve().view("quality", "days=all");
    assert_eq!(
        pick(&view["figures"], &["calls", "merged_spans", "rejected_spans"]),
        json!([1, 1, 2])
    );
    assert!(rows(&view, "rejections", &["reason"]).to_string().contains("the trace id must be"));
}

#[test]
fn a_release_is_compared_in_each_environment_and_up_to_the_next() {
    let ran = |environment, version, day: u64, fails: bool| {
        let call = call("get").with("deployment.environment.name", environment).later(day * DAY);
        Emitted { version, ..if fails { call.with("error.type", "Broken") } else { call } }
    };
    let folder = Folder::with([
        ran("staging", "1", 0, false),
        ran("staging", "2", 1, false),
        ran("production", "1", 0, false),
        ran("production", "1", 9, false),
        ran("production", "2", 10, true),
        ran("production", "3", 12, false),
        Emitted { version: "8", ..call("other").from("billing", "sdk") },
        Emitted { version: "9", ..call("other").from("billing", "sdk").later(DAY) },
    ]);
    let view = folder.serve().view("tool", "tool=get&days=all");
    assert_eq!(
        rows(&view, "changes", &["change", "environment", "error_rate_before", "error_rate_after"]),
        json!([
            ["Release 3", "production", 1.0, 0.0],
            ["Release 2", "production", 0.0, 1.0],
            ["Release 2", "staging", 0.0, 0.0]
        ])
    );
}

#[test]
fn each_server_has_its_own_listing() {
    let folder = Folder::with([
        listing(0, "1", json!([{"name": "idle"}])),
        listing(1, "1", json!([{"name": "bill"}])).from("billing", "sdk"),
        call("get"),
        call("bill").from("billing", "sdk"),
    ]);
    assert_eq!(folder.serve().view("tools", "days=all")["figures"]["listing_tokens"], 8.0);
}

#[test]
fn a_filter_neither_hides_a_fact_nor_makes_one_up() {
    let (_folder, server) = busy();
    let view = server.view("tools", &format!("{RANGE}&tenant=blue&utm_source=mail"));
    assert_eq!(
        rows(&view, "unused", &["tool", "never_called"]),
        json!([["idle", true], ["put", false]])
    );
    assert_eq!(
        server.view("overview", &format!("{RANGE}&day=2026-03-10"))["previous"],
        Value::Null
    );

    let view = server.view("writes", "from=2026-03-10&to=2026-03-10T12:30:00Z");
    assert_eq!(rows(&view, "callers", &["writes", "runaway"]), json!([[2, true]]));
    assert_eq!(server.view("writes", "from=2026-03-11")["figures"]["approved"], Value::Null);

    let notes = server.view("overview", RANGE)["notes"].to_string();
    assert!(
        notes.contains("9.1% of these calls are from outside the plan's environments"),
        "{notes}"
    );
    let page = server.page(&format!("/projects/default/readiness?{RANGE}&tenant=blue"));
    let link = "/calls?server=acme-mcp&#38;environment=%3Dproduction&#38;from=2026-02-16&#38;to=2026-03-16&#38;exclude_test=true";
    assert!(page.contains(link), "{page}");
}
