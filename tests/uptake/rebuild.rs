//! A rebuild of some days, and several at once.

use serde_json::json;

use crate::harness::{Folder, wait_until};
use crate::spans::*;

const MAP: [&str; 2] = ["--map", "user_id=app.account"];
const USERS: &str = "SELECT user_id, count(*) FROM calls GROUP BY 1";

/// Only the first span of a session names its account. Its calls come daily, from 2 to 13 March.
fn folder() -> Folder {
    let calls = times(12, |day| call("get").at("2026-03-02T11:59:00Z").later(day as u64 * DAY));
    let first = initialize("zed").with("app.account", "a-1");
    Folder::with(calls.into_iter().chain([first]).map(|it| it.with("mcp.session.id", 1)))
}

#[test]
fn it_replaces_the_files_of_its_days_alone() {
    let folder = folder();
    let every_call = || folder.sql("SELECT * FROM calls ORDER BY time");
    let live = || folder.catalog().files.clone();
    let (calls, before) = (every_call(), live());
    let said =
        folder.succeed(&["rebuild", "--from", "2026-03-05", "--to", "2026-03-06T08:00:00Z"]).stdout;
    assert_eq!(said, "Rebuilt 2026-03-05 to 2026-03-06 (UTC) from 2 spans.\n");
    assert_eq!(every_call(), calls);
    let after = live();
    // Quiet days share their rollups, so those are built again for all of them.
    let new = after.iter().filter(|file| file.summary.rollups.is_none());
    let new = new.filter(|file| before.iter().all(|it| it.id != file.id));
    let days =
        std::collections::BTreeSet::from_iter(new.map(|it| it.time.first.utc_day().to_string()));
    assert_eq!(
        (Vec::from_iter(days), after.len()),
        (vec!["2026-03-05".into(), "2026-03-06".into()], before.len())
    );
    folder
        .run(&["rebuild", "--from", "2026-03-05", "--to", "2026-03-05"])
        .assert_error("after --from");
}

#[test]
fn a_new_mapping_rebuilt_in_parts_at_once_gives_what_one_rebuild_gives() {
    let (whole, parts) = (folder(), folder());
    whole.succeed(&[&["rebuild"], &MAP[..]].concat());
    let ranges: [&[&str]; 3] = [
        &["--to", "2026-03-04"],
        &["--from", "2026-03-04", "--to", "2026-03-09"],
        &["--from", "2026-03-09"],
    ];
    std::thread::scope(|scope| {
        for range in ranges {
            scope.spawn(|| parts.succeed(&[&["rebuild"], &MAP[..], range].concat()));
        }
    });
    let users = format!("{USERS} ORDER BY 1");
    // A session is remembered for 7 days.
    assert_eq!(whole.sql(&users), json!([["a-1", 8], [null, 4]]));
    assert_eq!(parts.sql(&users), whole.sql(&users));
}

#[test]
fn figures_of_mixed_rules_are_refused_until_serve_has_done_the_rest() {
    let folder = folder();
    let said = folder.succeed(&[&["rebuild", "--from", "2026-03-08"], &MAP[..]].concat()).stdout;
    assert!(said.contains("6 days, the first 2026-03-02 and the last 2026-03-07"), "{said}");
    folder.run(&["metrics"]).assert_error("uptake rebuild");
    let _server = folder.serve();
    wait_until("serve has rebuilt them", || folder.run(&["metrics"]).code == 0);
    assert_eq!(folder.sql(&format!("{USERS} ORDER BY 1")), json!([["a-1", 8], [null, 4]]));
}

#[test]
fn two_mappings_made_at_once_both_hold() {
    let folder = folder();
    std::thread::scope(|scope| {
        for map in ["user_id=app.account", "tenant_id=app.account"] {
            let folder = &folder;
            scope.spawn(move || folder.succeed(&["rebuild", "--map", map]));
        }
    });
    assert_eq!(folder.sql("SELECT count(user_id), count(tenant_id) FROM calls"), json!([[8, 8]]));
}

#[test]
fn a_range_that_holds_nothing_changes_no_rule() {
    let folder = folder();
    let said = folder.succeed(&[&["rebuild", "--from", "2062-03-08"], &MAP[..]].concat()).stdout;
    assert!(said.contains("nothing has changed"), "{said}");
    assert_eq!(folder.sql(USERS), json!([[null, 12]]));
}
