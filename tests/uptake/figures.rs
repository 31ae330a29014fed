//! `uptake metrics`.

use serde_json::json;

use crate::captures::unpack;
use crate::harness::{Folder, pick};
use crate::spans::*;

#[test]
fn no_calls_give_null_rates_and_write_nothing() {
    let folder = Folder::new();
    let totals = &folder.metrics(&[])["totals"];
    let fields = ["calls", "errors", "error_rate", "write_share", "users", "p50_ms"];
    assert_eq!(pick(totals, &fields), json!([0, 0, null, null, 0, null]));
    assert!(!folder.path().join("uptake-data").exists());
}

#[test]
fn the_plan_gives_tiers_and_aliases_to_calls_already_stored() {
    let unknown = call("gett").with("rpc.response.status_code", "-32602");
    let folder = Folder::with([call("get"), call("fetch"), call("put"), call("other"), unknown]);
    folder.plan(
        "tools.get = { tier = 'read_only', aliases = ['fetch'] }\n\
         tools.put.tier = 'contained'\ntools.idle.tier = 'critical'",
    );
    let metrics = folder.metrics(&["--by", "tool"]);
    assert_eq!(
        pick(&metrics["totals"], &["writes", "write_share", "unclassified"]),
        json!([1, 0.2, 2])
    );
    let rows = json!([
        ["get", 2, false],
        ["gett", 1, true],
        ["other", 1, false],
        ["put", 1, false],
        ["idle", 0, false]
    ]);
    assert_eq!(pick(&metrics["rows"], &["tool", "calls", "attempt"]), rows);
}

#[test]
fn a_listing_gives_the_tier_where_the_plan_does_not() {
    let folder = Folder::new();
    unpack("logfire-stdio", &folder);
    folder.succeed(&["import", "logfire-stdio"]);
    folder.plan("tools.acme_list_invoices.tier = 'minimal'");
    let tiers = folder.sql(
        "SELECT DISTINCT tool, tier FROM calls \
         WHERE tool IN ('acme_delete_invoice', 'acme_get_invoice', 'acme_list_invoices') ORDER BY 1",
    );
    let expected = json!([
        ["acme_delete_invoice", "write"],
        ["acme_get_invoice", "read_only"],
        ["acme_list_invoices", "minimal"]
    ]);
    assert_eq!(tiers, expected);
}

#[test]
fn percentiles_are_within_one_percent() {
    let folder = Folder::with(times(1000, |number| call("get").lasting(number as u64 + 1)));
    let totals = &folder.metrics(&[])["totals"];
    for (field, exact) in [("p50_ms", 500.0), ("p95_ms", 950.0), ("p99_ms", 990.0)] {
        let found = totals[field].as_f64().unwrap();
        assert!((found / exact - 1.0).abs() < 0.01, "{field} is {found}");
    }
}

#[test]
fn downstream_requests_that_overlap_are_timed_once() {
    let parent = call("get");
    let request = || span("GET").outgoing().under(&parent).lasting(40);
    let folder = Folder::with([request(), request().later(20 * MILLISECOND), parent.clone()]);
    let found = pick(&folder.metrics(&[])["totals"], &["downstream_ms", "downstream_share"]);
    assert_eq!(found, json!([60.0, 0.6]));
}

#[test]
fn clients_fold_into_products_and_audiences() {
    let names = ["claude-code", "Claude-Code/2.1.0", "claude-ai (via mcp-remote 0.15.1)"];
    let folder = Folder::with(names.map(|name| call("get").with("mcp.client.name", name)));
    folder.import([call("get")]);
    let rows = &folder.metrics(&["--by", "client,audience"])["rows"];
    let expected =
        json!([["Claude Code", "developer", 2], [null, "unknown", 1], ["Claude", "assistant", 1]]);
    assert_eq!(pick(rows, &["client", "audience", "calls"]), expected);
}

#[test]
fn from_is_inclusive_and_to_is_exclusive_in_the_zone_of_the_plan() {
    let at = ["2026-03-01T22:59:59Z", "2026-03-01T23:00:00Z", "2026-03-02T23:00:00Z"];
    let folder = Folder::with(at.map(|time| call(time).at(time)));
    folder.plan("timezone = 'Europe/Berlin'");
    for [from, to] in [["2026-03-02", "2026-03-03"], [at[1], "2026-03-03T00:00:00+01:00"]] {
        let rows = &folder.metrics(&["--by", "tool", "--from", from, "--to", to])["rows"];
        assert_eq!(pick(rows, &["tool"]), json!([[at[1]]]));
    }
    folder.run(&["metrics", "--from", "03/02/2026"]).assert_error("neither a date");
}

#[test]
fn the_plan_chooses_the_server_and_flags_choose_otherwise() {
    let staging = call("get").with("deployment.environment.name", "staging");
    let folder = Folder::with([call("get"), staging, call("get").from("other-mcp", "sdk")]);
    let calls = |flags: &[&str]| folder.metrics(flags)["totals"]["calls"].clone();
    assert_eq!(calls(&[]), 3);
    folder.plan("");
    assert_eq!(calls(&[]), 2);
    assert_eq!(calls(&["--server", "other-mcp"]), 1);
    assert_eq!(calls(&["--environment", "staging"]), 1);
    assert_eq!(calls(&["--project", "another"]), 0);
}

#[test]
fn active_users_are_counted_over_1_7_and_28_days() {
    let folder = Folder::with(
        [0, 1, 21, 22, 27, 28].map(|day| call("get").with("user.id", day).later(day * DAY)),
    );
    let active = &folder.metrics(&["--to", "2026-03-31"])["active"];
    assert_eq!(pick(active, &["days", "users"]), json!([[1, 1], [7, 3], [28, 5]]));
}

#[test]
fn test_traffic_is_in_unless_left_out() {
    let by = |user: &str, client| call("get").with("user.id", user).with("mcp.client.name", client);
    let folder = Folder::with([by("u1", "zed"), by("u2", "mcp-inspector"), by("qa", "zed")]);
    folder.plan("test.users = ['qa']");
    assert_eq!(folder.metrics(&[])["totals"]["users"], 3);
    let metrics = folder.metrics(&["--exclude-test", "--to", "2026-03-03"]);
    assert_eq!(pick(&metrics["totals"], &["calls", "users"]), json!([1, 1]));
    assert_eq!(pick(&metrics["active"], &["users"]), json!([[1], [1], [1]]));
}

#[test]
fn a_name_stays_text_in_a_spreadsheet_and_a_terminal() {
    let folder = Folder::with([call("=1+1"), call("\u{1b}[2J")]);
    let csv = folder.succeed(&["metrics", "--by", "tool", "--format", "csv"]).stdout;
    assert!(csv.starts_with("tool,calls,") && csv.contains("\n'=1+1,1,"), "{csv}");
    let table = folder.succeed(&["metrics", "--by", "tool"]).stdout;
    assert!(table.contains("[2J") && !table.contains('\u{1b}'), "{table}");
}
