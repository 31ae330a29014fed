//! A new user's tasks on the dashboard, done in a real browser by `tasks.mjs`.

use std::process::Command;

use itertools::Itertools;
use serde_json::json;
use uptake_simulate::Emitted;

use crate::harness::{Folder, finish};
use crate::peers::{drive, node};
use crate::spans::*;

const DAYS: u64 = 60;

/// One day's calls. Zed's go from 10 to 30 for the last 28 days, and version 2.0.0 comes on day 45.
fn day_of_calls(day: u64) -> Vec<Emitted> {
    let tools =
        ["put", "get", "github_list_pull_request_files", "github_list_pull_request_reviews"];
    let one = |number: usize| {
        let (client, caller) = (if number < 20 { "claude-ai" } else { "Zed" }, 1 + number / 4 % 2);
        let span = call(tools[number % 4])
            .with("mcp.client.name", client)
            .with("mcp.session.id", format!("{day}-{}", number / 4))
            .with("user.id", format!("user-{caller}"))
            .with("tenant.id", format!("tenant-{caller}"))
            .with("uptake.request.id", format!("req-{day}-{number}"))
            .with("gen_ai.tool.call.arguments", json!({"invoice": number}))
            .later(day * DAY);
        Emitted { version: if day < 45 { "1.0.0" } else { "2.0.0" }, ..span }
    };
    times(if day < DAYS - 28 { 30 } else { 50 }, one)
}

/// A loop, a refused request, a session id that two servers share, and a server that is later put behind
/// the tap.
fn oddities(elsewhere: Emitted) -> Vec<Emitted> {
    let of_loop =
        |span: Emitted| span.with("mcp.session.id", "stuck").with("mcp.client.name", "looper");
    let mut spans =
        times(700, |number| of_loop(call("get")).later(40 * DAY + number as u64 * MINUTE / 60));
    spans.extend([
        span("POST /mcp")
            .with("http.request.header.x-request-id", "req-refused")
            .with("http.response.status_code", 401),
        call("get").with("mcp.session.id", "shared"),
        elsewhere,
        Emitted { service: "bare", ..call("get") },
        Emitted {
            service: "bare",
            ..tapped("get").with("user.id", "user-3").with("tenant.id", "tenant-3").later(2 * DAY)
        },
    ]);
    spans
}

#[test]
#[ignore = "needs Chromium"]
fn a_new_user_gets_each_task_done() {
    let elsewhere = call("their_tool")
        .with("mcp.session.id", "shared")
        .with("uptake.request.id", "req-elsewhere");
    let mut elsewhere = Emitted { service: "second", ..elsewhere };
    elsewhere.span.trace_id[0] = 0xab;
    let trace = elsewhere.span.trace_id.iter().map(|byte| format!("{byte:02x}")).join("");
    let folder = Folder::with((0..DAYS).flat_map(day_of_calls).chain(oddities(elsewhere)));
    folder.plan(
        "timezone = 'Asia/Tokyo'\ntools.put.tier = 'minimal'\ntools.never_used.tier = 'read_only'",
    );
    let record = |id: &str| json!({"time": "2026-04-29T12:00:00Z", "tool": "get", "status": 200, "request_id": id});
    let mut lost = record("req-lost");
    (lost["status"], lost["trace_id"]) = (json!(403), json!("4bf92f3577b34da6a3ce929d0e0e4736"));
    folder.write("log.json", json!([record("req-58-1"), lost]).to_string());
    folder.succeed(&["correlate", "log.json", "--tenant", "tenant-1", "--save", "lost"]);

    let (empty, elsewhere) = (Folder::new(), Folder::new());
    let (server, first_run) = (folder.serve(), empty.serve());
    let outage = |number: usize| {
        let span =
            call("get").with("mcp.session.id", number / 5).later(number as u64 * MINUTE / 20);
        if number < 50_000 { span } else { span.failed("down") }
    };
    let busy = Folder::with(times(51_000, outage));
    let busy_server = busy.serve();
    let overview = busy_server.page("/");
    assert!(overview.contains("See what needs attention") && !overview.contains("calls failed ("));
    let script = json!({"project": format!("{}/projects/default", server.web), "busy": busy_server.web, "empty": first_run.web, "trace": trace});
    let seen = drive(&mut node("tasks.mjs"), &script);
    assert_eq!(seen["failed"], json!([]), "{:#}", seen["failed"]);
    assert_eq!(seen["done"], 21);

    elsewhere.write("traces.jsonl", json_request([json_call(1)]));
    let command =
        seen["command"].as_str().unwrap().replacen("uptake", env!("CARGO_BIN_EXE_uptake"), 1);
    assert_eq!(
        finish(Command::new("sh").args(["-c", &command]).current_dir(elsewhere.path())).code,
        0
    );
    assert_eq!(first_run.view("overview", "days=all")["figures"]["calls"], 1);
}
