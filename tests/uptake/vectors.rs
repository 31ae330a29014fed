//! The shared test vectors, and the export of the middleware libraries, on real SDKs over stdio.
//!
//! Each vector in `tests/data/vectors.json` is one request, with the `result` or `error` that the
//! server must give, and what its `span` must hold. A null there is an absent attribute. The server may
//! first ask a `question`, which the client gives an `answer`. Or the client may `cancel`.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ChildStdin, ChildStdout, Command, ExitStatus, Stdio};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::backend::{Backend, Flat};
use crate::harness::{Process, wait_until};
use crate::peers::{ROOT, command, program};
use crate::wire::{notification, request};

pub const TAP: &str = "uptake.tap";
pub const MIDDLEWARE: &str = "uptake.middleware";

/// The instrumented servers that follow a request's script: on Python, and on both TypeScript SDKs.
fn scripted_servers() -> [Vec<String>; 3] {
    let typescript =
        |version: &str| [program("tests/peers/scripted-server.mjs"), vec![version.into()]].concat();
    [program("tests/peers/scripted_server.py"), typescript("1"), typescript("2")]
}

fn vectors() -> Vec<Value> {
    serde_json::from_str(include_str!("../data/vectors.json")).unwrap()
}

/// Lets a program import the libraries from this checkout, and send to this backend.
pub fn with_libraries<'a>(command: &'a mut Command, backend: &str) -> &'a mut Command {
    command.env("PYTHONPATH", format!("{ROOT}/packages/python"));
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", backend).env("UPTAKE_HASH_KEY", "key")
}

/// Asserts that two spans differ only in their times and random ids, and in these keys.
#[track_caller]
pub fn assert_same(tap: &Flat, middleware: &Flat, except: &[&str]) {
    const TIMES_AND_IDS: [&str; 6] =
        ["end", "scope", "trace", "parent", "tracestate", "uptake.request.id"];
    let compared = |span: &Flat| {
        let mut span = span.clone();
        span.retain(|key, _| !TIMES_AND_IDS.iter().chain(except).any(|other| other == key));
        span.sort_keys();
        span
    };
    assert_eq!(compared(tap), compared(middleware));
    assert!(tap.contains_key("uptake.request.id") && middleware.contains_key("uptake.request.id"));
}

struct Client {
    server: Process,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    last_id: u64,
}

impl Client {
    /// Starts the server, and makes the handshake of the first vector.
    fn start(command: &mut Command) -> Self {
        let mut server = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let (input, output) = server.0.stdin.take().zip(server.0.stdout.take()).unwrap();
        let mut client = Self { server, input, output: BufReader::new(output), last_id: 1 };
        client.send(&request(1, "initialize", vectors()[0]["params"].clone()));
        client.receive();
        client.send(&notification("notifications/initialized", json!({})));
        client
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.input, "{message}").unwrap();
    }

    /// The next request or response.
    fn receive(&mut self) -> Value {
        let mut messages = (&mut self.output).lines().map(|line| line.unwrap().parse().unwrap());
        messages.find(|message: &Value| message.get("id").is_some()).expect("the server ended")
    }

    fn play(&mut self, vector: &Value) {
        self.last_id += 1;
        let id = self.last_id;
        let mut params = vector["params"].clone();
        params["_meta"]["test/script"] = vector.clone();
        self.send(&request(id, vector["method"].as_str().unwrap(), params));
        if vector.get("question").is_some() {
            let question = self.receive();
            if let Some(mut answer) = vector.get("answer").cloned() {
                (answer["jsonrpc"], answer["id"]) = (json!("2.0"), question["id"].clone());
                self.send(&answer);
            }
        }
        if let Some(reason) = vector.get("cancel") {
            let params = json!({"requestId": id, "reason": reason});
            return self.send(&notification("notifications/cancelled", params));
        }
        let response = self.receive();
        assert_eq!([&response["id"], &response["result"]], [&json!(id), &vector["result"]]);
    }

    fn call(&mut self, tool: &str, meta: Value) {
        let params = json!({"name": tool, "_meta": meta});
        self.play(&json!({"method": "tools/call", "params": params, "result": {"content": []}}));
    }

    /// Closes the server's input. Returns how the server ended, and what it said on stderr.
    fn leave(self) -> (ExitStatus, String) {
        let Self { mut server, input, output: _output, .. } = self;
        drop(input);
        let said = std::io::read_to_string(server.0.stderr.take().unwrap()).unwrap();
        (server.0.wait().unwrap(), said)
    }
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn the_tap_and_both_libraries_emit_the_same_attributes() {
    for server in scripted_servers() {
        let backend = Backend::new();
        let mut wrap = Command::new(env!("CARGO_BIN_EXE_uptake-tap"));
        wrap.args(["wrap", "--user", "u1", "--dry-run-argument", "preview"]);
        wrap.args(["--keep-argument", "void:invoice_id", "--keep-argument", "void:order.lines"]);
        let mut client = Client::start(with_libraries(wrap.arg("--").args(&server), backend.url()));
        vectors()[1..].iter().for_each(|vector| client.play(vector));
        let (status, said) = client.leave();
        assert!(status.success() && said.is_empty(), "{server:?}: {said}");

        let spans = [TAP, MIDDLEWARE].map(|scope| backend.spans(scope));
        assert_eq!(spans.each_ref().map(Vec::len), [vectors().len(); 2], "{server:?}");
        for (id, vector) in (1..).zip(vectors()) {
            let is_its = |span: &&Flat| span["jsonrpc.request.id"] == json!(id.to_string());
            let [tap, middleware] = spans.each_ref().map(|all| all.iter().find(is_its).unwrap());
            for (key, expected) in vector["span"].as_object().unwrap() {
                let found = [tap, middleware].map(|span| span.get(key).unwrap_or(&Value::Null));
                assert_eq!(found, [expected; 2], "{key} in {}, {server:?}", vector["name"]);
            }
            // Each process makes up its own id for the stdio session.
            assert_same(tap, middleware, &["mcp.session.id"]);
            assert_eq!(middleware["mcp.session.id"], spans[1][0]["mcp.session.id"]);
        }
    }
}

fn names(spans: &[Flat]) -> Value {
    spans.iter().map(|span| span["name"].clone()).collect()
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn the_libraries_state_a_sampling_ratio_and_take_the_service_name() {
    for server in scripted_servers() {
        let backend = Backend::new();
        let mut client =
            Client::start(with_libraries(&mut command(&server), backend.url()).envs([
                ("OTEL_SERVICE_NAME", "billing"),
                ("OTEL_TRACES_SAMPLER", "traceidratio"),
                ("OTEL_TRACES_SAMPLER_ARG", "0.25"),
            ]));
        for (tool, random, state) in [
            ("kept", "c0000000000000", "a=b"),
            ("left", "bfffffffffffff", "a=b"),
            ("stated", "00000000000000", "ot=th:8;rv:d0000000000000"),
        ] {
            let parent = format!("00-{random:1>32}-b7ad6b7169203331-01");
            client.call(tool, json!({"traceparent": parent, "tracestate": state}));
        }
        client.leave();
        let calls = backend.spans(MIDDLEWARE).into_iter().filter(|it| it["name"] != "initialize");
        let found = calls.map(|it| json!([it["service"], it["name"], it["tracestate"]]));
        let expected = json!([
            ["billing", "tools/call kept", "ot=th:c,a=b"],
            ["billing", "tools/call stated", "ot=th:c;rv:d0000000000000"],
        ]);
        assert_eq!(Value::from_iter(found), expected, "{server:?}");
    }
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn calls_that_arrive_within_a_millisecond_start_in_their_order() {
    for server in scripted_servers() {
        let backend = Backend::new();
        let mut client = Client::start(with_libraries(&mut command(&server), backend.url()));
        let script = json!({"result": {"content": []}});
        let params = json!({"name": "get", "_meta": {"test/script": script}});
        // All the answers must fit in the pipe, since none is read until the last request is sent.
        let ids = 2..200;
        ids.clone().for_each(|id| client.send(&request(id, "tools/call", params.clone())));
        ids.clone().for_each(|_| drop(client.receive()));
        client.leave();
        let spans = backend.spans(MIDDLEWARE);
        let found =
            Vec::from_iter(spans[1..].iter().map(|span| span["jsonrpc.request.id"].clone()));
        assert_eq!(found, Vec::from_iter(ids.map(|id| json!(id.to_string()))), "{server:?}");
    }
}

#[test]
#[ignore = "needs the TypeScript SDKs"]
fn a_call_does_not_end_before_the_child_span_that_it_waited_for() {
    const CALLS: i64 = 200;
    let backend = Backend::new();
    let mut command = command(&scripted_servers()[2]);
    let mut client = Client::start(with_libraries(&mut command, backend.url()));
    let vector = json!({"method": "tools/call", "params": {"name": "get"}, "child": true, "result": {"content": []}});
    (0..CALLS).for_each(|_| client.play(&vector));
    client.leave();
    let end = |span: &Flat| span["end"].as_i64().unwrap();
    let (calls, children) = (backend.spans(MIDDLEWARE), backend.spans("child"));
    let overhangs = calls[1..].iter().zip_eq(&children).map(|(call, child)| end(child) - end(call));
    // The SDK rounds each start down to a millisecond, which moves a single overhang by up to that much either
    // way, but not their mean. A pause of the server must not hide a mean that is too high.
    let mean = overhangs.map(|overhang| overhang.max(-1_000_000)).sum::<i64>() / CALLS;
    assert!(mean < 200_000, "{mean} ns");
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn sigterm_sends_the_last_spans_and_still_ends_the_server() {
    for server in scripted_servers() {
        let backend = Backend::new();
        let mut command = command(&server);
        with_libraries(&mut command, backend.url()).env("OTEL_BSP_SCHEDULE_DELAY", "600000");
        let mut client = Client::start(&mut command);
        let hanging = json!({"name": "hang", "_meta": {"test/script": {}}});
        client.send(&request(99, "tools/call", hanging));
        client.call("get", json!({}));
        assert_eq!(client.server.terminate().signal(), Some(15), "{server:?}");
        let spans = backend.spans(MIDDLEWARE);
        assert_eq!(names(&spans), json!(["initialize", "tools/call hang", "tools/call get"]));
        assert_eq!(spans[1]["error.type"], "disconnected", "on stdio, the client sends the signal");
    }
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn a_server_answers_and_exits_though_the_collector_hangs() {
    for server in scripted_servers() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", silent.local_addr().unwrap());
        let mut command = command(&server);
        with_libraries(&mut command, &url).env("OTEL_BSP_SCHEDULE_DELAY", "600000");
        let mut client = Client::start(command.env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000"));
        client.call("get", json!({}));
        let Client { mut server, input, .. } = client;
        drop(input);
        wait_until("the server has exited", || server.0.try_wait().unwrap().is_some());
        assert!(server.0.wait().unwrap().success());
    }
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn the_libraries_use_a_provider_that_the_program_sets_after_instrumenting() {
    for server in scripted_servers() {
        let (theirs, default) = (Backend::new(), Backend::new());
        let mut command = command(&server);
        with_libraries(&mut command, default.url()).env("OWN_BACKEND", theirs.url());
        let mut client = Client::start(&mut command);
        client.call("get", json!({}));
        client.leave();
        assert_eq!(names(&theirs.spans(MIDDLEWARE)), json!(["initialize", "tools/call get"]));
        assert!(default.spans(MIDDLEWARE).is_empty());
    }
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn the_libraries_can_be_switched_off() {
    for server in scripted_servers() {
        let backend = Backend::new();
        let mut command = command(&server);
        with_libraries(&mut command, backend.url()).env("OTEL_TRACES_EXPORTER", "none");
        let mut client = Client::start(&mut command);
        client.call("get", json!({}));
        assert!(client.leave().0.success());
        assert!(backend.spans(MIDDLEWARE).is_empty());
    }
}

#[test]
#[ignore = "needs the TypeScript SDKs"]
fn a_server_that_calls_process_exit_loses_no_span() {
    for (server, is_signalled) in itertools::iproduct!(&scripted_servers()[1..], [false, true]) {
        let backend = Backend::new();
        let mut command = command(server);
        with_libraries(&mut command, backend.url()).env("OTEL_BSP_SCHEDULE_DELAY", "600000");
        let mut client = Client::start(command.env("EXITS_ABRUPTLY", "1"));
        client.send(&request(
            99,
            "tools/call",
            json!({"name": "hang", "_meta": {"test/script": {}}}),
        ));
        client.call("get", json!({}));
        let status = if is_signalled { client.server.terminate() } else { client.leave().0 };
        assert_eq!(status.code(), Some(3));
        let spans = backend.spans(MIDDLEWARE);
        assert_eq!(names(&spans), json!(["initialize", "tools/call hang", "tools/call get"]));
        assert_eq!(spans[1]["uptake.error.cause"], "caller");
    }
}
