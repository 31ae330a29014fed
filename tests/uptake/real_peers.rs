//! The official clients and servers, through the tap and with the copied example middleware.

use std::process::Command;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::{Folder, Process, Server, finish, pick, wait_until};
use crate::peers::{ROOT, command, drive, export_args, listen, program, with_each_sampling};
use crate::vectors::{MIDDLEWARE, TAP};
use crate::verdicts::assert_check_on;

pub const SECRET: &str = "a secret of thirty-two characters";
pub const PYTHON: &str = "tests/peers/client.py";
pub const TYPESCRIPT: &str = "tests/peers/client.mjs";

/// A client, and whether it speaks the stateless protocol.
pub type Client = (&'static str, bool);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    None,
    Tap,
    Middleware,
    Both { propagate: bool },
}

/// One server on one transport.
pub struct Setup {
    /// The command that serves stdio, or HTTP.
    pub server: Vec<String>,
    pub is_http: bool,
    pub calls: Value,
}

pub fn token() -> String {
    let claims = "{'sub': 'u1', 'tenant_id': 'n1', 'jti': 't1'}";
    let script = format!("import jwt; print(jwt.encode({claims}, '{SECRET}'), end='')");
    finish(Command::new("python3").args(["-c", &script])).stdout
}

impl Setup {
    /// Returns what the client got, and the processes that must live until their spans are sent.
    fn run(
        &self,
        client: Client,
        source: Source,
        folder: &Folder,
        uptake: &Server,
    ) -> (Value, Vec<Process>) {
        let has_middleware = matches!(source, Source::Middleware | Source::Both { .. });
        let has_tap = matches!(source, Source::Tap | Source::Both { .. });
        let environment = |mut command: Command| {
            if has_middleware {
                export_args(&mut command, &uptake.http);
            }
            command.env("ACME_JWT_SECRET", SECRET).env("FASTMCP_CHECK_FOR_UPDATES", "off");
            command
        };
        let mut flags = vec!["--service", "acme-mcp", "--endpoint", &uptake.grpc];
        flags.extend((source == Source::Both { propagate: true }).then_some("--propagate"));
        let mut script = json!({"stateless": client.1, "calls": self.calls});
        let mut processes = Vec::new();
        if self.is_http {
            let (server, mut url) = listen(&mut environment(command(&self.server)));
            processes.push(server);
            if has_tap {
                let proxy;
                (proxy, url) = listen(
                    folder.command(&["proxy", "--listen", ":0", "--upstream", &url]).args(flags),
                );
                processes.push(proxy);
            }
            script["url"] = url.into();
            script["headers"] = json!({"Authorization": format!("Bearer {}", token())});
        } else {
            let wrap = [&[env!("CARGO_BIN_EXE_uptake"), "wrap"], &flags[..], &["--"]].concat();
            let wrap = wrap.into_iter().filter(|_| has_tap);
            script["command"] = wrap.chain(self.server.iter().map(String::as_str)).collect();
        }
        (drive(&mut environment(command(&program(client.0))), &script), processes)
    }

    /// Checks the figures against the client's own tally, once the spans of every source have arrived.
    pub fn count(&self, client: Client, source: Source) -> (Value, Folder) {
        let folder = Folder::new();
        let uptake = folder.serve();
        let (got, _processes) = self.run(client, source, &folder, &uptake);
        let made = self.calls.as_array().unwrap().iter().zip(got["results"].as_array().unwrap());
        let tally =
            made.map(|(call, result)| json!([call["tool"], result["failed"]])).collect_vec();
        let label = format!("{:?}, {client:?}, {source:?}: {tally:?}", self.server);
        if let Source::Both { .. } = source {
            let reporting = format!(
                "SELECT scope FROM spans WHERE name LIKE 'tools/call%' AND scope LIKE 'uptake.%' \
                 AND attributes['uptake.result_type'] IS DISTINCT FROM 'input_required' \
                 GROUP BY 1 HAVING count(*) >= {} ORDER BY 1",
                tally.len()
            );
            wait_until(&label, || folder.sql(&reporting) == json!([[MIDDLEWARE], [TAP]]));
        }
        let query = "SELECT time, tool, status <> 'ok' FROM calls WHERE client_name = 'claude-code' ORDER BY time";
        wait_until(&label, || are_in_order(&folder.sql(query), &tally));
        assert_eq!(folder.metrics(&[])["totals"]["calls"], tally.len(), "{label}");
        (got, folder)
    }

    fn is_unchanged_by_the_tap(&self, client: Client) -> Folder {
        let (got, folder) = self.count(client, Source::Tap);
        assert_eq!(got, self.run(client, Source::None, &folder, &folder.serve()).0);
        folder
    }
}

/// Whether `rows`, which each start with a time, are otherwise the expected ones in their order. Rows with
/// one time may come in any order, since some SDKs give times in whole milliseconds.
fn are_in_order(rows: &Value, expected: &[Value]) -> bool {
    let rows = rows.as_array().unwrap();
    let found = rows.iter().map(|row| json!(row.as_array().unwrap()[1..]));
    let times = || rows.iter().map(|row| row[0].to_string());
    rows.len() == expected.len()
        && times().zip(found).counts() == times().zip(expected.to_vec()).counts()
}

pub fn example(path: &str, is_http: bool) -> Setup {
    let delete = |answer, dry_run| json!({"tool": "acme_delete_invoice", "arguments": {"invoice_id": "INV-1", "dry_run": dry_run}, "answer": answer});
    let calls = json!([
        {"tool": "acme_get_invoice", "arguments": {"invoice_id": "INV-1"}},
        {"tool": "acme_get_invoice", "arguments": {"invoice_id": "missing"}},
        {"tool": "acme_get_invoice", "arguments": {}},
        {"tool": "acme_get_invoice", "arguments": {"invoice_id": "INV-1", "wait_seconds": 60}, "timeout": 0.5},
        {"tool": "acme_unknown"},
        delete("accept", false),
        delete("decline", false),
        delete("decline", true),
    ]);
    let server =
        [program(&format!("examples/{path}")), Vec::from_iter(is_http.then(|| "0".into()))];
    Setup { server: server.concat(), is_http, calls }
}

/// Every field that `attribution`, `audit_trail` and `approval` need.
#[track_caller]
pub fn assert_writes_are_complete(folder: &Folder, is_http: bool, is_stateless: bool) {
    let writes = folder.sql(
        "SELECT time, approval, dry_run, user_id, tenant_id, token_id, arguments, client_name, \
         session_id IS NOT NULL, server_version = '1.4.0' AND request_id IS NOT NULL AND arguments_hash IS NOT NULL \
         FROM calls WHERE tier = 'write' ORDER BY time",
    );
    let [user, tenant, token] = ["u1", "n1", "t1"].map(|id| is_http.then_some(id));
    let write = |approval: Option<&str>, dry_run| {
        let arguments = r#"{"dry_run":"<boolean>","invoice_id":"<string>"}"#;
        json!([
            approval,
            dry_run,
            user,
            tenant,
            token,
            arguments,
            "claude-code",
            !(is_http && is_stateless),
            true
        ])
    };
    let expected =
        [write(Some("approved"), false), write(Some("declined"), false), write(None, true)];
    assert!(are_in_order(&writes, &expected), "{writes} is not {expected:?}");
}

/// On both transports, and both through the tap and with its own middleware.
fn example_server_is_complete(path: &str, clients: [Client; 2]) {
    for (is_http, client) in
        [false, true].into_iter().flat_map(|it| clients.map(|client| (it, client)))
    {
        let setup = example(path, is_http);
        assert_writes_are_complete(&setup.is_unchanged_by_the_tap(client), is_http, client.1);
        assert_writes_are_complete(&setup.count(client, Source::Middleware).1, is_http, client.1);
    }
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn the_python_sdk_is_complete() {
    example_server_is_complete("python/sdk_server.py", [(PYTHON, true), (TYPESCRIPT, false)]);
}

#[test]
#[ignore = "needs FastMCP and the TypeScript SDK"]
fn fastmcp_is_complete() {
    example_server_is_complete("python/fastmcp_server.py", [(PYTHON, false), (TYPESCRIPT, true)]);
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn version_1_of_the_typescript_sdk_is_complete() {
    example_server_is_complete("typescript/sdk1-server.ts", [(PYTHON, false), (TYPESCRIPT, false)]);
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn version_2_of_the_typescript_sdk_is_complete() {
    example_server_is_complete("typescript/sdk2-server.ts", [(PYTHON, true), (TYPESCRIPT, true)]);
}

#[test]
#[ignore = "needs the Python SDK"]
fn a_server_that_is_instrumented_and_tapped_counts_each_call_once() {
    for (is_http, propagate) in [(false, false), (false, true), (true, false), (true, true)] {
        let setup = example("python/sdk_server.py", is_http);
        let (_, folder) = setup.count((PYTHON, true), Source::Both { propagate });
        let query = "SELECT DISTINCT scope FROM spans WHERE name LIKE 'tools/call%' ORDER BY 1";
        assert_eq!(
            folder.sql(query),
            json!([["mcp-python-sdk"], ["uptake.middleware"], ["uptake.tap"]])
        );
        let set_aside = &folder.metrics(&[])["apart"]["set_aside"];
        assert_eq!(*set_aside == 0, propagate, "nested spans join, and the others are twins");
    }
}

#[test]
#[ignore = "needs the Python SDK"]
fn two_replicas_with_the_tap_on_one_give_the_clients_own_tally() {
    let folder = Folder::new();
    let uptake = folder.serve();
    let replica =
        || listen(export_args(&mut command(&program("tests/peers/stock_server.py")), &uptake.http));
    let [(_first, direct), (_second, upstream)] = [replica(), replica()];
    let flags = ["--service", "acme-mcp", "--endpoint", &uptake.grpc, "--upstream", &upstream];
    let (mut proxy, tapped) = listen(folder.command(&["proxy", "--listen", ":0"]).args(flags));

    // Four clients at once, which use the same JSON-RPC ids.
    let call = |number: usize| json!({"tool": "acme_get_invoice", "arguments": {"fail": number.is_multiple_of(7)}});
    let calls = Value::from_iter((0..40).map(call));
    let clients = [(&direct, false), (&direct, true), (&tapped, false), (&tapped, true)];
    let results = std::thread::scope(|scope| {
        let running = clients.map(|(url, is_stateless)| {
            let script = json!({"url": url, "stateless": is_stateless, "calls": calls});
            scope.spawn(move || drive(&mut command(&program(PYTHON)), &script))
        });
        running.map(|client| client.join().unwrap()["results"].as_array().unwrap().clone()).concat()
    });
    let failed = results.iter().filter(|result| result["failed"] == true).count();
    assert!(proxy.terminate().success());

    let reports = "SELECT count(*) FROM spans WHERE name LIKE 'tools/call%'";
    wait_until("all spans have arrived", || folder.sql(reports) == json!([[160 + 80]]));
    let metrics = folder.metrics(&[]);
    assert_eq!(pick(&metrics["totals"], &["calls", "errors"]), json!([results.len(), failed]));
    assert_eq!([failed, 80], [24, metrics["apart"]["set_aside"].as_u64().unwrap() as usize]);
    let pooled =
        "SELECT count(*) FROM calls WHERE client_name = 'claude-code' AND downstream_ms > 0";
    assert_eq!(folder.sql(pooled), json!([[80]]));
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn the_middleware_counts_each_call_once_whatever_the_client_sampled() {
    // The TypeScript server keeps no session, so only the stateless protocol names its client.
    for (path, is_stateless) in
        [("python/sdk_server.py", false), ("typescript/sdk2-server.ts", true)]
    {
        let call = json!({"tool": "acme_get_invoice", "arguments": {"invoice_id": "INV-1"}});
        let setup = Setup { calls: with_each_sampling(&call), ..example(path, true) };
        setup.count((PYTHON, is_stateless), Source::Middleware);
    }
}

#[test]
#[ignore = "needs the reference server and both SDKs"]
fn the_reference_server_is_unchanged_and_counted_on_every_transport() {
    let calls = json!([
        {"tool": "echo", "arguments": {"message": "hello"}},
        {"tool": "get-sum", "arguments": {"a": "one"}},
        {"tool": "get-tiny-image"},
        {"tool": "trigger-long-running-operation", "arguments": {"duration": 0.2, "steps": 2}},
        {"tool": "trigger-elicitation-request", "answer": "decline"},
        {"tool": "simulate-research-query", "arguments": {"topic": "gates"}, "task": true},
    ]);
    let everything = format!("{ROOT}/tests/peers/everything.mjs");
    for (transport, client) in
        itertools::iproduct!(["stdio", "streamableHttp", "sse"], [PYTHON, TYPESCRIPT])
    {
        let server = vec!["node".into(), everything.clone(), transport.into()];
        let setup = Setup { server, is_http: transport != "stdio", calls: calls.clone() };
        let folder = setup.is_unchanged_by_the_tap((client, false));
        let totals = &folder.metrics(&[])["totals"];
        assert_eq!(pick(totals, &["sessions", "calls_with_errors_visible"]), json!([1, 6]));
        assert_eq!(
            folder.sql("SELECT approval FROM calls WHERE approval IS NOT NULL"),
            json!([["declined"]])
        );
    }
}

#[test]
#[ignore = "needs the reference server and the Python SDK"]
fn a_plan_is_drafted_from_a_live_server_on_either_transport() {
    let everything = format!("{ROOT}/tests/peers/everything.mjs");
    let (_server, url) = listen(Command::new("node").args([&everything, "streamableHttp"]));
    let folder = Folder::new();
    folder.succeed(&["init", "--", "node", &everything, "stdio"]);
    assert!(folder.succeed(&["tools", "check", "--upstream", &url]).stdout.contains("No drift"));

    let mut python = command(&example("python/sdk_server.py", true).server);
    let (_server, url) = listen(python.env("ACME_JWT_SECRET", SECRET));
    folder.run(&["tools", "check", "--upstream", &url]).assert_error("UPTAKE_MCP_TOKEN");
    let mut check = folder.command(&["tools", "check", "--upstream", &url]);
    let drift = finish(check.env("UPTAKE_MCP_TOKEN", token()));
    assert!(drift.code == 1 && drift.stdout.contains("acme_get_invoice is listed"), "{drift:?}");

    let probe = folder.run(&["auth", "check", &url]).stdout;
    assert!(probe.contains("metadata: fail") && probe.contains("challenge: pass"), "{probe}");
}

#[test]
#[ignore = "needs the Python SDK"]
fn a_server_behind_the_proxy_passes_the_stage_2_checks_and_fails_each_when_it_should() {
    let folder = Folder::new();
    let uptake = folder.serve();
    let start = |path| listen(command(&example(path, true).server).env("ACME_JWT_SECRET", SECRET));
    let mut made = 0;
    let mut delete = |url: &str, headers: Value, answer: &str| {
        let flags = ["--service", "acme-mcp", "--endpoint", &uptake.grpc, "--upstream", url];
        let (_proxy, url) = listen(folder.command(&["proxy", "--listen", ":0"]).args(flags));
        let call = json!({"tool": "acme_delete_invoice", "arguments": {"invoice_id": "INV-1"}, "answer": answer});
        let script = json!({"url": url, "headers": headers, "calls": [call]});
        drive(&mut command(&program(PYTHON)), &script);
        made += 1;
        wait_until("the call is stored", || folder.metrics(&[])["totals"]["calls"] == made);
    };
    let plan = |rest: &str| {
        let tool = "tier = 'critical'\nsafeguards = ['approval', 'scoped_credentials']";
        let plan =
            format!("server = 'acme-mcp'\nstage = 2\n[tools.acme_delete_invoice]\n{tool}\n{rest}");
        folder.write("rollout.toml", plan);
    };
    let tomorrow = (chrono::Utc::now().date_naive() + chrono::Days::new(1)).to_string();
    let check = |id, verdict, words| assert_check_on(&tomorrow, &folder, id, verdict, words);
    let signed_in = json!({"Authorization": format!("Bearer {}", token())});

    let (_server, url) = start("python/sdk_server.py");
    plan("off_by_default = true");
    delete(&url, signed_in.clone(), "accept");
    delete(&url, signed_in.clone(), "decline");
    for id in ["attribution", "audit_trail", "approval", "write_controls"] {
        check(id, "pass", "");
    }
    delete(&url, signed_in, "break");
    check("approval", "fail", "1 of 3 requests");

    let (_careless, url) = listen(&mut command(&program("tests/peers/careless_server.py")));
    delete(&url, json!({}), "accept");
    check("attribution", "fail", "The caller is missing from 1 of");
    check("audit_trail", "fail", "The token id is missing from 1 of");
    check("approval", "fail", "1 write ran without approval");
    plan("");
    check("write_controls", "fail", "on by default");
}
