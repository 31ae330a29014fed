//! `uptake init`, `tools check`, `baseline` and `plan`.

use chrono::{Days, Utc};
use serde_json::{Value, json};
use strum::VariantArray;
use uptake_schemas::{Safeguard, Tier};

use crate::harness::{Folder, pick};
use crate::spans::*;
use crate::verdicts::*;

fn tools() -> Value {
    json!([
        {"name": "acme_get_invoice", "description": "One \"invoice\".\nBy id.", "inputSchema": {}, "annotations": {"readOnlyHint": true}},
        {"name": "acme.delete", "inputSchema": {}},
        {"name": "acme_get_and_pay", "inputSchema": {}, "annotations": {"readOnlyHint": false}},
    ])
}

fn plan_of(folder: &Folder) -> String {
    std::fs::read_to_string(folder.path().join("rollout.toml")).unwrap()
}

fn tiers(plan: &str) -> Value {
    let plan = uptake_schemas::Plan::parse(plan).unwrap();
    assert!(plan.tools.values().all(|tool| tool.unconfirmed));
    plan.tools.iter().map(|(name, tool)| (name.clone(), json!(tool.tier))).collect()
}

#[test]
fn a_draft_proposes_tiers_and_never_overwrites_a_plan() {
    let folder = Folder::with([listing(0, "1", tools())]);
    let from_telemetry = folder.succeed(&["init", "-o", "-"]).stdout;
    let expected = json!({"acme.delete": "critical", "acme_get_and_pay": "contained", "acme_get_invoice": "read_only"});
    assert_eq!(tiers(&from_telemetry), expected);

    let result = json!({"tools": tools()});
    for saved in
        [format!("\u{feff}{}", tools()), result.to_string(), json!({"result": result}).to_string()]
    {
        folder.write("tools.json", saved);
        let flags = ["init", "--server", "acme-mcp", "--listing", "tools.json", "-o", "-"];
        assert_eq!(folder.succeed(&flags).stdout, from_telemetry);
    }
    folder.succeed(&["init"]);
    folder.succeed(&["tools", "check"]);
    folder.run(&["init"]).assert_error("cannot create rollout.toml");
    assert_eq!(plan_of(&folder), from_telemetry);
}

#[test]
fn with_no_listing_a_draft_has_the_tools_that_succeeded() {
    let folder = Folder::with([call("acme_list_users"), call("guess").failed("unknown tool")]);
    folder.succeed(&["init"]);
    assert_eq!(tiers(&plan_of(&folder)), json!({"acme_list_users": "read_only"}));
    folder.run(&["tools", "check"]).assert_error("no listing");
}

#[test]
fn a_draft_starts_the_stage_with_the_first_span_so_that_earlier_days_are_no_gaps() {
    let folder = Folder::with(traffic(14..28, 30, 0));
    assert_check(&folder, "telemetry", "inconclusive", "gaps");
    folder.succeed(&["init"]);
    assert_check(&folder, "telemetry", "pass", "0 gaps");
    let words = Tier::VARIANTS.iter().map(Tier::to_string);
    for word in words.chain(Safeguard::VARIANTS.iter().map(Safeguard::to_string)) {
        assert!(plan_of(&folder).contains(&format!("#   {word}  ")), "{word} is not defined");
    }
}

#[test]
fn any_change_of_a_tool_is_drift() {
    let folder = Folder::with([listing(0, "1", tools())]);
    folder.succeed(&["init"]);
    let drift = |tools: Value| {
        folder.write("tools.json", tools.to_string());
        let outcome = folder.run(&["tools", "check", "--listing", "tools.json"]);
        (outcome.code, outcome.stdout)
    };
    for (key, value, words) in [
        ("description", json!("One invoice."), "acme_get_invoice has a new description"),
        ("inputSchema", json!({"required": ["id"]}), "acme_get_invoice has a new schema"),
        ("annotations", json!({"readOnlyHint": false}), "disagrees with its tier"),
        ("name", json!("acme_get_bill"), "acme_get_bill is listed, and not in the plan"),
    ] {
        let mut changed = tools();
        changed[0][key] = value;
        let (code, said) = drift(changed);
        assert!(code == 1 && said.contains(words), "{said}");
    }
    let (plan, header) = (plan_of(&folder), "[tools.acme_get_invoice]");
    for (days, code) in [(88, 1), (90, 0)] {
        let day = Utc::now().date_naive() - Days::new(days);
        folder
            .write("rollout.toml", plan.replace(header, &format!("{header}\ndeprecated = {day}")));
        assert_eq!(drift(json!([tools()[1], tools()[2]])).0, code);
    }
}

#[test]
fn a_baseline_is_a_diff_that_changes_the_threshold_alone() {
    let folder = Folder::with([traffic(0..28, 20, 1), traffic(28..30, 100, 100)].concat());
    // SciPy: beta.ppf(0.95, 29, 532) = 0.0679, and 1.5 times that rounds up to 0.102.
    for (lines, added) in [
        ("", "+[thresholds]\n+error_rate = 0.102\n"),
        ("[thresholds]\nerror_rate = 0.02 # ours\n", "+error_rate = 0.102 # ours\n"),
        ("[thresholds] # ours\nwindow_days = 14\n", " # ours\n+error_rate = 0.102\n"),
        ("thresholds.window_days = 14\n", "+thresholds.error_rate = 0.102\n"),
        ("thresholds = { window_days = 14 }\n", "{ error_rate = 0.102, window_days = 14 }"),
    ] {
        folder.plan(lines);
        let before = plan_of(&folder);
        let outcome = folder.succeed(&["baseline"]);
        assert!(
            outcome.stdout.contains(added) && outcome.stderr.contains("28 of 560"),
            "{outcome:?}"
        );
        assert_eq!(plan_of(&folder), before);
    }
    let thin = Folder::with(traffic(0..28, 1, 0));
    thin.plan("");
    thin.run(&["baseline"]).assert_error("needs 149");
}

#[test]
fn a_plan_saved_with_a_bom_and_crlf_gives_the_same_gate() {
    let folder = Folder::with(traffic(27..28, 200, 0));
    folder.plan(&format!("tools.get.tier = 'read_only'{}", statement("auth", AS_OF)));
    let read = || (folder.succeed(&["plan", "check"]).stdout, gates(&folder, &[]));
    let clean = read();
    folder.write("rollout.toml", format!("\u{feff}{}", plan_of(&folder).replace('\n', "\r\n")));
    assert_eq!(read(), clean);
    assert_eq!(
        pick(&folder.succeed(&["plan", "schema"]).json(), &["required"]),
        json!([["server", "stage"]])
    );
}
