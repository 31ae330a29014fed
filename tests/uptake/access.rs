//! No team sees another's data. These tests walk the product's own tables of routes, so a new route
//! joins them by existing.

use itertools::Itertools;
use prost::Message;
use serde_json::json;
use tonic::Code;
use uptake_collector::Transport;
use uptake_dashboards::{RequiredAccess, Route, routes};
use uptake_simulate::request;

use crate::harness::{Folder, PROTOBUF, pick};
use crate::hosted::{Hosted, json_of, token};
use crate::spans::*;

fn revoked(hosted: &Hosted, scope: &str) -> String {
    let token = hosted.token("red", scope);
    hosted.folder.succeed(&["token", "revoke", "--project", "red", &token]);
    token
}

fn forged(token: &str) -> String {
    token.replace("_blue_", "_red_")
}

#[test]
fn only_health_style_script_sign_in_and_the_api_description_are_public() {
    let public =
        routes().into_iter().filter(|it| it.access == RequiredAccess::Nothing).map(|it| it.path);
    assert_eq!(
        public.collect_vec(),
        [
            "/healthz",
            "/readyz",
            "/style.css",
            "/script.js",
            "/sign-in/token",
            "/sign-in/start",
            "/sign-in/callback",
            "/sign-out",
            "/api/v1/openapi.json"
        ]
    );
    let is_setting = |it: &Route| {
        ["settings", "tokens", "members", "/log"].iter().any(|word| it.path.contains(word))
    };
    let changes =
        |it: &Route| is_setting(it) || ["PUT", "DELETE", "PATCH"].contains(&it.method.as_str());
    assert!(routes().iter().filter(|it| changes(it)).all(|it| it.access == RequiredAccess::Admin));
}

#[test]
fn every_web_route_refuses_all_but_the_right_credential() {
    let hosted = Hosted::new("");
    let [ingest, read, admin] = ["ingest", "read", "admin"].map(|scope| hosted.token("red", scope));
    let (other, revoked) = (hosted.token("blue", "admin"), revoked(&hosted, "admin"));
    let bearer = |token: &str| ("authorization", format!("Bearer {token}"));
    let session = |token: &str| ("cookie", hosted.session(token));
    let (viewers, others) = ([bearer(&read), session(&read)], [bearer(&other), session(&other)]);
    let log = || hosted.folder.succeed(&["project", "log", "--project", "red"]).stdout;
    let before = log();

    for Route { method, path, access, .. } in
        routes().into_iter().filter(|it| it.access != RequiredAccess::Nothing)
    {
        let url = path
            .replace("{project}", "red")
            .replace("{who}", "a@acme.example")
            .replace("{id}", "0");
        let ask = |(name, value): &(&str, String)| {
            let request = hosted.request(method.as_str(), &url).header(*name, value);
            let response = request.header("origin", &hosted.server.web).send().unwrap();
            (response.status().as_u16(), response.text().unwrap())
        };
        let assert_refused = |credential, status| {
            let (got, text) = ask(&credential);
            assert!(
                got == status && !text.contains("red_tool"),
                "{method} {url} {credential:?}: {got} {text}"
            );
        };
        assert_refused(("accept", "*/*".into()), 401);
        assert_refused(("cookie", "uptake_session=0".into()), 401);
        for token in [&revoked, &forged(&other), "", "uptake_red_"] {
            assert_refused(bearer(token), 401);
        }
        assert_refused(bearer(&ingest), 403);
        for viewer in viewers
            .iter()
            .filter(|_| matches!(access, RequiredAccess::Admin | RequiredAccess::SiteAdmin))
        {
            assert_refused(viewer.clone(), 403);
        }
        for other in &others {
            if path.contains("{project}") || access == RequiredAccess::SiteAdmin {
                assert_refused(other.clone(), 403);
            } else {
                let text = ask(other).1;
                assert!(
                    ["red_tool", "/red", "\"red\""].iter().all(|it| !text.contains(it)),
                    "{url}: {text}"
                );
            }
        }
        // Without this, a server that refused everyone would pass.
        let (status, text) =
            ask(&bearer(if access == RequiredAccess::Admin { &admin } else { &read }));
        assert_eq!(
            [401, 403].contains(&status),
            access == RequiredAccess::SiteAdmin,
            "{method} {url}: {text}"
        );
        assert!(status < 500 && status != 405, "{method} {url}: {text}");
    }
    assert_eq!(log(), before);
}

#[tokio::main]
async fn over_grpc(url: &str, path: &'static str, token: &str) -> Code {
    let channel = tonic::transport::Endpoint::new(url.to_owned()).unwrap().connect().await.unwrap();
    let mut client = tonic::client::Grpc::new(channel);
    let mut message = tonic::Request::new(request([call("sent")]));
    if !token.is_empty() {
        message.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    }
    client.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::<_, ()>::default();
    client
        .unary(message, path.try_into().unwrap(), codec)
        .await
        .map_or_else(|it| it.code(), |_| Code::Ok)
}

#[test]
fn every_collector_route_takes_only_an_ingest_token_which_decides_the_project() {
    let hosted = Hosted::new("");
    let other = hosted.token("blue", "ingest");
    for (token, status, code) in [
        (String::new(), 401, Code::Unauthenticated),
        (revoked(&hosted, "ingest"), 401, Code::Unauthenticated),
        (forged(&other), 401, Code::Unauthenticated),
        (hosted.token("red", "read"), 403, Code::PermissionDenied),
        (hosted.token("red", "admin"), 403, Code::PermissionDenied),
        (other, 200, Code::Ok),
    ] {
        for path in Transport::Grpc.paths() {
            assert_eq!(over_grpc(&hosted.server.grpc, path, &token), code, "{path}");
        }
        for path in Transport::Http.paths() {
            let post = hosted.server.client.post(format!("{}{path}", hosted.server.http));
            let post =
                post.header("content-type", PROTOBUF).body(request([call("sent")]).encode_to_vec());
            let response =
                if token.is_empty() { post } else { post.bearer_auth(&token) }.send().unwrap();
            assert_eq!(response.status(), status, "{path}");
            if status != 200 {
                assert_eq!(
                    tonic_types::Status::decode(response.bytes().unwrap()).unwrap().code,
                    code as i32
                );
            }
        }
    }
    let calls = |project| hosted.folder.metrics(&["--project", project])["totals"]["calls"].clone();
    assert_eq!(["red", "blue", "default"].map(calls), [1, 3, 0]);
}

#[test]
fn pages_sql_and_monitoring_show_one_project_alone() {
    let hosted = Hosted::new("");
    let read = hosted.token("red", "read");
    for path in ["/", "/projects/RED/", "/api/v1/projects/red/sql?query=SELECT name FROM spans"] {
        let text = hosted.get(&read, path).text().unwrap();
        assert!(text.contains("red_tool") && !text.contains("blue"), "{path}: {text}");
    }
    let is_blue = |path: &&std::path::PathBuf| path.to_string_lossy().contains("blue/tables/spans");
    let file = hosted.folder.files().iter().find(is_blue).unwrap().display().to_string();
    for query in [
        format!("SELECT * FROM '{file}'"),
        format!("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{file}'"),
    ] {
        assert_eq!(
            hosted.get(&read, &format!("/api/v1/projects/red/sql?query={query}")).status(),
            400
        );
    }
    let trace = hosted.folder.succeed(&[
        "sql",
        "--project",
        "blue",
        "--format",
        "json",
        "SELECT trace_id FROM calls",
    ]);
    let path = format!("/projects/red/traces/{}", trace.json()[0]["trace_id"].as_str().unwrap());
    assert_eq!(hosted.get(&read, &path).status(), 404);

    let refusal = |name| {
        json_of(hosted.get(&read, &format!("/api/v1/projects/{name}")))
            .to_string()
            .replace(name, "")
    };
    assert_eq!(refusal("blue"), refusal("green"));
    assert_eq!(
        json_of(hosted.get(&read, "/api/v1/projects")),
        json!([{"name": "red", "role": "viewer"}])
    );
    let monitoring = hosted.get(&read, "/metrics").text().unwrap();
    assert!(
        monitoring.contains("uptake_spans_accepted_total{project=\"red\"} 1\n")
            && !monitoring.contains("blue")
    );
}

#[test]
fn the_plan_beside_the_server_is_its_own_projects_alone() {
    let hosted = Hosted::new("");
    hosted.folder.plan("tools.secret_tool.tier = 'minimal'");
    let tools = |project| {
        let path = format!("/api/v1/projects/{project}/metrics?by=tool");
        pick(&json_of(hosted.get(&hosted.token(project, "read"), &path))["rows"], &["tool"])
    };
    assert_eq!([tools("red"), tools("default")], [json!([["red_tool"]]), json!([["secret_tool"]])]);
}

#[test]
fn a_token_gives_its_environment_only_to_spans_that_name_none() {
    let folder = Folder::new();
    let staging = folder.succeed(&[
        "token",
        "create",
        "--project",
        "red",
        "--scope",
        "ingest",
        "--environment",
        "staging",
    ]);
    let server = folder.serve();
    let mut named = json_call(2);
    named["attributes"][1] =
        json!({"key": "deployment.environment", "value": {"stringValue": "own"}});
    let send = |token: &str, spans: Vec<_>| {
        server
            .export("application/json", json_request(spans))
            .bearer_auth(token)
            .send()
            .unwrap()
            .status()
    };
    assert_eq!(send(staging.stdout.trim(), vec![json_call(1), named]), 200);
    let rows = &folder.metrics(&["--project", "red", "--by", "environment"])["rows"];
    assert_eq!(pick(rows, &["environment", "calls"]), json!([["own", 1], ["staging", 1]]));

    // With no authentication, another backend's token is ignored, but a wrong one of ours is not.
    assert_eq!(send("a-vendors-key", vec![json_call(3)]), 200);
    assert_eq!(send(&forged(&token(&folder, "blue", "ingest")), vec![json_call(4)]), 401);
    assert_eq!(folder.sql("SELECT environment FROM calls"), json!([[null]]));
    folder
        .run(&["token", "create", "--scope", "read", "--environment", "x"])
        .assert_error("only an ingest token");
}
