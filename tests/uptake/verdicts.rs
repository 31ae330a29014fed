//! What the tests of the checks share: a month of traffic, plan entries, and asking for a verdict.

use std::ops::Range;

use serde_json::{Value, json};
use uptake_simulate::Emitted;

use crate::harness::Folder;
use crate::spans::*;

/// The window is then days 0 to 27, counted from [`NOON`].
pub const AS_OF: &str = "2026-03-30";

pub fn traffic(days: Range<u64>, calls: usize, errors: usize) -> Vec<Emitted> {
    let one = |day, number| {
        let call = call("get").later(day * DAY);
        if number < errors { call.with("error.type", "tool_error") } else { call }
    };
    days.flat_map(|day| times(calls, |number| one(day, number))).collect()
}

/// On the window's last day.
pub fn recent(tool: &str) -> Emitted {
    call(tool).later(27 * DAY)
}

pub fn listing(day: u64, version: &'static str, mut tools: Value) -> Emitted {
    let without_schema =
        tools.as_array_mut().unwrap().iter_mut().filter(|it| it["inputSchema"].is_null());
    without_schema.for_each(|tool| tool["inputSchema"] = json!({}));
    let request = span("tools/list").with("mcp.method.name", "tools/list").later(day * DAY);
    Emitted { version, ..request.with("uptake.tools.listing", json!({"tools": tools})) }
}

pub fn statement(check: &str, expires: &str) -> String {
    format!(
        "\n[[statements]]\ncheck = '{check}'\nauthor = 'Platform team'\ndate = 2026-01-01\n\
         expires = {expires}\ntext = 'It is so.'\n"
    )
}

pub fn incident(check: &str, to: &str) -> String {
    format!(
        "\n[[incidents]]\ncheck = '{check}'\nfrom = 2026-03-01\nto = {to}\n\
         cause = 'A flag was off.'\nfix = 'It is on.'\n"
    )
}

pub fn gates(folder: &Folder, flags: &[&str]) -> (i32, Value) {
    let outcome = folder.run(&[&["gates", "--format", "json", "--as-of", AS_OF], flags].concat());
    (outcome.code, outcome.json())
}

#[track_caller]
pub fn assert_check(folder: &Folder, id: &str, verdict: &str, words: &str) -> Value {
    assert_check_on(AS_OF, folder, id, verdict, words)
}

#[track_caller]
pub fn assert_check_on(day: &str, folder: &Folder, id: &str, verdict: &str, words: &str) -> Value {
    let outcome = folder.run(&["gates", "--format", "json", "--as-of", day, "--check", id]);
    let check = outcome.json()["checks"][0].clone();
    let code = match verdict {
        "fail" => 1,
        "inconclusive" => 3,
        _ => 0,
    };
    assert_eq!((&check["verdict"], outcome.code), (&json!(verdict), code), "{check}");
    assert!(check.to_string().contains(words), "wanted `{words}`: {check}");
    check
}
