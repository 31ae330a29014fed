//! Time below a day.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::harness::{Folder, pick};
use crate::rollups::{PLAN, busy_day};
use crate::spans::*;

fn calls_by(folder: &Folder, unit: &str) -> Value {
    pick(&folder.metrics(&["--by", unit])["rows"], &[unit, "calls"])
}

#[test]
fn an_hour_that_clocks_show_twice_is_two_rows_in_order() {
    let at = |time: &str| call("get").with("user.id", time).at(&format!("2026-10-25T{time}:00Z"));
    let folder = Folder::with(["00:10", "00:50", "01:10", "02:00"].map(at));
    folder.plan("timezone = 'Europe/Berlin'");
    let hours = json!([
        ["2026-10-25T02:00:00+02:00", 2],
        ["2026-10-25T02:00:00+01:00", 1],
        ["2026-10-25T03:00:00+01:00", 1]
    ]);
    assert_eq!(calls_by(&folder, "hour"), hours);
    assert_eq!(calls_by(&folder, "minute")[2], json!(["2026-10-25T02:10:00+01:00", 1]));

    let (server, day) = (folder.serve(), "from=2026-10-25&to=2026-10-26");
    let rows = |page, table: &str, query: &str| {
        server.view(page, &format!("{day}&{query}"))["tables"][table]["rows"].clone()
    };
    let chart = pick(&rows("overview", "calls_over_time", "by=hour"), &["hour", "calls"]);
    assert_eq!(
        (chart.as_array().unwrap().len(), json!(chart.as_array().unwrap()[2..5])),
        (25, hours)
    );
    assert_eq!(rows("adoption", "users_over_time", "by=hour")[3]["new_users"], 1);
    assert_eq!(
        server.view("calls", &format!("{day}&hour=2026-10-25T01:30:00Z"))["figures"]["calls"],
        1
    );
    // A program that asks as it always did gets days, and a reader gets hours.
    assert_eq!(
        pick(&rows("overview", "calls_over_time", ""), &["day", "calls"]),
        json!([["2026-10-25", 4]])
    );
    assert!(server.page(&format!("/?{day}")).contains("Calls per hour"));
    let evening = server.page("/?from=2026-10-25T02:30&to=2026-10-25T03:00");
    assert!(
        evening.contains("Calls per minute") && evening.contains(r#"value="2026-10-25T02:30""#)
    );
    assert_eq!(
        server.view("overview", "from=2026-10-25T02:30&to=2026-10-25T03:00")["figures"]["calls"],
        2
    );
}

#[test]
fn hours_from_rollups_agree_with_sql_in_a_half_hour_zone() {
    let folder = Folder::new();
    folder.plan(PLAN);
    folder.import(busy_day());
    let sql = "SELECT date_bin(INTERVAL '1 hour', time + INTERVAL '330 minutes'), CAST(round(sum(weight)) AS BIGINT)
               FROM calls WHERE time >= '2026-03-02T13:07:00Z' GROUP BY 1 ORDER BY 1";
    let in_zone =
        |row: &Value| json!([format!("{}+05:30", &row[0].as_str().unwrap()[..19]), row[1]]);
    let expected = Value::from_iter(folder.sql(sql).as_array().unwrap().iter().map(in_zone));
    for distinct in [&[][..], &["--no-distinct"]] {
        let metrics = folder
            .metrics(&[&["--by", "hour", "--from", "2026-03-02T13:07:00Z"], distinct].concat());
        assert_eq!(pick(&metrics["rows"], &["hour", "calls"]), expected);
    }
}

#[test]
fn last_counts_back_from_now_and_an_error_keeps_its_first_sighting() {
    let ago = |minutes| (Utc::now() - TimeDelta::minutes(minutes)).to_rfc3339();
    let folder = Folder::with(
        [10, 80, 100, 3000].map(|minutes| call("get").at(&ago(minutes)).failed("locked")),
    );
    assert_eq!(folder.metrics(&["--last", "90m"])["totals"]["calls"], 2);
    folder.run(&["metrics", "--last", "90"]).assert_error("such as 90m");
    folder.run(&["metrics", "--last", "1h", "--from", "2026-01-01"]).assert_error("--from");

    let server = folder.serve();
    let metrics: Value = server.page("/api/v1/projects/default/metrics?last=2h").parse().unwrap();
    assert_eq!(metrics["totals"]["calls"], 3);
    for (last, unit, bars, calls) in [("1h", "minute", 61, 1), ("24h", "hour", 25, 3)] {
        let rows =
            server.view("overview", &format!("last={last}"))["tables"]["calls_over_time"]["rows"]
                .clone();
        let rows = rows.as_array().unwrap();
        let sum: u64 = rows.iter().map(|row| row["calls"].as_u64().unwrap()).sum();
        assert_eq!((rows.len(), sum, rows[0][unit].is_string()), (bars, calls, true));
    }
    let group = &server.view("errors", "last=1h")["tables"]["unknown"]["rows"][0];
    let first: chrono::DateTime<Utc> = group["first_seen"].as_str().unwrap().parse().unwrap();
    assert!(group["errors"] == 1 && (Utc::now() - first).num_hours() == 50, "{group}");
}
