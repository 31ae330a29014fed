//! The changes since the previous period that breakdowns show.

use serde_json::json;

use crate::harness::{Folder, pick};
use crate::spans::*;

#[test]
fn each_row_has_its_change_and_a_page_also_has_the_rows_that_are_gone() {
    let of_day = |day: u64| {
        let (tool, calls) = if day < 14 { ("old", 30) } else { ("new", 10) };
        let spans = times(calls + 5, move |number| call(if number < 5 { "get" } else { tool }));
        spans.into_iter().map(move |span| span.later(day * DAY))
    };
    let folder = Folder::with((0..21).flat_map(of_day));
    let server = folder.serve();
    let keys = ["tool", "calls", "previous_calls", "change", "relative_change"];
    let rows = |query| pick(&server.view("tools", query)["tables"]["tools"]["rows"], &keys);
    assert_eq!(
        rows("from=2026-03-16&to=2026-03-23"),
        json!([["new", 70, 0, 70, null], ["get", 35, 35, 0, 0.0]])
    );
    assert_eq!(rows("days=all")[0], json!(["old", 420, null, null, null]));
    for page in ["", "/tools"] {
        let page = server.page(&format!("/projects/default{page}?from=2026-03-16&to=2026-03-23"));
        assert!(
            page.contains("change worse\"><span>−210<")
                && page.contains("against 9 Mar 2026 – 15 Mar 2026"),
            "{page}"
        );
    }
    let tools = server.page("/projects/default/tools?from=2026-03-16&to=2026-03-23");
    assert!(tools.contains("is that of old, with 210 fewer calls"));
}
