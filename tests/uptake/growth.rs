//! The `growth` check on stored calls, and when a rollout is parked.

use serde_json::json;
use uptake_simulate::Emitted;

use crate::harness::Folder;
use crate::spans::*;
use crate::verdicts::*;

/// So many calls on the last day of each week, up to [`AS_OF`], each from another user.
fn weekly(weeks: u64, calls: impl Fn(u64) -> usize) -> Vec<Emitted> {
    let week = |week| {
        times(calls(week), |user| {
            let mut call = recent("get").with("user.id", user);
            call.span.start_time_unix_nano -= (weeks - 1 - week) * 7 * DAY;
            call.lasting(100)
        })
    };
    (0..weeks).flat_map(week).collect()
}

fn rising(week: u64) -> usize {
    (30.0 * 1.08_f64.powi(week as i32)) as usize
}

#[test]
fn a_steady_rise_passes_once_it_has_eight_whole_weeks() {
    let check = assert_check(&Folder::with(weekly(14, rising)), "growth", "pass", "over 13 weeks");
    assert!((check["observed"].as_f64().unwrap() - 0.08).abs() < 0.005, "{check}");
    let young = Folder::with(weekly(8, rising));
    let check = assert_check(
        &young,
        "growth",
        "inconclusive",
        "8 whole weeks of calls, and the server has 7.",
    );
    assert_eq!(check["earliest_pass"], "2026-04-05");
}

#[test]
fn a_rise_from_one_caller_or_from_test_traffic_is_no_growth() {
    let with_extra = |key, value| {
        let extra = weekly(14, |week| 5 * week as usize).into_iter().map(|mut call| {
            call.span.attributes.retain(|it| it.key != "user.id");
            call.with(key, value)
        });
        Folder::with(extra.chain(weekly(14, |_| 30)))
    };
    assert_check(&with_extra("user.id", "bot"), "growth", "inconclusive", "three callers");
    assert_check(&with_extra("mcp.client.name", "mcp-inspector"), "growth", "fail", "0% a week");
    assert_check(&with_extra("mcp.client.name", "zed"), "growth", "pass", "No caller is named");
}

#[test]
fn two_flat_quarters_park_unless_procurement_asks() {
    let recommendation = |folder: &Folder| gates(folder, &[]).1["recommendation"].clone();
    assert_eq!(recommendation(&Folder::with(weekly(20, |_| 10))), "hold");
    let folder = Folder::with(weekly(27, |_| 10));
    assert_eq!(recommendation(&folder), "park");

    folder.plan("procurement.requirement = 'Two tenders ask for MCP.'\ntools.get.tier = 'minimal'");
    assert_eq!(
        assert_check(&folder, "growth", "pass", "Without the waiver, the verdict would be fail")["basis"],
        "waived"
    );
    assert_check(&folder, "read_only", "fail", "get");
    assert_eq!(recommendation(&folder), "hold");
}

#[test]
fn a_view_that_polls_is_no_growth() {
    let polled = json!([{"name": "poll", "_meta": {"ui": {"visibility": ["app"]}}}]);
    let week =
        |week: u64| times(10 + 10 * week as usize, move |_| call("poll").later(week * 7 * DAY));
    let folder = Folder::with([traffic(0..91, 5, 0), (0..13).flat_map(week).collect()].concat());
    folder.import([listing(0, "1", polled)]);
    let check = assert_check_on("2026-06-01", &folder, "growth", "fail", "0% a week");
    assert_eq!(check["excluded"], json!({"calls by an app's view": 910}));
}
