//! Gateway logs as they come out of real pods: with chatter, prefixes, repeats and odd columns.

use serde_json::{Value, json};

use crate::correlation::{at, of};
use crate::harness::{Folder, pick};

/// Calls of 100 ms at noon, and 10 and 25 seconds later.
fn folder() -> Folder {
    Folder::with([0, 10, 25].map(|second| of("red", "get", second)))
}

fn correlate(folder: &Folder, lines: &[String]) -> Value {
    folder.write("log", lines.join("\n"));
    folder.correlate("log", &[])
}

#[track_caller]
fn assert_rows(found: &Value, rows: Value) {
    assert_eq!(pick(&found["rows"], &["class", "side"]), rows, "{found}");
    assert_eq!(found["summary"]["bad_rows"], 0, "{found}");
}

fn agentgateway(end: i64, rest: &str) -> String {
    format!(
        "{}\tinfo\trequest listener=one http.method=POST mcp.method.name=tools/call gen_ai.tool.name=get {rest}",
        at(end)
    )
}

fn toolhive(end: i64, milliseconds: i64) -> String {
    let (target, metadata) =
        (json!({"name": "get"}), json!({"extra": {"duration_ms": milliseconds}}));
    json!({"time": at(end), "audit_id": "a", "logged_at": at(end), "type": "mcp_tool_call", "outcome": "success", "target": target, "metadata": metadata}).to_string()
}

#[test]
fn chatter_and_what_a_collector_puts_before_each_line_change_nothing() {
    let folder = folder();
    let plain = |start| {
        json!({"time": at(start), "tool": "get", "status": 200, "duration_ms": 104}).to_string()
    };
    let pairs = |start| format!("time={} tool=get status=200 duration_ms=104", at(start));
    let envoy = |start| {
        format!(
            r#"[{}] "POST /mcp HTTP/1.1" 200 - 9 8 104 100 "-" "node" "-" "acme" "10.0.0.1:80""#,
            at(start)
        )
    };
    let json_chatter =
        json!({"time": at(5000), "level": "WARN", "error": "connection refused"}).to_string();
    let text_chatter = "[2026-03-02 12:00:05.000][1][info][main] POST handler ready".to_owned();
    let starts = [0, 10_000, 25_000];
    for (requests, chatter) in [
        (starts.map(plain), &json_chatter),
        (starts.map(|start| toolhive(start + 102, 104)), &json_chatter),
        (
            starts.map(|start| agentgateway(start + 102, "http.status=200 duration=104ms")),
            &text_chatter,
        ),
        (starts.map(pairs), &text_chatter),
        (starts.map(envoy), &text_chatter),
    ] {
        for prefix in [
            "",
            "edge-7d9f6c-x2k4 ",
            "[pod/edge-1/proxy] ",
            "edge-1  | ",
            "2026-03-02T12:00:00.1Z stdout F ",
        ] {
            let start = [
                "Starting up, version 1".to_owned(),
                "Listening".into(),
                "Ready".into(),
                chatter.clone(),
            ];
            let lines =
                Vec::from_iter(start.iter().chain(&requests).map(|line| format!("{prefix}{line}")));
            let found = correlate(&folder, &lines);
            assert_rows(&found, vec![json!(["matched", null]); 3].into());
            assert_eq!(found["log"]["set_aside"], json!({"no request": 4}), "{lines:?}");
        }
    }
}

#[test]
fn a_request_that_is_cut_off_is_a_bad_row_and_no_chatter() {
    let whole = toolhive(102, 104);
    let lines = [whole.clone(), whole[..50].into(), whole[70..].into(), toolhive(10_102, 104)];
    assert_eq!(
        pick(&correlate(&folder(), &lines)["log"]["bad_rows"], &["line"]),
        json!([[2], [3]])
    );
}

#[test]
fn a_presets_own_column_outranks_a_usual_name() {
    let found = correlate(&folder(), &[toolhive(102, 104), toolhive(10_102, 104)]);
    assert_eq!(found["rows"][0]["gateway_time"], "2026-03-02T11:59:59.998Z");
    assert_eq!(found["log"]["columns"]["used"]["logged_at"], "end_time");
    assert_eq!(found["log"]["columns"]["ignored"], json!(["time", "audit_id"]));

    let line = json!({"start_time": at(5000), "response_code": 403, "mcp.method.name": "tools/call", "session.id": "of-the-agent"});
    assert_eq!(correlate(&folder(), &[line.to_string()])["rows"][0]["session_id"], Value::Null);
}

#[test]
fn a_request_that_is_logged_twice_counts_once() {
    let line = |start, duration, code, method: Option<&str>| {
        let tool = method.filter(|&it| it == "tools/call").map(|_| "get");
        json!({"start_time": at(start), "duration": duration, "method": "POST", "response_code": code, "mcp.method.name": method, "mcp.tool.name": tool}).to_string()
    };
    let twice = |start, duration, code, method| {
        [line(start, duration, code, Some(method)), line(start - 3, duration + 5, code, None)]
    };
    let lines = [
        twice(0, 104, 200, "tools/call"),
        twice(2000, 5, 200, "tools/list"),
        twice(4000, 2, 503, "tools/call"),
        twice(10_000, 104, 200, "tools/call"),
    ];
    let found = correlate(&folder(), &[lines.concat(), vec![line(6000, 1, 401, None)]].concat());
    assert_rows(
        &found,
        json!([
            ["matched", null],
            ["gateway_only", "network"],
            ["gateway_only", "gateway_policy"],
            ["matched", null]
        ]),
    );
}

#[test]
fn a_specific_reason_outranks_a_general_status() {
    let folder = folder();
    let lines = [
        agentgateway(102, "http.status=200 duration=104ms"),
        agentgateway(
            3000,
            r#"http.status=500 error="Connect: Connection refused (os error 111)" duration=2ms"#,
        ),
        agentgateway(4000, r#"http.status=500 error="invalid request" duration=2ms"#),
        agentgateway(67_500, r#"http.status=500 error="request timeout" duration=1m2.5s"#),
    ];
    let found = correlate(&folder, &lines);
    let rows = pick(&found["rows"], &["gateway_outcome", "gateway_ms"]);
    assert_eq!(
        rows,
        json!([
            ["answered", 104.0],
            ["unreachable", 2.0],
            ["failed", 2.0],
            ["timed_out", 62_500.0]
        ])
    );

    let envoy = |start, code, id| {
        json!({"start_time": at(start), "response_code": code, "response_flags": "DC", "duration": 104, "request_id": id}).to_string()
    };
    let found = correlate(
        &folder,
        &[envoy(0, 200, "red-0"), envoy(5000, 0, "lost"), envoy(10_000, 0, "red-10")],
    );
    assert_rows(
        &found,
        json!([["matched", null], ["gateway_only", "caller"], ["matched", "caller"]]),
    );
}

#[test]
fn a_status_is_found_under_its_usual_names_and_is_otherwise_unknown_and_not_zero() {
    let folder = folder();
    let log = |column: &str, [good, bad]: [&str; 2]| {
        [
            format!("time,tool,{column}"),
            format!("{},get,{good}", at(0)),
            format!("{},get,{bad}", at(5000)),
        ]
    };
    for column in ["Result", "Response", "result_code", "upstream_status", "HTTP Code"] {
        assert_eq!(
            correlate(&folder, &log(column, ["200", "403"]))["summary"]["gateway_failures"],
            1,
            "{column}"
        );
    }
    let texts = ["The invoice is paid", "No error was found in the invoice"];
    for lines in [log("Response", texts), log("Verdict", ["200", "403"])] {
        let found = correlate(&folder, &lines);
        assert_eq!(
            pick(&found["summary"], &["gateway_failures", "outcome_mismatch", "bad_rows"]),
            json!([null, null, 0])
        );
        assert!(found["notes"].to_string().contains("--map status=COLUMN"), "{found}");
    }
    for format in ["table", "html", "csv", "json"] {
        let outcome = folder.succeed(&["correlate", "log", "--format", format]);
        let all = outcome.stdout + &outcome.stderr;
        assert!(all.contains("ignored") && all.contains("Verdict"), "{all}");
    }
}
