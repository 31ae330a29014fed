//! `uptake demo`.

use chrono::Utc;
use serde_json::json;
use uptake_schemas::count;
use uptake_simulate::{Rollout, Simulator};

use crate::harness::{Folder, pick};
use crate::spans::*;

#[test]
fn the_demo_is_labelled_shows_its_true_counts_and_tells_its_story() {
    let folder = Folder::new();
    let server = folder.start(&["demo"]);
    let launch = folder.sql("SELECT local_day(min(time)) FROM spans")[0][0].clone();
    let rollout = Rollout { launch: launch.as_str().unwrap().parse().unwrap() };
    let mut simulator = Simulator::new(0);
    for day in 0..180 {
        rollout.day(day, Utc::now(), &mut simulator);
    }
    let (truth, to) =
        (simulator.truth.total(), (rollout.launch + chrono::Days::new(180)).to_string());
    let totals = &folder.metrics(&["--to", &to])["totals"];
    let expected = json!([truth.calls, truth.errors, truth.writes, simulator.truth.by_user.len()]);
    assert_eq!(pick(totals, &["calls", "errors", "writes", "users"]), expected);

    let page = server.page(&format!("/?to={to}"));
    assert!(page.contains("Simulated data") && page.contains("<svg"));
    assert!(page.contains(&format!(">{}<", count(truth.calls))));
    for (day, stage, recommendation, failed) in [
        (40, 1, "hold", json!([])),
        (89, 1, "hold", json!(["error_rate"])),
        (117, 1, "advance", json!([])),
        (126, 2, "hold", json!(["attribution", "audit_trail"])),
        (180, 2, "advance", json!([])),
    ] {
        let as_of = (rollout.launch + chrono::Days::new(day)).to_string();
        let gate = folder.run(&["gates", "--format", "json", "--as-of", &as_of]).json();
        let checks = gate["checks"].as_array().unwrap().iter();
        let ids: Vec<_> = checks.filter(|it| it["verdict"] == "fail").map(|it| &it["id"]).collect();
        assert_eq!(
            json!([gate["stage"], gate["recommendation"], ids]),
            json!([stage, recommendation, failed]),
            "{gate}"
        );
    }
    let found = folder.succeed(&["findings", "--format", "json"]).json()["findings"].take();
    let kinds = found.as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap());
    let all = [
        "arguments",
        "duplicate_write",
        "errors",
        "latency",
        "runaway",
        "telemetry",
        "tenant_silent",
    ];
    assert_eq!(Vec::from_iter(std::collections::BTreeSet::from_iter(kinds)), all, "{found}");
    assert!(folder.succeed(&["correlate", "--saved", "demo_gateway"]).stdout.contains("Matched"));
    for (canary, verdict) in [("2.0.1", "fail"), ("2.0.2", "pass")] {
        let release = folder.run(&["compare", "--format", "json", "--candidate", canary]).json();
        let found = pick(&release, &["verdict", "baseline", "ran_together"]);
        assert_eq!(found, json!([verdict, "2.0.0", true]), "{release}");
    }
}

#[test]
fn the_demo_keeps_out_of_real_data() {
    Folder::with([call("get")]).run(&["demo"]).assert_error("holds real spans");
}
