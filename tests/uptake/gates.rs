//! `uptake gates`: the window, `telemetry`, `error_rate` and a team's own checks. "Not enough
//! evidence" is never a pass.

use serde_json::json;
use uptake_simulate::Emitted;

use crate::harness::{Folder, pick};
use crate::spans::*;
use crate::verdicts::*;

#[test]
fn an_empty_window_too_few_calls_and_stale_data_are_inconclusive() {
    let empty = Folder::new();
    assert_check(&empty, "error_rate", "inconclusive", "no calls");
    assert_check(&empty, "telemetry", "inconclusive", "no calls");
    assert_eq!(gates(&empty, &["--fail-on", "fail"]).0, 0);

    assert_check(
        &Folder::with(traffic(27..28, 3, 0)),
        "error_rate",
        "inconclusive",
        "146 more calls",
    );

    let ended = Folder::with(traffic(0..23, 30, 0));
    assert_check(&ended, "error_rate", "inconclusive", "stale");
    assert_check(&ended, "telemetry", "inconclusive", "stale");
}

#[test]
fn the_149th_clean_call_passes() {
    let folder = Folder::with(traffic(27..28, 148, 0));
    folder.import(traffic(28..29, 50, 0));
    assert_check(&folder, "error_rate", "inconclusive", "1 more call ");
    folder.import(traffic(0..1, 1, 0));
    let check = assert_check(&folder, "error_rate", "pass", "has reported no failure");
    assert_eq!(pick(&check, &["observed", "limit", "denominator"]), json!([0.0, 0.02, 149]));
}

#[test]
fn a_high_rate_fails_even_when_inconclusive_may_exit_0() {
    let folder = Folder::with(traffic(0..28, 20, 2));
    assert_eq!(
        assert_check(&folder, "error_rate", "fail", "10% (56 of 560 calls)")["observed"],
        0.1
    );
    let (code, gate) = gates(&folder, &["--fail-on", "fail"]);
    assert_eq!((code, pick(&gate, &["verdict", "recommendation"])), (1, json!(["fail", "hold"])));
    folder.plan("thresholds.error_rate = 0.2");
    assert_check(&folder, "error_rate", "pass", "limit of 20%");
}

#[test]
fn a_bad_last_week_fails_a_good_month() {
    let folder = Folder::with([traffic(0..21, 150, 0), traffic(21..28, 20, 2)].concat());
    assert_check(&folder, "error_rate", "fail", "in the last 7 days");
}

#[test]
fn a_rate_just_under_the_limit_never_reads_as_the_limit() {
    let folder = Folder::with(traffic(27..28, 501, 10));
    assert_check(&folder, "error_rate", "inconclusive", "1.996%");
}

#[test]
fn an_emitter_that_ignores_is_error_can_fail_but_needs_a_statement_to_pass() {
    let fastmcp = |errors| {
        Folder::with(
            traffic(27..28, 200, errors).into_iter().map(|it| it.from("acme-mcp", "fastmcp")),
        )
    };
    assert_check(&fastmcp(30), "error_rate", "fail", "15%");
    let folder = fastmcp(0);
    assert_check(&folder, "error_rate", "inconclusive", "lower bound");
    folder.plan(&statement("error_rate", "2026-03-29"));
    assert_check(&folder, "error_rate", "inconclusive", "lower bound");
    folder.plan(&statement("error_rate", "2026-03-30"));
    assert_eq!(assert_check(&folder, "error_rate", "pass", "Platform team")["basis"], "stated");
}

#[test]
fn test_traffic_and_excluded_causes_leave_the_rate() {
    let inspector = traffic(27..28, 50, 50).into_iter();
    let folder = Folder::with(inspector.map(|it| it.with("mcp.client.name", "mcp-inspector")));
    folder.import(traffic(27..28, 200, 0));
    assert_check(&folder, "error_rate", "pass", "0 of 200 calls");
    folder.import(times(50, |_| call("get").with("rpc.response.status_code", -32602)));
    assert_check(&folder, "error_rate", "fail", "50 of 250 calls");
    folder.plan("error_rate.exclude_causes = ['caller']");
    assert_check(&folder, "error_rate", "pass", "the rate is 20% (50 of 250 calls)");
}

#[test]
fn confidence_comes_from_the_calls_really_seen() {
    let mut sampled = traffic(27..28, 100, 0);
    sampled.iter_mut().for_each(|call| call.span.trace_state = "ot=th:c".into());
    assert_check(&Folder::with(sampled), "error_rate", "inconclusive", "49 more calls");
}

#[test]
fn a_few_heavy_calls_cannot_outvote_many_failures() {
    let mut heavy = traffic(27..28, 3, 0);
    heavy.iter_mut().for_each(|call| call.span.trace_state = "ot=th:fff".into());
    let folder = Folder::with([heavy, traffic(27..28, 200, 30)].concat());
    assert_check(&folder, "error_rate", "inconclusive", "could be as high as");
}

#[test]
fn failures_that_only_one_of_two_sources_saw_count() {
    let tapped = traffic(27..28, 200, 0).into_iter().map(|it| it.from("acme-mcp", "uptake"));
    let folder = Folder::with(tapped.chain(traffic(27..28, 300, 100)));
    assert_check(&folder, "error_rate", "fail", "100 of 300 calls");
}

/// On each day, this many sessions of 10 calls. The first `doomed` of them fail throughout.
fn sessions(days: std::ops::Range<u64>, count: usize, doomed: usize) -> Vec<Emitted> {
    let of_day = |day| {
        let calls = traffic(day..day + 1, 10 * count, 10 * doomed).into_iter().enumerate();
        calls.map(move |(number, it)| it.with("mcp.session.id", format!("{day}-{}", number / 10)))
    };
    days.flat_map(of_day).collect()
}

#[test]
fn evidence_is_counted_in_sessions() {
    let clean = Folder::with(sessions(27..28, 40, 0));
    let check = assert_check(&clean, "error_rate", "inconclusive", "109 more sessions");
    assert_eq!(check["confidence"]["effective_sessions"], 40.0);
    // One expired key is 5% of the calls, and no proof of a bad server.
    assert_check(&Folder::with(sessions(27..28, 20, 1)), "error_rate", "inconclusive", "10 of 200");
    assert_check(&Folder::with(sessions(27..28, 20, 5)), "error_rate", "fail", "in 20 sessions");
}

#[test]
fn without_a_session_the_caller_is_the_unit_and_a_long_one_counts_once_an_hour() {
    let by_one_user = |number| recent("get").with("user.id", "u1").later(number as u64 * MINUTE);
    for (minutes, sessions) in [(60, 1.0), (300, 5.0)] {
        let folder = Folder::with(times(minutes, by_one_user));
        let check = assert_check(&folder, "error_rate", "inconclusive", "more sessions");
        assert_eq!(check["confidence"]["effective_sessions"], sessions);
    }
    let anonymous = Folder::with(traffic(27..28, 200, 0));
    assert_check(&anonymous, "error_rate", "pass", "No session or caller is named on 200 calls");
}

#[test]
fn too_few_sessions_lengthen_the_window_back_to_the_start_of_the_stage() {
    let folder = Folder::with(sessions(0..59, 3, 0));
    let check =
        |verdict, words| assert_check_on("2026-04-30", &folder, "error_rate", verdict, words);
    assert_eq!(check("pass", "in 177 sessions")["window"]["from"], "2026-03-02");
    folder.plan("stage_started.1 = 2026-03-21");
    assert_eq!(check("inconclusive", "29 more sessions")["window"]["from"], "2026-03-21");
}

#[test]
fn a_few_unknown_outcomes_need_no_statement_if_they_could_all_have_failed() {
    let unseen = |count| times(count, |_| call("get").with("uptake.outcome_seen", false));
    let folder = Folder::with([traffic(27..28, 400, 0), unseen(1)].concat());
    assert_check(&folder, "error_rate", "pass", "0 of 401 calls");
    folder.import(unseen(9));
    assert_check(&folder, "error_rate", "inconclusive", "lower bound");
}

#[test]
fn an_excluded_error_does_not_make_old_data_fresh() {
    let folder = Folder::with([traffic(5..6, 200, 0), traffic(27..28, 1, 1)].concat());
    folder.plan("error_rate.exclude_codes = ['tool_error']");
    assert_check(&folder, "error_rate", "inconclusive", "stale");
}

#[test]
fn a_third_gap_is_one_too_many_unless_excused_or_filled_by_any_span() {
    let folder = Folder::with([traffic(0..10, 20, 0), traffic(13..28, 20, 0)].concat());
    assert_check(&folder, "telemetry", "inconclusive", "2026-03-12 to 2026-03-14");
    folder.plan("telemetry.excused_days = [2026-03-13]");
    assert_check(&folder, "telemetry", "pass", "2 gaps");
    folder.import([initialize("zed").later(10 * DAY)]);
    assert_check(&folder, "telemetry", "pass", "1 gap ");
}

#[test]
fn a_quiet_weekday_is_no_gap() {
    let folder = Folder::with([traffic(0..10, 19, 0), traffic(16..28, 19, 0)].concat());
    assert_check(&folder, "telemetry", "pass", "0 gaps");
}

#[test]
fn the_window_starts_no_earlier_than_the_stage() {
    let folder = Folder::with([traffic(0..20, 20, 10), traffic(20..28, 20, 0)].concat());
    folder.write(
        "rollout.toml",
        "server = 'acme-mcp'\nstage = 3\nstage_started = { 2 = 2026-03-22, 3 = 2026-06-01 }",
    );
    assert_check(&folder, "error_rate", "pass", "0 of 160 calls");
    assert_eq!(gates(&folder, &[]).1["stage"], 2);
}

#[test]
fn several_environments_need_the_plan_to_choose() {
    let staging = traffic(27..28, 50, 50).into_iter();
    let folder = Folder::with(staging.map(|it| it.with("deployment.environment.name", "staging")));
    folder.import(traffic(27..28, 200, 0));
    folder.run(&["gates", "--as-of", AS_OF]).assert_error("several environments");
    folder.plan("environments = ['production']");
    assert_check(&folder, "error_rate", "pass", "0 of 200 calls");
}

#[test]
fn a_broken_plan_is_an_error_and_never_a_verdict() {
    let folder = Folder::new();
    folder.plan("treshold = 1");
    folder.run(&["gates"]).assert_error("line 3");
    folder.run(&["gates", "--plan", "missing.toml"]).assert_error("missing.toml");
}

#[test]
fn a_damaged_file_is_an_error_and_never_a_verdict() {
    let folder = Folder::with(traffic(27..28, 200, 0));
    let is_calls = |path: &&std::path::PathBuf| path.to_string_lossy().contains("/calls/");
    std::fs::write(folder.files().iter().find(is_calls).unwrap(), "not Parquet").unwrap();
    for command in ["gates", "report"] {
        let outcome = folder.run(&[command, "--as-of", AS_OF]);
        assert_eq!((outcome.code, outcome.stdout.as_str()), (2, ""), "{outcome:?}");
    }
}

#[test]
fn a_result_says_what_it_rests_on() {
    let inspector = recent("get").with("mcp.client.name", "mcp-inspector");
    let folder = Folder::with([traffic(27..28, 20, 10), vec![inspector]].concat());
    folder.plan("timezone = 'Asia/Tokyo'\ndashboard_url = 'https://uptake.example/'");
    let check = assert_check(
        &folder,
        "error_rate",
        "fail",
        "https://uptake.example/projects/default/traces/0000",
    );
    assert_eq!(
        pick(&check, &["numerator", "denominator", "window", "timezone", "excluded"]),
        json!([10, 20, {"from": "2026-03-02", "to": AS_OF}, "Asia/Tokyo", {"test calls": 1}])
    );
    // From noon UTC on the 29th to the end of the 30th in Tokyo.
    assert_eq!(check["newest_span_age_seconds"], 27 * 3600);
    let trace = check["counter_examples"][0]["trace_id"].as_str().unwrap();
    let server = folder.serve();
    assert!(server.page(&format!("/projects/default/traces/{trace}")).contains("tools/call get"));
    assert!(
        !server
            .page(&format!("/projects/default/traces/{}", "f".repeat(32)))
            .contains("tools/call get")
    );
}

#[test]
fn an_incident_restarts_the_window_and_needs_seven_clean_days() {
    let folder = Folder::with([traffic(0..20, 30, 10), traffic(20..28, 30, 0)].concat());
    assert_check(&folder, "error_rate", "fail", "200 of 840");
    folder.plan(&incident("error_rate", "2026-03-22"));
    assert_check(&folder, "error_rate", "pass", "0 of 210 calls");
    folder.plan(&incident("error_rate", "2026-03-23"));
    let check = assert_check(&folder, "error_rate", "inconclusive", "7 clean days");
    assert_eq!(check["earliest_pass"], "2026-03-31");
    folder.plan(&incident("error_rate", "2026-03-15"));
    assert_check(&folder, "error_rate", "fail", "60 of 420");
    folder.plan(&incident("error_rate", "2027-01-01"));
    assert_check(&folder, "error_rate", "fail", "200 of 840");
}

fn own_check(sql: &str, rest: &str) -> String {
    format!("[[checks]]\nid = 'ours'\nsql = \"{sql}\"\n{rest}")
}

#[test]
fn a_teams_own_check_sees_the_window_and_has_a_limit() {
    let folder = Folder::with(traffic(20..40, 1, 0));
    let count = "SELECT count(*) FROM calls";
    folder.plan(&own_check(count, "limit = 8"));
    assert_eq!(assert_check(&folder, "ours", "pass", "at most 8")["observed"], 8.0);
    folder.plan(&own_check(count, "limit = 9\ndirection = 'at_least'"));
    assert_check(&folder, "ours", "fail", "at least 9");
    folder.plan(&own_check("SELECT max(duration_ms) FROM calls WHERE tool = 'x'", "limit = 1"));
    assert_check(&folder, "ours", "inconclusive", "no number");

    let empty = Folder::new();
    empty.plan(&own_check(count, "limit = 0"));
    assert_check(&empty, "ours", "inconclusive", "has no calls");
}

#[test]
fn a_broken_check_is_an_error_and_never_a_verdict() {
    let folder = Folder::with(traffic(26..28, 1, 0));
    for sql in
        ["SELEC 1", "SELECT 1, 2", "SELECT weight FROM calls", "SELECT 'a'", "DROP TABLE calls"]
    {
        folder.plan(&own_check(sql, "limit = 1"));
        folder.run(&["gates", "--as-of", AS_OF]).assert_error("the check `ours`");
    }
    folder.run(&["gates", "--check", "eror_rate"]).assert_error("did you mean `error_rate`?");
}

#[test]
fn junit_fails_the_checks_that_the_exit_code_does() {
    let folder = Folder::with(traffic(27..28, 20, 10));
    let checks = ["--check", "error_rate,growth,evidence"];
    let junit = |fail_on| {
        let flags = ["gates", "--as-of", AS_OF, "--format", "junit", "--fail-on", fail_on];
        let xml = folder.run(&[&flags[..], &checks].concat()).stdout;
        ["<testcase ", "<failure ", "<skipped "].map(|tag| xml.matches(tag).count())
    };
    assert_eq!([junit("inconclusive"), junit("fail")], [[3, 2, 1], [3, 1, 2]]);
}
