//! `uptake wrap`, with the test playing both the client and the server.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{Folder, Process, Server, finish, wait_until};
use crate::wire::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

/// The wrapped command only joins its input and output to two named pipes.
struct Session {
    process: Process,
    client: (ChildStdin, BufReader<ChildStdout>),
    server: (File, BufReader<File>),
}

impl Session {
    fn start(folder: &Folder, wrap: &mut Command) -> Self {
        let script = "rm -f in out; mkfifo in out; echo ready; cat out & cat > in; wait";
        wrap.args(["--", "sh", "-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(wrap);
        let (input, output) = process.0.stdin.take().zip(process.0.stdout.take()).unwrap();
        let mut client = (input, BufReader::new(output));
        client.1.read_line(&mut String::new()).unwrap();
        let output = File::options().write(true).open(folder.path().join("out")).unwrap();
        let server = (output, BufReader::new(File::open(folder.path().join("in")).unwrap()));
        Self { process, client, server }
    }

    fn greeted(folder: &Folder, uptake: &Server, flags: &[&str]) -> Self {
        let mut session =
            Self::start(folder, folder.command(&["wrap", "--endpoint", &uptake.grpc]).args(flags));
        let [hello, welcome] = greeting();
        session.ask(&hello);
        session.tell(&welcome);
        session
    }

    /// Returns the line as the server got it.
    fn ask(&mut self, message: &impl ToString) -> String {
        pass(message, &mut self.client.0, &mut self.server.1)
    }

    fn tell(&mut self, message: &impl ToString) {
        assert!(pass(message, &mut self.server.0, &mut self.client.1) == message.to_string());
    }

    fn exchange(&mut self, request: Value, result: Value) {
        let line = request.to_string();
        assert!(self.ask(&line) == line);
        self.tell(&response(request["id"].as_u64().unwrap(), result));
    }

    /// The client leaves. Returns what was said on stderr.
    fn end(self) -> String {
        let Self { mut process, client, mut server } = self;
        drop(client.0);
        server.1.read_to_end(&mut Vec::new()).unwrap();
        drop(server);
        let stderr = std::io::read_to_string(process.0.stderr.take().unwrap()).unwrap();
        assert!(process.0.wait().unwrap().success());
        stderr
    }
}

fn pass(message: &impl ToString, from: &mut (impl Write + Send), to: &mut impl BufRead) -> String {
    let (sent, mut line) = (message.to_string() + "\n", String::new());
    std::thread::scope(|scope| {
        scope.spawn(|| from.write_all(sent.as_bytes()).unwrap());
        to.read_line(&mut line).unwrap();
    });
    line.strip_suffix('\n').unwrap().into()
}

fn outcomes(folder: &Folder) -> Value {
    folder.sql("SELECT tool, coalesce(error_type, 'ok') FROM calls ORDER BY tool")
}

#[test]
fn a_call_carries_what_the_handshake_the_listing_and_its_messages_say() {
    let folder = Folder::new();
    let uptake = folder.serve();
    let mut session = Session::greeted(&folder, &uptake, &["--user", "u1"]);
    let put = json!({
        "name": "put",
        "inputSchema": {"properties": {"dryRun": {}}},
        "annotations": {"readOnlyHint": false},
        "_meta": {"ui": {"resourceUri": "ui://acme/form"}},
    });
    session
        .exchange(request(1, "tools/list", json!({})), json!({"tools": [put], "nextCursor": "2"}));
    let idle = json!({"name": "idle", "inputSchema": {"properties": {}}});
    session.exchange(request(2, "tools/list", json!({"cursor": "2"})), json!({"tools": [idle]}));
    let meta = json!({"traceparent": format!("00-{TRACE}-b7ad6b7169203331-00"), "tracestate": "ot=th:c", "openai/session": "c1"});
    let params = json!({"name": "put", "arguments": {"to": "canary", "n": 1, "dryRun": true}, "_meta": meta});
    session.exchange(request(3, "tools/call", params), json!({"content": [{"text": "canary"}]}));
    assert_eq!(session.end(), "");

    let query = "SELECT server, server_version, protocol_version, client_name, client_version, user_id, \
                 transport, trace_id, weight, tier, dry_run, arguments, result_bytes, \
                 attributes['uptake.client.capabilities'], attributes['uptake.tool.ui_resource'], \
                 session_id IS NOT NULL AND request_id IS NOT NULL AND arguments_hash IS NOT NULL FROM calls";
    let expected = json!([[
        "acme-mcp",
        "1.4.0",
        "2025-11-25",
        "zed",
        "0.9",
        "u1",
        "pipe",
        TRACE,
        1.0,
        "write",
        true,
        r#"{"dryRun":"<boolean>","n":"<number>","to":"<string>"}"#,
        31,
        r#"["elicitation","io.modelcontextprotocol/ui"]"#,
        "ui://acme/form",
        true,
    ]]);
    assert_eq!(folder.sql(query), expected);
    let spans = "SELECT max(attributes['uptake.tools.count']), max(length(attributes['uptake.tools.hash'])), \
                 max(attributes['gen_ai.conversation.id']) FROM spans";
    assert_eq!(folder.sql(spans), json!([["2", 32, "c1"]]));
    assert_eq!(folder.metrics(&["--by", "tool"])["rows"][1]["tool"], "idle");
}

#[test]
fn a_dry_run_counts_only_for_a_tool_that_has_one() {
    let folder = Folder::new();
    let uptake = folder.serve();
    let mut session = Session::greeted(&folder, &uptake, &[]);
    let put = json!({"name": "put", "inputSchema": {"properties": {"id": {}}}});
    session.exchange(request(1, "tools/list", json!({})), json!({"tools": [put]}));
    let params = json!({"name": "put", "arguments": {"dry_run": true}});
    session.exchange(request(2, "tools/call", params), json!({}));
    let safe =
        json!({"name": "safe", "inputSchema": {"properties": {"dry_run": {"default": true}}}});
    session.exchange(request(3, "tools/list", json!({})), json!({"tools": [safe]}));
    session.exchange(tool_call(4, "safe"), json!({}));
    let params =
        json!({"name": "safe", "arguments": {"dry_run": false, "file": "x".repeat(2 << 20)}});
    session.exchange(request(5, "tools/call", params), json!({}));
    session.end();
    assert_eq!(
        folder.sql("SELECT dry_run FROM calls ORDER BY time"),
        json!([[false], [true], [false]])
    );
}

#[test]
fn each_way_to_fail_is_recorded() {
    let folder = Folder::new();
    let uptake = folder.serve();
    let mut session = Session::greeted(&folder, &uptake, &[]);
    session.ask(&Value::from_iter(
        (1..).zip(["a", "b", "c", "d", "e", "f"]).map(|(id, it)| tool_call(id, it)),
    ));
    session.tell(&json!({"id": 2, "error": {"code": -32602, "message": "Unknown tool"}}));
    session.tell(&json!([response(1, json!({"isError": true})), success(6)]));
    session.ask(&notification("notifications/cancelled", json!({"requestId": 3})));
    session.tell(&success(3));
    session.ask(&notification(
        "notifications/cancelled",
        json!({"requestId": 4, "reason": "Request timed out"}),
    ));
    // A server's request with the same id answers no call.
    session.tell(&request(5, "ping", json!({})));
    session.end();
    let expected = json!([
        ["a", "tool_error"],
        ["b", "-32602"],
        ["c", "cancelled"],
        ["d", "timeout"],
        ["e", "disconnected"],
        ["f", "ok"]
    ]);
    assert_eq!(outcomes(&folder), expected);
}

#[test]
fn a_reply_whose_id_has_another_json_type_answers_its_call() {
    let folder = Folder::new();
    let uptake = folder.serve();
    let mut session = Session::greeted(&folder, &uptake, &[]);
    let with_id =
        |id: Value, tool| json!({"id": id, "method": "tools/call", "params": {"name": tool}});
    session.ask(&json!([tool_call(1, "a"), with_id(json!("2"), "b"), tool_call(3, "c")]));
    // Where both spellings are open, the exact one is meant.
    session.ask(&json!([tool_call(4, "d"), with_id(json!("4"), "e")]));
    session.tell(&r#"[{"id":"1","result":{}},{"id":2,"result":{}},{"id":3.0,"result":{}}]"#);
    session.tell(&json!({"id": "4", "result": {"isError": true}}));
    session.tell(&success(4));
    session.end();
    let expected = json!([["a", "ok"], ["b", "ok"], ["c", "ok"], ["d", "ok"], ["e", "tool_error"]]);
    assert_eq!(outcomes(&folder), expected);
}

#[test]
fn consent_to_open_a_url_is_no_approval() {
    let folder = Folder::new();
    let uptake = folder.serve();
    let mut session = Session::greeted(&folder, &uptake, &[]);
    let (url, accept) = (json!({"mode": "url"}), json!({"action": "accept"}));
    session.ask(&tool_call(1, "a"));
    session.tell(&request(1, "elicitation/create", url.clone()));
    session.ask(&response(1, accept.clone()));
    session.tell(&success(1));

    let requests = json!({"q": {"method": "elicitation/create", "params": url}});
    session.exchange(
        tool_call(2, "b"),
        json!({"resultType": "input_required", "inputRequests": requests}),
    );
    let again = json!({"name": "b", "inputResponses": {"q": accept}});
    session.exchange(request(3, "tools/call", again), json!({}));

    session.ask(&tool_call(4, "c"));
    session.tell(&json!({"id": 4, "error": {"code": -32042}}));
    session.exchange(tool_call(5, "c"), json!({}));
    session.end();
    assert_eq!(
        folder.sql("SELECT tool, status, approval FROM calls ORDER BY tool"),
        json!([["a", "ok", null], ["b", "ok", null], ["c", "ok", null]])
    );
}

#[test]
fn an_elicitation_gives_its_call_the_approval() {
    let folder = Folder::new();
    let uptake = folder.serve();
    let mut session = Session::greeted(&folder, &uptake, &[]);
    let answers = [
        Some(response(1, json!({"action": "accept"}))),
        Some(response(1, json!({"action": "decline"}))),
        Some(json!({"id": 1, "error": {"code": -32603}})),
        None,
    ];
    for answer in answers {
        session.ask(&tool_call(1, "put"));
        session.tell(&request(1, "elicitation/create", json!({})));
        answer.inspect(|answer| drop(session.ask(answer)));
        session.tell(&success(1));
    }
    session.end();
    let approvals = folder.sql("SELECT approval FROM calls ORDER BY time");
    assert_eq!(approvals, json!([["approved"], ["declined"], ["error"], ["timeout"]]));
}

#[test]
fn rounds_make_one_call_that_keeps_an_earlier_approval() {
    let folder = Folder::new();
    let uptake = folder.serve();
    let mut session = Session::greeted(&folder, &uptake, &[]);
    let asks = |method| json!({"resultType": "input_required", "inputRequests": {"q": {"method": method}}});
    let again = |id, answer| {
        request(id, "tools/call", json!({"name": "put", "inputResponses": {"q": answer}}))
    };
    session.exchange(tool_call(1, "put"), asks("elicitation/create"));
    session.exchange(again(2, json!({"action": "accept"})), asks("roots/list"));
    session.exchange(again(3, json!({"roots": []})), json!({"resultType": "complete"}));
    session.exchange(again(4, json!({"action": "accept"})), json!({}));
    session.end();
    let found = folder.sql("SELECT approval, jsonrpc_id FROM calls ORDER BY time");
    assert_eq!(found, json!([["approved", "3"], ["unclear", "4"]]), "nobody asked the last one");
}

#[test]
fn a_task_gives_its_outcome_to_the_call_that_made_it() {
    let folder = Folder::new();
    let uptake = folder.serve();
    let mut session = Session::greeted(&folder, &uptake, &[]);
    let state = |task, status| json!({"taskId": task, "status": status});
    let about = |method, task| request(9, method, json!({"taskId": task}));
    for task in ["a", "b", "c", "d"] {
        session.exchange(
            tool_call(1, task),
            json!({"resultType": "task", "taskId": task, "status": "working"}),
        );
    }
    session.exchange(tool_call(1, "e"), json!({"task": state("e", "working")}));
    session.exchange(about("tasks/get", "a"), state("a", "working"));
    session.exchange(
        about("tasks/get", "a"),
        json!({"taskId": "a", "status": "completed", "result": {"isError": true}}),
    );
    session.tell(&notification(
        "notifications/tasks",
        json!({"taskId": "b", "status": "failed", "error": {"code": -32603}}),
    ));
    session.exchange(about("tasks/cancel", "c"), json!({}));
    session.exchange(about("tasks/get", "e"), state("e", "completed"));
    session.exchange(about("tasks/result", "e"), json!({"isError": true}));
    session.end();
    let expected = json!([
        ["a", "tool_error"],
        ["b", "-32603"],
        ["c", "cancelled"],
        ["d", "ok"],
        ["e", "tool_error"]
    ]);
    assert_eq!(outcomes(&folder), expected);
    assert_eq!(folder.sql("SELECT tool FROM calls WHERE NOT errors_visible"), json!([["d"]]));
}

#[test]
fn huge_and_odd_messages_pass_unchanged_and_still_count() {
    let folder = Folder::new();
    let uptake = folder.serve();
    let mut session = Session::greeted(&folder, &uptake, &[]);
    let huge = "x".repeat(6 << 20);
    session.tell(&format!("not JSON {huge}"));
    let params = json!({"arguments": {"file": huge}, "name": "a"});
    session.exchange(
        request(1, "tools/call", params),
        json!({"content": [{"text": huge}], "isError": true}),
    );
    let deep = format!("{}\"\\ud83d\"{}", "[".repeat(500), "]".repeat(500));
    let line = format!(
        r#"{{"id":2,"method":"tools/call","params":{{"name":"b","arguments":{{"x":{deep}}}}}}}"#
    );
    assert_eq!(session.ask(&line), line);
    session.tell(&success(2));
    assert_eq!(session.end(), "");
    assert_eq!(outcomes(&folder), json!([["a", "tool_error"], ["b", "ok"]]));
    assert_eq!(folder.sql("SELECT max(result_bytes) FROM calls"), json!([[huge.len() + 40]]));
}

#[test]
fn propagation_gives_the_server_the_context_of_the_call() {
    let folder = Folder::new();
    let uptake = folder.serve();
    let mut session = Session::greeted(&folder, &uptake, &["--propagate"]);
    let mut got: Value = session.ask(&tool_call(1, "get")).parse().unwrap();
    session.tell(&success(1));
    assert_eq!(session.ask(&"not JSON"), "not JSON");
    session.end();
    let meta = got["params"].as_object_mut().unwrap().remove("_meta").unwrap();
    assert_eq!(got, tool_call(1, "get"));
    let context = folder.sql("SELECT '00-' || trace_id || '-' || span_id || '-01' FROM calls");
    assert_eq!(meta, json!({"traceparent": context[0][0]}));
}

#[test]
fn the_otel_variables_name_the_backend_the_service_and_the_sampling() {
    let folder = Folder::new();
    let uptake = folder.serve();
    let mut wrap = folder.command(&["wrap"]);
    wrap.envs([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", uptake.http.as_str()),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_SERVICE_NAME", "billing"),
        ("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=staging"),
        ("OTEL_TRACES_SAMPLER", "traceidratio"),
        ("OTEL_TRACES_SAMPLER_ARG", "0.25"),
    ]);
    let mut session = Session::start(&folder, &mut wrap);
    for (tool, random) in [("kept", "c0000000000000"), ("left", "bfffffffffffff")] {
        let meta = json!({"traceparent": format!("00-{random:1>32}-b7ad6b7169203331-01")});
        session.exchange(request(1, "tools/call", json!({"name": tool, "_meta": meta})), json!({}));
    }
    let meta = json!({"traceparent": format!("00-{:0>32}-b7ad6b7169203331-01", 1), "tracestate": "ot=th:8;rv:d0000000000000"});
    session.exchange(request(1, "tools/call", json!({"name": "stated", "_meta": meta})), json!({}));
    session.end();
    let found = folder.sql("SELECT server, environment, tool, weight FROM calls ORDER BY time");
    assert_eq!(
        found,
        json!([["billing", "staging", "kept", 4.0], ["billing", "staging", "stated", 4.0]])
    );
    let states = folder.sql("SELECT trace_state FROM spans ORDER BY time");
    assert_eq!(states, json!([["ot=th:c"], ["ot=th:c;rv:d0000000000000"]]));
}

#[test]
fn an_endpoint_with_no_scheme_is_plain_text_unless_insecure_is_false() {
    for (insecure, is_tls) in [("", false), ("true", false), ("false", true)] {
        let (folder, collector) =
            (Folder::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let mut wrap = folder.command(&["wrap"]);
        wrap.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.local_addr().unwrap().to_string());
        let mut session =
            Session::start(&folder, wrap.env("OTEL_EXPORTER_OTLP_INSECURE", insecure));
        session.exchange(tool_call(1, "get"), json!({}));
        let mut first = [0];
        collector.accept().unwrap().0.read_exact(&mut first).unwrap();
        const TLS_HANDSHAKE: u8 = 22;
        assert_eq!(first == [TLS_HANDSHAKE], is_tls, "{insecure}");
        session.end();
    }
}

#[test]
fn spans_that_the_collector_throttles_over_grpc_are_sent_again() {
    let folder = Folder::new();
    folder.write("uptake.toml", "collector.max_spans_per_second = 10");
    let uptake = folder.start(&["serve", "--config", "uptake.toml"]);
    let mut session = Session::greeted(&folder, &uptake, &[]);
    uptake.send(crate::spans::times(120, |_| crate::spans::span("uses up the allowance")));
    (1..=20).for_each(|id| session.exchange(tool_call(id, "get"), json!({})));
    wait_until("all are stored", || folder.metrics(&[])["totals"]["calls"] == 20);
    let said = session.end();
    assert!(said.contains("cannot export") && said.contains(" 0 dropped"), "{said}");
}

#[test]
fn spans_wait_for_a_collector_that_is_away_and_those_dropped_are_reported() {
    let folder = Folder::new();
    let address = folder.serve().http.replace("http://", "");
    let mut wrap = folder.command(&["wrap", "--endpoint", &format!("http://{address}/v1/traces")]);
    let mut session = Session::start(&folder, wrap.env("OTEL_BSP_MAX_QUEUE_SIZE", "3"));
    (0..5).for_each(|id| session.exchange(tool_call(id, "get"), json!({})));
    let mut warnings = BufReader::new(session.process.0.stderr.as_mut().unwrap()).lines();
    assert!(warnings.next().unwrap().unwrap().contains("cannot export"));

    let _uptake =
        folder.start_on(&["serve", "--otlp-http", &address, "--otlp-grpc", ":0", "--web", ":0"]);
    wait_until("the spans arrive", || folder.metrics(&[])["totals"]["calls"] == 3);
    assert!(session.end().contains("dropped 2 spans"));
    assert_eq!(folder.succeed(&["doctor", "--format", "json"]).json()["dropped_spans"], 2);
}

#[test]
fn a_batch_that_is_too_large_for_the_collector_is_sent_in_halves() {
    let folder = Folder::new();
    folder.write("uptake.toml", "collector.max_request_mib = 1");
    let uptake = folder.start(&["serve", "--config", "uptake.toml"]);
    let mut wrap = folder.command(&["wrap", "--endpoint", &format!("{}/v1/traces", uptake.http)]);
    let mut session = Session::start(&folder, &mut wrap);
    session.ask(&Value::from_iter((0..3).map(|id| request(id, "tools/list", json!({})))));
    let listing = |id: u64| {
        let tool =
            json!({"name": id.to_string(), "description": "x".repeat(400_000), "inputSchema": {}});
        response(id, json!({"tools": [tool]}))
    };
    session.tell(&Value::from_iter((0..3).map(listing)));
    wait_until("all are stored", || folder.sql("SELECT count(*) FROM requests") == json!([[3]]));
}

/// With a collector that takes the connection and never answers.
fn wrapped(folder: &Folder, script: &str) -> (Command, std::net::TcpListener) {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}/v1/traces", silent.local_addr().unwrap());
    (folder.command(&["wrap", "--endpoint", &endpoint, "--", "sh", "-c", script]), silent)
}

#[test]
fn every_byte_and_the_exit_code_pass_through_though_the_collector_hangs() {
    let folder = Folder::new();
    let input =
        [format!("{}\r\n\n", tool_call(1, "get")).as_bytes(), b"\xff\x00 no line feed"].concat();
    folder.write("input", &input);
    let (mut wrap, _collector) = wrapped(&folder, "cat; echo own words >&2; exit 7");
    let output = wrap.stdin(File::open(folder.path().join("input")).unwrap()).output().unwrap();
    assert_eq!((output.status.code(), output.stdout), (Some(7), input));
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(stderr.starts_with("own words\n") && stderr.contains("dropped 1 span "), "{stderr}");
    finish(&mut folder.command(&["wrap", "--", "./missing"])).assert_error("cannot run ./missing");
}

#[test]
fn a_non_blocking_socket_loses_nothing_and_a_leftover_writer_holds_up_no_exit() {
    let folder = Folder::new();
    let (mut ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    let script =
        "read line; head -c 1000000 /dev/zero; while printf x; do sleep 0.05; done & exit 3";
    let (mut wrap, _collector) = wrapped(&folder, script);
    let socket = || std::os::fd::OwnedFd::from(theirs.try_clone().unwrap());
    let mut process = Process::spawn(wrap.stdin(socket()).stdout(socket()));
    let pause = || std::thread::sleep(std::time::Duration::from_millis(300));
    pause();
    ours.write_all(b"\n").unwrap();
    pause();
    ours.read_exact(&mut vec![0; 1_000_000]).unwrap();
    assert_eq!(process.0.wait().unwrap().code(), Some(3));
}

#[test]
fn a_signal_reaches_the_server_and_its_death_is_ours() {
    let folder = Folder::new();
    let ending = |script| {
        let (mut wrap, _collector) = wrapped(&folder, script);
        let mut process = Process::spawn(wrap.stdin(Stdio::piped()));
        let _input = process.0.stdin.take();
        process.announced(["ready"]);
        let status = process.terminate();
        (status.code(), status.signal())
    };
    assert_eq!(
        ending("trap 'exit 9' TERM; echo ready >&2; while :; do sleep 0.1; done"),
        (Some(9), None)
    );
    assert_eq!(ending("echo ready >&2; exec cat"), (None, Some(15)));
}

#[test]
fn it_leaves_once_its_host_is_gone() {
    let folder = Folder::new();
    // Like some real servers, this one ignores the end of its input and waits for its parent to go.
    folder
        .write("server.sh", "echo ready >&2; while kill -0 $PPID; do sleep 0.1; done; touch left");
    let host = format!("sleep 1 | {} wrap -- sh server.sh & wait", env!("CARGO_BIN_EXE_uptake"));
    let mut command = Command::new("sh");
    command.args(["-c", &host]).current_dir(folder.path()).env("OTEL_SDK_DISABLED", "true");
    let mut host = Process::spawn(command.stdout(Stdio::piped()));
    let mut output = host.0.stdout.take().unwrap();
    host.announced(["ready"]);
    drop(host);
    wait_until("the server has seen its parent go", || folder.path().join("left").exists());
    assert_eq!(output.read(&mut [0]).unwrap(), 0);
}
