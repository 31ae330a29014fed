//! `uptake doctor`.

use serde_json::{Value, json};

use crate::captures::unpack;
use crate::harness::{Folder, pick};
use crate::spans::*;

fn diagnose(folder: &Folder) -> Value {
    folder.succeed(&["doctor", "--format", "json"]).json()
}

fn field(diagnosis: &Value, name: &str) -> Value {
    let found = diagnosis["fields"].as_array().unwrap().iter().find(|it| it["field"] == name);
    pick(found.unwrap(), &["share", "figures", "checks"])
}

#[test]
fn stock_instrumentation_is_named_with_what_it_rules_out_and_the_fix() {
    let folder = Folder::new();
    unpack("fastmcp4-http", &folder);
    folder.succeed(&["import", "fastmcp4-http"]);
    let diagnosis = diagnose(&folder);
    assert_eq!(
        pick(&diagnosis["emitters"], &["emitter", "server"]),
        json!([["fastmcp", "acme-mcp"]])
    );
    assert_eq!(field(&diagnosis, "tool"), json!([1.0, [], []]));
    assert_eq!(field(&diagnosis, "outcome"), json!([0.0, ["a full error rate"], ["error_rate"]]));
    let text = folder.succeed(&["doctor"]).stdout;
    assert!(text.contains("`uptake proxy --service acme-mcp --upstream URL"), "{text}");
}

#[test]
fn a_field_on_every_write_spares_the_checks_of_writes() {
    let folder = Folder::with([call("get"), call("put").with("user.id", "u1")]);
    folder.plan("tools.put.tier = 'minimal'");
    assert_eq!(field(&diagnose(&folder), "user_id"), json!([0.5, ["active users"], []]));
    folder.import([call("put"), call("put")]);
    let checks = ["attribution", "audit_trail"];
    assert_eq!(field(&diagnose(&folder), "user_id"), json!([0.25, ["active users"], checks]));
}

#[test]
fn with_no_calls_it_says_why_and_how_to_get_some() {
    let text = Folder::with([span("GET /health")]).succeed(&["doctor"]).stdout;
    assert!(text.contains("None of the 1 span") && text.contains("uptake wrap"), "{text}");
}

#[test]
fn an_erasure_is_not_taken_for_missing_telemetry() {
    let of = |user: &str| {
        call("get").with("user.id", user).with("uptake.token.id", format!("token-of-{user}"))
    };
    let folder = Folder::with([of("user-1"), of("user-2")]);
    let diagnosis = || folder.succeed(&["doctor", "--format", "json"]).json();
    let before = diagnosis();
    folder.succeed(&["erase", "--user", "user-1"]);
    assert_eq!(diagnosis(), before);
    let notes = folder.metrics(&[])["notes"].to_string();
    assert!(notes.contains("was erased for 50") && !notes.contains("Set user.id"), "{notes}");
}

#[test]
fn it_notices_calls_whose_sampling_the_caller_may_have_decided() {
    let advice = |trace_state: &str| {
        let mut call = call("get").under(&span("the caller's"));
        call.span.trace_state = trace_state.into();
        pick(&diagnose(&Folder::with([call])), &["notes", "fixes"]).to_string()
    };
    assert!(advice("").contains("counts may be too low") && advice("").contains("For sampling"));
    assert!(advice("ot=th:c").contains("counts are too high"));
    assert!(!advice("ot=th:0").contains("sampling"), "{}", advice("ot=th:0"));
}

#[test]
fn calls_from_a_clock_that_is_ahead_are_pointed_out() {
    let in_minutes =
        |minutes| (chrono::Utc::now() + chrono::TimeDelta::minutes(minutes)).to_rfc3339();
    let folder =
        Folder::with([-10, 1, 1440, 1441].map(|minutes| call("get").at(&in_minutes(minutes))));
    let server = folder.serve();
    for path in ["pages/overview", "pages/quality", "doctor", "metrics"] {
        let text = server.page(&format!("/api/v1/projects/default/{path}"));
        assert!(text.contains("in the future: 2 calls"), "{path}: {text}");
    }
}
