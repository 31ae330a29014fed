//! `--data s3://…`

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use bytes::Bytes;
use serde_json::json;

use crate::correlation::{at, trace};
use crate::harness::{Folder, finish, wait_until};
use crate::minio::{BUCKET, Minio};
use crate::mock::Mock;
use crate::spans::*;

const EVERY_CALL: &str = "SELECT * FROM calls ORDER BY span_id";

#[test]
#[ignore = "needs MinIO"]
fn every_command_answers_from_a_bucket_as_from_a_disk() {
    let minio = Minio::start();
    let spans = times(30, |number| {
        call("get").with("user.id", format!("user-{}", number % 3)).later(number as u64 % 2 * DAY)
    });
    let log = format!("time,tool,status,trace_id\n{},get,200,{}\n", at(0), trace(&spans[0]));
    let [disk, bucket] = [Folder::new(), Folder::in_bucket(&minio, "one/two")].map(|folder| {
        folder.write("gateway.csv", &log);
        folder.import(spans.clone());
        let commands: [&[&str]; 21] = [
            &["init"],
            &["plan", "push"],
            &["metrics", "--by", "tool", "--to", "2026-03-04"],
            &["sql", "SELECT tool, user_id, span_id FROM calls ORDER BY 3"],
            &["gates", "--as-of", "2026-03-04", "--check", "telemetry"],
            &["report", "--as-of", "2026-03-04", "-o", "report.html"],
            &["report", "verify", "report.html"],
            &["history"],
            &["doctor"],
            &["correlate", "gateway.csv", "--save", "first"],
            &["sql", "SELECT count(*) FROM correlation_first"],
            &["project", "create", "other"],
            &["member", "add", "a@example.com", "--role", "viewer"],
            &["member", "list"],
            &["rebuild"],
            &["export", "exported"],
            &["erase", "--user", "user-1"],
            &["metrics", "--by", "user", "--to", "2026-03-04"],
            &["verify", "--repair", "--project", "other"],
            &["retention", "--spans", "1"],
            &["sql", "SELECT (SELECT count(*) FROM spans) AS spans, count(*) FROM calls"],
        ];
        let said = commands.map(|arguments| folder.succeed(arguments).stdout);
        folder.succeed(&["verify"]);
        (said, folder.files().len())
    });
    assert_eq!(bucket, (disk.0, 0));
}

#[test]
#[ignore = "needs MinIO"]
fn a_store_moves_to_a_bucket_while_in_use_and_back() {
    let minio = Minio::start();
    let (mut disk, bucket) =
        (Folder::with(times(5, |_| call("get"))), Folder::in_bucket(&minio, "live"));
    let secret = crate::hosted::token(&disk, "red", "read");
    let collector = disk.node("collector");
    assert!(crate::cluster::send(&collector.url, &crate::cluster::encode([call("unrefined")])));
    disk.variables = minio.variables();
    let copy = format!("s3://{BUCKET}/copy");
    assert_eq!(
        disk.succeed(&["backup", &copy]).stdout,
        format!("Backed up 2 projects to {copy}.\n")
    );
    disk.run(&["backup", &copy]).assert_error("is in use");

    bucket.succeed(&["restore", &copy]);
    bucket.run(&["restore", &copy]).assert_error("is in use");
    bucket.run(&["backup", &format!("s3://{BUCKET}/live/copy")]).assert_error("inside the data");
    assert_eq!(bucket.sql(EVERY_CALL), disk.sql(EVERY_CALL));
    let server = bucket.serve();
    server.send([call("later")]);
    wait_until("a page has it", || server.view("overview", "days=all")["figures"]["calls"] == 7);
    let with_token = server.client.get(format!("{}/api/v1/projects/red/metrics", server.web));
    assert_eq!(with_token.bearer_auth(secret).send().unwrap().status(), 200);

    bucket.succeed(&["restore", &format!("s3://{BUCKET}/live"), "--data", "back"]);
    let count = bucket.succeed(&[
        "sql",
        "SELECT count(*) AS n FROM calls",
        "--format",
        "json",
        "--data",
        "back",
    ]);
    assert_eq!(count.json(), json!([{"n": 7}]));
}

#[test]
#[ignore = "needs MinIO"]
fn a_wrong_bucket_or_half_a_copy_is_an_error_and_never_an_empty_project() {
    let minio = Minio::start();
    let bucket = Folder::in_bucket(&minio, "half");
    bucket.run(&["metrics", "--data", "s3://no-such-bucket/data"]).assert_error("NoSuchBucket");
    finish(bucket.command(&["metrics"]).env("AWS_SECRET_ACCESS_KEY", "wrong"))
        .assert_error("SignatureDoesNotMatch");

    let mut disk = Folder::with([call("get")]);
    disk.variables = minio.variables();
    std::fs::remove_file(disk.files().iter().find(|it| it.iter().any(|it| it == "calls")).unwrap())
        .unwrap();
    disk.run(&["backup", &format!("s3://{BUCKET}/half")]).assert_error("unfinished");
    bucket.run(&["metrics"]).assert_error("under way, or failed");
}

#[test]
#[ignore = "needs MinIO"]
fn a_put_that_meets_a_conflict_and_then_loses_its_reply_counts_once() {
    let minio = Minio::start();
    let mut folder = Folder::in_bucket(&minio, "faulty");
    let (endpoint, puts) = (folder.variables[0].1.clone(), Arc::new(Mutex::new(HashMap::new())));
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let faulty = Router::new().fallback(
        async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let is_faulty = method == Method::PUT && uri.path().contains("/projects/");
            let attempt =
                *puts.lock().unwrap().entry(uri.clone()).and_modify(|it| *it += 1).or_insert(1);
            if is_faulty && attempt == 1 {
                return (StatusCode::CONFLICT, HeaderMap::new(), Bytes::new());
            }
            let reply = client
                .request(method, format!("{endpoint}{uri}"))
                .headers(headers)
                .body(body)
                .send()
                .await
                .unwrap();
            match is_faulty && attempt == 2 && uptake_store::holds_rows(uri.path()) {
                true => (StatusCode::INTERNAL_SERVER_ERROR, HeaderMap::new(), Bytes::new()),
                false => (reply.status(), reply.headers().clone(), reply.bytes().await.unwrap()),
            }
        },
    );
    let mock = Mock::new(|_| faulty);
    folder.variables.push(("AWS_ENDPOINT_URL".into(), mock.url.clone()));
    folder.import(times(3, |_| call("get")));
    folder.variables.pop();
    assert_eq!(folder.sql("SELECT count(*) FROM calls"), json!([[3]]));
    folder.succeed(&["verify"]);
}

#[test]
#[ignore = "needs MinIO"]
fn while_the_bucket_is_away_senders_are_told_to_retry_and_metrics_say_so() {
    let minio = Minio::start();
    let folder = Folder::in_bucket(&minio, "away");
    let server = folder.serve();
    server.send([call("get")]);
    drop(minio);
    assert_eq!(
        server.post(crate::harness::PROTOBUF, crate::cluster::encode([call("get")])).status(),
        503
    );
    let metrics = server.page("/metrics");
    for line in
        ["spans_accepted_total{project=\"default\"} 1", "project_readable{project=\"default\"} 0"]
    {
        assert!(metrics.contains(line), "{metrics}");
    }
}

#[test]
fn a_store_that_lets_a_second_create_succeed_gets_no_data() {
    let (sender, puts) = std::sync::mpsc::channel();
    let careless = Router::new().fallback(async move |method: Method, uri: Uri| {
        let is_list = uri.query().is_some_and(|it| it.contains("list-type"));
        let status = if method == Method::GET && !is_list { 404 } else { 200 };
        if method == Method::PUT {
            sender.send(uri.path().to_owned()).unwrap();
        }
        let body = if is_list {
            "<ListBucketResult></ListBucketResult>"
        } else {
            "<DeleteResult></DeleteResult>"
        };
        (StatusCode::from_u16(status).unwrap(), [("etag", "\"1\"")], body)
    });
    let (mock, mut folder) = (Mock::new(|_| careless), Folder::new());
    let variables = [
        ("AWS_ENDPOINT_URL", &*mock.url),
        ("AWS_ACCESS_KEY_ID", "a"),
        ("AWS_SECRET_ACCESS_KEY", "b"),
        ("UPTAKE_DATA", "s3://careless"),
    ];
    folder.variables = variables.map(|(name, value)| (name.into(), value.into())).into();
    folder.run(&["serve", "--role", "refiner"]).assert_error("a second create of one key");
    folder.run(&["token", "create", "--scope", "read"]).assert_error("a second create of one key");
    let puts = Vec::from_iter(puts.try_iter());
    assert!(puts.len() == 4 && puts.iter().all(|path| path.contains("staging/probe")), "{puts:?}");
}

#[test]
fn missing_settings_are_named_before_anything_is_sent() {
    let folder = Folder::new();
    let run = |variables: &[(&str, &str)]| {
        finish(folder.command(&["metrics", "--data", "s3://a/b"]).envs(variables.to_vec()))
    };
    let endpoint = ("AWS_ENDPOINT_URL", "http://127.0.0.1:1");
    run(&[endpoint]).assert_error("set AWS_ACCESS_KEY_ID");
    run(&[endpoint, ("AWS_PROFILE", "work")]).assert_error("export-credentials");
    run(&[("AWS_ENDPOINT_URL", "127.0.0.1:1")]).assert_error("write AWS_ENDPOINT_URL as in");
    folder.run(&["metrics", "--data", "gs://a/b"]).assert_error("s3://BUCKET/PREFIX");
    Folder::with([call("get")])
        .run(&["export", "s3://a/b"])
        .assert_error("not a folder on this machine");
}
