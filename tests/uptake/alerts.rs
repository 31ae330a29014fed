//! The gate's history and the webhook, while `serve` runs.

use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use axum::routing::post;
use axum::{Json, Router};
use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};
use uptake_simulate::Emitted;

use crate::harness::{Folder, Server, pick, wait_until};
use crate::mock::Mock;
use crate::releases::{BAD, STABLE};
use crate::spans::*;

struct Slack {
    mock: Mock,
    bodies: Receiver<Value>,
}

impl Slack {
    fn new() -> Self {
        let (sender, bodies) = channel();
        let take = move |Json(body): Json<Value>| async move {
            sender.send(body).unwrap();
        };
        Self { mock: Mock::new(|_| Router::new().route("/", post(take))), bodies }
    }

    fn watch(&self, folder: &Folder) -> Server {
        self.watch_with(folder, "")
    }

    fn watch_with(&self, folder: &Folder, settings: &str) -> Server {
        folder.write("uptake.toml", format!("[alerts]\nevery_seconds = 1\n{settings}"));
        let mut command = folder.command(&["serve", "--config", "uptake.toml"]);
        Server::start(command.env("UPTAKE_WEBHOOK_URL", &self.mock.url))
    }

    fn next_body(&self) -> Value {
        self.bodies.recv_timeout(Duration::from_secs(60)).unwrap()
    }

    fn next(&self) -> String {
        self.next_body()["text"].as_str().unwrap().to_owned()
    }
}

fn ago(tool: &str, minutes: i64) -> Emitted {
    call(tool).at(&(Utc::now() - TimeDelta::minutes(minutes)).to_rfc3339())
}

#[test]
fn a_changed_verdict_is_kept_and_told_once() {
    let (folder, slack) = (Folder::with([ago("put", 1)]), Slack::new());
    let history = || folder.succeed(&["history", "--format", "json"]).json();
    folder.plan("tools.put.tier = 'read_only'");
    let server = slack.watch(&folder);
    wait_until("the gate is evaluated", || history() != json!([]));
    folder.plan("tools.put.tier = 'minimal'");
    assert!(slack.next().contains("read_only: pass → fail"));
    let last = history().as_array().unwrap().last().unwrap().clone();
    assert_eq!(pick(&last, &["stage", "verdict", "recommendation"]), json!([1, "fail", "hold"]));

    // A file in `staging/` has the same text, but is no commit yet.
    let is_marked = |path: std::path::PathBuf| {
        path.to_string_lossy().contains("records/entries/")
            && std::fs::read_to_string(path).is_ok_and(|it| it.contains("\"gate "))
    };
    wait_until("the alert is marked as sent", || folder.files().into_iter().any(is_marked));
    drop(server);
    let server = slack.watch(&folder);
    server.send(times(100, |_| ago("put", 1).with("user.id", "looping-user")));
    let runaway = slack.next();
    assert!(runaway.contains("100 writes") && !runaway.contains("looping-user"), "{runaway}");
}

#[test]
fn silence_is_told_if_these_hours_were_busy_a_week_ago() {
    let (folder, slack) = (Folder::with(times(20, |_| ago("get", 7 * 1440 + 60))), Slack::new());
    folder.plan("");
    let _server = slack.watch(&folder);
    assert!(slack.next().starts_with("acme-mcp has fallen silent"));
}

#[test]
fn an_alert_that_is_redirected_is_shown_as_failed_and_kept_until_it_is_delivered() {
    let (folder, slack) = (Folder::with(times(20, |_| ago("get", 7 * 1440 + 60))), Slack::new());
    let redirect = async || (axum::http::StatusCode::FOUND, [("location", "/help")]);
    let routes = Router::new()
        .route("/", post(redirect))
        .route("/help", axum::routing::any(async || "Help"));
    let mistyped = Slack { mock: Mock::new(|_| routes), bodies: channel().1 };
    folder.plan("");
    let server = mistyped.watch(&folder);
    let settings = |server: &Server| server.page("/projects/default/settings");
    wait_until("the failure is shown", || settings(&server).contains("answered 302 Found"));
    assert!(
        settings(&server).contains("still waiting: 1")
            && !settings(&server).contains(&mistyped.mock.url)
    );
    drop(server);

    // The silence is over, so only the stored alert can tell of it.
    folder.import([ago("get", 1)]);
    let server = slack.watch(&folder);
    while !slack.next().starts_with("acme-mcp has fallen silent") {}
    wait_until("nothing waits", || settings(&server).contains("has been delivered since"));
}

#[test]
fn a_failed_release_is_told_with_no_plan() {
    let since_noon = Utc::now().timestamp_nanos_opt().unwrap() as u64 - nanos(NOON);
    let spans = [STABLE, BAD].into_iter().flat_map(|it| it.spans());
    let folder = Folder::with(spans.map(|span| span.later(since_noon - 200 * MINUTE)));
    let slack = Slack::new();
    let _server = slack.watch(&folder);
    let text = slack.next();
    assert!(
        text.contains("1.4.0 is worse than 1.3.0. The error rate of put")
            && text.contains("/traces/"),
        "{text}"
    );
}

/// Ten calls a minute in five sessions, from so many minutes ago to so many.
fn ten_a_minute(from: i64, to: i64, edit: impl Fn(Emitted) -> Emitted) -> Vec<Emitted> {
    let one = |number: i64| {
        let span = ago("get", from).later(number as u64 * MINUTE / 10).with("tenant.id", "firm-1");
        edit(span.with("mcp.session.id", format!("{from}-{}-{}", number / 100, number % 5)))
    };
    (0..10 * (from - to)).map(one).collect()
}

#[test]
fn an_outage_alerts_once_after_five_minutes_and_again_when_it_is_fixed() {
    let stuck = times(90, |_| {
        ago("get", 40).with("mcp.session.id", "unlucky").with("tenant.id", "firm-1").failed("no")
    });

    let (folder, slack) =
        (Folder::with([ten_a_minute(200, 20, |it| it), stuck].concat()), Slack::new());
    let server = slack.watch(&folder);
    server.send(ten_a_minute(20, 15, |span| span.failed("the database is <down>")));
    let alert = slack.next_body();
    let texts = Value::from_iter(
        alert["blocks"].as_array().unwrap().iter().map(|it| it["text"]["text"].clone()),
    );
    assert_eq!(pick(&alert["blocks"][0], &["type"]), json!(["header"]));
    assert_eq!(texts[0], "More errors on acme-mcp");
    assert!(texts[1].as_str().unwrap().contains("% of calls failed ("), "{texts}");
    assert!(
        texts.to_string().contains("&lt;down&gt;")
            && texts.to_string().contains(&format!("<{}/projects/default/errors?", server.web))
    );

    server.send(ten_a_minute(15, 10, |span| span.failed("the database is <down>")));
    let is_marked = |path: std::path::PathBuf| {
        path.to_string_lossy().contains("records/entries/")
            && std::fs::read_to_string(path).is_ok_and(|it| it.contains("\"finding "))
    };
    wait_until("the alert is marked as sent", || folder.files().into_iter().any(is_marked));
    drop(server);
    let server = slack.watch_with(&folder, "formats.default = 'json'");
    server.send(ten_a_minute(10, 0, |it| it));
    let fixed = slack.next_body();
    assert_eq!(
        pick(&fixed, &["event", "project", "title"]),
        json!(["fixed", "default", "Fixed: More errors on acme-mcp"])
    );
    assert_eq!(pick(&fixed["data"], &["kind", "where", "state"]), json!(["errors", {}, "fixed"]));
}

#[test]
fn the_digest_is_posted_only_if_it_is_asked_for() {
    let (folder, slack) = (Folder::with([ago("get", 8 * 1440)]), Slack::new());
    folder.write("uptake.toml", "alerts.digests = ['default']");
    folder
        .run(&[
            "serve",
            "--config",
            "uptake.toml",
            "--web",
            ":0",
            "--otlp-grpc",
            ":0",
            "--otlp-http",
            ":0",
        ])
        .assert_error("has no webhook");
    let _server = slack.watch_with(&folder, "digests = ['default']");
    assert!(slack.next().starts_with("acme-mcp: the week of"));
}
