//! The middleware libraries in the example servers, with the official clients and over HTTP.

use std::process::Command;
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::backend::{Backend, Flat};
use crate::harness::{Folder, Process, client, wait_until};
use crate::peers::{ROOT, command, drive, listen, program};
use crate::real_peers::{
    Client, PYTHON, SECRET, Setup, Source, TYPESCRIPT, assert_writes_are_complete, example, token,
};
use crate::vectors::{MIDDLEWARE, TAP, assert_same, with_libraries};
use crate::wire::{notification, request, tool_call, unsigned_token};

/// What a user changes in each example file to move from the copied middleware to the library.
const EDITS: [(&str, &[(&str, &str)]); 6] = [
    ("python/launch.py", &[]),
    (
        "python/sdk_server.py",
        &[
            ("uptake_middleware import record, start_exporting", "uptake_tap import instrument"),
            ("    middleware=[record],\n", ""),
            ("start_exporting()", "instrument(server)"),
        ],
    ),
    (
        "python/fastmcp_server.py",
        &[
            ("uptake_middleware import record, start_exporting", "uptake_tap import instrument"),
            ("server._mcp_server.middleware.append(record)\n", ""),
            ("start_exporting()", "instrument(server)"),
        ],
    ),
    (
        "typescript/launch.ts",
        &[
            (
                r#"{ startExporting } from "./uptake-middleware.js""#,
                r#"{ recordRefusals } from "uptake-tap""#,
            ),
            (
                "if (process.env.OTEL_EXPORTER_OTLP_ENDPOINT) startExporting();",
                "const refusals = recordRefusals('acme-mcp');",
            ),
            (
                "createServer(async (request, response) => {",
                "createServer((request, response) => refusals(request, response, async () => {",
            ),
            ("  });\n  http.listen", "  }));\n  http.listen"),
        ],
    ),
    ("typescript/sdk1-server.ts", &[("./uptake-middleware.js", "uptake-tap")]),
    ("typescript/sdk2-server.ts", &[("./uptake-middleware.js", "uptake-tap")]),
];

/// Each example server, with the two clients that it is tried with.
const SERVERS: [(&str, [Client; 2]); 4] = [
    ("python/sdk_server.py", [(PYTHON, true), (TYPESCRIPT, false)]),
    ("python/fastmcp_server.py", [(PYTHON, false), (TYPESCRIPT, true)]),
    ("typescript/sdk1-server.ts", [(PYTHON, false), (TYPESCRIPT, false)]),
    ("typescript/sdk2-server.ts", [(PYTHON, true), (TYPESCRIPT, false)]),
];

/// A copy of the examples that uses the libraries.
struct Examples(Folder);

impl Examples {
    fn new() -> Self {
        let folder = Folder::new();
        for (path, edits) in EDITS {
            let mut source = std::fs::read_to_string(format!("{ROOT}/examples/{path}")).unwrap();
            for (old, new) in edits {
                assert!(source.contains(old), "{path} no longer has {old}");
                source = source.replace(old, new);
            }
            folder.write(path, source);
        }
        folder.write("package.json", r#"{"type": "module"}"#);
        for (target, link) in
            [("node_modules", "node_modules"), ("packages/python/uptake_tap", "python/uptake_tap")]
        {
            std::os::unix::fs::symlink(format!("{ROOT}/{target}"), folder.path().join(link))
                .unwrap();
        }
        Self(folder)
    }

    fn setup(&self, path: &str, is_http: bool) -> Setup {
        let mut setup = example(path, is_http);
        let (original, copy) = (format!("{ROOT}/examples"), self.0.path().to_string_lossy());
        setup.server.iter_mut().for_each(|word| *word = word.replace(&original, &copy));
        setup
    }

    /// Starts an HTTP server and a proxy in front of it. Returns the proxy's URL.
    fn behind_the_proxy(&self, path: &str, backend: &Backend) -> ([Process; 2], String) {
        let mut server = command(&self.setup(path, true).server);
        server.env("ACME_JWT_SECRET", SECRET).env("FASTMCP_CHECK_FOR_UPDATES", "off");
        let (server, upstream) = listen(with_libraries(&mut server, backend.url()));
        let mut proxy = Command::new(env!("CARGO_BIN_EXE_uptake-tap"));
        proxy.args(["proxy", "--service", "acme-mcp", "--listen", ":0", "--upstream", &upstream]);
        let (proxy, url) = listen(with_libraries(&mut proxy, backend.url()));
        ([server, proxy], url)
    }
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn the_libraries_give_the_clients_own_tally_and_complete_writes() {
    let examples = Examples::new();
    for (path, [first, second]) in SERVERS {
        for (is_http, client) in [(true, first), (false, first), (false, second)] {
            let (_, folder) = examples.setup(path, is_http).count(client, Source::Middleware);
            assert_writes_are_complete(&folder, is_http, client.1);
        }
    }
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn a_server_with_a_library_and_the_tap_counts_each_call_once() {
    let examples = Examples::new();
    for (path, propagate) in
        itertools::iproduct!(["python/sdk_server.py", "typescript/sdk2-server.ts"], [false, true])
    {
        examples.setup(path, true).count((PYTHON, true), Source::Both { propagate });
    }
}

/// The spans of the proxy and of the library, once both have sent those of this many calls.
fn calls_of_both(backend: &Backend, calls: usize) -> [Vec<Flat>; 2] {
    let of = |scope| {
        let mut spans = backend.spans(scope);
        spans.retain(|it| {
            it["mcp.method.name"] == "tools/call" && !it.contains_key("uptake.result_type")
        });
        spans
    };
    wait_until("both have sent every call", || of(TAP).len().min(of(MIDDLEWARE).len()) >= calls);
    let both = [TAP, MIDDLEWARE].map(of);
    assert_eq!(both.each_ref().map(Vec::len), [calls; 2]);
    both
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn over_http_the_libraries_emit_the_attributes_of_the_proxy() {
    let examples = Examples::new();
    for (path, clients) in SERVERS {
        for (client, is_stateless) in clients {
            let backend = Backend::new();
            let (_processes, url) = examples.behind_the_proxy(path, &backend);
            // A client that gives up looks different from each side of the connection.
            let mut calls = examples.setup(path, true).calls.as_array().unwrap().clone();
            calls.retain(|call| call.get("timeout").is_none());
            let headers = json!({"Authorization": format!("Bearer {}", token())});
            let script =
                json!({"url": url, "headers": headers, "stateless": is_stateless, "calls": calls});
            drive(&mut command(&program(client)), &script);

            let [of_tap, of_middleware] = calls_of_both(&backend, calls.len());
            for (tap, middleware) in of_tap.iter().zip(&of_middleware) {
                assert_same(tap, middleware, &["http.response.status_code"]);
                assert_eq!(middleware["user.id"], "u1");
            }
            let listings = |scope| {
                backend.spans(scope).iter().filter(|span| span["name"] == "tools/list").count()
            };
            assert_eq!(
                listings(TAP),
                listings(MIDDLEWARE),
                "the SDK's own lookups are no requests"
            );
        }
    }
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn a_refused_call_is_recorded_in_its_trace_and_names_no_caller() {
    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
    let examples = Examples::new();
    for (path, _) in SERVERS {
        let backend = Backend::new();
        let (_processes, url) = examples.behind_the_proxy(path, &backend);
        let mut large = tool_call(2, "large");
        large["params"]["arguments"] = json!({"file": "x".repeat(500_000)});
        for call in [tool_call(1, "small"), large] {
            let response = client()
                .post(&url)
                .bearer_auth(unsigned_token(&json!({"sub": "forged"})))
                .header("mcp-session-id", "of-another-user")
                .header("traceparent", format!("00-{TRACE}-b7ad6b7169203331-00"))
                .header("content-type", "application/json")
                .body(call.to_string());
            assert_eq!(response.send().unwrap().status(), 401);
        }
        let [of_tap, of_middleware] = calls_of_both(&backend, 2);
        for (tap, middleware) in of_tap.iter().zip(&of_middleware) {
            // Only the library knows the server's name before a handshake.
            assert_same(tap, middleware, &["mcp.server.name", "mcp.server.version"]);
            let found = ["error.type", "trace", "user.id", "mcp.session.id"];
            let found = Value::from_iter(found.map(|key| middleware.get(key).cloned()));
            assert_eq!(found, json!(["401", TRACE, null, null]), "{path}");
        }
    }
}

#[test]
#[ignore = "needs FastMCP"]
fn a_call_that_a_server_forwards_to_itself_is_described_as_the_client_made_it() {
    let mut server = program("tests/peers/forwarding_server.py");
    server.splice(..0, ["env".into(), format!("PYTHONPATH={ROOT}/packages/python")]);
    let call = |dry_run| json!({"tool": "billing_void", "arguments": {"dry_run": dry_run}});
    let setup = Setup { server, is_http: false, calls: json!([call(true), call(false)]) };
    let (_, folder) = setup.count((PYTHON, false), Source::Middleware);
    let found = folder.sql("SELECT dry_run, server_version FROM calls ORDER BY time");
    assert_eq!(found, json!([[true, "1.4.0"], [false, "1.4.0"]]));
    assert_eq!(folder.metrics(&[])["totals"]["sessions"], 1);
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn a_cancellation_finds_its_call_on_a_server_without_sessions() {
    let examples = Examples::new();
    let typescript = examples.setup("typescript/sdk2-server.ts", true).server;
    for server in [program("tests/peers/sessionless_server.py"), typescript] {
        let backend = Backend::new();
        let mut server = command(&server);
        let (_server, url) =
            listen(with_libraries(server.env("ACME_JWT_SECRET", SECRET), backend.url()));
        let token = token();
        let post = |message: Value| {
            let post = client().post(&url).bearer_auth(&token).body(message.to_string());
            let post = post.header("content-type", "application/json");
            post.header("accept", "application/json, text/event-stream").send().unwrap()
        };
        // Two clients that share the token both use the id 2, so its cancellation is ambiguous.
        let arguments = json!({"invoice_id": "INV-1", "wait_seconds": 10});
        let params = json!({"name": "acme_get_invoice", "arguments": arguments});
        let call = |id| post(request(id, "tools/call", params.clone())).text().unwrap();
        post(request(0, "ping", json!({}))).text().unwrap();
        std::thread::scope(|scope| {
            for id in [1, 2, 2, 3] {
                scope.spawn(move || call(id));
            }
            // Nothing tells a client that the server has begun, so the cancellations come halfway through.
            std::thread::sleep(Duration::from_secs(5));
            for id in [1, 2] {
                let params = json!({"requestId": id, "reason": "Request timed out"});
                post(notification("notifications/cancelled", params));
            }
        });

        let calls = || {
            let spans = backend.spans(MIDDLEWARE).into_iter().filter(|it| it["name"] != "ping");
            let spans = spans.sorted_by_key(|span| span["jsonrpc.request.id"].to_string());
            let keys = ["error.type", "uptake.succeeded_late", "uptake.outcome_seen"];
            Vec::from_iter(spans.map(|span| json!(keys.map(|key| span.get(key).cloned()))))
        };
        wait_until("every call has ended", || calls().len() == 4);
        let unknown = json!([null, null, false]);
        assert_eq!(
            json!(calls()),
            json!([["timeout", true, null], unknown, unknown, [null, null, null]])
        );
    }
}
