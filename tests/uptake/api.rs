//! The API, the commands that use it with `--url`, and the MCP endpoint.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::{Folder, finish, pick};
use crate::hosted::{Hosted, json_of};
use crate::peers::{command, drive, program};
use crate::spans::*;
use crate::verdicts::*;

const RED: &str = "/api/v1/projects/red";

#[test]
fn a_pipeline_with_a_url_and_a_read_token_gets_what_a_local_run_does() {
    let (hosted, pipeline) = (Hosted::new(""), Folder::new());
    let read = hosted.token("red", "read");
    let by_tenant = |it: uptake_simulate::Emitted| it.with("tenant.id", "firm-1").lasting(7);
    hosted.send(&hosted.token("red", "ingest"), traffic(20..28, 30, 3).into_iter().map(by_tenant));
    let plan = "server = 'acme-mcp'\nstage = 1\nsegments.size.csv = 'firms.csv'\n";
    hosted.folder.write("red/plan.toml", format!("{plan}tools.get.tier = 'read_only'"));
    hosted.folder.write("red/firms.csv", "tenant,label\nfirm-1,enterprise");
    let push = ["plan", "push", "--plan", "red/plan.toml"];
    hosted.remotely(&hosted.folder, &read, &push).assert_error("admin token");
    assert_eq!(hosted.remotely(&hosted.folder, &hosted.token("red", "admin"), &push).code, 0);

    let gates = |rest: &[&'static str]| [&["gates", "--as-of", AS_OF], rest].concat();
    for (arguments, code) in [
        (gates(&[]), 1),
        (gates(&["--format", "json"]), 1),
        (gates(&["--format", "csv", "--stage", "2"]), 1),
        (gates(&["--format", "junit", "--check", "growth"]), 3),
        (gates(&["--check", "growth", "--fail-on", "fail"]), 0),
        (gates(&["--check", "nothing"]), 2),
        (vec!["metrics", "--by", "week,tool,user", "--to", AS_OF], 0),
        (vec!["metrics", "--by", "tool,day", "--to", AS_OF, "--format", "json"], 0),
        (
            vec![
                "metrics",
                "--by",
                "tenant",
                "--from",
                "2026-03-29T01:00:00+01:00",
                "--format",
                "csv",
            ],
            0,
        ),
        (
            vec![
                "sql",
                "SELECT tool, avg(duration_ms) / 3, count(*) FROM calls GROUP BY 1 ORDER BY 1",
            ],
            0,
        ),
        (vec!["sql", "SELECT nothing"], 2),
        (vec!["doctor"], 0),
    ] {
        let local = hosted.folder.run(&[&arguments[..], &["--project", "red"]].concat());
        let remote = hosted.remotely(&pipeline, &read, &arguments);
        // A command cannot know where the dashboard listens, so its links go to the default port.
        let local = format!("{local:?}").replace("http://127.0.0.1:8080", &hosted.server.web);
        assert_eq!(format!("{remote:?}"), local);
        assert_eq!(remote.code, code, "{remote:?}");
    }
    let printed = hosted.folder.metrics(&["--project", "red", "--by", "tool,day", "--to", AS_OF]);
    assert_eq!(
        json_of(hosted.get(&read, &format!("{RED}/metrics?by=tool,day&to={AS_OF}"))),
        printed
    );

    let report = hosted.remotely(&pipeline, &read, &["report", "--as-of", AS_OF]).stdout;
    assert!(report.contains("enterprise"));
    hosted.folder.write("report.html", &report);
    hosted.folder.succeed(&["report", "verify", "report.html", "--project", "red"]);
    assert_eq!(
        hosted.remotely(&hosted.folder, &read, &["report", "verify", "report.html"]).code,
        0
    );

    pipeline.plan("thresholds.error_rate = 0.5");
    assert_eq!(hosted.remotely(&pipeline, &read, &gates(&["--check", "error_rate"])).code, 0);
    assert_eq!(pipeline.files(), [] as [std::path::PathBuf; 0]);
}

#[test]
fn a_pipeline_that_cannot_ask_exits_2() {
    let (hosted, pipeline) = (Hosted::new(""), Folder::new());
    let read = hosted.token("red", "read");
    hosted.remotely(&pipeline, "", &["gates"]).assert_error("UPTAKE_TOKEN");
    hosted.remotely(&pipeline, &read, &["gates", "--project", "blue"]).assert_error("no access");
    hosted.remotely(&pipeline, &read, &["rebuild"]).assert_error("cannot be used with --url");
    pipeline.run(&["gates", "--url", &hosted.server.http]).assert_error("404");
}

#[test]
fn every_error_has_one_shape() {
    let hosted = Hosted::new("");
    let admin = hosted.token("red", "admin");
    for (method, path, body, status, code, words) in [
        ("GET", "/metrics?enviroment=x", "", 400, "invalid", "did you mean `environment`?"),
        ("GET", "/metrics?by=tol", "", 400, "invalid", "tol"),
        ("GET", "/metrics?server=a&server=b", "", 400, "invalid", "twice"),
        ("GET", "/metrics?exclude_test=maybe", "", 400, "invalid", "true or false"),
        ("GET", "/gates?as_of=03/04/26", "", 400, "invalid", "year first"),
        ("GET", "/sql?query=SELECT 1 / 0", "", 400, "invalid", "zero"),
        ("POST", "/sql", "[", 400, "invalid", "not a JSON object"),
        ("POST", "/tokens", r#"{"scope": "all"}"#, 422, "invalid", "ingest, read, admin"),
        ("PUT", "/plan", r#"{"text": "stag = 1"}"#, 400, "invalid", "line 1"),
        ("PUT", "/plan", &" ".repeat((8 << 20) + 1), 413, "too_large", "limit"),
        ("DELETE", "/tokens/0", "", 404, "not_found", "no token"),
        ("DELETE", "/log", "", 405, "invalid", "DELETE"),
        ("GET", "/nothing", "", 404, "not_found", "nothing is served"),
    ] {
        let request = hosted.request(method, &format!("{RED}{path}")).bearer_auth(&admin);
        let response = request
            .header("content-type", "application/json")
            .body(body.to_owned())
            .send()
            .unwrap();
        assert_eq!(response.status(), status, "{path}");
        let error = json_of(response)["error"].take();
        assert!(
            error["code"] == code && error["message"].as_str().unwrap().contains(words),
            "{error}"
        );
    }
}

#[test]
fn each_change_is_logged_with_its_author() {
    let (hosted, pipeline) = (Hosted::new(""), Folder::new());
    let locally =
        |arguments: &[&str]| finish(hosted.folder.command(arguments).env("USER", "operator"));
    locally(&["project", "create", "Green"]);
    locally(&["project", "create", "green"]).assert_error("exists already");
    let admin = locally(&["token", "create", "--project", "green", "--scope", "Admin"]).stdout;
    let remotely = |arguments: &[&str]| {
        let outcome = hosted.remotely(&pipeline, &admin, arguments);
        assert_eq!(outcome.code, 0, "{outcome:?}");
        outcome
    };
    pipeline.plan("");
    let hash = pipeline
        .succeed(&["plan", "check"])
        .stdout
        .split(' ')
        .next_back()
        .unwrap()
        .replace(".\n", "");
    remotely(&["plan", "push"]);
    remotely(&["plan", "push"]);
    remotely(&["member", "add", "group:Sales/EU", "--role", "admin"]);
    remotely(&["member", "remove", "group:Sales/EU"]);
    let read = remotely(&["token", "create", "--scope", "read", "--name", "pipeline"]).stdout;
    remotely(&["token", "revoke", &read]);

    let tokens = remotely(&["token", "list", "--format", "json"]).json();
    let id = |scope| {
        tokens.as_array().unwrap().iter().find(|it| it["scope"] == scope).unwrap()["id"]
            .as_str()
            .unwrap()
    };
    let (operator, by_token) = ("operator (command line)", format!("token {}", id("admin")));
    assert_eq!(
        pick(&remotely(&["project", "log", "--format", "json"]).json(), &["author", "change"]),
        json!([
            [operator, "created the project"],
            [operator, format!("created the admin token {}", id("admin"))],
            [by_token, format!("pushed the plan {hash}")],
            [by_token, "made group:Sales/EU admin"],
            [by_token, "removed group:Sales/EU"],
            [by_token, format!("created the read token {}", id("read"))],
            [by_token, format!("revoked the token {}", id("read"))],
        ])
    );
}

#[test]
fn our_own_mcp_tools_pass_curation() {
    let (hosted, folder) = (Hosted::new(""), Folder::new());
    folder.import([recent("uptake_list_tools")]);
    let mut init = folder.command(&["init", "--server", "acme-mcp", "--upstream"]);
    init.arg(format!("{}/mcp", hosted.server.web))
        .env("UPTAKE_MCP_TOKEN", hosted.token("red", "read"));
    assert_eq!(finish(&mut init).code, 0);
    let plan = std::fs::read_to_string(folder.path().join("rollout.toml")).unwrap();
    assert_eq!(plan.matches("tier = \"read_only\"").count(), 13);
    assert_check(&folder, "curation", "pass", "13 tools");
}

#[test]
#[ignore = "needs the Python SDK"]
fn the_python_client_finds_the_tool_that_fails_most() {
    let hosted = Hosted::new("");
    let flaky = times(4, |_| call("flaky").with("error.type", "timeout"));
    let trace = flaky[0].span.trace_id.iter().map(|byte| format!("{byte:02x}")).join("");
    let link = format!("https://uptake.example/projects/red/traces/{trace}?at=2026-03-02");
    hosted.send(&hosted.token("red", "ingest"), [traffic(0..1, 300, 2), flaky].concat());
    for stateless in [false, true] {
        let script = json!({
            "url": format!("{}{RED}/mcp", hosted.server.web),
            "headers": {"Authorization": format!("Bearer {}", hosted.token("red", "read"))},
            "stateless": stateless,
            "calls": [
                {"tool": "uptake_list_tools"},
                {"tool": "uptake_list_errors"},
                {"tool": "uptake_run_sql", "arguments": {"query": "SELECT tool FROM calls"}},
                {"tool": "uptake_list_clients"},
                {"tool": "uptake_check_gates", "arguments": {"stage": 2}},
                {"tool": "uptake_check_telemetry"},
                {"tool": "uptake_get_metrics", "arguments": {"by": ["day"]}},
                {"tool": "uptake_get_metrics", "arguments": {"tol": "get"}},
                {"tool": "uptake_compare_releases"},
                {"tool": "uptake_list_findings"},
                {"tool": "uptake_list_argument_mistakes"},
                {"tool": "uptake_list_releases"},
                {"tool": "uptake_get_trace", "arguments": {"trace_id": link}},
                {"tool": "uptake_get_digest"},
            ],
        });
        let results =
            drive(&mut command(&program("tests/peers/client.py")), &script)["results"].take();
        let answer = |index: usize| &results[index]["result"]["structured_content"];
        assert_eq!(
            pick(&answer(0)["rows"], &["tool", "errors"]),
            json!([["flaky", 4], ["get", 2], ["red_tool", 0]])
        );
        assert_eq!(
            pick(&answer(1)["rows"], &["error_type", "calls"]),
            json!([["timeout", 4], ["tool_error", 2]])
        );
        assert_eq!(answer(2)["notes"], json!(["only the first 200 of 305 rows are shown"]));
        assert_eq!(pick(answer(8), &["verdict", "candidate"]), json!(["inconclusive", "1.0.0"]));
        assert_eq!(pick(&answer(11)["rows"], &["version", "errors"]), json!([["1.0.0", 6]]));
        assert_eq!(
            pick(&answer(12)["calls"], &["tool", "error_type"]),
            json!([["flaky", "timeout"]])
        );
        let failed = results.as_array().unwrap().iter().positions(|it| it["failed"] == true);
        assert_eq!(failed.collect_vec(), [7]);
    }
}

#[test]
#[ignore = "needs an OpenAPI validator"]
fn the_openapi_document_is_valid_and_describes_the_real_answers() {
    let hosted = Hosted::new("");
    let (admin, document) =
        (hosted.token("red", "admin"), hosted.server.page("/api/v1/openapi.json"));
    let paths = serde_json::from_str::<Value>(&document).unwrap()["paths"].take();
    for route in
        uptake_dashboards::routes().iter().filter(|it| it.path.starts_with("/api/v1/projects"))
    {
        let is_described = paths[&route.path][route.method.as_str().to_lowercase()].is_object();
        assert!(is_described || route.path.ends_with("/mcp"), "{}", route.path);
    }
    let readable =
        paths.as_object().unwrap().iter().filter(|(_, methods)| methods["get"].is_object());
    let answers = readable.map(|(path, _)| {
        let query = match path.rsplit('/').next() {
            Some("sql") => "?query=SELECT 1",
            Some("metrics") => "?by=tool",
            Some("statement") => "?tenant=firm-1",
            _ => "",
        };
        let response = hosted.get(&admin, &(path.replace("{project}", "red") + query));
        json!([path, if response.status() == 200 { "200" } else { "default" }, json_of(response)])
    });
    hosted.folder.write("openapi.json", &document);
    hosted.folder.write("answers.json", answers.collect::<Value>().to_string());
    let outcome =
        finish(command(&program("tests/peers/check_openapi.py")).current_dir(hosted.folder.path()));
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
}
