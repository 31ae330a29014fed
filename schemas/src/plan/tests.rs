//! Tests of parsing and validating a plan.

use itertools::Itertools;

use super::*;

fn parse(rest: &str) -> Result<Plan, PlanError> {
    Plan::parse(&format!("server = 'acme-mcp'\nstage = 2\n{rest}"))
}

#[test]
fn spellings_that_people_use_read_alike() {
    let plan = parse(
        "timezone = 'europe/berlin'\ntools.a.tier = 'Read-Only'\ntest.users = [7, 'qa']\n\
             telemetry.excused_days = [2026-03-09, '2026-03-09', '2026/3/9']",
    )
    .unwrap();
    assert_eq!(plan.timezone, Tz::Europe__Berlin);
    assert_eq!(plan.tools["a"].tier, Some(Tier::ReadOnly));
    assert_eq!(plan.test.users, ["7", "qa"]);
    assert!(plan.telemetry.excused_days.iter().all_equal());
}

#[test]
fn a_mistake_is_named() {
    for (text, expected) in [
        ("tresholds = 1", "did you mean `thresholds`?"),
        ("[tools.a]\nteir = 'minimal'", "did you mean `tier`?"),
        (
            "\n[[incidents]]\ncheck = 'aproval'\nfrom = 2026-01-01\nto = 2026-01-01\ncause = 'a'\nfix = 'b'",
            "line 5: `aproval` is not a check; did you mean `approval`?",
        ),
        ("[[checks]]\nid = 'growth'\nsql = ''\nlimit = 1", "line 4: `growth` is taken"),
        ("thresholds.error_rate = 2", "write 0.02 for 2%"),
        ("timezone = 'Mars'", "not a time zone"),
        ("tools.a.tier = 'write'", "read_only, minimal, contained, critical"),
        ("telemetry.excused_days = ['03/04/26']", "year first"),
        ("tools.a.aliases = ['b']\ntools.b = {}", "`b` names two tools"),
        ("stage_started = { 1 = 2026-02-01, 2 = 2026-01-01 }", "stage 2 begins before"),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

#[test]
fn an_earlier_day_has_the_stage_then_in_force() {
    let plan = parse("stage_started = { 2 = 2026-06-01, 3 = 2026-09-01 }").unwrap();
    let stage = |day: &str| plan.stage_on(day.parse().unwrap()).number();
    assert_eq!([stage("2026-05-31"), stage("2026-06-01"), stage("2026-10-01")], [1, 2, 2]);
}

#[test]
fn a_bom_line_ends_order_and_comments_change_nothing() {
    let clean = "server = 's'\nstage = 1\ntools.a.description = '''one\ntwo'''\n";
    let saved = format!("\u{feff}# ours\nstage = 1\n{}", clean.replace("stage = 1\n", ""));
    let [clean, saved] = [clean, &saved.replace('\n', "\r\n")].map(|it| Plan::parse(it).unwrap());
    assert_eq!(format!("{clean:?}"), format!("{saved:?}"));
    assert_ne!(clean.hash, parse("").unwrap().hash);
}

#[test]
fn the_manuals_example_is_a_valid_plan() {
    let example = include_str!("../../../docs/plan.md").split("```").nth(1).unwrap();
    let plan = Plan::parse(example.trim_start_matches("toml")).unwrap();
    assert_eq!(format!("{:?}", plan.thresholds), format!("{:?}", Thresholds::default()));
}

/// The parser lists the keys that it knows when it meets one that it does not.
fn assert_same_keys(schema: &serde_json::Value, wrap: &dyn Fn(&str) -> String) {
    if let Some(properties) = schema["properties"].as_object() {
        let error = toml::from_str::<Plan>(&wrap("zzz = 1")).unwrap_err();
        let known: std::collections::BTreeSet<_> =
            error.message().split('`').skip(3).step_by(2).collect();
        assert_eq!(known, properties.keys().map(String::as_str).collect(), "{}", wrap(""));
        for (key, inner) in properties {
            assert!(inner["description"].is_string(), "{key}");
            let (table, open, close) = match (&inner["items"], &inner["additionalProperties"]) {
                (item, _) if item.is_object() => (item, "[{", "}]"),
                (_, entry) if entry.is_object() => (entry, "{ a = {", "} }"),
                _ => (inner, "{", "}"),
            };
            assert_same_keys(table, &|inside| wrap(&format!("{key} = {open}{inside}{close}")));
        }
    }
}

#[test]
fn the_published_schema_has_exactly_the_keys_that_are_read() {
    assert_same_keys(&serde_json::from_str(PLAN_SCHEMA).unwrap(), &str::to_owned);
}
