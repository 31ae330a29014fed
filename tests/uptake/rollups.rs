//! Rollups make figures quicker, and never different.

use std::path::PathBuf;

use serde_json::{Value, json};
use uptake_simulate::Emitted;

use crate::harness::{Folder, pick, rounded, wait_until};
use crate::privacy::every_file;
use crate::spans::*;
use crate::verdicts::{incident, listing};

pub const PLAN: &str = "timezone = 'Asia/Kolkata'\ntest.users = ['user-3']\ntools.put.tier = 'minimal'\n\
                    tools.get = { tier = 'read_only', aliases = ['fetch'] }\n";

/// Enough for rollups. They run from noon to 22:00 UTC, past midnight in the plan's zone.
pub fn busy_day() -> Vec<Emitted> {
    times(4800, |number| {
        let every = |step| number.is_multiple_of(step);
        let mut span = match number % 12 {
            0 => initialize("zed"),
            1..4 => call("put").with("uptake.dry_run", every(7)).with("uptake.request.id", number),
            4 => call("fetch").with("uptake.client.ui", every(5)),
            5 if every(25) => call("gett").with("rpc.response.status_code", -32602),
            _ => call("get").with("uptake.result_bytes", number % 900),
        };
        if !every(17) {
            span = span.with("user.id", format!("user-{}", number % 211));
            span = span.with("tenant.id", format!("a-tenant-with-a-long-name-{}", number % 13));
            span = span.with("mcp.session.id", number / 9);
            span = span.with("mcp.client.name", if every(3) { "claude-ai" } else { "zed" });
        }
        if every(31) {
            span = span.failed(if every(2) { "no such invoice" } else { "timed out" });
        }
        if every(11) {
            span.span.trace_state = "ot=th:c".into();
        }
        span.lasting(1 + (number * number % 977) as u64).later(number as u64 / 8 * MINUTE)
    })
}

fn folder() -> Folder {
    let folder = Folder::new();
    folder.plan(&(PLAN.to_owned() + &incident("attribution", "2026-03-02")));
    let tools =
        json!([{"name": "get", "_meta": {"ui": {"resourceUri": "ui://a"}}}, {"name": "idle"}]);
    let next_day = call("get").with("user.id", "user-1").later(DAY);
    folder.import(busy_day().into_iter().chain([listing(0, "1.0.0", tools), next_day]));
    folder
}

impl Folder {
    fn rollups(&self) -> Vec<PathBuf> {
        self.files().into_iter().filter(|it| it.iter().any(|it| it == "tallies")).collect()
    }

    fn lose_rollups(&self) {
        self.rollups().iter().for_each(|file| std::fs::remove_file(file).unwrap());
        self.succeed(&["verify", "--repair"]);
    }
}

fn answers(folder: &Folder) -> Vec<Value> {
    let server = folder.serve();
    let pages = [
        ("overview", "from=2026-03-01&to=2026-03-05"),
        ("overview", "from=2026-03-03&to=2026-03-04&exclude_test=true&client=Claude"),
        ("tools", "days=all"),
        ("clients", "days=all&tool=get"),
        ("errors", "from=2026-03-02T15:00:00Z&is=write"),
        ("adoption", "days=all&tenant=a-tenant-with-a-long-name-2"),
    ];
    let metrics = [
        folder.metrics(&["--by", "day,tool", "--to", "2026-03-04"]),
        folder.metrics(&["--by", "tenant", "--to", "2026-03-02T20:00:00Z"]),
    ];
    pages
        .map(|(page, query)| {
            server.view(page, query).to_string().replace(&server.web, "").parse().unwrap()
        })
        .into_iter()
        .chain(metrics)
        .map(rounded)
        .collect()
}

#[test]
fn every_answer_is_the_same_without_them() {
    let (with, without) = (folder(), Folder::new());
    assert_eq!(with.rollups().len(), 1);
    // `serve` would make them again, unless it cannot store them.
    with.succeed(&["backup", without.path().join("uptake-data").to_str().unwrap()]);
    std::fs::copy(with.path().join("rollout.toml"), without.path().join("rollout.toml")).unwrap();
    without.lose_rollups();
    let place = without.path().join("uptake-data/projects/default/tables/tallies");
    std::fs::remove_dir_all(&place).and_then(|()| std::fs::write(&place, "")).unwrap();
    for (one, other) in answers(&with).iter().zip(answers(&without)) {
        assert_eq!(*one, other);
    }
}

#[test]
fn a_table_can_be_sorted_by_what_its_filter_fixes() {
    let folder = folder();
    let server = folder.serve();
    let rows = folder.metrics(&["--by", "client"])["rows"].clone();
    let claude = rows.as_array().unwrap().iter().find(|it| it["client"] == "Claude").unwrap();
    let page = server.view("clients", "days=all&client=Claude");
    let audiences = page["tables"]["funnel"]["rows"].as_array().unwrap();
    let calls = audiences.iter().map(|it| it["calls"].as_u64().unwrap()).sum::<u64>();
    assert_eq!(calls, claude["calls"]);
    let all_fixed = "days=all&client=Claude&audience=assistant&tool=put&tier=minimal";
    for page in ["clients", "tools", "errors", "writes", "sessions", "quality"] {
        assert!(server.view(page, all_fixed)["tables"].is_object(), "{page}");
    }
}

#[test]
fn a_page_that_merges_its_rollups_first_agrees_with_plain_breakdowns() {
    let folder = folder();
    let server = folder.serve();
    let overview = server.view("overview", "days=all");
    let figures = ["calls", "users", "tenants", "error_rate", "write_share", "p95_ms"];
    assert_eq!(
        rounded(pick(&overview["figures"], &figures)),
        rounded(pick(&folder.metrics(&[])["totals"], &figures))
    );
    let figures = ["client", "audience", "calls", "users", "error_rate", "write_share", "p95_ms"];
    let products = &server.view("clients", "days=all")["tables"]["clients"]["rows"];
    assert_eq!(
        rounded(pick(products, &figures)),
        rounded(pick(&folder.metrics(&["--by", "client,audience"])["rows"], &figures))
    );
}

#[test]
fn without_distinct_counts_those_are_null_and_the_rest_is_the_same() {
    let folder = folder();
    let [all, quick] =
        [&["--by", "tool"][..], &["--by", "tool", "--no-distinct"]].map(|it| folder.metrics(it));
    let (rest, distinct) =
        (["tool", "calls", "error_rate", "p99_ms"], ["users", "tenants", "sessions"]);
    assert_eq!(rounded(pick(&quick["rows"], &rest)), rounded(pick(&all["rows"], &rest)));
    let idle = |it: &Value| pick(it["rows"].as_array().unwrap().last().unwrap(), &distinct);
    assert_eq!([idle(&all), idle(&quick)], [json!([0, 0, 0]), json!([null, null, null])]);
    assert_eq!(
        (pick(&quick["totals"], &distinct), &quick["active"]),
        (json!([null, null, null]), &json!([]))
    );
}

#[test]
fn a_page_of_one_caller_agrees_with_the_breakdown_of_all() {
    let folder = folder();
    folder.import([call("put").with("user.id", "loner").later(DAY)]);
    let server = folder.serve();
    let figures = ["calls", "error_rate", "users", "p95_ms"];
    // The user has calls in two files, and the tenant in one of them.
    for (key, id) in [("user", "user-1"), ("tenant", "a-tenant-with-a-long-name-2")] {
        let rows = folder.metrics(&["--by", key])["rows"].clone();
        let row = rows.as_array().unwrap().iter().find(|it| it[key] == id).unwrap();
        let page = server.view("overview", &format!("days=all&{key}={id}"));
        assert_eq!(rounded(pick(&page["figures"], &figures)), rounded(pick(row, &figures)));
    }
    let calls = |query| server.view("overview", &format!("days=all&{query}"))["figures"].clone();
    assert_eq!(calls("tenant=nobody")["calls"], 0);
    // Its only call is of a tool that is not the top one of all.
    assert_eq!(calls("user=loner&top=tool")["calls"], 1);
    assert_eq!(calls("top=tool&user=loner")["calls"], 0);
}

#[test]
fn a_caller_with_too_many_rows_to_hold_is_counted_whole() {
    let folder = Folder::new();
    folder.import(times(100_010, |number| {
        let tenant = if number < 5 { "small" } else { "large" };
        call("get").with("tenant.id", tenant).later(number as u64 % 2 * DAY)
    }));
    let server = folder.serve();
    assert_eq!(server.view("overview", "days=all&tenant=large")["figures"]["calls"], 100_005);
}

#[test]
fn they_are_read_only_where_they_are_right() {
    let folder = folder();
    let (file, whole_days) = (&folder.rollups()[0], ["metrics", "--from", "2026-03-03"]);
    std::fs::write(file, "damaged").unwrap();
    folder.run(&whole_days).assert_error(file.file_name().unwrap().to_str().unwrap());
    for other in [PLAN.replace("Asia/Kolkata", "UTC"), PLAN.replace("user-3", "user-4")] {
        folder.plan(&other);
        folder.succeed(&whole_days);
    }

    folder.plan(PLAN);
    folder.succeed(&["verify", "--repair"]);
    folder.succeed(&whole_days);
    let _server = folder.serve();
    wait_until("serve makes them again", || folder.rollups().len() == 2);
}

#[test]
fn they_follow_a_late_span_and_an_erasure() {
    let folder = Folder::new();
    let first = call("rare").with("user.id", "to-be-erased");
    let second = call("get").with("user.id", "to-be-erased");
    folder.import(busy_day().into_iter().chain([first.clone(), second]));
    let rare = || {
        let rows = folder.metrics(&["--by", "tool"])["rows"].clone();
        let row = rows.as_array().unwrap().iter().find(|it| it["tool"] == "rare").unwrap();
        pick(row, &["calls", "errors", "users"])
    };
    assert_eq!(rare(), json!([1, 0, 1]));
    folder.import([first.failed("late")]);
    assert_eq!((rare(), folder.rollups().len()), (json!([1, 1, 1]), 2));
    folder.succeed(&["erase", "--user", "to-be-erased"]);
    assert!(!every_file(&folder).contains("to-be-erased"));
    folder.succeed(&["rebuild"]);
    assert_eq!((rare(), folder.rollups().len()), (json!([1, 1, 0]), 1));
}
