//! Which records are which calls, on logs few enough to check by eye.

use chrono::{DateTime, SecondsFormat};
use serde_json::{Value, json};
use uptake_simulate::Emitted;

use crate::harness::{Folder, pick};
use crate::spans::*;

pub const SECOND: u64 = 1000 * MILLISECOND;
pub const HEADER: &str = "time,tool,status,duration_ms,trace_id,request_id,session_id,jsonrpc_id";

/// So many milliseconds after noon.
pub fn at(milliseconds: i64) -> String {
    DateTime::from_timestamp_nanos(nanos(NOON) as i64 + milliseconds * 1_000_000)
        .to_rfc3339_opts(SecondsFormat::Millis, true)
}

pub fn trace(call: &Emitted) -> String {
    call.span.trace_id.iter().map(|it| format!("{it:02x}")).collect()
}

/// It lasts 100 ms.
pub fn of(tenant: &str, tool: &str, second: u64) -> Emitted {
    call(tool)
        .with("tenant.id", tenant)
        .with("uptake.request.id", format!("{tenant}-{second}"))
        .later(second * SECOND)
}

impl Folder {
    #[track_caller]
    pub fn correlate(&self, file: &str, arguments: &[&str]) -> Value {
        self.succeed(&[&["correlate", file, "--format", "json"], arguments].concat()).json()
    }

    /// Each line has its milliseconds after noon, and its other cells in the order of [`HEADER`].
    pub fn log(&self, lines: &[(i64, &str)]) {
        let lines =
            lines.iter().map(|(milliseconds, rest)| format!("\n{},{rest}", at(*milliseconds)));
        self.write("log.csv", HEADER.to_owned() + &lines.collect::<String>());
    }

    #[track_caller]
    fn classes(&self, arguments: &[&str], columns: &[&str]) -> Value {
        pick(&self.correlate("log.csv", arguments)["rows"], columns)
    }
}

/// One of each kind, with the gateway's clock 30 s ahead.
pub fn incident() -> Folder {
    let failed = of("red", "put", 30).with("error.type", "HTTPError");
    let below = span("GET")
        .outgoing()
        .under(&failed)
        .with("server.address", "billing.example")
        .with("http.response.status_code", 503);
    let folder = Folder::with([
        of("red", "get", 0),
        of("red", "get", 10),
        of("red", "get", 20).with("error.type", "tool_error"),
        below.later(30 * SECOND).lasting(50),
        failed,
        of("red", "get", 40),
        of("red", "slow", 50).lasting(9000),
        of("red", "get", 60),
        of("blue", "secret_tool", 65),
        of("red", "get", 90),
        of("red", "get", 600),
    ]);
    folder.log(&[
        (30_000, "acme__get,200,110,,red-0"),
        (40_000, "acme__get,200,130,,red-10"),
        (50_000, "acme__get,200,120,,red-20"),
        (60_000, "acme__put,500,110,,red-30"),
        (70_000, "acme__get,502,110,,red-40"),
        (80_000, "acme__slow,504,5000,,red-50"),
        (100_000, "acme__put,403,1,,red-70"),
        (110_000, "acme__get,503,3,,red-80"),
        (120_000, "acme__get,200,150,,red-90"),
    ]);
    folder
}

#[test]
fn each_record_gets_its_class_and_each_failure_its_side() {
    let folder = incident();
    let found = folder.correlate("log.csv", &["--tenant", "red"]);
    assert_eq!(
        pick(&found["rows"], &["line", "tool", "class", "outcome_mismatch", "side"]),
        json!([
            [2, "get", "matched", false, null],
            [3, "get", "matched", false, null],
            [4, "get", "matched", false, "server"],
            [5, "put", "matched", false, "downstream"],
            [6, "get", "matched", true, "network"],
            [7, "slow", "matched", true, "server"],
            [null, "get", "server_only", null, null],
            [8, "put", "gateway_only", null, "gateway_policy"],
            [9, "get", "gateway_only", null, "network"],
            [10, "get", "matched", false, null],
        ])
    );
    assert_eq!(
        found["summary"],
        json!({
            "records": 9, "matched": 7, "outcome_mismatch": 2, "gateway_only": 2, "server_only": 1, "unobserved": 0,
            "ambiguous": 0, "retried": 0, "gateway_failures": 5, "set_aside": 0, "bad_rows": 0,
            "clock_offset_ms": 30_000.0, "added_p50_ms": 20.0, "added_p95_ms": 50.0,
        })
    );
    assert_eq!(
        pick(&found["by_side"], &["side", "gateway_failures", "failures"]),
        json!([
            ["network", 2, 2],
            ["server", 1, 2],
            ["downstream", 1, 1],
            ["gateway_policy", 1, 1]
        ])
    );
    assert_eq!(
        pick(
            &found["by_tool"][0],
            &["tool", "records", "outcome_mismatch", "gateway_only", "server_only"]
        ),
        json!(["get", 6, 1, 1, 1])
    );
    assert_eq!(pick(&found["by_hour"], &["hour", "records"]), json!([["2026-03-02T12:00:00Z", 9]]));

    for scope in [&[][..], &["--tenant", "misspelt"]] {
        assert_eq!(folder.correlate("log.csv", scope)["summary"]["server_only"], Value::Null);
    }
}

#[test]
fn a_gateway_span_beside_ours_is_one_match() {
    let client = call("get").outgoing().from("agent", "sdk");
    let ours =
        [0, 5].map(|second| call("get").under(&client).later(second * SECOND + 5 * MILLISECOND));
    let theirs = [0, 5].map(|second| {
        call("acme-get").under(&client).from("gateway", "sdk").later(second * SECOND).lasting(120)
    });
    let folder = Folder::with(ours.into_iter().chain(theirs.clone()));
    folder.write("spans.pb", prost::Message::encode_to_vec(&uptake_simulate::request(theirs)));
    for source in ["spans.pb", "--gateway-service=gateway"] {
        let rows = &folder.correlate(source, &[])["rows"];
        assert_eq!(
            pick(rows, &["class", "matched_by", "tool", "added_ms"]),
            json!(vec![json!(["matched", "trace", "get", 20.0]); 2]),
            "{source}"
        );
    }
}

#[test]
fn many_calls_in_one_trace_are_told_apart_or_left_in_doubt() {
    let root = span("agent").from("agent", "sdk");
    let calls =
        [("get", 0), ("put", 0), ("get", 3), ("get", 7), ("get", 12), ("get", 12), ("put", 9)];
    let folder = Folder::with(calls.map(|(tool, second)| of("red", tool, second).under(&root)));
    let line =
        |tool: &str, status| format!("{tool},{status},104,00-{}-00f067aa0ba902b7-01", trace(&root));
    let (get, put, denied) = (line("get", 200), line("put", 200), line("get", 403));
    folder.log(&[
        (9000, &put),
        (9000, &get),
        (12_000, &get),
        (14_000, &denied),
        (16_000, &get),
        (21_000, &get),
        (21_000, &get),
    ]);
    assert_eq!(
        folder.classes(&["--tenant", "red"], &["line", "class", "tool"]),
        json!([
            [2, "matched", "put"],
            [3, "matched", "get"],
            [4, "matched", "get"],
            [5, "gateway_only", "get"],
            [6, "matched", "get"],
            [null, "server_only", "put"],
            [7, "ambiguous", "get"],
            [8, "ambiguous", "get"],
        ])
    );
}

#[test]
fn a_jsonrpc_id_is_a_key_only_with_its_session_and_its_time() {
    let asked = |session, id, second| {
        of("red", "get", second).with("mcp.session.id", session).with("jsonrpc.request.id", id)
    };
    let folder = Folder::with([
        asked("a", 1, 0),
        asked("b", 1, 0),
        asked("a", 2, 20),
        asked("a", 2, 47),
        asked("b", 2, 50),
        asked("c", 9, 300),
    ]);
    folder.log(&[
        (0, "get,ok,,,,b,1"),
        (0, "get,ok,,,,a,1"),
        (20_000, "get,ok,,,,a,2"),
        (47_000, "get,ok,,,,a,2"),
        (200_000, "get,error,,,9,,9"),
    ]);
    assert_eq!(
        folder.classes(&["--matched-sessions"], &["class", "matched_by", "session_id"]),
        json!([
            ["matched", "session", "b"],
            ["matched", "session", "a"],
            ["matched", "session", "a"],
            ["matched", "session", "a"],
            ["server_only", null, "b"],
            ["gateway_only", null, null],
        ])
    );
}

#[test]
fn a_retry_is_neither_a_second_match_nor_a_way_around() {
    let again = |id, second| {
        call("get").with("tenant.id", "red").with("uptake.request.id", id).later(second * SECOND)
    };
    let folder = Folder::with([
        of("red", "get", 0),
        again("one", 10).with("error.type", "Busy"),
        again("one", 11),
        again("two", 21),
        of("red", "get", 30),
    ]);
    folder.log(&[
        (0, "get,200,105,,red-0"),
        (10_000, "get,200,1105,,one"),
        (20_000, "get,503,2,,two"),
        (21_000, "get,200,105,,two"),
        (30_000, "get,200,105,,red-30"),
    ]);
    assert_eq!(
        folder.classes(&["--tenant", "red"], &["line", "class", "status", "added_ms"]),
        json!([
            [2, "matched", "ok", 5.0],
            [3, "retried", "tool_error", null],
            [3, "matched", "ok", null],
            [4, "gateway_only", null, null],
            [5, "matched", "ok", 5.0],
            [6, "matched", "ok", 5.0],
        ])
    );
}

#[test]
fn a_gateway_that_starts_its_own_trace_is_matched_by_time_and_never_by_guess() {
    let seconds = [0, 7, 11, 26, 31];
    let folder = Folder::with(seconds.map(|second| of("red", "get", second)));
    let lines = seconds.map(|second| format!("gw.get,ok,110,{:032x}", 0xfeed_0000 + second));
    let shifted = |offset: i64| {
        Vec::from_iter(
            seconds
                .iter()
                .zip(&lines)
                .map(|(&second, line)| (1000 * second as i64 + offset, &**line)),
        )
    };
    let summary = |arguments| {
        pick(
            &folder.correlate("log.csv", arguments)["summary"],
            &["matched", "ambiguous", "gateway_only", "clock_offset_ms"],
        )
    };
    folder.log(&shifted(-30_000));
    assert_eq!(summary(&[]), json!([5, 0, 0, -30_000.0]));

    folder.log(&shifted(-30_000)[..1]);
    assert_eq!(summary(&[]), json!([0, 1, 0, null]));
    folder.log(&shifted(3_600_000));
    assert_eq!(summary(&[]), json!([0, 0, 0, null]));
    assert_eq!(summary(&["--clock-offset-ms", "3600000"]), json!([5, 0, 0, 3_600_000.0]));
}

#[test]
fn a_log_in_the_wrong_zone_still_matches_by_id_and_says_so() {
    let folder = Folder::with([of("red", "get", 0)]);
    folder.log(&[(7_200_000, "get,ok,110,,red-0")]);
    let found = folder.correlate("log.csv", &[]);
    assert_eq!(pick(&found["summary"], &["matched", "clock_offset_ms"]), json!([1, 7_200_000.0]));
    assert!(found["notes"].to_string().contains("time zone"));
}

#[test]
fn what_we_did_not_watch_is_not_the_gateways_loss() {
    let mut sampled = of("red", "get", 7200);
    sampled.span.trace_state = "ot=th:c".into();
    let folder = Folder::with([of("red", "get", 0), of("red", "get", 400), sampled]);
    let outage = (0..10).map(|it| (100_000 + 20_000 * it, "get,ok,110,,lost"));
    let others = [
        (0, "get,ok,110,,red-0"),
        (500_000, "get,ok,110,,watched"),
        (3_600_000, "get,ok,110,,silent"),
        (3_600_001, "get,503,1,,down"),
        (7_200_000, "get,ok,110,,red-7200"),
        (7_260_000, "get,ok,110,,unsampled"),
        (20_000_000, "get,ok,110,,beyond"),
    ];
    folder.log(&Vec::from_iter(outage.chain(others)));
    let classes = folder.classes(&[], &["request_id", "class"]);
    assert_eq!(
        classes.as_array().unwrap()[10..],
        json!([
            ["lost", "unobserved"],
            ["watched", "gateway_only"],
            ["silent", "unobserved"],
            ["down", "gateway_only"],
            ["red-7200", "matched"],
            ["unsampled", "unobserved"],
            ["beyond", "unobserved"],
        ])
        .as_array()
        .unwrap()[..]
    );
}

#[test]
fn an_id_that_finds_no_call_is_not_overruled_by_a_call_nearby() {
    let folder = Folder::with(
        [0, 7, 11, 26, 31, 41]
            .map(|second| of("red", "get", second))
            .into_iter()
            .chain([of("red", "get", 20).later(500 * MILLISECOND)]),
    );
    let found =
        [0, 7, 11, 26, 41].map(|second| (1000 * second, format!("get,ok,110,,red-{second}")));
    let others = [(20_000, "get,ok,110,,lost"), (29_500, "get,403,2,,red-31")];
    folder.log(&Vec::from_iter(found.iter().map(|(time, line)| (*time, &**line)).chain(others)));
    let summary = &folder.correlate("log.csv", &["--tenant", "red"])["summary"];
    assert_eq!(pick(summary, &["matched", "gateway_only", "server_only"]), json!([5, 2, 2]));
}

#[test]
fn another_tenants_use_of_the_same_ids_changes_nothing() {
    let numbered = |tenant, number: u64| {
        call("get")
            .with("tenant.id", tenant)
            .with("uptake.request.id", format!("r{number}"))
            .later(9 * number * SECOND)
    };
    let folder = Folder::with(
        [numbered("red", 0), numbered("red", 1)]
            .into_iter()
            .chain([0, 1, 2].map(|it| numbered("blue", it).later(50 * MILLISECOND))),
    );
    folder.log(&[(0, "get,ok,110,,r0"), (9000, "get,ok,110,,r1"), (18_000, "get,502,110,,r2")]);
    assert_eq!(
        folder.classes(&["--tenant", "red"], &["class", "tenant_id"]),
        json!([["matched", "red"], ["matched", "red"], ["gateway_only", null]])
    );
}

#[test]
fn a_failure_is_matched_under_any_name_and_blamed_on_whoever_was_slow() {
    let folder = Folder::with([
        of("red", "get_user", 0),
        of("red", "get_user", 9),
        of("red", "put", 14),
        of("red", "get_user", 30).lasting(8000),
    ]);
    folder.log(&[
        (0, "lookup,ok,110,,red-0"),
        (9000, "lookup,502,110,,red-9"),
        (14_000, "Acme.Put,ok,110"),
        (30_000, "getUser,error,5000"),
    ]);
    assert_eq!(
        folder.classes(&[], &["class", "tool", "side"]),
        json!([
            ["matched", "get_user", null],
            ["matched", "get_user", "network"],
            ["matched", "put", null],
            ["matched", "get_user", "server"]
        ])
    );
}

#[test]
fn a_steady_beat_is_matched_only_where_something_tells_its_gaps_apart() {
    let length = |beat: u64| 100 + beat * beat * 37 % 900;
    let folder =
        Folder::with(times(30, |it| of("red", "get", 10 * it as u64).lasting(length(it as u64))));
    for (has_durations, matched) in [(true, 10), (false, 0)] {
        let line = |beat| {
            if has_durations { format!("get,ok,{}", length(beat) + 9) } else { "get,ok".into() }
        };
        let lines =
            Vec::from_iter((10..20).map(|beat| (10_000 * beat as i64 + 33_000, line(beat))));
        folder.log(&Vec::from_iter(lines.iter().map(|(time, line)| (*time, &**line))));
        let summary = &folder.correlate("log.csv", &[])["summary"];
        assert_eq!(
            pick(summary, &["matched", "ambiguous", "clock_offset_ms"]),
            json!([matched, 10 - matched, has_durations.then_some(33_000.0)])
        );
    }
}
