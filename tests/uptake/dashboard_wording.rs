//! What pages say in cases that are easy to word wrongly.

use crate::harness::Folder;
use crate::spans::*;

const PROJECT: &str = "/projects/default";

#[test]
fn tools_with_equally_many_calls_are_all_the_busiest() {
    let folder = Folder::with(["get", "get", "put", "put", "drop"].map(call));
    let page = folder.serve().page(&format!("{PROJECT}/tools"));
    assert!(page.contains("The 2 busiest tools each have 40%"), "{page}");
}

#[test]
fn a_client_with_two_audiences_is_one_client() {
    let of_day = |day: u64| {
        let of_tests = if day < 14 { 5 } else { 25 };
        let callers = [(of_tests, "zed", "qa"), (25, "zed", "ann"), (30, "claude-ai", "bo")];
        callers.into_iter().flat_map(move |(calls, client, user)| {
            let one = || call("get").with("mcp.client.name", client).with("user.id", user);
            times(calls, |_| one().later(day * DAY))
        })
    };
    let folder = Folder::with((0..21).flat_map(of_day));
    folder.plan("test.users = ['qa']");
    let page = folder.serve().page(&format!("{PROJECT}/clients?from=2026-03-16&to=2026-03-23"));
    assert!(page.contains("The busiest client is Zed, with 62.5% of the calls."), "{page}");
    assert!(page.contains("by client and audience is that of Zed (test), with 140 more"), "{page}");
}

#[test]
fn a_filter_with_two_values_gets_a_message_in_the_form() {
    let folder = Folder::with([call("get")]);
    let server = folder.serve();
    let page = server.page(&format!("{PROJECT}/calls?tool=get&tool=put"));
    assert!(page.contains("is given twice") && page.contains("name=\"tenant\""), "{page}");
    let answer = server.page(&format!("/api/v1{PROJECT}/pages/calls?tool=get&tool=put"));
    assert!(answer.contains("`tool` is given twice"), "{answer}");
    let answer = server.page(&format!("{PROJECT}/suggestions?field=tool&field=client"));
    assert!(answer.contains("`field` is given twice"), "{answer}");
    assert_eq!(server.view("overview", "tool=get&tool=get")["figures"]["calls"], 1);
}

#[test]
fn a_token_is_asked_for_only_where_the_transport_has_one() {
    let asks_for_one = |transport: &str| {
        let folder = Folder::with([call("get").with("network.transport", transport)]);
        folder.serve().page(&format!("{PROJECT}/quality")).contains("Supply uptake.token.id")
    };
    assert_eq!(["tcp", "pipe"].map(asks_for_one), [true, false]);
}

#[test]
fn advice_and_settings_give_times_in_the_plans_zone() {
    let folder = Folder::with([call("get"), call("get").with("user.id", "a").later(MINUTE)]);
    folder.plan("timezone = 'Asia/Tokyo'");
    folder.succeed(&["plan", "push"]);
    folder.succeed(&["token", "create", "--name", "ci", "--scope", "read"]);
    let server = folder.serve();
    let quality = server.page(&format!("{PROJECT}/quality"));
    assert!(quality.contains("Every call after 2026-03-02 21:00 Asia/Tokyo"), "{quality}");
    let settings = server.page(&format!("{PROJECT}/settings"));
    for row_with in ["<span>ci</span>", "pushed the plan"] {
        let row = settings.split("<tr>").find(|row| row.contains(row_with)).unwrap();
        assert!(row.contains(" Asia/Tokyo</td>"), "{row}");
    }
    assert!(!settings.contains("UTC"), "{settings}");
}
