//! A log gives the same result however it was written and saved.

use serde_json::{Value, json};

use crate::correlation::of;
use crate::harness::{Folder, gzip, pick};

/// Calls at noon, and 10 and 25 seconds later.
fn folder() -> Folder {
    Folder::with([0, 10, 25].map(|second| of("red", "get", second)))
}

/// The log must have the first call answered in 112.5 ms, and a denial at 12:00:05.
#[track_caller]
fn assert_reads(folder: &Folder, log: impl AsRef<[u8]>, arguments: &[&str]) -> Value {
    folder.write("log", &log);
    let found = folder.correlate("log", arguments);
    let label = format!("{}\n{found}", String::from_utf8_lossy(log.as_ref()));
    assert_eq!(
        pick(&found["rows"], &["class", "side"]),
        json!([["matched", null], ["gateway_only", "gateway_policy"]]),
        "{label}"
    );
    assert!((found["summary"]["added_p50_ms"].as_f64().unwrap() - 12.5).abs() <= 0.5, "{label}");
    assert!(found["summary"]["clock_offset_ms"].as_f64().unwrap().abs() <= 1.0, "{label}");
    assert_eq!(found["summary"]["bad_rows"], 0, "{label}");
    found
}

const CLEAN: &str = "time,tool,status,duration_ms,request_id\n2026-03-02T12:00:00Z,get,ok,112.5,red-0\n2026-03-02T12:00:05Z,get,403,1,x\n";

#[test]
fn exports_as_people_save_them_read_alike() {
    let folder = folder();
    let european = "\u{feff}Gateway export;;;;\r\n;;;;\r\nTime;Tool;Status;Duration (ms);Request ID\r\n02.03.2026 13:00:00;get;OK;112,5;red-0\r\n;;;;\r\n02.03.2026 13:00:05;get;403;1;x\r\n";
    assert_reads(&folder, european, &["--timezone", "europe/berlin"]);
    assert_reads(&folder, CLEAN.replace("2026-03-02T", "3/2/2026 "), &["--date-order", "mdy"]);
    let epoch = |unit: &str| {
        CLEAN
            .replace("2026-03-02T12:00:00Z", &format!("1772452800{unit}"))
            .replace("2026-03-02T12:00:05Z", &format!("1772452805{unit}"))
    };
    let records = json!([
        {"time": "2026-03-02T12:00:00Z", "tool": "get", "status": 200, "duration_ms": 112.5, "request": {"id": "red-0"}},
        {"time": "2026-03-02T12:00:05Z", "tool": "get", "status": 403, "duration_ms": null},
    ]);
    for log in [
        CLEAN.into(),
        CLEAN.replace(',', "\t"),
        epoch(""),
        epoch("000"),
        format!("{:#}", json!({"logs": records})),
        format!("{}\n{}", records[0], records[1]),
    ] {
        assert_reads(&folder, &log, &[]);
        assert_reads(&folder, gzip(log.as_bytes()), &[]);
    }
}

#[test]
fn what_reads_two_ways_names_the_option_that_settles_it() {
    let folder = folder();
    for (log, advice) in [
        (CLEAN.replace('Z', ""), "--timezone"),
        (CLEAN.replace("2026-03-02T", "03/02/2026 "), "--date-order"),
        (CLEAN.replace("112.5", "\"1,250\""), "--decimal"),
        (CLEAN.replace("time,", "when,"), "--map time=COLUMN"),
        (String::new(), "empty"),
    ] {
        folder.write("log", log);
        folder.run(&["correlate", "log"]).assert_error(advice);
    }
}

#[test]
fn a_bad_row_is_reported_with_its_line() {
    let folder = folder();
    folder.write("log", format!("{CLEAN}\nyesterday,get,ok,1,a\n2026-03-02T12:00:06Z,get,maybe,1,b\n2026-03-02T12:00:07Z,get,ok,1,c,d\n"));
    let outcome = folder.succeed(&["correlate", "log", "--format", "json"]);
    assert_eq!(pick(&outcome.json()["log"]["bad_rows"], &["line"]), json!([[5], [6], [7]]));
    assert!(outcome.stderr.contains("line 5: `yesterday` is not a date and time"), "{outcome:?}");
}

#[test]
fn a_mapping_is_saved_and_used_again() {
    let (folder, log) = (folder(), CLEAN.replace("time,tool", "When,Action").replace('Z', ""));
    assert_reads(
        &folder,
        &log,
        &[
            "--map",
            "time=when",
            "--map",
            "tool=Action",
            "--timezone",
            "UTC",
            "--save-mapping",
            "Acme",
        ],
    );
    assert_reads(&folder, &log, &["--mapping", "acme"]);
    folder.run(&["correlate", "log", "--mapping", "acne"]).assert_error("did you mean `acme`");
}

/// Written from each gateway's published fields. Every log also has a line that is no tool call.
#[test]
fn each_preset_is_recognised_from_its_fields() {
    let (folder, noon, end, later) = (
        folder(),
        "2026-03-02T12:00:00.000Z",
        "2026-03-02T12:00:00.1125Z",
        "2026-03-02T12:00:05.000Z",
    );
    let lines = |records: [Value; 3]| records.map(|it| it.to_string()).join("\n");
    let envoy = |time, verb, code, ms| {
        format!(
            "[{time}] \"{verb} /mcp HTTP/1.1\" {code} - 90 80 {ms} 100 \"-\" \"node\" \"red-{}\" \"acme.example\" \"10.0.0.1:80\"\n",
            code - 200
        )
    };
    let envoy_json = |time, verb, code, ms| json!({"start_time": time, "method": verb, "response_code": code, "duration": ms, "response_flags": "-"});
    let ai = |time, method, code, ms| json!({"start_time": time, "mcp.method.name": method, "mcp.tool.name": "acme__get", "response_code": code, "duration": ms, "method": "POST"});
    let nginx = |second, verb, code, msec| {
        format!(
            "10.0.0.1 - - [02/Mar/2026:12:00:0{second} +0000] \"{verb} /mcp HTTP/1.1\" {code} 80 \"-\" \"node\" msec=177245280{second}.{msec} rt=0.{msec}\n"
        )
    };
    let agent = |time, method, code, ms| {
        format!(
            "{time}\tinfo\trequest gateway=default listener=one http.method=POST http.path=/mcp http.status={code} mcp.method.name={method} gen_ai.tool.name=get duration={ms}ms\n"
        )
    };
    let hive = |time, kind, outcome, ms| json!({"audit_id": "a", "type": kind, "logged_at": time, "outcome": outcome, "target": {"name": "get", "method": "POST"}, "metadata": {"extra": {"duration_ms": ms}}});
    let kong = |time: u64, method, code, ms| json!({"started_at": 1_772_452_800_000 + time, "response": {"status": code}, "ai": {"mcp": {"mcp_session_id": "s", "rpc": [{"id": "1", "method": method, "tool_name": "get", "latency": ms}]}}});
    let forge = |time, tool: Option<&str>, error: Option<&str>, ms| json!({"timestamp": time, "component": "tool_service", "duration_ms": ms, "custom_fields": {"tool_name": tool, "error_message": error}});
    let portal = |time, method, error: Option<&str>, ms| json!({"Datetime": time, "Method": method, "ToolCallName": "acme_get", "Success": error.is_none(), "Error": error, "ServerResponseDurationMs": ms});
    let call = "tools/call";
    for (preset, log) in [
        (
            "envoy",
            [
                envoy(noon, "POST", 200, 112),
                envoy(later, "POST", 403, 0),
                envoy(later, "GET", 200, 9),
            ]
            .concat(),
        ),
        (
            "envoy",
            lines([
                envoy_json(noon, "POST", 200, 112),
                envoy_json(later, "POST", 403, 0),
                envoy_json(later, "POST", 202, 9),
            ]),
        ),
        (
            "envoy-ai-gateway",
            lines([ai(noon, call, 200, 112), ai(later, call, 403, 0), ai(later, "ping", 200, 9)]),
        ),
        (
            "nginx",
            [
                nginx(0, "POST", 200, "112"),
                nginx(5, "POST", 403, "000"),
                nginx(5, "DELETE", 200, "009"),
            ]
            .concat(),
        ),
        (
            "agentgateway",
            [
                agent(end, call, 200, 112),
                agent(later, call, 403, 0),
                agent(later, "initialize", 200, 9),
            ]
            .concat(),
        ),
        (
            "toolhive",
            lines([
                hive(end, "mcp_tool_call", "success", 112),
                hive(later, "mcp_tool_call", "denied", 0),
                hive(later, "mcp_initialize", "success", 9),
            ]),
        ),
        (
            "kong",
            lines([
                kong(0, call, 200, 112),
                kong(5000, call, 403, 0),
                kong(5000, "tools/list", 200, 9),
            ]),
        ),
        (
            "contextforge",
            lines([
                forge(end, Some("acme-get"), None, 112),
                forge(later, Some("acme-get"), Some("Access denied"), 0),
                forge(later, None, None, 9),
            ]),
        ),
        (
            "cloudflare",
            lines([
                portal(noon, call, None, 112),
                portal(later, call, Some("blocked by policy"), 0),
                portal(later, "prompts/get", None, 9),
            ]),
        ),
        (
            "azure",
            format!(
                "TimeGenerated [UTC],CorrelationId,Method,ToolName,ErrorType,DurationMs\n{noon},c1,{call},get,,112\n{later},c2,{call},get,Unauthorized,0\n{later},c3,ping,,,9"
            ),
        ),
    ] {
        let found = assert_reads(&folder, log, &[]);
        assert_eq!(
            [&found["log"]["preset"], &found["summary"]["set_aside"]],
            [&json!(preset), &json!(1)]
        );
    }
}
