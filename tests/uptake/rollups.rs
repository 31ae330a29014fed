//! Rollups make figures quicker, and never different.

use std::path::PathBuf;
use std::sync::Arc;

use prost::Message;
use serde_json::{Value, json};
use uptake_simulate::{Emitted, Emitter, LongTails, SERVER, Simulator, Visit, request};
use uptake_store::{Catalog, Project};

use crate::harness::{Folder, pick, rounded, wait_until};
use crate::privacy::every_file;
use crate::spans::*;
use crate::verdicts::{incident, listing};

pub const PLAN: &str = "timezone = 'Asia/Kolkata'\ntest.users = ['user-3']\ntools.put.tier = 'minimal'\n\
                    tools.get = { tier = 'read_only', aliases = ['fetch'] }\n";

/// Enough for rollups. They run from noon to 22:00 UTC, past midnight in the plan's zone.
pub fn busy_day() -> Vec<Emitted> {
    times(4800, |number| {
        let every = |step| number.is_multiple_of(step);
        let mut span = match number % 12 {
            0 => initialize("zed"),
            1..4 => call("put").with("uptake.dry_run", every(7)).with("uptake.request.id", number),
            4 => call("fetch").with("uptake.client.ui", every(5)),
            5 if every(25) => call("gett").with("rpc.response.status_code", -32602),
            _ => call("get").with("uptake.result_bytes", number % 900),
        };
        if !every(17) {
            span = span.with("user.id", format!("user-{}", number % 211));
            span = span.with("tenant.id", format!("a-tenant-with-a-long-name-{}", number % 13));
            span = span.with("mcp.session.id", number / 9);
            span = span.with("mcp.client.name", if every(3) { "claude-ai" } else { "zed" });
        }
        if every(31) {
            span = span.failed(if every(2) { "no such invoice" } else { "timed out" });
        }
        if every(11) {
            span.span.trace_state = "ot=th:c".into();
        }
        span.lasting(1 + (number * number % 977) as u64).later(number as u64 / 8 * MINUTE)
    })
}

fn folder() -> Folder {
    let folder = Folder::new();
    folder.plan(&(PLAN.to_owned() + &incident("attribution", "2026-03-02")));
    let tools =
        json!([{"name": "get", "_meta": {"ui": {"resourceUri": "ui://a"}}}, {"name": "idle"}]);
    let next_day = call("get").with("user.id", "user-1").later(DAY);
    folder.import(busy_day().into_iter().chain([listing(0, "1.0.0", tools), next_day]));
    folder
}

/// Two days of whole sessions, some of which go on past midnight, with duplicates, rounds that ask for
/// input, dependencies, loops and a release. The second day's calls are added to the first day's rollups.
pub fn varied_folder() -> Folder {
    let folder = Folder::new();
    folder.write(
        "rollout.toml",
        format!(
            "server = '{SERVER}'\nstage = 2\ntimezone = 'Asia/Kolkata'\ntest.users = ['user-3']\n\
             causes.HTTPError = 'server'\nsegments.plan.attribute = 'account.plan'\n\
             tools.demo_send_reminder.tier = 'minimal'\n\
             tools.demo_get_invoice = {{ tier = 'read_only', aliases = ['demo_get_invoices'] }}"
        ),
    );
    let mut simulator = Simulator::new(5);
    let visit = |number: u64| Visit {
        emitter: [Emitter::Tapped, Emitter::Interactive]
            .get(number as usize % 20)
            .copied()
            .unwrap_or(Emitter::Sdk),
        pause: if number.is_multiple_of(50) { 90 * MINUTE } else { MINUTE },
        outage: 0.1,
        is_audited: !number.is_multiple_of(9),
        is_anonymous: number.is_multiple_of(13),
        is_looping: number.is_multiple_of(70),
        version: if number < 700 { "2.0.0" } else { "2.1.0" },
        ..Visit::new(nanos(NOON) + number * MINUTE * 2 / 3, (number * number % 301) as u32, 6)
    };
    let is_first = |it: &Emitted| it.span.start_time_unix_nano < nanos(NOON) + DAY / 2;
    let (first_day, second_day): (Vec<_>, Vec<_>) =
        (0..1250).flat_map(|number| simulator.visit(&visit(number))).partition(is_first);
    folder.import(first_day);
    folder.import(second_day);
    folder
}

impl Folder {
    pub fn stored_project(&self) -> Project {
        Project::on_disk(&self.path().join("uptake-data"), &Default::default()).unwrap()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        tokio::runtime::Runtime::new().unwrap().block_on(self.stored_project().catalog()).unwrap()
    }

    /// How many files of calls each batch of rollups has, in order of time.
    fn batches(&self) -> Vec<usize> {
        let mut files = self.catalog().files.clone();
        files.sort_by_key(|file| file.time);
        let sources = files.iter().filter_map(|file| file.summary.rollups.as_ref());
        sources.filter(|it| it.kind == "totals").map(|it| it.of.len()).collect()
    }

    /// The stored files of rollups whose kind passes the test.
    pub fn rollups(&self, is_wanted: fn(&str) -> bool) -> Vec<PathBuf> {
        let catalog = self.catalog();
        let wanted = catalog
            .files
            .iter()
            .filter(|it| it.summary.rollups.as_ref().is_some_and(|it| is_wanted(&it.kind)));
        let ids = Vec::from_iter(wanted.map(|file| file.id.to_string()));
        self.files()
            .into_iter()
            .filter(|path| ids.iter().any(|id| path.to_str().unwrap().contains(id)))
            .collect()
    }

    /// A copy with no rollups yet.
    pub fn before_any_rollups(&self) -> Self {
        let copy = Folder::new();
        self.succeed(&["backup", copy.path().join("uptake-data").to_str().unwrap()]);
        std::fs::copy(self.path().join("rollout.toml"), copy.path().join("rollout.toml")).unwrap();
        copy.rollups(|_| true).iter().for_each(|file| std::fs::remove_file(file).unwrap());
        copy.succeed(&["verify", "--repair"]);
        copy
    }

    /// A copy whose every figure comes from single calls.
    fn without_rollups(&self) -> Self {
        let copy = self.before_any_rollups();
        // `serve` would make them again, unless it cannot store them.
        let place = copy.path().join("uptake-data/projects/default/tables/tallies");
        std::fs::remove_dir_all(&place).and_then(|()| std::fs::write(&place, "")).unwrap();
        assert_eq!(copy.batches(), [0; 0]);
        copy
    }
}

/// Fails unless these pages and commands answer the same with and without rollups.
pub fn assert_same_without_rollups(folder: &Folder, pages: &[(&str, &str)], commands: &[&str]) {
    let answers = |folder: &Folder| {
        let server = folder.serve();
        let page = |(page, query): &(&str, &str)| {
            server.view(page, query).to_string().replace(&server.web, "")
        };
        let command = |line: &&str| {
            let arguments = Vec::from_iter(line.split(' ').chain(["--format", "json"]));
            let mut answer = folder.run(&arguments).json();
            // A report says when it was made.
            answer.as_object_mut().unwrap().remove("stamp");
            answer.to_string()
        };
        let texts = pages.iter().map(page).chain(commands.iter().map(command));
        Vec::from_iter(texts.map(|text| rounded(text.parse().unwrap())))
    };
    let questions =
        pages.iter().map(|it| format!("{it:?}")).chain(commands.iter().map(|it| it.to_string()));
    for (question, (with, without)) in
        questions.zip(answers(folder).into_iter().zip(answers(&folder.without_rollups())))
    {
        assert_eq!(with, without, "{question}");
    }
}

#[test]
fn sampled_figures_are_the_same_without_them() {
    let folder = folder();
    assert_eq!(folder.batches(), [2]);
    let pages = [
        ("overview", "from=2026-03-01&to=2026-03-05"),
        ("overview", "from=2026-03-03&to=2026-03-04&exclude_test=true&client=Claude"),
        ("clients", "days=all&tool=get"),
        ("errors", "from=2026-03-02T15:07:00Z&is=write"),
        ("adoption", "days=all&tenant=a-tenant-with-a-long-name-2"),
        ("quality", "days=all"),
    ];
    let commands =
        ["metrics --by day,tool --to 2026-03-04", "metrics --by tenant --to 2026-03-02T20:00:00Z"];
    assert_same_without_rollups(&folder, &pages, &commands);
}

#[test]
fn every_page_and_gate_is_the_same_without_them() {
    let folder = varied_folder();
    assert_eq!(
        (folder.batches(), folder.rollups(|kind| kind == "session_sizes").len()),
        (vec![2], 2)
    );
    let pages = [
        ("adoption", "from=2026-03-03&to=2026-03-12"),
        ("adoption", "days=all&tool=demo_get_invoice"),
        ("tools", "days=all&client=Claude"),
        ("tool", "days=all&tool=demo_get_invoice"),
        ("tenant", "days=all&tenant=tenant-2"),
        ("overview", "from=2026-03-02T13:20:00Z&to=2026-03-05&tenant=tenant-1"),
        ("quality", "days=all&tenant=tenant-1"),
        ("clients", "from=2026-03-02T13:20:00Z&to=2026-03-03T00:30:00Z"),
        ("writes", "days=all"),
        ("writes", "from=2026-03-02T13:20:00Z&client=Claude&tool=demo_send_reminder"),
        ("sessions", "days=all&exclude_test=true"),
        ("sessions", "to=2026-03-02T20:00:00Z&tenant=tenant-1"),
        ("errors", "from=2026-03-02T13:20:00Z&to=2026-03-04&by=hour"),
        ("releases", "days=all"),
        ("calls", "days=all&is=failed&cause=server"),
        ("calls", "days=all&top=10_users&segment=plan&label=team&first_from=2026-03-02T13:00:00Z"),
    ];
    let commands =
        ["report --as-of 2026-03-05", "metrics --by client_version,status --to 2026-03-05"];
    assert_same_without_rollups(&folder, &pages, &commands);
}

#[test]
fn busy_days_are_sorted_and_merged_with_no_call_changed() {
    // The first day's file has two row groups, and the second's has one.
    const CALLS: usize = 52_000;
    let folder = Folder::new();
    folder.write("rollout.toml", LongTails::plan());
    let mut traffic = LongTails::new(nanos(NOON) - DAY / 2, DAY / 35_000);
    folder.write("spans.pb", traffic.request(CALLS));
    folder.succeed(&["import", "spans.pb"]);
    let sorted = folder.catalog().files.iter().filter(|file| file.summary.is_sorted).count();
    assert_eq!((sorted, folder.batches()), (2, vec![2]));

    let as_sent = "SELECT count(*), count(error_type) FROM calls JOIN spans USING (trace_id, span_id, time)
        WHERE tool = spans.attributes['gen_ai.tool.name'] AND user_id = spans.attributes['user.id']
          AND session_id = spans.attributes['mcp.session.id'] AND round(duration_ms * 1e6) = duration_ns
          AND calls.attributes['account.plan'] = spans.attributes['account.plan']";
    assert_eq!(folder.sql(as_sent), json!([[CALLS, traffic.errors]]));
    let pages = [
        ("overview", "from=2026-03-01&to=2026-03-05"),
        ("overview", "from=2026-03-01&to=2026-03-05&tenant=tenant-7"),
        ("adoption", "days=all&tool=demo_tool_1"),
        ("errors", "days=all&by=hour"),
    ];
    assert_same_without_rollups(&folder, &pages, &["metrics --by day,tool --to 2026-03-05"]);
}

#[test]
fn lists_that_read_a_part_of_the_range_agree_with_sql_over_all_of_it() {
    let folder = varied_folder();
    let server = folder.serve();
    let assert_lists = |page, table: &str, fields: &[&str], sql: &str| {
        let expected = folder.sql(sql);
        let expected = expected.as_array().unwrap();
        let found =
            &server.view(page, &format!("days=all&table={table}&offset=3"))["tables"][table];
        assert!(expected.len() > 10 && found["total_rows"] == expected.len(), "{table}");
        assert_eq!(
            pick(&found["rows"], fields),
            json!(expected[3..expected.len().min(1003)]),
            "{table}"
        );
    };
    assert_lists(
        "calls",
        "calls",
        &["trace_id"],
        "SELECT trace_id FROM calls ORDER BY time DESC, span_id",
    );
    let sessions = "SELECT session_id, count(*) FROM calls GROUP BY 1 ORDER BY min(time) DESC, 1";
    assert_lists("sessions", "sessions", &["session", "calls"], sessions);
    let looping = "SELECT session_id, repeats FROM (
        SELECT session_id, min(started) AS started, CAST(sum(repeats) AS BIGINT) AS repeats, max(day) FILTER (WHERE repeats > 0) AS last_day
        FROM (SELECT session_id, local_day(time) AS day, min(time) AS started,
                     count(arguments_hash) - count(DISTINCT plan_tool || arguments_hash) AS repeats
              FROM calls GROUP BY 1, 2)
        GROUP BY 1) WHERE repeats > 0 ORDER BY 2 DESC, last_day DESC, started DESC, 1";
    assert_lists("sessions", "looping", &["session", "repeats"], looping);
    let hours = "SELECT user_id, max(writes) FROM (
        SELECT user_id, count(*) OVER (PARTITION BY user_id ORDER BY CAST(time AS BIGINT)
                                       RANGE BETWEEN CURRENT ROW AND 3599999999999 FOLLOWING) AS writes
        FROM calls WHERE tier NOT IN ('read_only', 'unclassified') AND NOT dry_run AND user_id IS NOT NULL)
        GROUP BY 1 ORDER BY 2 DESC, 1";
    assert_lists("writes", "callers", &["caller", "writes"], hours);
    let users = "SELECT user_id, count(*), count(DISTINCT session_id) FROM calls GROUP BY 1 ORDER BY 2 DESC, 1 NULLS FIRST";
    assert_lists("adoption", "users", &["user", "calls", "sessions"], users);
}

#[test]
fn a_user_of_several_tenants_counts_once_for_each() {
    let folder = folder();
    let tenants = &folder.serve().view("adoption", "days=all")["tables"]["tenants"]["rows"];
    let sql = "SELECT tenant_id, count(DISTINCT user_id) FROM calls GROUP BY 1
               ORDER BY round(sum(weight)) DESC, 1 NULLS FIRST";
    assert_eq!(pick(tenants, &["tenant", "users"]), folder.sql(sql));
}

#[test]
fn a_table_can_be_sorted_by_what_its_filter_fixes() {
    let folder = folder();
    let server = folder.serve();
    let rows = folder.metrics(&["--by", "client"])["rows"].clone();
    let claude = rows.as_array().unwrap().iter().find(|it| it["client"] == "Claude").unwrap();
    let page = server.view("clients", "days=all&client=Claude");
    let audiences = page["tables"]["funnel"]["rows"].as_array().unwrap();
    let calls = audiences.iter().map(|it| it["calls"].as_u64().unwrap()).sum::<u64>();
    assert_eq!(calls, claude["calls"]);
    let all_fixed = "days=all&client=Claude&audience=assistant&tool=put&tier=minimal";
    for page in ["clients", "tools", "errors", "writes", "sessions", "quality"] {
        assert!(server.view(page, all_fixed)["tables"].is_object(), "{page}");
    }
}

#[test]
fn a_page_agrees_with_the_command() {
    let folder = folder();
    let server = folder.serve();
    let overview = server.view("overview", "days=all");
    let figures = ["calls", "users", "tenants", "error_rate", "write_share", "p95_ms"];
    assert_eq!(
        rounded(pick(&overview["figures"], &figures)),
        rounded(pick(&folder.metrics(&[])["totals"], &figures))
    );
    let figures = ["client", "audience", "calls", "users", "error_rate", "write_share", "p95_ms"];
    let products = &server.view("clients", "days=all")["tables"]["clients"]["rows"];
    assert_eq!(
        rounded(pick(products, &figures)),
        rounded(pick(&folder.metrics(&["--by", "client,audience"])["rows"], &figures))
    );
}

#[test]
fn without_distinct_counts_those_are_null_and_the_rest_is_the_same() {
    let folder = folder();
    let [all, quick] =
        [&["--by", "tool"][..], &["--by", "tool", "--no-distinct"]].map(|it| folder.metrics(it));
    let (rest, distinct) =
        (["tool", "calls", "error_rate", "p99_ms"], ["users", "tenants", "sessions"]);
    assert_eq!(rounded(pick(&quick["rows"], &rest)), rounded(pick(&all["rows"], &rest)));
    let idle = |it: &Value| pick(it["rows"].as_array().unwrap().last().unwrap(), &distinct);
    assert_eq!([idle(&all), idle(&quick)], [json!([0, 0, 0]), json!([null, null, null])]);
    assert_eq!(
        (pick(&quick["totals"], &distinct), &quick["active"]),
        (json!([null, null, null]), &json!([]))
    );
}

#[test]
fn a_page_of_one_caller_agrees_with_the_breakdown_of_all() {
    let folder = folder();
    folder.import([call("put").with("user.id", "loner").later(DAY)]);
    let server = folder.serve();
    let figures = ["calls", "error_rate", "users", "p95_ms"];
    // The user has calls in two files, and the tenant in one of them.
    for (key, id) in [("user", "user-1"), ("tenant", "a-tenant-with-a-long-name-2")] {
        let rows = folder.metrics(&["--by", key])["rows"].clone();
        let row = rows.as_array().unwrap().iter().find(|it| it[key] == id).unwrap();
        let page = server.view("overview", &format!("days=all&{key}={id}"));
        assert_eq!(rounded(pick(&page["figures"], &figures)), rounded(pick(row, &figures)));
    }
    let calls = |query| server.view("overview", &format!("days=all&{query}"))["figures"].clone();
    assert_eq!(calls("tenant=nobody")["calls"], 0);
    // Its only call is of a tool that is not the top one of all.
    assert_eq!(calls("user=loner&top=tool")["calls"], 1);
    assert_eq!(calls("top=tool&user=loner")["calls"], 0);
}

#[test]
fn they_are_read_only_where_they_are_right() {
    let folder = folder();
    let (file, whole_days) =
        (&folder.rollups(|kind| kind == "totals")[0], ["metrics", "--from", "2026-03-03"]);
    std::fs::write(file, "damaged").unwrap();
    folder.run(&whole_days).assert_error(file.file_name().unwrap().to_str().unwrap());
    for other in [PLAN.replace("Asia/Kolkata", "UTC"), PLAN.replace("user-3", "user-4")] {
        folder.plan(&other);
        folder.succeed(&whole_days);
    }

    folder.plan(PLAN);
    folder.succeed(&["verify", "--repair"]);
    folder.succeed(&whole_days);
    let _server = folder.serve();
    wait_until("serve makes them again", || folder.rollups(|kind| kind == "totals").len() == 1);
}

#[test]
fn they_follow_a_late_span_and_an_erasure() {
    let folder = Folder::new();
    let first = call("rare").with("user.id", "to-be-erased");
    let second = call("get").with("user.id", "to-be-erased");
    folder.import(busy_day().into_iter().chain([first.clone(), second]));
    let rare = || {
        let rows = folder.metrics(&["--by", "tool"])["rows"].clone();
        let row = rows.as_array().unwrap().iter().find(|it| it["tool"] == "rare").unwrap();
        pick(row, &["calls", "errors", "users"])
    };
    assert_eq!(rare(), json!([1, 0, 1]));
    folder.import([first.failed("late")]);
    assert_eq!((rare(), folder.batches()), (json!([1, 1, 1]), vec![1]));
    folder.succeed(&["erase", "--user", "to-be-erased"]);
    assert!(!every_file(&folder).contains("to-be-erased"));
    assert_eq!(rare(), json!([1, 1, 0]));
    folder.succeed(&["rebuild"]);
    assert_eq!((rare(), folder.batches()), (json!([1, 1, 0]), vec![1]));
}

#[test]
fn quiet_days_share_a_batch_that_late_calls_leave_alone() {
    let of_day = |day: usize| call("get").with("user.id", day % 7).later(day as u64 * DAY);
    let folder = Folder::with(times(40, of_day));
    assert_eq!(folder.batches(), [32, 8]);
    let built = folder.rollups(|_| true);
    folder.import([of_day(3), call("put").with("user.id", "new").later(3 * DAY)]);
    assert_eq!(folder.rollups(|_| true), built);
    assert_eq!(pick(&folder.metrics(&[])["totals"], &["calls", "users"]), json!([42, 8]));
}

#[test]
fn a_batch_that_needs_too_much_memory_is_reported_and_holds_no_other_back() {
    let folder = Folder::new();
    folder.write("uptake.toml", "queries.max_memory_mib = 3");
    // The later day comes first, and the two are too far apart to merge.
    let (small, large) = (4200, 40_000);
    let spans =
        times(small + large, |number| call("get").later(u64::from(number >= small) * 60 * DAY));
    folder.write("spans.pb", request(spans).encode_to_vec());
    let said = folder.succeed(&["import", "spans.pb", "--config", "uptake.toml"]).stderr;
    assert!(
        said.contains("more memory than queries.max_memory_mib") && said.contains("2026-05-01"),
        "{said}"
    );
    assert_eq!(folder.batches(), [1]);
    assert_eq!(folder.sql("SELECT count(*) FROM calls"), json!([[small + large]]));
}
