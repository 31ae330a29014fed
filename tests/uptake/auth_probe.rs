//! `uptake auth check`, and the `auth` check that rests on it.

use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use chrono::Utc;
use serde_json::{Value, json};

use crate::harness::{Folder, finish, pick};
use crate::mock::Mock;
use crate::spans::*;
use crate::verdicts::*;

const METADATA: &str = "/.well-known/oauth-protected-resource/mcp";

/// The statuses with no token and with any token, and the path that the metadata names.
fn server(statuses: [u16; 2], resource: &'static str) -> Mock {
    Mock::new(|url| {
        let metadata =
            json!({"resource": format!("{url}{resource}"), "authorization_servers": [url]});
        let challenge = format!("Bearer resource_metadata=\"{url}{METADATA}\"");
        let answer = move |headers: HeaderMap| async move {
            let status = statuses[usize::from(headers.contains_key("authorization"))];
            (StatusCode::from_u16(status).unwrap(), [("www-authenticate", challenge)])
        };
        Router::new().route("/mcp", post(answer)).route(METADATA, get(|| async { Json(metadata) }))
    })
}

/// The exit code, and whether the metadata, the challenge and the audience passed.
fn probe(folder: &Folder, server: &Mock, token: &str) -> (i32, Value) {
    let url = format!("{}/mcp", server.url);
    let mut command = folder.command(&["auth", "check", "--format", "json", &url]);
    let outcome = finish(command.env("UPTAKE_FOREIGN_TOKEN", token));
    let steps = pick(&outcome.json(), &["passed"]);
    (outcome.code, steps.as_array().unwrap().iter().map(|it| it[0].clone()).collect())
}

#[test]
fn the_probe_finds_each_fault() {
    let folder = Folder::new();
    for (statuses, resource, token, code, steps) in [
        ([401, 401], "/mcp", "canary", 0, json!([true, true, true])),
        ([401, 401], "/mcp", "", 0, json!([true, true, null])),
        ([401, 500], "/mcp", "canary", 0, json!([true, true, null])),
        ([401, 200], "/mcp", "canary", 1, json!([true, true, false])),
        ([200, 401], "/mcp", "canary", 1, json!([true, false, true])),
        ([401, 401], "/other", "canary", 1, json!([false, true, true])),
    ] {
        assert_eq!(probe(&folder, &server(statuses, resource), token), (code, steps));
    }
    let is_clean = |path| !std::fs::read_to_string(path).unwrap().contains("canary");
    assert!(folder.files().into_iter().all(is_clean));
    let lost = server([404, 404], "/mcp");
    folder.run(&["auth", "check", &format!("{}/mcp", lost.url)]).assert_error("its MCP endpoint?");
}

#[test]
fn auth_is_probed_where_it_can_be_and_stated_for_the_rest() {
    let now = Utc::now();
    let folder = Folder::with([call("get").at(&now.to_rfc3339())]);
    let tomorrow = (now + chrono::Days::new(1)).date_naive().to_string();
    let auth = |verdict, words| assert_check_on(&tomorrow, &folder, "auth", verdict, words);
    folder.plan("hosting.transport = 'stdio'");
    auth("not_applicable", "stdio");
    folder.plan(&statement("auth", "2999-01-01"));
    assert_eq!(auth("pass", "no probe has confirmed")["basis"], "stated");
    probe(&folder, &server([401, 200], "/mcp"), "canary");
    auth("fail", "another audience gets 200");
    probe(&folder, &server([401, 200], "/mcp"), "");
    auth("fail", "another audience gets 200");
    folder.plan("hosting.transport = 'stdio'");
    assert_eq!(auth("fail", "The probe of http://127.0.0.1:")["basis"], "probed");
    folder.plan(&statement("auth", "2999-01-01"));
    probe(&folder, &server([401, 401], "/mcp"), "canary");
    assert_eq!(auth("pass", "states that it checks its issuer and passes no")["basis"], "stated");
    folder.plan("");
    auth("inconclusive", "no statement");
}

#[test]
fn the_plan_cannot_say_stdio_of_a_server_on_a_network() {
    let folder = Folder::with([recent("get").with("network.transport", "tcp")]);
    folder.plan(&format!("hosting.transport = 'stdio'{}", statement("auth", "2999-01-01")));
    assert_check(&folder, "auth", "inconclusive", "1 call came over a network");
}
