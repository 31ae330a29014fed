//! Queries wait their turn, and stay inside the limits on memory and disk.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::{Folder, Server, wait_until};
use crate::hosted::{Hosted, json_of};
use crate::spans::*;

const ENDLESS: &str = "SELECT max(value % 7) FROM generate_series(1, 1000000000000)";

fn sql(server: &Server, query: &str) -> reqwest::blocking::Response {
    let post = server.client.post(format!("{}/api/v1/projects/default/sql", server.web));
    let post = post.timeout(std::time::Duration::from_secs(300));
    post.body(json!({"query": query}).to_string()).send().unwrap()
}

/// Like [`sql`], and tries again if another query was running, such as the first search for findings.
fn sql_alone(server: &Server, query: &str) -> reqwest::blocking::Response {
    let mut tries = std::iter::repeat_with(|| sql(server, query)).take(20);
    tries.find(|response| response.status() != 503).unwrap()
}

fn serve(folder: &Folder, config: &str) -> Server {
    folder.write("uptake.toml", config);
    let mut command = folder.command(&["serve", "--config", "uptake.toml"]);
    Server::start(command.env("TMPDIR", folder.path().join("no-such-folder")))
}

#[test]
fn a_full_queue_is_a_503_for_its_own_project_alone() {
    let hosted = Hosted::new("queries = { max_running = 2, max_waiting = 0 }");
    let [red, blue] = ["red", "blue"].map(|project| hosted.token(project, "read"));
    let address = hosted.server.web.trim_start_matches("http://");
    let body = json!({"query": ENDLESS}).to_string();
    let mut endless = TcpStream::connect(address).unwrap();
    let head = format!(
        "POST /api/v1/projects/red/sql HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {red}"
    );
    let start = format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let ask = |token, project| {
        hosted.get(token, &format!("/api/v1/projects/{project}/sql?query=SELECT 1"))
    };
    wait_until("the endless query has red's only turn", || {
        // It is refused itself if it comes during one of these probes.
        endless = TcpStream::connect(address).unwrap();
        endless.write_all(start.as_bytes()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(500));
        endless.set_nonblocking(true).unwrap();
        ask(&red, "red").status() == 503 && endless.peek(&mut [0]).is_err()
    });
    let refused = ask(&red, "red");
    assert_eq!(
        (refused.status().as_u16(), &refused.headers()["retry-after"]),
        (503, &"5".parse().unwrap())
    );
    assert_eq!(ask(&blue, "blue").status(), 200);
    assert_eq!(hosted.get(&red, "/api/v1/projects/red").status(), 200);
    drop(endless);
    wait_until("a reader who left has freed the turn", || ask(&red, "red").status() == 200);
}

#[test]
fn queries_that_each_fit_alone_are_never_the_users_mistake() {
    let folder = Folder::new();
    let server = serve(&folder, "queries.max_memory_mib = 64");
    let query = "SELECT cardinality(array_agg(value)) AS n FROM generate_series(1, 3000000)";
    assert_eq!(json_of(sql(&server, query))["rows"], json!([{"n": 3_000_000}]));
    let statuses: Vec<_> = std::thread::scope(|scope| {
        let asking =
            Vec::from_iter((0..12).map(|_| scope.spawn(|| sql(&server, query).status().as_u16())));
        asking.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(
        statuses.contains(&200) && statuses.iter().all(|it| [200, 503].contains(it)),
        "{statuses:?}"
    );
}

#[test]
fn a_result_larger_than_the_memory_is_sent_whole_and_leaves_no_file() {
    let folder = Folder::with([call("get")]);
    let server = serve(&folder, "queries.max_memory_mib = 32");
    let padding = "x".repeat(200);
    let query = format!("SELECT '{padding}' || value AS id FROM generate_series(1, 250000)");
    let response = sql(&server, &query);
    assert_eq!(response.status(), 200, "{:?}", response.text());
    let rows = json_of(response)["rows"].take();
    assert_eq!(rows.as_array().unwrap().len(), 250_000);
    assert!(rows.as_array().unwrap().contains(&json!({"id": format!("{padding}250000")})));
    assert_eq!(folder.path().join("uptake-data/spill").read_dir().unwrap().count(), 0);

    // A page holds its rows, so they count toward the limit.
    let page = server.page(&format!("/api/v1/projects/default/pages/sql?q={query}"));
    assert!(page.contains("32 MiB of memory"), "{page:.200}");
}

#[test]
fn spilling_has_a_limit_and_gives_its_space_back() {
    let folder = Folder::new();
    let server = serve(&folder, "queries = { max_spill_mib = 4, spill_dir = 'scratch' }");
    let rows =
        |count: u32| sql_alone(&server, &format!("SELECT value FROM generate_series(1, {count})"));
    let refused = rows(500_000);
    assert_eq!(refused.status(), 400);
    assert!(refused.text().unwrap().contains("queries.max_spill_mib"));
    for _ in 0..3 {
        assert_eq!(json_of(rows(200_000))["rows"][199_999], json!({"value": 200_000}));
    }
    assert!(folder.path().join("scratch").is_dir());
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_of_a_backlog_share_the_work() {
    let project = uptake_store::Project::in_memory();
    let collector =
        uptake_collector::Collector::start(&project, &Default::default()).await.unwrap();
    let send = async |count| {
        let body = crate::cluster::encode(times(count, |_| call("get")));
        let batch =
            collector.decoder().decode(body.into(), uptake_otlp::Encoding::Protobuf).unwrap();
        collector.store(batch).await.unwrap();
    };
    let read = async || uptake_refine::read_acknowledged(&project).await.unwrap();
    send(10_000).await;
    let (one, other) = tokio::join!(read(), read());
    assert!(std::sync::Arc::ptr_eq(&one, &other));

    send(1).await;
    let rows: usize = read().await.files(uptake_schemas::Table::Calls).map(|file| file.rows).sum();
    assert_eq!(rows, 10_001, "a reader sees all that was acknowledged before it came");
}

#[test]
fn a_backlog_is_a_503_and_a_mistake_in_sql_a_400() {
    let folder = Folder::with([call("get")]);
    let web = folder.node("web");
    let ask = |query: &str| {
        let url = format!("{}/api/v1/projects/default/sql?query={query}", web.url);
        let answer: Value = json_of(crate::harness::client().get(url).send().unwrap());
        answer["error"]["code"].clone()
    };
    for mistake in [
        "regexp_replace(tool, '(', '')",
        "CAST(tool AS INT)",
        "to_timestamp(tool)",
        "1 / (length(tool) - 3)",
    ] {
        assert_eq!(ask(&format!("SELECT {mistake} FROM calls")), "invalid", "{mistake}");
    }
    folder.write("uptake-data/projects/default/inbox/0_1000001_1_1.00000001.spans", "");
    assert_eq!(ask("SELECT 1"), "unavailable");
}

#[test]
fn work_that_would_never_yield_is_refused_before_it_starts() {
    let folder = Folder::with([call("get")]);
    folder.plan("");
    let server = serve(&folder, "");
    for step in ["SELECT x FROM {t} UNION ALL SELECT x FROM {t}", "SELECT x + x AS x FROM {t}"] {
        let doublings =
            (1..30).map(|n| format!(", t{n} AS ({})", step.replace("{t}", &format!("t{}", n - 1))));
        let query = format!(
            "WITH t0 AS (SELECT weight AS x FROM calls){} SELECT count(*) FROM t29 WHERE x > 0",
            String::from_iter(doublings)
        );
        let refused = sql(&server, &query);
        assert_eq!(refused.status(), 400);
        assert!(refused.text().unwrap().contains("too complex"));
    }
    assert!(server.page("/api/v1/projects/default/gates?as_of=9999-12-31").contains("years ahead"));
}

#[test]
fn a_query_that_the_engine_cannot_finish_is_the_users_to_change() {
    let server = serve(&Folder::new(), "queries.max_memory_mib = 16");
    assert_eq!(sql(&server, "SELECT map([1], [2])").status(), 400);
}

#[test]
fn a_join_that_runs_out_of_memory_is_no_internal_error() {
    let folder = Folder::with(times(400, |number| call("get").lasting(number as u64)));
    let server = serve(&folder, "queries = { max_memory_mib = 4, max_spill_mib = 4 }");
    let query = "SELECT count(*) FROM calls a, calls b, calls c, calls d \
                 WHERE a.duration_ms + b.duration_ms + c.duration_ms + d.duration_ms < 0";
    let refused = sql_alone(&server, query);
    assert_eq!(refused.status(), 400, "{:?}", refused.text());
}

#[test]
fn spill_space_that_a_slow_download_holds_is_not_the_next_users_mistake() {
    let folder = Folder::new();
    let server = serve(&folder, "queries = { max_spill_mib = 40, spill_dir = 'scratch' }");
    let query =
        format!("SELECT '{}' || value AS id FROM generate_series(1, 30000)", "x".repeat(1000));
    let unread = sql(&server, &query);
    assert_eq!((unread.status().as_u16(), sql(&server, &query).status().as_u16()), (200, 503));
    drop(unread);
    wait_until("the space is free again", || sql(&server, &query).status() == 200);
}
