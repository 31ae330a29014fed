//! A long history: old files are listed in manifests, and a question about one day reads only that day.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use uptake_refine::Refiner;
use uptake_schemas::Timestamp;
use uptake_store::Project;

use crate::correlation::trace;
use crate::harness::{Folder, pick};
use crate::spans::*;

const DAYS: usize = 150;

fn manifests(folder: &Folder) -> Vec<PathBuf> {
    folder.files().into_iter().filter(|path| path.iter().any(|part| part == "manifests")).collect()
}

/// Does what `serve` would do an hour from now.
fn list_old_files(folder: &Folder) {
    let project =
        Project::on_disk(&folder.path().join("uptake-data"), &Default::default()).unwrap();
    let mut refiner = Refiner::new(project.clone(), || Timestamp::now() + Duration::from_hours(1));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(refiner.settle()).unwrap();
    let in_the_log = runtime.block_on(project.recent_catalog()).unwrap().files.len();
    assert!(in_the_log < 200 && folder.catalog().files.len() > 3 * DAYS, "{in_the_log}");
}

#[test]
fn files_in_manifests_are_counted_changed_copied_and_erased_like_any_other() {
    let of_day = |day: usize| {
        let caller = format!("caller-number-{day}-of-many");
        call("get").with("mcp.session.id", day).with("user.id", caller).later(day as u64 * DAY)
    };
    let calls = times(DAYS, of_day);
    let folder = Folder::with(calls.clone());
    list_old_files(&folder);
    let totals = |folder: &Folder| {
        pick(&folder.metrics(&[])["totals"], &["calls", "errors", "users", "calls_with_user"])
    };
    assert_eq!(totals(&folder), json!([DAYS, 0, DAYS, DAYS]));

    // One late span revises an old call, and another takes its user from an old day's session.
    folder.import([
        calls[100].clone().failed("late"),
        call("get").with("mcp.session.id", 20).later(26 * DAY),
    ]);
    assert_eq!(totals(&folder), json!([DAYS + 1, 1, DAYS, DAYS + 1]));

    list_old_files(&folder);
    let copy = Folder::new();
    folder.succeed(&["backup", copy.path().join("uptake-data").to_str().unwrap()]);
    copy.succeed(&["verify"]);
    copy.succeed(&["erase", "--user", "caller-number-7-of-many"]);
    assert!(!crate::privacy::every_file(&copy).contains("caller-number-7-of-many"));
    copy.succeed(&["verify"]);
    assert_eq!(totals(&copy), json!([DAYS + 1, 1, DAYS - 1, DAYS]));

    // A manifest that cannot be read must not pass for a shorter history.
    manifests(&folder).iter().for_each(|file| std::fs::write(file, "[]").unwrap());
    folder.run(&["metrics"]).assert_error("manifests");
}

#[test]
fn sql_of_one_day_and_a_linked_trace_read_no_other_day() {
    let calls = times(5, |day| call("get").later(day as u64 * DAY));
    let past_midnight = call("wait").at("2026-03-03T23:59:59Z").lasting(5000);
    let folder = Folder::with(calls.iter().cloned().chain([past_midnight]));
    let is_of_another_day = |path: &PathBuf| {
        path.iter().any(|part| part == "tables") && !path.iter().any(|part| part == "2026-03-04")
    };
    folder
        .files()
        .iter()
        .filter(|it| is_of_another_day(it))
        .for_each(|file| std::fs::write(file, "").unwrap());
    for table in ["calls", "spans"] {
        let sql = format!(
            "SELECT count(*) FROM {table} WHERE time >= '2026-03-04' AND time < '2026-03-05'"
        );
        assert_eq!(folder.sql(&sql), json!([[1]]));
    }
    let server = folder.serve();
    let list = server.page("/projects/default/calls?from=2026-03-04&to=2026-03-05");
    let link = format!("/projects/default/traces/{}", trace(&calls[2]));
    let query = list
        .split(&link)
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap()
        .replace("&#38;", "&")
        .replace("&amp;", "&");
    let page = server.page(&format!("{link}{query}"));
    assert!(
        page.contains("tools/call get") && page.contains("Only the spans of 2026-03-04"),
        "{page}"
    );
}

#[test]
fn a_trace_is_found_whole_whatever_its_link_says() {
    let before_midnight = call("get").at("2026-03-02T23:59:00Z");
    let after = call("put").under(&before_midnight).at("2026-03-03T00:01:00Z");
    let next_week = call("list").under(&before_midnight).later(7 * DAY);
    let folder = Folder::with([before_midnight.clone(), after, next_week]);
    let server = folder.serve();
    let spans = |hint: &str| {
        let page = server.view("trace", &format!("trace={}&{hint}", trace(&before_midnight)));
        (page["tables"]["spans"]["total_rows"].clone(), page["notes"] != json!([]))
    };
    assert_eq!(
        [spans("at=2026-03-02"), spans("at=2026-03-03")],
        [(json!(2), true), (json!(2), true)]
    );
    assert_eq!([spans("at=2026-01-01"), spans("")], [(json!(3), false), (json!(3), false)]);
}

#[test]
fn a_linked_trace_has_its_parent_that_began_the_day_before() {
    let parent = call("run").at("2026-03-02T20:00:00Z").lasting(17 * 3_600_000);
    let child = call("get").under(&parent).at("2026-03-03T12:00:00Z");
    let folder = Folder::with([parent.clone(), child]);
    let page = folder.serve().view("trace", &format!("trace={}&at=2026-03-03", trace(&parent)));
    assert_eq!(page["tables"]["spans"]["total_rows"], 2);
}
