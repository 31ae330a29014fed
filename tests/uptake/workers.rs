//! Large queries on workers give the answers of one machine, whatever happens to a worker.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::correlation::{at, trace};
use crate::harness::{Folder, client, finish, rounded};
use crate::node::Node;
use crate::rollups::{PLAN, busy_day};
use crate::spans::*;
use crate::verdicts::listing;

const QUERIES: [&str; 12] = [
    "SELECT count(*) FROM calls",
    "SELECT plan_tool, tier, client, audience, count(*), count(DISTINCT user_id) FROM calls GROUP BY ALL ORDER BY 1, 2, 3, 4",
    "SELECT local_day(time), local_week(time), sum(duration_ms), max(tool) FROM calls GROUP BY 1, 2 ORDER BY 1",
    "SELECT span_id FROM calls ORDER BY duration_ms DESC, span_id LIMIT 7 OFFSET 2",
    "SELECT count(*) FROM (SELECT tool FROM calls LIMIT 10)",
    "SELECT resource['service.version'], attributes['mcp.client.name'], count(*) FROM spans GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT c.tool, count(*) FROM calls c JOIN spans s USING (trace_id) GROUP BY 1 ORDER BY 1",
    "SELECT count(*) FROM spans s LEFT JOIN calls c USING (span_id) WHERE c.tool IS NULL",
    "SELECT max(n) FROM (SELECT row_number() OVER (PARTITION BY user_id ORDER BY time) AS n FROM calls)",
    "SELECT count(*) FROM calls WHERE user_id NOT IN (SELECT user_id FROM calls WHERE status <> 'ok' AND user_id IS NOT NULL)",
    "SELECT * FROM (SELECT tool, 1 AS n FROM calls WHERE tool = 'gett' UNION ALL SELECT 'all', count(*) FROM (VALUES (1), (2))) ORDER BY 1",
    "SELECT tool, user_id FROM calls WHERE session_id = '7' ORDER BY span_id",
];

/// A day with rollups, a day without, and the log of a gateway that saw every ninth call.
fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("plans.csv", "user,label\nuser-1,gold\nuser-2,gold\nuser-5,free");
    folder
        .plan(&format!("{PLAN}segments.plan.csv = 'plans.csv'\nclients.zed.product = 'An editor'"));
    let mut spans = busy_day();
    spans.extend(busy_day().into_iter().step_by(7).map(|span| span.later(DAY)));
    let lines = spans[..4800].iter().step_by(9).map(|it| {
        let ms = (it.span.start_time_unix_nano - nanos(NOON)) / MILLISECOND;
        format!("{},200,{}\n", at(ms as i64), trace(it))
    });
    folder.write(
        "gateway.csv",
        String::from_iter(["time,status,trace_id\n".into()].into_iter().chain(lines)),
    );
    spans.push(listing(
        0,
        "1.0.0",
        json!([{"name": "gett", "annotations": {"readOnlyHint": false}}]),
    ));
    folder.import(spans);
    folder
}

fn with_workers(folder: &mut Folder) -> [Node; 2] {
    folder.join(&[]);
    let workers = [(); 2].map(|()| folder.node("worker"));
    folder.join(&[&workers[0].url, &workers[1].url]);
    workers
}

/// A command says on stderr if it did without a worker.
fn answers_of_commands(folder: &Folder, workers: &[Node]) -> Vec<Value> {
    let others: [&[&str]; 4] = [
        &["metrics", "--by", "day,tool", "--to", "2026-03-05"],
        &["metrics", "--by", "tenant", "--tool", "get", "--exclude-test", "--to", "2026-03-05"],
        &["gates", "--as-of", "2026-03-04"],
        &["correlate", "gateway.csv"],
    ];
    let queries = QUERIES.map(|query| ["sql", query]);
    let answer = |arguments: &[&str]| {
        let tasks = || Vec::from_iter(workers.iter().map(|it| it.metric("worker_tasks")));
        let before = tasks();
        let outcome = folder.run(&[arguments, &["--format", "json"]].concat());
        assert!(!outcome.stderr.contains("WARN"), "{arguments:?}: {}", outcome.stderr);
        assert!(
            before.iter().zip(tasks()).all(|(before, now)| now > *before),
            "{arguments:?} stayed here"
        );
        rounded(outcome.json())
    };
    queries.iter().map(|it| &it[..]).chain(others).map(answer).collect()
}

#[test]
fn sql_figures_gates_and_correlation_are_the_same_on_workers() {
    let mut folder = folder();
    // These stay in the inbox, so only the command itself has their calls.
    let collector = folder.node("collector");
    crate::cluster::send(
        &collector.url,
        &crate::cluster::encode(times(40, |_| call("late").later(DAY))),
    );
    let alone = answers_of_commands(&folder, &[]);
    assert!(alone[1].to_string().contains("late"));
    let workers = with_workers(&mut folder);
    for (found, expected) in answers_of_commands(&folder, &workers).iter().zip(alone) {
        assert_eq!(*found, expected);
    }
}

#[test]
fn every_page_is_the_same_on_workers() {
    let mut folder = folder();
    let pages = |web: &Node| {
        let names =
            ["overview", "adoption", "tools", "clients", "errors", "writes", "sessions", "quality"];
        let mut paths =
            Vec::from(names.map(|name| format!("{name}?from=2026-03-01&to=2026-03-05")));
        paths.push("overview?from=2026-03-01&to=2026-03-05&user=user-1".into());
        let page = |path| {
            let text = web.get(&format!("/api/v1/projects/default/pages/{path}"));
            rounded(text.replace(&web.url, "").parse().unwrap())
        };
        Vec::from_iter(paths.iter().map(page))
    };
    let alone = pages(&folder.node("web"));
    let _workers = with_workers(&mut folder);
    let web = folder.node("web");
    for (found, expected) in pages(&web).iter().zip(alone) {
        assert_eq!(*found, expected);
    }
    assert!(web.metric("queries_distributed") > 20);
    assert_eq!(web.metric("queries_fallen_back") + web.metric("queries_rerun"), 0);
}

#[test]
fn a_small_query_and_one_that_cannot_be_split_stay_local() {
    let mut folder = folder();
    let above_the_mean =
        "SELECT count(*) FROM calls WHERE duration_ms > (SELECT avg(duration_ms) FROM calls)";
    let expected = [QUERIES[0], above_the_mean].map(|query| folder.sql(query));
    let workers = with_workers(&mut folder);
    assert_eq!(folder.sql(above_the_mean), expected[1]);
    let tasks = workers[0].metric("worker_tasks");
    folder.write(
        "cluster.toml",
        format!("cluster = {{ secret.env = 'SECRET', workers = ['{}'] }}", workers[0].url),
    );
    assert_eq!(folder.sql(QUERIES[0]), expected[0]);
    assert_eq!(workers[0].metric("worker_tasks"), tasks);
}

/// Passes bytes both ways until the worker has sent so many, and is dead from then on.
fn dying_after(bytes: u64, worker: &str) -> (String, Arc<AtomicBool>) {
    let (listener, worker) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), worker.replace("http://", ""));
    let (url, is_dead) =
        (format!("http://{}", listener.local_addr().unwrap()), Arc::<AtomicBool>::default());
    let dead = is_dead.clone();
    std::thread::spawn(move || {
        for mut near in listener.incoming().flatten().take_while(|_| !dead.load(SeqCst)) {
            let (far, dead) = (TcpStream::connect(&worker).unwrap(), dead.clone());
            let [mut from, mut to] = [&near, &far].map(|it| it.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            std::thread::spawn(move || {
                if std::io::copy(&mut far.take(bytes), &mut near).ok() == Some(bytes) {
                    dead.store(true, SeqCst);
                }
                near.flush().and_then(|()| near.shutdown(Shutdown::Both))
            });
        }
    });
    (url, is_dead)
}

#[test]
fn a_worker_that_dies_amid_its_rows_costs_none_and_doubles_none() {
    // A file a day, so that each worker has rows to send.
    let mut folder = Folder::with(times(8000, |number| call("get").later(number as u64 % 8 * DAY)));
    let query = "SELECT span_id, trace_id, attributes FROM spans ORDER BY span_id";
    let expected = folder.sql(query);
    let workers = with_workers(&mut folder);
    for bytes in [300, 5_000, 20_000] {
        let (dying, has_died) = dying_after(bytes, &workers[1].url);
        folder.join(&[&workers[0].url, &dying]);
        let outcome = folder.succeed(&["sql", "--format", "json", query]);
        let rows = outcome
            .json()
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["span_id"].clone())
            .collect::<Value>();
        assert_eq!(
            rows,
            Value::from_iter(expected.as_array().unwrap().iter().map(|it| it[0].clone()))
        );
        assert!(has_died.load(SeqCst), "after {bytes} bytes");
        assert!(
            outcome.stderr.contains("doing without a worker")
                && !outcome.stderr.contains("not on workers"),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn a_worker_with_other_data_changes_no_answer_and_damages_no_file() {
    let (mut folder, mut other) = (folder(), Folder::new());
    let expected = folder.metrics(&["--by", "user"])["rows"].clone();
    other.join(&[]);
    let stray = other.node("worker");
    folder.join(&[&stray.url]);
    let web = folder.node("web");
    let found: Value = web.get("/api/v1/projects/default/metrics?by=user").parse().unwrap();
    assert_eq!(rounded(found["rows"].clone()), rounded(expected));
    assert!(web.metric("queries_fallen_back") > 0);
    folder.succeed(&["verify"]);
}

#[test]
fn a_worker_runs_nothing_without_the_secret() {
    let mut folder = folder();
    folder.run(&["serve", "--role", "worker", "--worker", ":0"]).assert_error("cluster.secret");
    let expected = folder.sql(QUERIES[0]);
    let workers = with_workers(&mut folder);
    for path in
        ["queries/a", "worker.WorkerService/CoordinatorChannel", "worker.WorkerService/ExecuteTask"]
    {
        let request = client().put(format!("{}/{path}", workers[0].url)).bearer_auth("a guess");
        assert_eq!(request.body("{}").send().unwrap().status(), 401);
    }
    let mut stranger = folder.command(&["sql", "--format", "csv", QUERIES[0]]);
    let outcome = finish(stranger.env("SECRET", "another long secret"));
    assert!(outcome.stderr.contains("secret is missing or wrong"), "{outcome:?}");
    assert!(outcome.stdout.ends_with(&format!("\n{}\n", expected[0][0])));
    assert_eq!(workers.each_ref().map(|it| it.metric("worker_tasks")), [0, 0]);
    finish(stranger.env("SECRET", "short")).assert_error("16 characters");
}
