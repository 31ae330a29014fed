//! Pages whose range reaches past the data, or cuts a week in two.

use chrono::{Days, Utc};
use serde_json::{Value, json};
use uptake_simulate::Emitted;

use crate::harness::{Folder, pick};
use crate::spans::*;

fn by(user: &str, day: u64) -> Emitted {
    call("get").with("user.id", user).later(day * DAY)
}

#[test]
fn expired_days_are_named_and_what_depends_on_them_is_withheld() {
    let days_ago = |user, days| {
        by(user, 0).at(&format!("{}T00:00:01Z", Utc::now().date_naive() - Days::new(days)))
    };
    let folder = Folder::with([days_ago("old", 80), days_ago("old", 2), days_ago("new", 2)]);
    let server = folder.serve();
    assert_eq!(server.view("adoption", "")["figures"]["new_users"], 1);

    folder.succeed(&["retention", "--calls", "60"]);
    let adoption = server.view("adoption", "");
    assert_eq!(pick(&adoption["figures"], &["users", "new_users"]), json!([2, null]));
    assert_eq!(adoption["tables"]["retention"]["rows"], json!([]));
    assert!(adoption["notes"].to_string().contains("have expired"), "{adoption}");

    let overview = server.view("overview", "days=90");
    let bars = overview["tables"]["calls_over_time"]["rows"].as_array().unwrap();
    assert_eq!(
        [&bars[0]["calls"], &bars[bars.len() - 1]["calls"]].map(Value::is_null),
        [true, false]
    );
    assert!(overview["notes"].to_string().contains("have expired"), "{overview}");
}

#[test]
fn a_previous_period_is_shown_only_if_the_data_covers_all_of_it() {
    let hourly = |hours: std::ops::Range<u64>| {
        hours.map(|hour| call("get").at("2026-03-02T00:00:00Z").later(hour * 60 * MINUTE))
    };
    let folder = Folder::with(hourly(23..4 * 24));
    let server = folder.serve();
    let overview = || server.view("overview", "from=2026-03-04&to=2026-03-06");
    assert_eq!(overview()["previous"], Value::Null);
    folder.import([call("get").at("2026-02-27T10:00:00Z")]);
    assert_eq!(overview()["previous"], Value::Null, "a trial call covers nothing");
    folder.import(hourly(0..23));
    assert_eq!([&overview()["figures"]["calls"], &overview()["previous"]["calls"]], [48, 48]);
}

#[test]
fn retention_leaves_out_a_week_that_the_range_cuts_short() {
    // Day 0 is a Monday. Both users come back, one of them after the first range has ended.
    let folder = Folder::with([by("u1", 0), by("u2", 0), by("u1", 7), by("u2", 11)]);
    let server = folder.serve();
    let second_week = |to| {
        let view = server.view("adoption", &format!("from=2026-03-02&to={to}"));
        view["tables"]["retention"]["rows"][0]["week_1"].clone()
    };
    assert_eq!(second_week("2026-03-12"), Value::Null);
    assert_eq!(second_week("2026-03-15"), Value::Null);
    assert_eq!(second_week("2026-03-16"), 1.0);
}

#[test]
fn weekly_bars_of_new_users_sum_to_the_tile() {
    let folder = Folder::with([by("u1", 0), by("u1", 3), by("u2", 3), by("u3", 150)]);
    let view = folder.serve().view("adoption", "from=2026-03-04&to=2026-09-01");
    let bars = view["tables"]["users_over_time"]["rows"].as_array().unwrap();
    assert!(bars[0]["week"].is_string(), "{view}");
    let new: u64 = bars.iter().filter_map(|bar| bar["new_users"].as_u64()).sum();
    assert_eq!([json!(new), view["figures"]["new_users"].clone()], [2, 2]);
}
