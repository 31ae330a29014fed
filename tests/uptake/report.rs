//! `uptake report` and `report verify`.

use serde_json::{Value, json};

use crate::harness::{Folder, pick};
use crate::spans::*;
use crate::verdicts::*;

const FILES: [&str; 3] = ["report.html", "report.md", "report.json"];

fn written(folder: &Folder, file: &str, flags: &[&str]) -> String {
    folder.succeed(&[&["report", "--as-of", AS_OF, "-o", file], flags].concat());
    std::fs::read_to_string(folder.path().join(file)).unwrap()
}

fn report(folder: &Folder) -> Value {
    serde_json::from_str(&written(folder, "report.json", &[])).unwrap()
}

/// Three users of two tenants, in the window's last two weeks.
fn used() -> Folder {
    let by = |tool, user, tenant, day| {
        let call = call(tool).later(day * DAY).with("account.plan", format!("plan of {}", day % 2));
        call.with("user.id", format!("person-{user}")).with("tenant.id", format!("firm-{tenant}"))
    };
    let calls = [
        ("get", 1, 1, 14),
        ("get", 1, 1, 26),
        ("put", 1, 1, 26),
        ("get", 2, 1, 15),
        ("get", 3, 2, 27),
    ];
    let folder = Folder::with(calls.map(|(tool, user, tenant, day)| by(tool, user, tenant, day)));
    folder.plan("tools.get.tier = 'read_only'\ntools.put.tier = 'minimal'");
    folder
}

#[test]
fn breadth_retention_and_weeks_are_exact_and_end_at_the_evaluation_date() {
    let folder = used();
    folder.import([call("get").later(28 * DAY).with("user.id", "person-2")]);
    let report = report(&folder);
    assert_eq!(pick(&report["totals"], &["calls", "users", "write_share"]), json!([5, 3, 0.2]));
    assert_eq!(
        report["breadth"],
        json!({"top_user": 0.6, "top_10_users": 1.0, "top_tenant": 0.8, "top_tool": 0.8})
    );
    assert_eq!(
        pick(&report["cohorts"], &["week", "users", "retained"]),
        json!([["2026-03-16", 2, [0.5]], ["2026-03-23", 1, []]])
    );
    assert_eq!(
        pick(&report["weeks"], &["week", "calls", "users"]),
        json!([["2026-03-16", 2, 2], ["2026-03-23", 3, 2]])
    );
    assert_eq!(pick(&report["previews"], &["id"]), json!([["write_controls"]]));
    assert_eq!(report["checks"], gates(&folder, &[]).1["checks"]);
}

#[test]
fn a_user_and_an_inspector_are_one_user_in_every_view() {
    let active = |user, client| {
        times(14, move |day| {
            let call = call("get").later((14 + day as u64) * DAY).with("mcp.client.name", client);
            call.with("user.id", user).with("account.plan", "free")
        })
    };
    let folder = Folder::with([active("u1", "zed"), active("u2", "mcp-inspector")].concat());
    folder.plan("segments.plan.attribute = 'account.plan'");
    let report = report(&folder);
    for view in ["weeks", "clients", "tools", "segments", "cohorts"] {
        let rows = report[view].as_array().unwrap();
        assert!(!rows.is_empty() && rows.iter().all(|row| row["users"] == 1), "{view}: {rows:?}");
    }
    assert_eq!(report["checks"][1]["denominator"], 14);
    assert_eq!(folder.metrics(&["--exclude-test"])["totals"]["users"], 1);
    let csv = folder.succeed(&["metrics", "--exclude-test", "--by", "user", "--format", "csv"]);
    assert_eq!(csv.stdout.lines().count(), 2);
}

#[test]
fn segments_come_from_an_attribute_or_a_file_as_people_save_it() {
    let folder = used();
    let segments = || pick(&report(&folder)["segments"], &["label", "call_share", "users"]);
    folder.plan("segments.plan.attribute = 'account.plan'");
    assert_eq!(segments(), json!([["plan of 0", 0.6, 1], ["plan of 1", 0.4, 2]]));
    folder.plan("segments.size.csv = 'firms.csv'");
    for saved in [
        "tenant,label\nfirm-1,enterprise\n",
        "\u{feff}Our customers\r\n\r\nLabel;Tenant ID\r\n\"enterprise\"; firm-1 \r\n;\r\n",
    ] {
        folder.write("firms.csv", saved);
        assert_eq!(segments(), json!([["enterprise", 0.8, 2], [null, 0.2, 1]]));
    }
    folder.write("firms.csv", "tenant,label\nfirm-1,Big\nfirm-2,big\n");
    assert_eq!(segments(), json!([["Big", 1.0, 3]]));
    for (saved, words) in [("firm-1,a\nfirm-1,b\n", "firms.csv: line 3"), ("", "no row has an id")]
    {
        folder.write("firms.csv", format!("tenant,label\n{saved}"));
        folder.run(&["report"]).assert_error(words);
    }
    folder.plan("segments.who.attribute = 'user.id'");
    folder.run(&["report"]).assert_error("no label");
}

#[test]
fn a_report_holds_no_ids_loads_nothing_and_keeps_names_as_text() {
    let folder = used();
    let markup = "<img src=x>|[a](b)";
    folder.import([recent(markup).with("mcp.client.name", markup)]);
    let typed = recent("mail person-9").failed("unknown tool");
    folder.import([typed, recent("get").with("account.owner", "person-9@acme.example")]);
    folder.plan("tools.put.tier = 'minimal'\nsegments.owner.attribute = 'account.owner'");
    let [html, markdown, json] = FILES.map(|file| written(&folder, file, &[]));
    for text in [&html, &markdown, &json] {
        assert!(!text.contains("person-") && !text.contains("firm-"), "{text}");
    }
    assert!(html.contains("&#60;img src=x") && html.contains("Hold at stage 1"));
    assert!(["<img", "<script", "<link", "url("].iter().all(|tag| !html.contains(tag)));
    assert!(markdown.contains(r"\<img src=x\>\|\[a\](b)") && !markdown.contains(markup));
}

#[test]
fn verify_finds_an_edit_a_late_call_and_another_plan() {
    for file in FILES {
        let folder = used();
        let text = written(&folder, file, &[]);
        let verify = |code, words: &str| {
            let outcome = folder.run(&["report", "verify", file]);
            assert!(outcome.code == code && outcome.stdout.contains(words), "{file}: {outcome:?}");
        };
        folder.write(file, text.replace("1 write succeeded", "No write succeeded"));
        verify(1, "1 write succeeded");
        folder.write(file, format!("\u{feff}{}", text.replace('\n', "\r\n")));
        folder.import([call("get").later(40 * DAY), listing(40, "2", json!([{"name": "later"}]))]);
        verify(0, "same text");
        folder.import([recent("put")]);
        verify(1, "2 writes succeeded");
        folder.plan("");
        verify(1, "The plan has changed");
    }
    used().run(&["report", "verify", "rollout.toml"]).assert_error("not a report");
}

#[test]
fn a_loosened_tier_or_threshold_shows_beside_an_earlier_report() {
    let folder = used();
    written(&folder, "earlier.html", &[]);
    folder.plan(
        "tools.get.tier = 'read_only'\ntools.put.tier = 'read_only'\nthresholds.error_rate = 0.5\n\
         error_rate.exclude_causes = ['caller']",
    );
    let later = written(&folder, "later.md", &["--since", "earlier.html"]);
    assert!(later.contains("| tools.put.tier | minimal | read_only |"), "{later}");
    assert!(later.contains("| error_rate.exclude_causes | – | caller |"), "{later}");
    assert_eq!(later.matches("| thresholds.error_rate | 0.02 | 0.5 |").count(), 2);
    folder.succeed(&["report", "verify", "later.md"]);
}

#[test]
fn a_preview_never_reads_as_a_decision() {
    let text = written(&used(), "report.md", &["--stage", "3"]);
    assert!(text.starts_with("# acme-mcp: Preview of the stage 3 gate"), "{text}");
    used().run(&["report", "-o", "report.pdf"]).assert_error("print it");
}
