//! Past each limit comes a clear refusal, from a server that is killed if it grows or runs too long.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue, any_value};
use prost::Message;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use uptake_simulate::{Emitted, request};

use crate::harness::{Folder, JSON, PROTOBUF, Server, gzip, pick, wait_until};
use crate::spans::*;

const MAX_MIB: u64 = 1536;
const LONGEST: Duration = Duration::from_secs(300);

fn capped(config: &str, test: impl FnOnce(&Folder, &Server)) {
    let folder = Folder::new();
    folder.write("uptake.toml", config);
    let (server, is_over) =
        (folder.start(&["serve", "--config", "uptake.toml"]), AtomicBool::new(false));
    let (pid, started) = (Pid::from_child(&server.process.0), Instant::now());
    let peak_mib = || {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero())).unwrap();
        status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
            / 1024
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                if peak_mib() > MAX_MIB || started.elapsed() > LONGEST {
                    let peak = peak_mib();
                    kill_process(pid, Signal::KILL).unwrap();
                    panic!("the server was killed at {peak} MiB, after {:?}", started.elapsed());
                }
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(&folder, &server)));
        is_over.store(true, SeqCst);
        outcome.unwrap();
    });
    assert_eq!(server.page("/healthz"), "ok\n");
}

#[track_caller]
fn assert_reply(response: reqwest::blocking::Response, status: u16, words: &str) {
    let (got, text) = (response.status(), response.text().unwrap());
    assert!(got == status && text.contains(words), "wanted {status} `{words}`: {got} {text:.300}");
}

fn body(spans: impl IntoIterator<Item = Emitted>) -> Vec<u8> {
    request(spans).encode_to_vec()
}

fn holding(value: AnyValue) -> Emitted {
    let mut span = call("get");
    span.span.attributes.push(KeyValue {
        key: "held".into(),
        value: Some(value),
        ..KeyValue::default()
    });
    span
}

fn list(values: Vec<AnyValue>) -> AnyValue {
    AnyValue { value: Some(any_value::Value::ArrayValue(ArrayValue { values })) }
}

fn sql(server: &Server, query: &str) -> reqwest::blocking::Response {
    let post = server.client.post(format!("{}/api/v1/projects/default/sql", server.web));
    post.timeout(LONGEST).body(json!({"query": query}).to_string()).send().unwrap()
}

#[test]
fn a_small_request_cannot_grow_into_a_huge_one() {
    capped("", |_, server| {
        let bomb = gzip(&vec![0; 1 << 20]).repeat(4096);
        assert_reply(
            server.export(PROTOBUF, bomb).header("content-encoding", "gzip").send().unwrap(),
            413,
            "64 MiB",
        );
        assert_reply(server.post(PROTOBUF, [0x0a, 0].repeat(30_000_000)), 413, "a million");
        assert_reply(
            server.post(JSON, format!("{{\"resourceSpans\":[{}{{}}]}}", "{},".repeat(5_000_000))),
            413,
            "a million",
        );
        let wide = format!("\"wide\":[{}0],\"name\"", "0,".repeat(5_000_000));
        assert_reply(
            server.post(JSON, json_request([json_call(1)]).replace("\"name\"", &wide)),
            200,
            "200,000",
        );
        server
            .send([call("get")
                .with("gen_ai.tool.call.result", format!("[{}0]", "0,".repeat(15_000_000)))]);
    });
}

#[test]
fn a_span_past_a_limit_is_rejected_alone_and_one_within_it_is_kept() {
    let nested =
        |depth| holding((0..depth).fold(AnyValue::default(), |inner, _| list(vec![inner])));
    let attributes = |count: usize| {
        (0..count - 2).fold(call("get"), |span, it| span.with(&format!("a{it}"), it))
    };
    let ahead = |days| call("get").at(&(chrono::Utc::now() + chrono::Days::new(days)).to_rfc3339());
    capped("", |folder, server| {
        let cases = [
            (nested(45), nested(60), "recursion"),
            (attributes(10_000), attributes(10_001), "10,000 attributes"),
            (
                holding(list(vec![AnyValue::default(); 100_000])),
                holding(list(vec![AnyValue::default(); 3_000_000])),
                "200,000",
            ),
            (
                call("get").with("user.id", "x".repeat(4 << 20)),
                call("get").with("user.id", "x".repeat(5 << 20)),
                "4 MiB",
            ),
            (
                call("get").at("2001-01-02T00:00:00Z"),
                call("get").at("1970-01-21T00:00:00Z"),
                "before 2001",
            ),
            (ahead(360), ahead(370), "a year ahead"),
        ];
        let kept = cases.len() + 1;
        for (within, past, reason) in cases {
            assert_reply(server.post(PROTOBUF, body([within, past])), 200, reason);
        }
        let deep = format!("\"deep\":{}{},\"name\"", "[".repeat(100_000), "]".repeat(100_000));
        assert_reply(
            server.post(
                JSON,
                json_request([json_call(1), json_call(2)])
                    .replace("get", "put")
                    .replacen("\"name\"", &deep, 1),
            ),
            200,
            "recursion",
        );
        assert_eq!(folder.sql("SELECT count(*) FROM calls"), json!([[kept]]));
    });
}

#[test]
fn a_trace_stops_growing_at_its_limit() {
    capped("", |folder, server| {
        let root = span("agent");
        server.send(times(60_000, |_| span("step").under(&root)));
        assert_reply(
            server.post(
                PROTOBUF,
                body(times(40_020, |_| span("step").under(&root)).into_iter().chain([call("get")])),
            ),
            200,
            "100,000 spans",
        );
        assert_eq!(folder.sql("SELECT count(*) FROM spans"), json!([[100_001]]));
    });
}

#[test]
fn made_up_names_are_folded_and_still_counted() {
    capped("", |folder, server| {
        server.send(times(10_050, |it| {
            call(&format!("tool{it}")).with("mcp.client.name", format!("client{it}"))
        }));
        for key in ["tool", "client"] {
            let rows = folder.metrics(&["--by", key])["rows"].take();
            assert_eq!(
                (rows.as_array().unwrap().len(), pick(&rows[0], &[key, "calls"])),
                (10_001, json!(["(other names)", 50]))
            );
        }
        assert_eq!(server.view("overview", "days=all")["figures"]["calls"], 10_050);
    });
}

#[test]
fn a_project_that_sends_too_fast_is_told_when_to_try_again_and_no_other_is() {
    capped("collector.max_spans_per_second = 10", |folder, server| {
        server.send(times(130, |_| call("get")));
        let refused = server.post(PROTOBUF, body([call("get")]));
        assert!(
            (1..=3).contains(&refused.headers()["retry-after"].to_str().unwrap().parse().unwrap())
        );
        assert_reply(refused, 429, "10 spans a second");
        let other = crate::hosted::token(folder, "other", "ingest");
        assert_eq!(
            server
                .export(PROTOBUF, body([call("get")]))
                .bearer_auth(other)
                .send()
                .unwrap()
                .status(),
            200
        );
        wait_until("it is taken again", || {
            server.post(PROTOBUF, body([call("get")])).status() == 200
        });
        assert_eq!(folder.sql("SELECT count(*) FROM calls"), json!([[131]]));
    });
}

#[test]
fn a_backlog_holds_senders_off() {
    capped("collector.max_backlog_spans = 1000", |folder, server| {
        // One that is quarantined is never refined.
        folder.write("uptake-data/projects/default/inbox/0_2000_1_1.00000001.spans", "");
        let send = || server.post(PROTOBUF, body([call("get")]));
        wait_until("it is refused", || send().text().unwrap().contains("waiting to be refined"));
        folder.succeed(&["verify", "--accept-loss"]);
        wait_until("it is taken again", || send().status() == 200);
    });
}

#[test]
fn under_overload_senders_are_asked_to_retry_and_the_dashboard_answers() {
    let padding = prost::Message::encode_to_vec(&request([
        call("get").with("gen_ai.tool.call.result", "x".repeat(30 << 20))
    ]));
    let padded = bytes::Bytes::from(padding);
    capped("", |_, server| {
        let statuses: Vec<_> = std::thread::scope(|scope| {
            let send = || {
                let post = server
                    .client
                    .post(format!("{}/v1/traces", server.http))
                    .header("content-type", PROTOBUF);
                let response = post.timeout(LONGEST).body(padded.clone()).send().unwrap();
                (response.status().as_u16(), response.headers().contains_key("retry-after"))
            };
            let senders = Vec::from_iter((0..64).map(|_| scope.spawn(send)));
            assert!(server.page("/projects/default/tools").contains("<h1>Tools"));
            senders.into_iter().map(|it| it.join().unwrap()).collect()
        });
        assert!(
            statuses.contains(&(503, true))
                && statuses.iter().all(|it| [(200, false), (503, true)].contains(it)),
            "{statuses:?}"
        );
        server.send([call("get")]);
    });
}

#[test]
fn an_upload_has_a_size_packed_and_unpacked() {
    capped("", |_, server| {
        let upload = |log: Vec<u8>| {
            server
                .client
                .post(format!("{}/api/v1/projects/default/correlate", server.web))
                .timeout(LONGEST)
                .body(log)
                .send()
                .unwrap()
        };
        assert_reply(upload(vec![b'\n'; (256 << 20) + 1]), 413, "256 MiB");
        assert_reply(upload(gzip(&vec![0; 1 << 20]).repeat(4096)), 400, "1 GiB");
    });
}

#[test]
fn a_query_has_a_time_a_memory_and_a_size() {
    capped("queries.max_seconds = 2", |_, server| {
        assert_reply(
            sql(server, "SELECT max(value % 7) FROM generate_series(1, 1000000000000)"),
            504,
            "too long",
        );
    });
    capped("queries.max_memory_mib = 64", |_, server| {
        let many_groups = "SELECT sum(ids + rows) AS total FROM (
            SELECT count(*) AS rows, count(DISTINCT CAST(value AS VARCHAR)) AS ids
            FROM generate_series(1, 100000) GROUP BY value % 50000)";
        assert_reply(sql(server, many_groups), 200, "200000");
        assert_reply(
            sql(server, "SELECT array_agg(value) FROM generate_series(1, 1000000000)"),
            400,
            "64 MiB",
        );
        assert_reply(
            sql(server, "SELECT value FROM generate_series(1, 1000000000)"),
            400,
            "2000000 rows",
        );
        for maker in [
            "repeat('x', 2000000000)",
            "range(0, 2000000000)",
            "array_repeat(1, 2000000000)",
            "rpad('x', 2000000000)",
        ] {
            assert_reply(sql(server, &format!("SELECT {maker}")), 400, "Invalid function");
        }
        assert_eq!(
            sql(server, "SELECT 1 AS one").text().unwrap().parse::<Value>().unwrap()["rows"],
            json!([{"one": 1}])
        );
    });
}
