//! One project, query or fault never harms another.

use std::io::Write;
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, Method, Uri};
use bytes::Bytes;
use chrono::{TimeDelta, Utc};
use serde_json::json;
use uptake_schemas::Timestamp;
use uptake_store::{Identity, Project, Store};

use crate::cluster::encode;
use crate::harness::{Folder, PROTOBUF, Server, wait_until};
use crate::hosted::{Hosted, json_of, token};
use crate::minio::Minio;
use crate::mock::Mock;
use crate::spans::*;

fn file_in(folder: &Folder, part: &str) -> PathBuf {
    folder.files().into_iter().find(|path| path.to_string_lossy().contains(part)).unwrap()
}

fn status(server: &Server, path: &str) -> u16 {
    server.client.get(format!("{}{path}", server.web)).send().unwrap().status().as_u16()
}

#[test]
fn sql_that_quotes_a_sound_file_cannot_get_it_set_aside() {
    let folder = Folder::with([call("get")]);
    let file = file_in(&folder, "tables/calls/");
    let path = file.strip_prefix(folder.path().join("uptake-data")).unwrap().to_str().unwrap();
    let mut server = folder.serve();
    let query = format!("SELECT regexp_replace(tool, '( {path} is damaged: x', '') FROM calls");
    assert_eq!(status(&server, &format!("/api/v1/projects/default/sql?query={query}")), 400);
    // It looks into every suspect before it exits.
    assert!(server.process.terminate().success());

    let project =
        Project::on_disk(&folder.path().join("uptake-data"), &Default::default()).unwrap();
    let setting_aside = project.quarantine(path, "it looks odd", Timestamp::now());
    assert!(!tokio::runtime::Runtime::new().unwrap().block_on(setting_aside).unwrap());
    folder.succeed(&["verify"]);
}

#[test]
fn an_old_damaged_file_fails_only_what_needs_it() {
    let ago = |days| (Utc::now() - TimeDelta::days(days)).to_rfc3339();
    let listing = json!({"tools": [{"name": "get", "inputSchema": {}, "annotations": {"readOnlyHint": true}}]});
    let listed = span("tools/list")
        .with("mcp.method.name", "tools/list")
        .with("uptake.tools.listing", listing);
    let folder =
        Folder::with([listed.at(&ago(100)), call("get").at(&ago(100)), call("get").at(&ago(1))]);
    assert_eq!(folder.sql("SELECT DISTINCT tier FROM calls"), json!([["read_only"]]));
    std::fs::write(file_in(&folder, "tables/calls/"), "damaged").unwrap();

    let recent = format!("SELECT count(*), max(tier) FROM calls WHERE time > '{}'", ago(7));
    let check = || {
        assert!(folder.succeed(&["sql", "SELECT 1"]).stderr.contains("holds tool listings"));
        assert_eq!(folder.sql(&recent), json!([[1, "unclassified"]]));
        assert_eq!(folder.metrics(&["--from", &ago(7)])["totals"]["calls"], 1);
        folder.run(&["metrics"]).assert_error("is damaged");
        folder.run(&["sql", "SELECT count(*) FROM calls"]).assert_error("is damaged");
    };
    check();
    let server = folder.serve();
    wait_until("the file is quarantined", || {
        for page in ["overview", "tools", "errors", "calls", "quality"] {
            assert_eq!(server.view(page, "days=7")["figures"]["calls"].as_u64().unwrap_or(1), 1);
        }
        server.page("/metrics").contains("damaged_files{project=\"default\"} 1")
    });
    check();
}

#[test]
fn a_damaged_log_of_one_project_reaches_no_other_team() {
    let folder = Folder::with([call("get")]);
    folder.succeed(&["project", "create", "blue"]);
    folder.succeed(&["member", "add", "group:blue", "--project", "blue"]);
    let ingest = token(&folder, "blue", "ingest");
    let store = Store::on_disk(&folder.path().join("uptake-data")).unwrap();
    let person = Identity::Person {
        name: "a".into(),
        principals: vec!["group:blue".parse().unwrap()],
        lacks_groups: false,
    };
    let session =
        store.begin_session(person, Timestamp::now(), Timestamp::now() + Duration::from_hours(1));
    let session = tokio::runtime::Runtime::new().unwrap().block_on(session).unwrap();
    std::fs::write(file_in(&folder, "default/records/entries/"), "damaged").unwrap();

    let config = "server.public_url = 'http://localhost'\n[sign_in]\nissuer = 'http://127.0.0.1:1'\nclient_id = 'a'";
    folder.write("uptake.toml", config);
    let hosted = Hosted { server: folder.start(&["serve", "--config", "uptake.toml"]), folder };
    hosted.send(&ingest, [call("get")]);
    for path in ["/", "/projects", "/api/v1/projects", "/metrics"] {
        let request =
            hosted.request("GET", path).header("cookie", format!("uptake_session={session}"));
        let text = request.send().unwrap().error_for_status().unwrap().text().unwrap();
        assert!(text.contains("blue") && !text.contains("projects/default"), "{path}: {text}");
    }
}

#[test]
fn a_site_admin_gets_the_list_of_projects_when_the_first_is_unreadable() {
    let folder = Folder::with([call("get")]);
    folder.succeed(&["project", "create", "blue"]);
    std::fs::write(file_in(&folder, "default/records/entries/"), "damaged").unwrap();
    let server = folder.serve();
    let response = server.client.get(&server.web).send().unwrap();
    assert!(response.status().is_redirection(), "{response:?}");
    assert_eq!(response.headers()["location"], "/projects");
}

#[test]
fn stalled_senders_of_one_project_leave_another_its_share() {
    let hosted = Hosted::new("");
    let [flaky, good] = ["red", "blue"].map(|project| hosted.token(project, "ingest"));
    let address = hosted.server.http.trim_start_matches("http://");
    let head = format!(
        "POST /v1/traces HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {flaky}\r\n\
         Content-Type: {PROTOBUF}\r\nContent-Length: 500\r\n\r\nx"
    );
    let stall = |_| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(head.as_bytes()).unwrap();
        stream
    };
    let _stalled = Vec::from_iter((0..128).map(stall));
    wait_until("the stalled senders hold their project's whole share", || {
        let export = hosted.server.export(PROTOBUF, encode([call("get")]));
        export.bearer_auth(&flaky).send().unwrap().status() == 503
    });
    hosted.send(&good, [call("get")]);
}

/// Stands before MinIO, and never answers the requests that `is_hung` picks.
fn hanging_proxy(
    folder: &mut Folder,
    is_hung: impl Fn(&Method, &str) -> bool + Clone + Send + Sync + 'static,
) -> Mock {
    let endpoint = folder.variables[0].1.clone();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let forward = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
        if is_hung(&method, &uri.to_string().replace("%2F", "/")) {
            std::future::pending::<()>().await;
        }
        let request = client.request(method, format!("{endpoint}{uri}"));
        let reply = request.headers(headers).body(body).send().await.unwrap();
        (reply.status(), reply.headers().clone(), reply.bytes().await.unwrap())
    };
    let mock = Mock::new(|_| Router::new().fallback(forward));
    folder.variables.push(("AWS_ENDPOINT_URL".into(), mock.url.clone()));
    mock
}

#[test]
#[ignore = "needs MinIO"]
fn a_project_whose_storage_hangs_stalls_no_other() {
    let minio = Minio::start();
    let mut folder = Folder::in_bucket(&minio, "slow");
    let [good, starting, writing] =
        ["good", "starting", "writing"].map(|it| token(&folder, it, "ingest"));
    let hung = Arc::new([(); 2].map(|()| AtomicUsize::new(0)));
    let counts = hung.clone();
    let _proxy = hanging_proxy(&mut folder, move |method, path| {
        let kinds = [
            path.contains("starting/catalog"),
            method == Method::PUT && path.contains("writing/inbox"),
        ];
        kinds.iter().position(|&is| is).map(|kind| counts[kind].fetch_add(1, SeqCst)).is_some()
    });
    let collector = folder.node("collector");
    let client = crate::harness::client();
    let send = |token: &str| {
        let post =
            client.post(format!("{}/v1/traces", collector.url)).timeout(Duration::from_secs(60));
        let post = post.header("content-type", PROTOBUF).body(encode([call("get")]));
        post.bearer_auth(token).send().unwrap().status()
    };
    std::thread::scope(|scope| {
        let tokens = std::iter::repeat_n(&writing, 135).chain([&starting]);
        let stuck = Vec::from_iter(tokens.map(|token| scope.spawn(|| send(token))));
        wait_until("both hang", || hung.iter().all(|count| count.load(SeqCst) > 0));
        assert_eq!(send(&good), 200);
        assert!(!stuck.last().unwrap().is_finished());
        stuck.into_iter().for_each(|sender| assert_eq!(sender.join().unwrap(), 503));
    });
}

#[test]
#[ignore = "needs MinIO"]
fn while_the_bucket_hangs_every_route_answers_and_the_node_is_not_ready() {
    let minio = Minio::start();
    let (mut folder, is_hung) =
        (Folder::in_bucket(&minio, "hung"), Arc::new(AtomicBool::new(false)));
    let switch = is_hung.clone();
    let _proxy = hanging_proxy(&mut folder, move |_, _| switch.load(SeqCst));
    let server = folder.serve();
    server.send([call("get")]);
    assert_eq!(server.page("/readyz"), "ready\n");

    is_hung.store(true, SeqCst);
    wait_until("it is not ready", || status(&server, "/readyz") == 503);
    assert!(server.page("/metrics").contains("project_readable{project=\"default\"} 0"));
    assert_eq!(server.post(PROTOBUF, encode([call("get")])).status(), 503);
    let metrics = server.client.get(format!("{}/api/v1/projects/default/metrics", server.web));
    let refused = metrics.send().unwrap();
    assert!(refused.status() == 503 && refused.headers().contains_key("retry-after"));
    assert_eq!(json_of(refused)["error"]["code"], "unavailable");

    is_hung.store(false, SeqCst);
    wait_until("it is ready again", || status(&server, "/readyz") == 200);
}

#[test]
#[ignore = "needs MinIO"]
fn idle_projects_cost_a_bucket_few_requests() {
    const PROJECTS: u64 = 50;
    const WATCHED_SECONDS: u64 = 130;
    let minio = Minio::start();
    let folder = Folder::in_bucket(&minio, "idle");
    folder.write("spans.pb", encode([call("get")]));
    folder.plan("");
    for project in (0..PROJECTS).map(|number| format!("p{number}")) {
        folder.succeed(&["import", "spans.pb", "--project", &project]);
        folder.succeed(&["plan", "push", "--project", &project]);
    }
    let node = folder.node("refiner");
    std::thread::sleep(Duration::from_secs(70));
    let before = node.metric("s3_requests_total");
    let of_one_scrape = node.metric("s3_requests_total") - before;
    std::thread::sleep(Duration::from_secs(WATCHED_SECONDS));
    let requests = node.metric("s3_requests_total") - before - 2 * of_one_scrape;
    println!("{:.1} requests a second", requests as f64 / WATCHED_SECONDS as f64);
    assert!(requests <= 15 * WATCHED_SECONDS, "{requests}");
}
