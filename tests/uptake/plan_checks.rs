//! The checks that hold the server against its plan: `curation`, `safety_coverage`, `evidence`,
//! `write_controls`, `surface` and `apps`.

use itertools::Itertools;
use serde_json::json;

use crate::harness::Folder;
use crate::spans::*;
use crate::verdicts::*;

const VALID: &str = "2027-01-01";

fn reads(count: usize) -> String {
    (0..count).map(|it| format!("tools.acme_get_{it}.tier = 'read_only'\n")).join("")
}

fn in_use() -> Folder {
    Folder::with([recent("acme_get_0")])
}

#[test]
fn curation_takes_5_to_15_tools_or_a_stated_reason() {
    let folder = in_use();
    assert_check(&folder, "curation", "inconclusive", "uptake init");
    for (count, verdict) in [(4, "fail"), (5, "pass"), (15, "pass"), (16, "fail")] {
        folder.plan(&reads(count));
        assert_check(&folder, "curation", verdict, &format!("{count} tools"));
    }
    let wider = reads(16) + "thresholds.max_tools = 20\n";
    folder.plan(&wider);
    assert_check(&folder, "curation", "inconclusive", "no statement");
    folder.plan(&(wider + &statement("curation", VALID)));
    assert_eq!(assert_check(&folder, "curation", "pass", "It is so")["basis"], "stated");
}

#[test]
fn a_name_is_snake_case_with_the_prefix_and_then_a_verb() {
    let folder = in_use();
    for name in ["acme_getInvoice", "acme-get-invoice", "get_invoice", "acme_invoice", "other_get"]
    {
        folder.plan(&format!("{}tools.{name} = {{}}", reads(5)));
        assert_check(&folder, "curation", "fail", &format!("then a verb: {name}."));
    }
    folder.plan(&format!("{}tools.acme_dun_payer = {{}}\ncuration.verbs = ['dun']", reads(5)));
    assert_check(&folder, "curation", "pass", "6 tools");
}

fn stock_server() -> Folder {
    let names = ["getIssue", "listIssues", "search", "createIssue", "whoami"];
    let tools = names.iter().map(|name| json!({"name": name})).collect();
    Folder::with([listing(1, "1.0.0", tools), recent("search")])
}

#[test]
fn curation_judges_the_names_that_the_server_lists() {
    let folder = stock_server();
    let aliases = ["getIssue", "listIssues", "search", "createIssue", "whoami"].iter().enumerate();
    let invented =
        aliases.map(|(number, name)| format!("tools.acme_get_{number}.aliases = ['{name}']\n"));
    folder.plan(&String::from_iter(invented));
    assert_check(&folder, "curation", "fail", "getIssue");
    folder.plan(&statement("curation", VALID));
    let check = assert_check(&folder, "curation", "pass", "keeps its own naming");
    assert_eq!(check["basis"], "stated");

    let unlisted = in_use();
    unlisted.plan(&reads(5));
    assert_eq!(
        assert_check(&unlisted, "curation", "pass", "come only from the plan")["basis"],
        "stated"
    );
}

#[test]
fn a_waiver_shows_while_it_holds_and_never_covers_safety() {
    let folder = stock_server();
    let waiver = |check, expires| {
        format!(
            "[[waivers]]\ncheck = '{check}'\nauthor = 'Platform team'\ndate = 2026-01-01\n\
             expires = {expires}\nreason = 'The names are published.'"
        )
    };
    folder.plan(&waiver("curation", AS_OF));
    let check =
        assert_check(&folder, "curation", "pass", "Without the waiver, the verdict would be fail");
    assert_eq!(check["basis"], "waived");
    let report = folder.succeed(&["report", "--as-of", AS_OF]).stdout;
    assert!(report.contains("Waived by Platform team on 2026-01-01: The names are published."));
    folder.plan(&waiver("curation", "2026-03-29"));
    assert_check(&folder, "curation", "fail", "getIssue");

    for check in ["error_rate", "telemetry", "read_only", "approval", "safety_coverage", "growth"] {
        folder.plan(&waiver(check, AS_OF));
        folder.run(&["gates"]).assert_error("cannot be waived");
    }
}

#[test]
fn safety_coverage_wants_a_tier_and_a_safeguard_for_each_write() {
    let folder = in_use();
    let irreversible = "tier = 'critical', irreversible = true, safeguards = ['dry_run']";
    for (tool, verdict, words) in [
        (
            "tier = 'minimal', safeguards = ['idempotency']",
            "pass",
            "for every write tool (1 write tool)",
        ),
        ("tier = 'minimal'", "fail", "no safeguard: put"),
        (irreversible, "fail", "irreversible"),
        (&format!("{irreversible}, off_by_default = true"), "pass", "in the plan (2 tools)"),
        ("tier = 'read_only', unconfirmed = true", "inconclusive", "no confirmed tier: put"),
        ("", "inconclusive", "no confirmed tier: put"),
    ] {
        folder.plan(&format!("{}tools.put = {{ {tool} }}", reads(1)));
        assert_check(&folder, "safety_coverage", verdict, words);
    }
}

#[test]
fn a_tool_that_is_listed_or_ran_must_be_in_the_plan_and_an_attempt_need_not() {
    let folder = in_use();
    folder.plan(&reads(1));
    let hinted = json!([{"name": "acme_get_0", "annotations": {"readOnlyHint": false}}]);
    folder.import([
        recent("guess").with("rpc.response.status_code", -32602),
        listing(1, "1.0.0", hinted),
    ]);
    assert_check(&folder, "safety_coverage", "pass", "readOnlyHint of these tools disagrees");
    folder.import([recent("ran"), listing(2, "2", json!([{"name": "listed"}]))]);
    assert_check(&folder, "safety_coverage", "fail", "not in the plan: listed, ran.");
}

#[test]
fn a_claim_needs_a_source_that_may_be_cited() {
    let folder = in_use();
    folder.plan("");
    assert_check(&folder, "evidence", "not_applicable", "cites no external sources");
    for (source, verdict, words) in [
        ("https://papers.example/1", "pass", "1 claim"),
        (" ", "fail", "no source"),
        ("https://Hype.example/1", "fail", "do-not-cite"),
    ] {
        let claim = format!("claims = [{{ text = 'Agents double.', source = '{source}' }}]");
        folder.plan(&format!("evidence.do_not_cite = ['hype.example']\n{claim}"));
        assert_check(&folder, "evidence", verdict, words);
        let report = folder.succeed(&["report", "--as-of", AS_OF]).stdout;
        assert_eq!(report.contains("Agents double."), verdict == "pass");
    }
}

#[test]
fn write_controls_follow_the_tier() {
    let folder = in_use();
    let scoped = "safeguards = ['scoped_credentials']";
    for (tool, verdict, words) in [
        ("tier = 'read_only'", "inconclusive", "no write tool"),
        (&format!("tier = 'minimal', {scoped}"), "pass", "1 write tool"),
        (&format!("tier = 'contained', {scoped}"), "fail", "neither approval nor a policy gate"),
        (&format!("tier = 'critical', {scoped}"), "fail", "on by default"),
        (&format!("tier = 'critical', off_by_default = true, {scoped}"), "pass", ""),
        ("tier = 'contained', safeguards = ['policy_gate']", "inconclusive", "scoped for put"),
    ] {
        folder.plan(&format!("tools.put = {{ {tool} }}"));
        assert_check(&folder, "write_controls", verdict, words);
    }
}

#[test]
fn a_changed_description_needs_a_new_version() {
    let (folder, described) = (in_use(), |text| json!([{"name": "get", "description": text}]));
    folder.plan(&statement("surface", VALID));
    assert_check(&folder, "surface", "inconclusive", "No tool listing");
    let rolling = [(1, "1.0.0", "a"), (2, "2", "b"), (3, "1.0.0", "a"), (4, "2", "b")];
    folder.import(rolling.map(|(day, version, text)| listing(day, version, described(text))));
    assert_check(&folder, "surface", "pass", "1 change,");
    folder.plan(&statement("surface", "2026-03-29"));
    assert_check(&folder, "surface", "inconclusive", "expired on 2026-03-29");
    folder.import([listing(5, "2", described("c"))]);
    assert_check(&folder, "surface", "fail", "on 2026-03-07 within version 2");
}

#[test]
fn a_tool_may_go_90_days_after_its_notice() {
    let folder = in_use();
    folder.import([
        listing(1, "1.0.0", json!([{"name": "old"}])),
        listing(9, "2", json!([{"name": "new"}])),
    ]);
    for (tools, verdict) in [
        ("", "fail"),
        ("tools.old.deprecated = 2025-12-12", "fail"),
        ("tools.old.deprecated = 2025-12-11", "pass"),
        ("tools.new.aliases = ['old']", "pass"),
    ] {
        folder.plan(&format!("{tools}{}", statement("surface", VALID)));
        assert_check(&folder, "surface", verdict, "notice");
    }
    folder.import([recent("old").with("rpc.response.status_code", -32602)]);
    assert_check(&folder, "surface", "fail", "no longer work: old");
}

#[test]
fn a_change_counts_though_its_listing_was_seen_before_the_window() {
    let seen = |(time, version, names): (_, _, &[&str])| {
        listing(0, version, names.iter().map(|name| json!({"name": name})).collect()).at(time)
    };
    let [january, february, march, soon] = [
        "2026-01-10T09:00:00Z",
        "2026-02-10T09:00:00Z",
        "2026-03-20T09:00:00Z",
        "2026-02-10T10:00:00Z",
    ];
    let (one, two) = (&["a"][..], &["a", "b"][..]);
    for (history, verdict, words) in [
        (
            vec![(january, "1.0.0", two), (february, "1.0.0", one), (march, "1.0.0", two)],
            "fail",
            "on 2026-03-20 within",
        ),
        (
            vec![(january, "1.0.0", one), (february, "2", two), (march, "1.0.0", one)],
            "fail",
            "removed on 2026-03-20",
        ),
        (vec![(january, "0.9", two), (february, "1.0.0", one)], "fail", "removed on 2026-02-10"),
        (
            vec![("2025-10-01T09:00:00Z", "0.9", two), ("2025-12-01T09:00:00Z", "1.0.0", one)],
            "pass",
            "",
        ),
        (
            vec![
                (january, "0.9", one),
                (february, "1.0.0", two),
                (soon, "0.9", one),
                (march, "1.0.0", two),
            ],
            "pass",
            "",
        ),
        (vec![(march, "0.9", one)], "inconclusive", "has been seen: 1.0.0"),
    ] {
        let folder = in_use();
        folder.import(history.into_iter().map(seen));
        folder.plan(&statement("surface", VALID));
        assert_check(&folder, "surface", verdict, words);
    }
}

#[test]
fn an_own_check_needs_calls_in_its_window() {
    let folder = Folder::with([recent("get").later(DAY)]);
    folder.plan("checks = [{ id = 'none', sql = 'SELECT count(*) FROM calls', limit = 0 }]");
    assert_check(&folder, "none", "inconclusive", "Calls began today");
    assert_eq!(gates(&folder, &["--check", "evidence"]).1["verdict"], "not_applicable");
}

#[test]
fn apps_take_a_statement_and_an_unused_one_is_flagged() {
    let app = |name| json!({"name": name, "_meta": {"ui": {"resourceUri": "ui://acme/view"}}});
    let folder = Folder::with([listing(1, "1.0.0", json!([app("seen"), app("unseen")]))]);
    folder.import([recent("seen"), recent("unseen").with("uptake.client.ui", false)]);
    folder.plan("");
    assert_check(&folder, "apps", "inconclusive", "no statement");
    folder.plan(&statement("apps", VALID));
    assert_check(&folder, "apps", "pass", "retiring them: unseen.");
}

#[test]
fn a_passing_gate_advances_until_stage_3_and_a_part_of_one_never_does() {
    let write = |number: usize| {
        let ids = ["mcp.client.name", "mcp.session.id", "uptake.token.id", "uptake.request.id"];
        let call = recent("acme_add_note").with("gen_ai.tool.call.arguments", "{}");
        ids.iter().fold(call, |call, id| call.with(id, format!("id-{number}")))
    };
    let folder = Folder::with(times(150, write));
    let names = (0..4).map(|it| format!("acme_get_{it}")).chain(["acme_add_note".into()]);
    folder.import([listing(1, "1.0.0", names.map(|name| json!({"name": name})).collect())]);
    let plan = format!(
        "server = 'acme-mcp'\nstage = 2\nstage_started.2 = 2026-03-29\nhosting.transport = 'stdio'\n{}\
         tools.acme_add_note = {{ tier = 'minimal', safeguards = ['scoped_credentials'] }}{}{}",
        reads(4),
        statement("surface", VALID),
        statement("apps", VALID)
    );
    folder.write("rollout.toml", plan);
    for (flags, code, checks, recommendation) in [
        (&[][..], 0, 10, "advance"),
        (&["--stage", "3"], 0, 12, "maintain"),
        (&["--stage", "1"], 1, 8, "hold"),
        (&["--check", "error_rate"], 0, 1, "hold"),
    ] {
        let (exit, gate) = gates(&folder, flags);
        let got = (exit, gate["checks"].as_array().unwrap().len(), &gate["recommendation"]);
        assert_eq!(got, (code, checks, &json!(recommendation)), "{gate}");
    }
}

#[test]
fn a_custom_check_is_validated_even_if_it_reads_a_correlation_that_is_not_saved_yet() {
    let folder = Folder::new();
    let check = |sql: &str| {
        folder.plan(&format!("[[checks]]\nid = 'matched'\nsql = '{sql}'\nlimit = 1"));
        folder.run(&["plan", "check"])
    };
    let valid = check("SELECT count(class) FROM correlation_acme");
    assert_eq!(valid.code, 0, "{valid:?}");
    check("SELECT count(klass) FROM correlation_acme").assert_error("klass");
    check("SELECT nothing AS correlation_x FROM calls").assert_error("nothing");
}
