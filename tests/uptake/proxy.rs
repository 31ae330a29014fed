//! `uptake proxy`, with the test playing both the client and the server, byte by byte.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::harness::{Folder, Process, Server, gzip, wait_until};
use crate::peers::listen;
use crate::wire::*;

const STREAM: &str = "200 OK\r\ncontent-type: text/event-stream";
const DOCUMENT: &str = "200 OK\r\ncontent-type: application/json";

struct Rig {
    folder: Folder,
    _uptake: Server,
    upstream: TcpListener,
    proxy: Process,
    address: String,
}

/// One request that has reached the server.
struct Exchange {
    client: BufReader<TcpStream>,
    server: TcpStream,
    head: String,
    body: String,
}

fn read_head(from: &mut impl BufRead) -> String {
    let lines = from.lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    lines.map(|line| line + "\n").collect()
}

impl Rig {
    fn new(flags: &[&str]) -> Self {
        let (folder, upstream) = (Folder::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let uptake = folder.serve();
        let url = format!("http://{}/mcp", upstream.local_addr().unwrap());
        let mut command = folder.command(&["proxy", "--listen", ":0", "--service", "acme-mcp"]);
        let (proxy, url) =
            listen(command.args(["--upstream", &url, "--endpoint", &uptake.grpc]).args(flags));
        let address = url.replace("http://", "").replace("/mcp", "");
        Self { folder, _uptake: uptake, upstream, proxy, address }
    }

    /// `head` is the request's first line, less its version, and any headers.
    fn send(&self, head: &str, body: &str) -> BufReader<TcpStream> {
        let (line, headers) = head.split_once("\r\n").unwrap_or((head, "accept: */*"));
        let host = if headers.contains("host:") {
            String::new()
        } else {
            format!("host: {}\r\n", self.address)
        };
        let mut client = TcpStream::connect(&self.address).unwrap();
        let length = body.len();
        write!(
            client,
            "{line} HTTP/1.1\r\n{host}{headers}\r\ncontent-length: {length}\r\n\r\n{body}"
        )
        .unwrap();
        BufReader::new(client)
    }

    fn open(&self, head: &str, body: &(impl ToString + ?Sized)) -> Exchange {
        let client = self.send(head, &body.to_string());
        let mut server = BufReader::new(self.upstream.accept().unwrap().0);
        let head = read_head(&mut server);
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let body = (&mut server).take(length.map_or(0, |it| it.parse().unwrap()));
        let body = std::io::read_to_string(body).unwrap();
        Exchange { client, server: server.into_inner(), head, body }
    }

    fn finish(mut self, query: &str) -> Value {
        assert!(self.proxy.terminate().success());
        self.folder.sql(query)
    }
}

impl Exchange {
    /// Returns the head that the client got, having checked the body.
    fn answer(mut self, head: &str, body: impl AsRef<[u8]>) -> String {
        let (body, mut got) = (body.as_ref(), vec![0; body.as_ref().len()]);
        write!(
            self.server,
            "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
            body.len()
        )
        .unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| self.server.write_all(body).unwrap());
            let head = read_head(&mut self.client);
            self.client.read_exact(&mut got).unwrap();
            assert!(got == body);
            head
        })
    }

    fn stream(mut self) -> Self {
        write!(self.server, "HTTP/1.1 {STREAM}\r\nconnection: close\r\n\r\n").unwrap();
        read_head(&mut self.client);
        self
    }

    /// Returns once the client has the event, while the stream is still open.
    fn event(&mut self, fields: &str, data: &(impl ToString + ?Sized)) {
        let data = format!("data: {}", data.to_string());
        // One write, so that the proxy has seen the blank line that ends the event by the time the
        // client has its data. `write!` would send each part on its own.
        self.server.write_all(format!("{fields}{data}\n\n").as_bytes()).unwrap();
        assert!((&mut self.client).lines().any(|line| line.unwrap() == data));
    }

    fn close(mut self) {
        drop(self.server);
        assert!((&mut self.client).lines().any(|line| line.unwrap() == "0"));
    }
}

fn post(headers: &str) -> String {
    format!("POST /mcp\r\ncontent-type: application/json\r\n{headers}").trim_end().into()
}

#[test]
fn requests_and_responses_pass_unchanged() {
    let rig = Rig::new(&[]);
    let body = format!("  {}\n", tool_call(1, "get"));
    let exchange = rig.open("POST /mcp?key=1\r\nhost: mcp.example\r\nx-own: 1", &body);
    let head = format!(
        "POST /mcp?key=1 HTTP/1.1\nhost: mcp.example\nx-own: 1\ncontent-length: {}\n",
        body.len()
    );
    assert_eq!([&exchange.head, &exchange.body], [&head, &body]);
    let failed = gzip(response(1, json!({"isError": true})).to_string().as_bytes());
    let head = exchange.answer(&format!("{DOCUMENT}\r\ncontent-encoding: gzip"), &failed);
    let expected = [
        "HTTP/1.1 200 OK",
        "content-encoding: gzip",
        &format!("content-length: {}", failed.len()),
        "content-type: application/json",
    ];
    assert_eq!(itertools::sorted(head.lines()).collect::<Vec<_>>(), expected);

    let metadata = rig.open("GET /.well-known/oauth-protected-resource", "");
    assert!(metadata.head.contains(&format!("host: {}", rig.upstream.local_addr().unwrap())));
    metadata.answer("404 Not Found", b"\xff\x00");
    assert_eq!(rig.finish("SELECT tool, status FROM calls"), json!([["get", "tool_error"]]));
}

#[test]
fn a_huge_call_streams_through_and_counts() {
    let (rig, huge) = (Rig::new(&[]), "x".repeat(2 << 20));
    let body =
        request(1, "tools/call", json!({"arguments": {"file": huge}, "name": "put"})).to_string();
    let exchange = rig.open(&post(""), &body);
    assert!(exchange.body == body);
    exchange.answer(DOCUMENT, response(1, json!({"content": huge, "isError": true})).to_string());
    assert_eq!(rig.finish("SELECT tool, status FROM calls"), json!([["put", "tool_error"]]));
}

#[test]
fn a_caller_is_recorded_only_once_the_server_has_accepted_the_token() {
    let rig = Rig::new(&["--tenant-header", "X-Tenant"]);
    let token = |user| unsigned_token(&json!({"sub": user, "jti": "t1"}));
    let by = |token: &str| {
        post(&format!("authorization: Bearer {token}\r\nx-tenant: n1\r\nmcp-session-id: s1"))
    };
    rig.open(&by(&token("u1")), &tool_call(1, "a")).answer(DOCUMENT, success(1).to_string());
    rig.open(&by(&token("u1")), &tool_call(1, "b")).answer("500 Oops", "");
    rig.open(&by(&token("forged")), &tool_call(1, "c")).answer("401 Unauthorized", "");
    rig.open(&by("opaque-canary"), &tool_call(1, "d")).answer(DOCUMENT, success(1).to_string());
    wait_until("all four are stored", || rig.folder.metrics(&[])["totals"]["calls"] == 4);
    let spans = rig.folder.sql("SELECT * FROM spans").to_string();
    assert!(!["canary", "forged", "eyJ"].iter().any(|secret| spans.contains(secret)), "{spans}");
    let query = "SELECT cause, attributes['user.id'], tenant_id, length(token_id) FROM (SELECT tool, cause, tenant_id, token_id, span_id FROM calls) JOIN spans USING (span_id) ORDER BY tool";
    let expected = json!([
        [null, "u1", "n1", 2],
        ["server", "u1", "n1", 2],
        ["denied", null, null, null],
        [null, null, "n1", 32]
    ]);
    assert_eq!(rig.finish(query), expected);
}

#[test]
fn one_id_in_two_sessions_is_two_calls_each_with_its_own_client_and_approval() {
    let rig = Rig::new(&[]);
    let [hello, welcome] = greeting();
    rig.open(&post(""), &hello)
        .answer(&format!("{DOCUMENT}\r\nmcp-session-id: s1"), welcome.to_string());
    let mut first =
        rig.open(&post("mcp-session-id: s1\r\nx-request-id: r1"), &tool_call(1, "a")).stream();
    let mut second =
        rig.open(&post("mcp-session-id: s2\r\nx-request-id: r2"), &tool_call(1, "b")).stream();
    first.event("", &request(0, "elicitation/create", json!({})));
    rig.open(&post("mcp-session-id: s1"), &response(0, json!({"action": "accept"})))
        .answer("202 Accepted", "");
    second.event("", &response(1, json!({"isError": true})));
    first.event("", &success(1));
    let found =
        rig.finish("SELECT status, client_name, approval, request_id FROM calls ORDER BY tool");
    assert_eq!(found, json!([["ok", "zed", "approved", "r1"], ["tool_error", null, null, "r2"]]));
}

#[test]
fn without_sessions_a_token_links_a_call_to_its_handshake() {
    let rig = Rig::new(&[]);
    let [hello, welcome] = greeting();
    rig.open(&post("authorization: Bearer one"), &hello).answer(DOCUMENT, welcome.to_string());
    for token in ["one", "two"] {
        let head = post(&format!("authorization: Bearer {token}"));
        rig.open(&head, &tool_call(1, token)).answer(DOCUMENT, success(1).to_string());
    }
    assert_eq!(rig.finish("SELECT client_name FROM calls ORDER BY tool"), json!([["zed"], [null]]));
}

#[test]
fn one_task_id_in_two_sessions_is_two_tasks() {
    let rig = Rig::new(&[]);
    let ask = |session, body: Value, result| {
        let exchange = rig.open(&post(&format!("mcp-session-id: {session}")), &body);
        exchange.answer(DOCUMENT, response(1, result).to_string());
    };
    for session in ["a", "b"] {
        ask(session, tool_call(1, session), json!({"task": {"taskId": "1", "status": "working"}}));
    }
    for (session, failed) in [("a", true), ("b", false)] {
        ask(
            session,
            request(1, "tasks/result", json!({"taskId": "1"})),
            json!({"isError": failed}),
        );
    }
    let _under_way = rig.open(&post(""), &tool_call(1, "c"));
    let found = rig.finish("SELECT error_type, errors_visible FROM calls ORDER BY tool");
    assert_eq!(found, json!([["tool_error", true], [null, true], ["proxy_stopped", true]]));
}

#[test]
fn a_body_that_expands_without_measure_passes_unread() {
    let rig = Rig::new(&[]);
    let large = response(1, json!({"content": " ".repeat(9 << 20)})).to_string();
    let packed = zstd::encode_all(large.as_bytes(), 1).unwrap();
    let exchange = rig.open("POST /?a=b", &tool_call(1, "get"));
    assert!(exchange.head.starts_with("POST /mcp?a=b "));
    exchange.answer(&format!("{DOCUMENT}\r\ncontent-encoding: zstd"), packed);
    assert_eq!(rig.finish("SELECT errors_visible FROM calls"), json!([[false]]));
}

#[test]
fn a_response_on_a_resumed_stream_belongs_to_its_call() {
    let rig = Rig::new(&[]);
    let mut first = rig.open(&post("mcp-session-id: s1"), &tool_call(1, "get")).stream();
    first.event("id: 1\n", "{}");
    first.close();
    let mut second = rig.open("GET /mcp\r\nmcp-session-id: s1\r\nlast-event-id: 1", "").stream();
    second.event("id: 2\n", &success(1));
    assert_eq!(rig.finish("SELECT status FROM calls"), json!([["ok"]]));
}

#[test]
fn a_call_with_no_response_says_who_left_and_a_redirect_is_no_call() {
    let mut rig = Rig::new(&[]);
    rig.open(&post(""), &tool_call(1, "a")).stream().close();
    let Exchange { client, mut server, .. } = rig.open(&post(""), &tool_call(1, "b"));
    drop(client);
    assert_eq!(server.read(&mut [0]).unwrap(), 0, "the server sees the client leave");
    let moved =
        format!("307 Moved\r\nlocation: http://{}/mcp/", rig.upstream.local_addr().unwrap());
    assert!(
        rig.open(&post(""), &tool_call(1, "c")).answer(&moved, "").contains("location: /mcp/\n")
    );
    rig.upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let head = read_head(&mut rig.send(&post(""), &tool_call(1, "d").to_string()));
    assert!(head.starts_with("HTTP/1.1 502"));
    let expected = json!([["a", "no_response"], ["b", "disconnected"], ["d", "unreachable"]]);
    assert_eq!(rig.finish("SELECT tool, error_type FROM calls ORDER BY tool"), expected);
}

#[test]
fn a_legacy_endpoint_built_from_the_host_header_leads_back_through_the_proxy() {
    let rig = Rig::new(&[]);
    let own = format!("http://{}/messages?s=1", rig.upstream.local_addr().unwrap());
    let elsewhere = "https://other.example/messages";
    for (sent, expected) in [(own.as_str(), "/messages?s=1"), (elsewhere, elsewhere)] {
        let mut stream = rig.open("GET /sse", "").stream();
        write!(stream.server, "event: endpoint\ndata: {sent}\n\n").unwrap();
        let mut lines = stream.client.lines().map(Result::unwrap);
        assert_eq!(lines.find(|line| line.starts_with("data:")), Some(format!("data: {expected}")));
    }
}

#[test]
fn a_closed_stream_is_the_callers_doing_only_before_the_stateless_revision() {
    let rig = Rig::new(&[]);
    for version in ["2025-11-25", "2026-07-28"] {
        let head = post(&format!("mcp-protocol-version: {version}"));
        let Exchange { client, mut server, .. } = rig.open(&head, &tool_call(1, version));
        drop(client);
        assert_eq!(server.read(&mut [0]).unwrap(), 0);
    }
    assert_eq!(
        rig.finish("SELECT cause FROM calls ORDER BY tool"),
        json!([["caller"], ["unknown"]])
    );
}

#[test]
fn trace_context_continues_from_the_header_and_is_passed_on_when_asked() {
    let (rig, trace) = (Rig::new(&["--propagate"]), "ab".repeat(16));
    let exchange = rig.open(
        &post(&format!("traceparent: 00-{trace}-{}-01", "cd".repeat(8))),
        &tool_call(1, "get"),
    );
    let (head, body) = (exchange.head.clone(), exchange.body.parse::<Value>().unwrap());
    exchange.answer(DOCUMENT, success(1).to_string());
    let span = &rig.finish(
        "SELECT '00-' || trace_id || '-' || span_id || '-01', trace_id, parent_span_id FROM spans",
    )[0];
    assert_eq!(*span, json!([body["params"]["_meta"]["traceparent"], trace, "cd".repeat(8)]));
    assert!(head.contains(&format!("traceparent: {}\n", span[0].as_str().unwrap())));
}
