//! The calls, their latency and the verdicts on `/metrics`.

use std::process::Command;

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};
use uptake_simulate::Emitted;

use crate::harness::{Folder, Process, Server, finish, wait_until};
use crate::peers::ROOT;
use crate::spans::*;

fn days_ago(tool: &str, days: i64) -> Emitted {
    call(tool).at(&(Utc::now() - TimeDelta::days(days)).to_rfc3339())
}

/// The sum of the series whose line starts with `name` and has these labels.
fn sum(server: &Server, name: &str, labels: &str) -> f64 {
    let text = server.page("/metrics");
    let lines = text
        .lines()
        .filter(|line| line.starts_with(&format!("uptake_{name}{{")) && line.contains(labels));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

#[test]
fn counters_do_not_fall_on_late_spans_expiry_or_a_restart() {
    let revised = days_ago("get", 0);
    let folder = Folder::with([times(5, |_| days_ago("get", 20)), vec![revised.clone()]].concat());
    let server = folder.serve();
    let counts = |server: &Server| {
        [
            ("calls_total", "\"ok\""),
            ("call_errors_total", ""),
            ("call_duration_seconds_bucket", "\"0.1\""),
        ]
        .map(|(name, labels)| sum(server, name, labels))
    };
    assert_eq!(counts(&server), [6.0, 0.0, 6.0]);

    // The client's span shows that a call which seemed to succeed had failed.
    let mut asking = days_ago("get", 0).from("agent", "sdk").outgoing().failed("refused");
    (asking.span.trace_id, asking.span.span_id) = (revised.span.trace_id.clone(), vec![9; 8]);
    server.send([revised.under(&asking), asking]);
    assert_eq!(folder.metrics(&[])["totals"]["errors"], 1);
    assert_eq!(counts(&server), [6.0, 1.0, 6.0]);
    drop(server);

    // These come and expire between two scrapes.
    folder.import(times(3, |_| days_ago("get", 19)));
    folder.succeed(&["retention", "--calls", "7"]);
    folder.import(times(2, |_| days_ago("get", 1).lasting(101)));
    assert_eq!(folder.metrics(&[])["totals"]["calls"], 3);
    let server = folder.serve();
    assert_eq!(
        (counts(&server), sum(&server, "call_duration_seconds_count", "")),
        ([10.0, 1.0, 9.0], 11.0)
    );
}

#[test]
fn labels_are_bounded_and_no_call_is_lost() {
    let guesses = times(300, |number| call(&format!("guess_{number}")).failed("unknown tool"));
    let folder =
        Folder::with([guesses, times(300, |number| call(&format!("tool_{number}")))].concat());
    let server = folder.serve();
    assert_eq!(sum(&server, "calls_total", ""), 600.0);
    assert_eq!(server.page("/metrics").matches("uptake_call_errors_total{").count(), 201);
    assert_eq!(sum(&server, "call_errors_total", "tool=\"(other)\""), 300.0);
}

#[test]
#[ignore = "needs Prometheus"]
fn a_real_prometheus_agrees_with_metrics_and_accepts_the_example_rules() {
    for arguments in [
        ["check", "rules", "deploy/prometheus-rules.yaml"],
        ["test", "rules", "tests/data/prometheus-rules.test.yaml"],
    ] {
        let outcome = finish(Command::new("promtool").args(arguments).current_dir(ROOT));
        assert_eq!(outcome.code, 0, "{outcome:?}");
    }
    let odd_name = "a \"quoted\\\" name\nof two lines";
    let folder = Folder::with([crate::rollups::busy_day(), vec![call(odd_name)]].concat());
    folder.plan(crate::rollups::PLAN);
    let server = folder.serve();
    let target = server.web.trim_start_matches("http://");
    folder.write("prometheus.yaml", format!("scrape_configs: [{{job_name: uptake, scrape_interval: 5s, static_configs: [{{targets: ['{target}']}}]}}]"));
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new("prometheus");
    command.args([
        "--config.file=prometheus.yaml",
        "--storage.tsdb.path=tsdb",
        "--log.level=error",
    ]);
    let _prometheus = Process::spawn(
        command.arg(format!("--web.listen-address={address}")).current_dir(folder.path()),
    );
    let query = |query: &str, label: &str| -> Value {
        let request = server
            .client
            .post(format!("http://{address}/api/v1/query"))
            .body(format!("query={query}"));
        let response = request.header("content-type", "application/x-www-form-urlencoded").send();
        let answer: Value = response
            .and_then(|it| it.text())
            .ok()
            .and_then(|it| it.parse().ok())
            .unwrap_or_default();
        let pair = |it: &Value| {
            (
                it["metric"][label].as_str().unwrap().to_owned(),
                it["value"][1].as_str().unwrap().parse::<u64>().unwrap(),
            )
        };
        answer["data"]["result"].as_array().into_iter().flatten().map(pair).collect()
    };
    wait_until("the verdict is scraped", || {
        query("uptake_gate_verdict == 1", "verdict") == json!({"fail": 1})
    });

    let rows = folder.metrics(&["--by", "tool"])["rows"].take();
    for (series, field) in [
        ("calls_total", "calls"),
        ("call_errors_total", "errors"),
        ("call_duration_seconds_count", "calls_with_duration"),
    ] {
        let expected = rows
            .as_array()
            .unwrap()
            .iter()
            .map(|row| (row["tool"].as_str().unwrap(), row[field].clone()));
        assert_eq!(
            query(&format!("sum by (tool) (uptake_{series})"), "tool"),
            expected.collect::<Value>()
        );
    }
    let quick =
        folder.sql("SELECT CAST(sum(weight) AS BIGINT) FROM calls WHERE duration_ms <= 250");
    assert_eq!(
        query("sum by (le) (uptake_call_duration_seconds_bucket)", "le")["0.25"],
        quick[0][0]
    );
}
