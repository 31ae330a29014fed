//! Whose fault an error was, and which names are the server's tools.

use serde_json::json;

use crate::captures::unpack;
use crate::harness::{Folder, pick};
use crate::spans::*;
use crate::verdicts::*;

#[test]
fn a_stock_go_server_gives_the_causes_that_its_driver_made() {
    let folder = Folder::new();
    let truth = std::fs::read(unpack("mcp-grafana-stdio", &folder).join("truth.json")).unwrap();
    let truth: serde_json::Value = serde_json::from_slice(&truth).unwrap();
    folder.succeed(&["import", "mcp-grafana-stdio"]);
    let metrics = folder.metrics(&["--by", "cause"]);
    let causes = metrics["rows"].as_array().unwrap().iter();
    let by_cause = serde_json::Value::from_iter(
        causes.filter_map(|row| Some((row["cause"].as_str()?, row["errors"].clone()))),
    );
    let totals = &metrics["totals"];
    assert_eq!(
        json!({"calls": totals["calls"], "errors": totals["errors"], "by_cause": by_cause}),
        truth["expected"]
    );
}

#[test]
fn newer_codes_are_the_callers_and_a_request_to_open_a_url_is_no_call() {
    let codes = [-32020, -32021, -32022, -32042];
    let folder = Folder::with(codes.map(|code| call("get").with("rpc.response.status_code", code)));
    let metrics = folder.metrics(&["--by", "cause"]);
    assert_eq!(pick(&metrics["rows"], &["cause", "calls"]), json!([["caller", 3]]));
    assert_eq!(metrics["apart"]["interim"], 1);
}

#[test]
fn the_plan_assigns_a_cause_to_a_code_in_every_figure_and_gate() {
    let refused = |_| recent("get").failed("no").with("uptake.error.code", "QUOTA");
    let folder = Folder::with([traffic(27..28, 200, 0), times(50, refused)].concat());
    folder.plan("error_rate.exclude_causes = ['caller']");
    assert_check(&folder, "error_rate", "fail", "50 of 250 calls");

    folder.plan("error_rate.exclude_causes = ['caller']\ncauses.QUOTA = 'caller'");
    assert_check(&folder, "error_rate", "pass", "0 of 200 calls");
    let by_cause = pick(&folder.metrics(&["--by", "cause"])["rows"], &["cause", "errors"]);
    assert_eq!(by_cause, json!([[null, 0], ["caller", 50]]));
    assert_eq!(folder.sql("SELECT count(*) FROM calls WHERE cause = 'caller'"), json!([[50]]));
    let beside_an_attribute = "SELECT count(attributes['a']), count(failed_dependency) FROM calls";
    assert_eq!(folder.sql(beside_an_attribute), json!([[0, 0]]));
}

#[test]
fn a_call_that_made_a_request_is_not_called_a_typo_on_its_wording_alone() {
    let relayed = call("relay").failed("Unknown tool: search");
    let folder = Folder::with([span("POST").outgoing().under(&relayed), relayed]);
    assert_eq!(folder.metrics(&["--by", "tool"])["rows"][0]["never_succeeded"], true);
}

#[test]
fn a_tool_that_has_only_failed_is_told_from_a_typo_where_the_spans_can() {
    let folder = Folder::with([
        recent("get"),
        recent("broken").with("error.type", "KeyError").failed("missing column"),
        recent("typo").failed("Unknown tool: typo"),
        recent("unclear").with("error.type", "tool_error"),
    ]);
    let metrics = folder.metrics(&["--by", "tool"]);
    assert_eq!(
        pick(&metrics["rows"], &["tool", "error_rate", "attempt", "never_succeeded"]),
        json!([
            ["broken", 1.0, false, false],
            ["get", 0.0, false, false],
            ["typo", 1.0, true, false],
            ["unclear", 1.0, true, true],
        ])
    );
    let text = folder.succeed(&["metrics", "--by", "tool"]).stdout;
    let labels = ["no such tool", "never succeeded"].map(|label| text.matches(label).count());
    assert_eq!(labels, [1, 1], "{text}");

    folder.plan("tools.get.tier = 'read_only'");
    assert_check(&folder, "safety_coverage", "fail", "not in the plan: broken.");
    assert_check(&folder, "curation", "fail", "The server has 2 tools");
}
