//! Releases as pipelines meet them: hooks, a real canary, and the results of golden prompts.

use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Folder, Process, finish};
use crate::hosted::{Hosted, token};
use crate::peers::{command, listen, program};
use crate::releases::{BAD, GOOD, STABLE};
use crate::spans::*;
use crate::verdicts::{assert_check_on, listing, statement};

#[test]
fn flaggers_hooks_succeed_only_on_their_own_verdict() {
    let hosted = Hosted::new("");
    let [ingest, read] = ["ingest", "read"].map(|scope| hosted.token("red", scope));
    hosted.send(&ingest, [STABLE, BAD, GOOD].iter().flat_map(|it| it.spans()));
    let statuses = |password: &str, metadata: Value| {
        ["promote", "rollback"].map(|hook| {
            let post = hosted.request("POST", &format!("/api/v1/projects/red/flagger/{hook}"));
            let post = post
                .basic_auth("flagger", Some(password))
                .header("content-type", "application/json");
            post.body(json!({"name": "acme", "metadata": metadata}).to_string())
                .send()
                .unwrap()
                .status()
                .as_u16()
        })
    };
    for (candidate, expected) in
        [("1.4.1", [200, 412]), ("1.4.0", [412, 200]), ("1.5.0", [412, 412])]
    {
        assert_eq!(statuses(&read, json!({"candidate": candidate, "baseline": "1.3.0"})), expected);
    }
    assert_eq!(statuses(&read, json!({})), [400; 2]);
    assert_eq!(statuses(&ingest, json!({"candidate": "1.4.1"})), [403; 2]);
    assert_eq!(statuses("secret", json!({"candidate": "1.4.1"})), [401; 2]);
}

#[test]
#[ignore = "needs Python"]
fn the_shipped_pipelines_promote_roll_back_and_hold() {
    let folder = Folder::with([STABLE, BAD, GOOD].iter().flat_map(|it| it.spans()));
    let (read, server) =
        (token(&folder, "default", "read"), folder.start(&["serve", "--require-auth"]));
    let binaries = Path::new(env!("CARGO_BIN_EXE_uptake")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    for (version, expected) in [
        ("1.4.1", json!([["confirm-promotion"], "Successful", 0, "## acme-mcp 1.4.1: pass"])),
        ("1.4.0", json!([["rollback"], "Failed", 1, "## acme-mcp 1.4.0: fail"])),
        ("1.5.0+7", json!([[], "Inconclusive", 3, "## acme-mcp 1.5.0+7: inconclusive"])),
    ] {
        let mut tools = command(&program("tests/peers/pipelines.py"));
        assert_eq!(
            finish(tools.args([&server.web, &read, version]).env("PATH", &path)).json(),
            expected
        );
    }
}

#[test]
#[ignore = "needs the Python SDK"]
fn a_real_broken_canary_fails_and_its_fix_passes() {
    let folder = Folder::new();
    // Wide margins keep the test short, and steady on a busy machine.
    folder.plan("release = { error_margin = 0.08, latency_margin = 2 }");
    let uptake = folder.serve();
    let behind_the_proxy = |arguments: &[&str]| {
        let (server, url) =
            listen(command(&program("tests/peers/versioned_server.py")).args(arguments));
        let flags = ["proxy", "--listen", ":0", "--upstream", &url, "--endpoint", &uptake.grpc];
        let (proxy, url) = listen(folder.command(&flags).args(["--service", "acme-mcp"]));
        (url, [server, proxy])
    };
    let stable = behind_the_proxy(&["1.3.0"]);
    let judge = |arguments: &[&str]| {
        let canary = behind_the_proxy(arguments);
        let mut client = command(&program("tests/peers/canary_client.py"));
        let _client =
            Process::spawn(client.args(["1000", &stable.0, &canary.0]).stdout(Stdio::null()));
        folder.run(&["compare", "--url", &uptake.web, "--candidate", arguments[0], "--wait", "4m"])
    };
    let broken = judge(&["1.4.0", "acme_search_invoices"]);
    let named =
        ["The error rate of acme_search_invoices is 100%", "acme_search_invoices: tool_error"];
    assert!(broken.code == 1 && named.iter().any(|it| broken.stdout.contains(it)), "{broken:?}");
    let fixed = judge(&["1.4.1"]);
    assert!(
        fixed.code == 0 && fixed.stdout.contains("1.4.1 is within the margins of 1.3.0"),
        "{fixed:?}"
    );
}

const PASSED: &str = r#"<?xml version="1.0"?><testsuites><testsuite tests="9">
    <testcase name="finds an invoice"/><testcase name="slow"><skipped/></testcase></testsuite></testsuites>"#;

#[test]
fn golden_prompts_hold_only_for_the_tools_that_they_ran_against() {
    let today = chrono::Utc::now();
    let tools = |text: &str| json!([{"name": "get", "description": text, "inputSchema": {}}]);
    let listed = |minutes_ago: i64, version, text: &str| {
        listing(0, version, tools(text))
            .at(&(today - chrono::TimeDelta::minutes(minutes_ago)).to_rfc3339())
    };
    let folder = Folder::with([listed(5, "1.0.0", "Gets."), call("get").at(&today.to_rfc3339())]);
    folder.write(
        "rollout.toml",
        format!("server = 'acme-mcp'\nstage = 3{}", statement("surface", "2199-01-01")),
    );
    let day = today.date_naive().to_string();
    let assert_surface = |verdict, words| assert_check_on(&day, &folder, "surface", verdict, words);
    let submit = |text: &str, xml: &str| {
        folder.write("tools.json", tools(text).to_string());
        folder.write("results.xml", xml);
        folder.run(&["golden", "submit", "results.xml", "--listing", "tools.json"])
    };
    assert_eq!(assert_surface("pass", "It is so.")["basis"], "stated");
    assert!(submit("Gets.", PASSED).stdout.contains("1 passed, 0 failed, 1 skipped"));
    assert_eq!(assert_surface("pass", "1 golden prompt passed")["basis"], "measured");

    folder.import([listed(2, "1.1.0", "Fetches.")]);
    assert_surface("inconclusive", "uptake golden submit");
    let failed = PASSED.replace("<skipped/>", "<failure message='wrong tool'>put</failure>");
    assert_eq!(submit("Fetches.", &failed).code, 1);
    assert_surface("fail", "1 of 2 golden prompts failed: slow.");
    assert_eq!(submit("Fetches.", r#"<testsuite errors="1"><testcase/></testsuite>"#).code, 1);
    for (xml, words) in [
        (&PASSED[..PASSED.len() - 13], "cut off"),
        ("<testsuite><testcase><skipped/></testcase></testsuite>", "no prompt ran"),
        (r#"{"passed": 3}"#, "results.xml is not JUnit XML"),
        (
            r#"<testsuite><testcase status="notrun"/><testcase status="disabled"/></testsuite>"#,
            "no prompt ran",
        ),
    ] {
        submit("Fetches.", xml).assert_error(words);
    }
    folder.run(&["golden", "submit", "results.xml"]).assert_error("--listing");

    let (admin, server) =
        (token(&folder, "default", "admin"), folder.start(&["serve", "--require-auth"]));
    folder.write("results.xml", format!("\u{feff}{}", PASSED.replace('\n', "\r\n")));
    let mut remote = folder.command(&[
        "golden",
        "submit",
        "results.xml",
        "--listing",
        "tools.json",
        "--url",
        &server.web,
    ]);
    assert_eq!(finish(remote.env("UPTAKE_TOKEN", admin)).code, 0);
    assert_surface("pass", "1 golden prompt passed");
}
