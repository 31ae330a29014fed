//! `uptake compare`, and the page of releases.

use serde_json::{Value, json};
use uptake_simulate::Emitted;

use crate::harness::{Folder, pick};
use crate::spans::*;
use crate::verdicts::listing;

/// Sessions of one version, spread evenly over some minutes from [`NOON`].
#[derive(Clone)]
pub struct Traffic {
    pub version: &'static str,
    pub sessions: u64,
    pub minutes: std::ops::Range<u64>,
    pub client: &'static str,
    pub tools: &'static [&'static str],
    /// `put` fails in one session of so many.
    pub fails_every: u64,
    pub milliseconds: u64,
}

pub const STABLE: Traffic = Traffic {
    version: "1.3.0",
    sessions: 900,
    minutes: 0..180,
    client: "zed",
    tools: &["get", "put"],
    fails_every: u64::MAX,
    milliseconds: 100,
};
pub const GOOD: Traffic = Traffic { version: "1.4.1", ..STABLE };
pub const BAD: Traffic =
    Traffic { version: "1.4.0", sessions: 100, minutes: 20..180, fails_every: 2, ..STABLE };

impl Traffic {
    pub fn spans(&self) -> Vec<Emitted> {
        let Self { version, sessions, client, ref minutes, .. } = *self;
        let of_session = |number: u64| {
            let start =
                minutes.start * MINUTE + (minutes.end - minutes.start) * MINUTE * number / sessions;
            self.tools.iter().map(move |&tool| {
                let span = tapped(tool).with(
                    "mcp.session.id",
                    format!("{version} {client} {} {number}", minutes.start),
                );
                let span = span
                    .with("mcp.client.name", client)
                    .later(start)
                    .lasting(self.milliseconds + number % 7);
                let has_failed =
                    tool == "put" && number % self.fails_every == 1 && self.fails_every < u64::MAX;
                Emitted {
                    version,
                    ..if has_failed {
                        span.with("error.type", "tool_error").failed("the index is missing")
                    } else {
                        span
                    }
                }
            })
        };
        (0..sessions).flat_map(of_session).collect()
    }
}

fn folder_of(traffic: &[Traffic]) -> Folder {
    Folder::with(traffic.iter().flat_map(Traffic::spans))
}

#[track_caller]
fn assert_verdict(folder: &Folder, flags: &[&str], verdict: &str, words: &str) -> Value {
    let outcome = folder.run(&[&["compare", "--format", "json"], flags].concat());
    let release = outcome.json();
    let code = ["pass", "fail", "", "inconclusive"].iter().position(|it| *it == verdict).unwrap();
    assert_eq!((&release["verdict"], outcome.code), (&json!(verdict), code as i32), "{release}");
    assert!(release.to_string().contains(words), "wanted `{words}`: {release}");
    release
}

fn failed_checks(release: &Value) -> Value {
    let failed = release["checks"].as_array().unwrap().iter().filter(|it| it["verdict"] == "fail");
    pick(&failed.cloned().collect(), &["id", "tool"])
}

#[test]
fn a_canary_that_was_rolled_back_fails_on_the_time_that_it_shared() {
    // The baseline's own bad spell, after the rollback, is no part of the comparison.
    let later = Traffic { minutes: 300..400, fails_every: 2, ..STABLE };
    let folder = folder_of(&[STABLE, BAD, later]);
    let release = assert_verdict(&folder, &[], "fail", "The error rate of put is 50%, against 0%");
    assert_eq!(
        pick(&release, &["candidate", "baseline", "ran_together"]),
        json!(["1.4.0", "1.3.0", true])
    );
    assert_eq!(failed_checks(&release), json!([["error_rate", null], ["error_rate", "put"]]));
    assert_eq!(
        pick(&release["sides"], &["sessions", "calls", "errors"]),
        json!([[803, 1606, 0], [100, 200, 50]])
    );
    let rate = &release["sides"][1]["error_rate"];
    assert!(
        rate["value"] == 0.25
            && rate["lower"].as_f64() > Some(0.1)
            && rate["upper"].as_f64() < Some(0.45)
    );
    let example = release["examples"][0]["trace_id"].as_str().unwrap();
    let query = format!(
        "SELECT server_version, tool, status <> 'ok' FROM calls WHERE trace_id = '{example}'"
    );
    assert_eq!(folder.sql(&query), json!([["1.4.0", "put", true]]));
    assert_eq!(release["new_errors"], json!([]));

    let before_the_spell =
        assert_verdict(&folder, &["--as-of", "2026-03-02T15:00:00Z"], "fail", "");
    assert_eq!(
        pick(&before_the_spell["new_errors"], &["tool", "error_message", "errors"]),
        json!([["put", "the index is missing", 50]])
    );
    assert_verdict(&folder, &["--as-of", "2026-03-02T12:21:00Z"], "inconclusive", "more session");
    assert_verdict(
        &folder,
        &["--as-of", "2026-03-02T12:10:00Z"],
        "inconclusive",
        "no earlier version",
    );
    assert_verdict(&folder, &["--as-of", "2026-03-02"], "fail", "");
    assert_verdict(&folder, &["--server", "misspelt"], "inconclusive", "Servers with calls: ");

    let server = folder.serve();
    let page = server.view("releases", "days=all");
    assert_eq!(page["release"]["summary"], release["summary"]);
    let fields = ["server_version", "verdict", "baseline", "calls"];
    let versions = json!([["1.4.0", "fail", "1.3.0", 200], ["1.3.0", null, null, 3600]]);
    assert_eq!(pick(&page["tables"]["versions"]["rows"], &fields), versions);
    assert_eq!(
        server.page("/api/v1/projects/default/compare").parse::<Value>().unwrap()["checks"],
        release["checks"]
    );
    assert!(
        server
            .page("/projects/default/releases?candidate=nope")
            .contains("nope has served no call")
    );
    let tool = server.page("/projects/default/tool?tool=put&days=all");
    assert!(tool.contains("Server versions") && !tool.contains("Before and after"));
}

#[test]
fn the_fix_passes_against_the_version_that_kept_serving() {
    let folder = folder_of(&[
        Traffic { minutes: 0..400, sessions: 2000, ..STABLE },
        BAD,
        Traffic { minutes: 200..400, ..GOOD },
    ]);
    let release = assert_verdict(&folder, &[], "pass", "within the margins");
    assert_eq!(pick(&release, &["candidate", "baseline"]), json!(["1.4.1", "1.3.0"]));
    assert_verdict(&folder, &["--candidate", "1.4.0"], "fail", "");
    assert_verdict(&folder, &["--candidate", "2.0"], "inconclusive", "has served no call");
    folder
        .run(&["compare", "--candidate", "1.3.0", "--baseline", "1.3.0"])
        .assert_error("must differ");
    folder.plan("release.error_margin = 0.002");
    assert_verdict(&folder, &[], "inconclusive", "margin of 0.2 points");
}

#[test]
fn versions_that_took_turns_are_compared_with_a_warning() {
    let folder = folder_of(&[STABLE, Traffic { minutes: 179..300, milliseconds: 300, ..GOOD }]);
    let release = assert_verdict(&folder, &[], "fail", "Other changes since then may be the cause");
    assert_eq!(
        failed_checks(&release),
        json!([["latency", null], ["latency", "get"], ["latency", "put"]])
    );
    assert_eq!(release["ran_together"], false);
    folder.plan("release.latency_margin = 3");
    assert_verdict(&folder, &[], "pass", "");
}

#[test]
fn a_brief_overlap_or_a_stray_call_does_not_hide_the_candidates_own_time() {
    let broken = Traffic { minutes: 200..300, sessions: 400, ..BAD };
    let healthy = |sessions, minutes| Traffic { sessions, minutes, fails_every: u64::MAX, ..BAD };
    let stray = Traffic { sessions: 1, minutes: 290..291, ..STABLE };
    for other in [healthy(30, 170..180), healthy(1, 30..31), stray] {
        let release = assert_verdict(
            &folder_of(&[STABLE, broken.clone(), other]),
            &[],
            "fail",
            "Other changes",
        );
        assert!(release["sides"][0]["calls"].as_u64() >= Some(1800), "{release}");
    }
}

#[test]
fn trouble_after_a_canary_has_passed_is_told_and_can_be_judged() {
    let folder = folder_of(&[STABLE, GOOD, Traffic { minutes: 200..300, fails_every: 2, ..GOOD }]);
    let release = assert_verdict(
        &folder,
        &[],
        "pass",
        "But since 1.3.0 stopped, 25% of its calls have failed.",
    );
    assert!(
        release["notes"]
            .to_string()
            .contains("1,800 calls since then. To judge those, give `--from 2026-03-02T15:00:48Z`"),
        "{release}"
    );
    assert_verdict(&folder, &["--from", "2026-03-02T15:00:48Z"], "fail", "");
}

#[test]
fn a_caller_with_no_sessions_counts_once_an_hour() {
    let hourly = |version, hours: std::ops::Range<u64>| {
        hours.flat_map(move |hour| {
            times(5, |_| Emitted {
                version,
                ..tapped("get").with("user.id", "service").later(60 * hour * MINUTE)
            })
        })
    };
    let failed = hourly("2", 20..28).map(|span| span.with("error.type", "tool_error"));
    let folder = Folder::with(hourly("1", 0..20).chain(failed));
    let release = assert_verdict(&folder, &[], "fail", "calls of one hour count as a session");
    assert_eq!(pick(&release["sides"], &["sessions"]), json!([[20], [8]]));
    assert_verdict(
        &folder,
        &["--as-of", "2026-03-03T09:30:00Z"],
        "inconclusive",
        "it would fail after about",
    );
}

#[test]
fn more_of_a_client_that_always_fails_is_no_regression() {
    let clumsy = Traffic { client: "claude-ai", fails_every: 2, milliseconds: 900, ..STABLE };
    let [few, many] =
        [Traffic { sessions: 60, ..clumsy.clone() }, Traffic { version: "1.4.1", ..clumsy }];
    let folder = folder_of(&[STABLE, few, Traffic { sessions: 60, ..GOOD }, many]);
    let release =
        assert_verdict(&folder, &[], "inconclusive", "Comparing like with like, it is the same");
    assert_eq!(pick(&release, &["candidate", "baseline"]), json!(["1.4.1", "1.3.0"]));
}

#[test]
fn a_new_tool_that_fails_or_is_slow_keeps_a_release_from_passing() {
    let folder =
        folder_of(&[Traffic { tools: &["get"], ..STABLE }, Traffic { fails_every: 2, ..GOOD }]);
    assert_verdict(&folder, &[], "inconclusive", "only the candidate has");
    let renamed = Traffic { tools: &["save", "store"], milliseconds: 5000, ..GOOD };
    let folder = folder_of(&[STABLE, Traffic { tools: &["get"], ..GOOD }, renamed]);
    assert_verdict(
        &folder,
        &[],
        "inconclusive",
        "only the candidate has, it is beyond the margin of 25%",
    );
}

#[test]
fn spans_that_cannot_show_a_pass_say_so_and_give_the_fix() {
    let with = |change: fn(Emitted) -> Emitted| {
        Folder::with([STABLE, GOOD].iter().flat_map(Traffic::spans).map(change))
    };
    assert_verdict(&with(|span| span), &[], "pass", "");
    assert_verdict(
        &with(|span| Emitted { version: "", ..span }),
        &[],
        "inconclusive",
        "service.version",
    );
    let hidden = with(|span| span.with("uptake.errors_visible", false));
    assert_verdict(&hidden, &[], "inconclusive", "Set `error.type`");
    let sampled = with(|mut span| {
        span.span.trace_state = "ot=th:c".into();
        span
    });
    assert_verdict(&sampled, &[], "inconclusive", "Keep every span");
    assert_verdict(&Folder::new(), &[], "inconclusive", "no calls");
}

#[test]
fn a_new_description_is_judged_with_its_effect_on_choice() {
    let tools = |text: &str| json!([{"name": "get"}, {"name": "put", "description": text}]);
    for version in ["1.3.0", "1.4.1"] {
        let after = Traffic { version, minutes: 1440..1620, ..STABLE };
        let folder = folder_of(&[
            STABLE,
            Traffic { tools: &["get"], client: "claude-ai", sessions: 1, ..STABLE },
        ]);
        folder.import(
            [
                after.spans()[..200].to_vec(),
                Traffic { tools: &["get"], minutes: 1460..1620, ..after }.spans(),
            ]
            .concat(),
        );
        folder.import([
            listing(0, "1.3.0", tools("Saves.")),
            listing(1, version, tools("Rarely needed.")),
        ]);
        let release = assert_verdict(&folder, &["--change", "put"], "pass", "Rarely needed.");
        let chosen = &release["changes"][0]["chosen"];
        assert_eq!(
            json!([chosen["candidate"]["value"], chosen["direction"]]),
            json!([0.1, "less"]),
            "{release}"
        );
        assert_verdict(&folder, &["--change", "get"], "inconclusive", "No change");
    }
}

#[test]
fn a_wait_ends_with_the_verdict_or_with_its_time() {
    let folder = folder_of(&[STABLE]);
    assert_verdict(&folder, &["--wait", "1s"], "inconclusive", "");
    let mut command = folder.command(&["compare", "--candidate", "1.4.0", "--wait", "5m"]);
    let mut waiting = crate::harness::Process::spawn(command.stdout(std::process::Stdio::null()));
    waiting.announced(["Waiting for a verdict"]);
    folder.import(BAD.spans());
    assert_eq!(waiting.0.wait().unwrap().code(), Some(1));
}

#[test]
fn a_version_stays_text_in_the_summary_and_on_the_page() {
    let folder = folder_of(&[STABLE, Traffic { version: "2 <b>|[x](y)\u{1b}", ..BAD }]);
    let [markdown, table] =
        ["md", "table"].map(|it| folder.run(&["compare", "--format", it]).stdout);
    assert!(markdown.starts_with(r"## acme-mcp 2 \<b\>\|\[x\](y) : fail"), "{markdown}");
    assert!(table.starts_with("Verdict: fail.") && !table.contains('\u{1b}'), "{table}");
    let page = folder.serve().page("/projects/default/releases");
    assert!(page.contains("is worse than 1.3.0") && !page.contains("<b>"));
}
