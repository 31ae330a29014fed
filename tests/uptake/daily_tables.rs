//! The daily tables of repeats and of writes give the same answers as single calls do.

use chrono::{DateTime, Utc};
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use uptake_query::{
    Condition, Dimension, Extract, Filter, QUERY_STACK_BYTES, Snapshot, build_all_rollups,
};
use uptake_schemas::{Plan, Timestamp};
use uptake_simulate::Emitted;

use crate::harness::{Folder, pick};
use crate::rollups::{PLAN, assert_same_without_rollups, busy_day, varied_folder};
use crate::spans::*;

/// A burst of calls in one session. Most bursts are near a midnight of [`PLAN`], which is at 18:30 UTC.
/// Some users have two clients, some callers have only a token, and each has up to `visits` sessions. With few
/// visits, sessions come back hours or days later.
fn burst(random: &mut impl Rng, visits: u32) -> Vec<Emitted> {
    let minute = match random.random_ratio(2, 3) {
        true => 390 + 1440 * random.random_range(0..3) + random.random_range(0..150) - 90,
        false => random.random_range(0..3 * 1440),
    };
    let (caller, visit) = (random.random_range(0..150), random.random_range(0..visits));
    let client = if caller % 5 == 0 && random.random() { "claude-ai" } else { "zed" };
    let step = |_| {
        let tool = ["put", "store", "drop", "get"][random.random_range(0..4)];
        let mut span = call(tool)
            .with(if caller % 7 == 0 { "uptake.token.id" } else { "user.id" }, format!("c{caller}"))
            .with("tenant.id", caller % 3)
            .with("mcp.client.name", client)
            .with("mcp.session.id", format!("{caller}-{visit}"))
            .with("uptake.arguments_hash", format!("a{}", random.random_range(0..30)))
            .with("uptake.dry_run", random.random_ratio(1, 9));
        if caller % 11 == 0 {
            span.span.trace_state = "ot=th:c".into();
        }
        // Whole minutes, so that hours tie and calls fall on midnight itself.
        span.later((minute + random.random_range(0..40)) * MINUTE)
    };
    (0..12).map(step).collect()
}

fn folder_of_bursts(visits: u32) -> Folder {
    let folder = Folder::new();
    let tools =
        "tools.put = { tier = 'minimal', aliases = ['store'] }\ntools.drop.tier = 'minimal'";
    folder.plan(&format!("timezone = 'Asia/Kolkata'\ntest.users = ['c3']\n{tools}"));
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    folder.import((0..1200).flat_map(|_| burst(&mut random, visits)));
    folder
}

#[test]
fn busiest_hours_and_looping_sessions_are_the_same_without_them() {
    let folder = folder_of_bursts(6);
    for kind in ["write_hours", "write_hours_by_tool", "session_calls"] {
        let files = folder.catalog().files.clone();
        let sources = files.iter().filter_map(|file| file.summary.rollups.as_ref());
        assert!(sources.filter(|it| it.kind == kind).count() >= 3, "{kind}");
    }
    let queries = [
        "days=all",
        "days=all&tool=put",
        "days=all&client=Claude",
        "days=all&caller=c35&exclude_test=true",
        "from=2026-03-03&to=2026-03-04&tenant=1",
        "from=2026-03-02T19:00:00Z&to=2026-03-04T18:00:00Z&tool=drop",
        "days=all&day=2026-03-04",
    ];
    let pages = ["writes", "sessions"].map(|page| queries.map(|query| (page, query)));
    assert_same_without_rollups(&folder, pages.as_flattened(), &[]);
}

/// The local day of 4 March starts in the UTC file of the 3rd. Only that file is merged on the morning of
/// the 4th, so the day's extracts are partial.
#[test]
fn sessions_are_the_same_from_partial_extracts_as_from_whole_ones() {
    for visits in [6, 1_000_000] {
        let whole = folder_of_bursts(visits);
        let (partial, engine) = (whole.before_any_rollups(), Default::default());
        let project = partial.stored_project();
        let plan = std::fs::read_to_string(whole.path().join("rollout.toml")).unwrap();
        let plan = Plan::parse(&plan).unwrap();
        let time = |text: &str| Timestamp::from(text.parse::<DateTime<Utc>>().unwrap());
        let morning = time("2026-03-04T10:00:00Z");
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.enable_all().thread_stack_size(QUERY_STACK_BYTES).build().unwrap();
        let job = async move { build_all_rollups(&engine, &project, Some(&plan), morning).await };
        runtime.block_on(runtime.spawn(job)).unwrap().unwrap();
        let sources_of_extracts = |folder: &Folder| {
            let files = folder.catalog().files.clone();
            let of_the_day =
                files.iter().filter(|it| it.time.first == time("2026-03-03T18:30:00Z"));
            let sources = of_the_day.filter_map(|file| file.summary.rollups.as_ref());
            let extracts = sources.filter(|it| ["repeats", "session_calls"].contains(&&*it.kind));
            Vec::from_iter(extracts.map(|it| it.of.len()))
        };
        assert_eq!([&partial, &whole].map(sources_of_extracts), [[1, 1], [2, 2]]);

        let nodes = [&partial, &whole].map(|folder| folder.node("web"));
        for query in [
            "days=all",
            "from=2026-03-04&to=2026-03-05",
            "from=2026-03-03T23:50:00Z&to=2026-03-04T00:20:00Z",
            "to=2026-03-03T22:00:00Z",
            "days=all&day=2026-03-04&tool=put",
            "days=all&client=Claude&tenant=1",
        ] {
            let [from_partial, from_whole] = nodes.each_ref().map(|node| {
                let page = node.get(&format!("/api/v1/projects/default/pages/sessions?{query}"));
                page.parse::<Value>().unwrap()["tables"].take()
            });
            assert_ne!(from_whole["looping"]["rows"], json!([]), "{query}");
            assert_eq!(from_partial, from_whole, "{query}, with {visits} visits");
        }
    }
}

#[test]
fn only_a_day_with_no_usable_extract_is_scanned() {
    let folder = varied_folder();
    let (engine, project) = (Default::default(), folder.stored_project());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let text = std::fs::read_to_string(folder.path().join("rollout.toml")).unwrap();
    let scanned = |plan: &str, extract, dimension| {
        let plan = Some(Plan::parse(plan).unwrap());
        let snapshot = runtime.block_on(Snapshot::committed(&engine, &project, plan)).unwrap();
        let conditions = vec![Condition::Is(dimension, Some("a".into()))];
        snapshot
            .select(Filter { conditions, ..Filter::default() })
            .unwrap()
            .calls_scanned_for(extract, 7)
    };
    let all = scanned(&text, Extract::WriteHours, Dimension::Status);
    assert!(all > 7500);
    assert_eq!(scanned(&text, Extract::WriteHours, Dimension::Tool), 0);
    assert_eq!(scanned(&text, Extract::WriteHours, Dimension::Session), 7);
    let [new_write, no_alias] =
        [text.replace("'read_only'", "'minimal'"), text.replace("'demo_get_invoices'", "")];
    assert_eq!(
        [Extract::WriteHours, Extract::Repeats].map(|it| scanned(&new_write, it, Dimension::Tool)),
        [all, 0]
    );
    assert_eq!(
        [Extract::WriteHours, Extract::Repeats].map(|it| scanned(&no_alias, it, Dimension::Tool)),
        [0, all]
    );
}

#[test]
fn a_repeat_is_on_one_day_and_a_busiest_hour_may_be_on_two() {
    let folder = Folder::new();
    folder.plan(PLAN);
    // Midnight in the plan's zone is at 18:30.
    let write = |time: &str| {
        let call = call("put").with("mcp.session.id", "night").with("uptake.arguments_hash", "a1");
        call.with("user.id", "owl").at(&format!("2026-03-02T{time}:00Z"))
    };
    let writes = ["12:00", "18:10", "18:20", "18:25", "18:35"].map(write);
    folder.import(busy_day().into_iter().chain(writes));
    assert_eq!(folder.rollups(|kind| ["repeats", "write_hours"].contains(&kind)).len(), 4);
    let server = folder.serve();
    let rows =
        |page, table: &str, query: &str| server.view(page, query)["tables"][table]["rows"].clone();
    let looping =
        |query| pick(&rows("sessions", "looping", query), &["session", "calls", "repeats"]);
    assert_eq!(looping("days=all"), json!([["night", 5, 3]]));
    assert_eq!(looping("from=2026-03-02T18:15:00Z"), json!([["night", 3, 1]]));
    let hours = rows("writes", "callers", "to=2026-03-03&user=owl");
    assert_eq!(pick(&hours, &["from", "writes"]), json!([["2026-03-02T18:10:00Z", 4]]));
    let steps = pick(&rows("session", "timeline", "session=night"), &["repeat"]);
    assert_eq!(steps, json!([[false], [true], [true], [true], [false]]));
}

#[test]
fn a_session_whose_days_are_in_different_files_is_one_row() {
    let folder = Folder::new();
    let get = |time: &str| {
        let call = call("get").with("mcp.session.id", "long").with("uptake.arguments_hash", "a1");
        call.at(&format!("2026-03-{time}:00Z"))
    };
    let times =
        ["02T23:50", "02T23:55", "03T00:05", "03T00:10", "05T09:00", "08T09:00", "08T09:01"];
    folder.import(times.map(get));
    let view = folder.serve().view("sessions", "days=all");
    for table in ["looping", "sessions"] {
        let fields = ["session", "started", "calls", "repeats"];
        let rows = pick(&view["tables"][table]["rows"], &fields);
        assert_eq!(rows, json!([["long", "2026-03-02T23:50:00Z", 7, 3]]), "{table}");
    }
}
