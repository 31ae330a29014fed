//! The latency of a call through `uptake-tap proxy`, beside nginx as a plain proxy and no proxy at all.
//! Needs `nginx` on the path. `cargo bench --bench proxy`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

const UPTAKE: &str = env!("CARGO_BIN_EXE_uptake");
const TAP: &str = env!("CARGO_BIN_EXE_uptake-tap");
/// The three take turns, so that a busy moment of the machine costs each alike.
const ROUNDS: usize = 60;
const CALLS_A_ROUND: usize = 500;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

fn start(command: &mut Command) -> Result<Running> {
    let name = command.get_program().display().to_string();
    Ok(Running(
        command.stderr(Stdio::null()).spawn().with_context(|| format!("cannot run {name}"))?,
    ))
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

fn connect(address: SocketAddr) -> Result<BufReader<TcpStream>> {
    let attempt = |_| {
        TcpStream::connect(address)
            .inspect_err(|_| std::thread::sleep(Duration::from_millis(50)))
            .ok()
    };
    let stream =
        (0..200).find_map(attempt).with_context(|| format!("nothing listens on {address}"))?;
    stream.set_nodelay(true)?;
    Ok(BufReader::new(stream))
}

/// Reads a request or a response, and returns the length of its body.
fn read_message(from: &mut impl BufRead) -> Result<u64> {
    let (mut line, mut length) = (String::new(), 0);
    while line != "\r\n" {
        line.clear();
        ensure!(from.read_line(&mut line)? > 0, "the connection ended");
        if let Some(value) = line.to_ascii_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse()?;
        }
    }
    Ok(std::io::copy(&mut from.take(length), &mut std::io::sink())?)
}

/// A server that does no work, so that nothing hides a proxy's own time.
fn serve(result: &str) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let response = format!(
        "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{result}",
        result.len()
    );
    let answer = move |stream: TcpStream| -> Result<()> {
        stream.set_nodelay(true)?;
        let mut stream = BufReader::new(stream);
        loop {
            read_message(&mut stream)?;
            stream.get_mut().write_all(response.as_bytes())?;
        }
    };
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || answer(stream));
        }
    });
    Ok(address)
}

fn nginx(folder: &Path, listen: SocketAddr, upstream: SocketAddr) -> Result<Running> {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path temp;"))
        .join(" ");
    let configuration = format!(
        "daemon off; pid nginx.pid; events {{}}
         http {{
             access_log off; keepalive_requests 1000000; {temporary}
             upstream server {{ server {upstream}; keepalive 8; keepalive_requests 1000000; }}
             server {{
                 listen {listen};
                 location / {{
                     proxy_pass http://server; proxy_http_version 1.1; proxy_set_header Connection '';
                 }}
             }}
         }}"
    );
    std::fs::write(folder.join("nginx.conf"), configuration)?;
    start(Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder))
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let content = json!([{"type": "text", "text": "x".repeat(1000)}]);
    let result = json!({"jsonrpc": "2.0", "id": 1, "result": {"content": content}}).to_string();
    let params = json!({"name": "acme_get_invoice", "arguments": {"invoice_id": "INV-1"}});
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string();
    let request = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
         accept: application/json, text/event-stream\r\nauthorization: Bearer {}\r\n\
         mcp-session-id: s1\r\ncontent-length: {}\r\n\r\n{call}",
        "t".repeat(400),
        call.len()
    );

    let (direct, plain, tapped, collector) =
        (serve(&result)?, free_address()?, free_address()?, free_address()?);
    let uptake = |arguments: &[&str]| {
        let mut command = Command::new(UPTAKE);
        command.args(arguments).current_dir(folder.path());
        command
    };
    let _serve = start(&mut uptake(&[
        "serve",
        "--otlp-grpc",
        ":0",
        "--web",
        ":0",
        "--otlp-http",
        &collector.to_string(),
    ]))?;
    connect(collector)?;
    let _nginx = nginx(folder.path(), plain, direct)?;
    let (upstream, endpoint) =
        (format!("http://{direct}/mcp"), format!("http://{collector}/v1/traces"));
    let proxy = start(Command::new(TAP).args([
        "proxy",
        "--upstream",
        &upstream,
        "--listen",
        &tapped.to_string(),
        "--endpoint",
        &endpoint,
    ]))?;

    let mut routes = Vec::new();
    for (name, address) in [("no proxy", direct), ("nginx", plain), ("uptake-tap", tapped)] {
        routes.push((name, connect(address)?, Vec::new()));
    }
    for _ in 0..ROUNDS {
        for (_, stream, times) in &mut routes {
            for _ in 0..CALLS_A_ROUND {
                let started = Instant::now();
                stream.get_mut().write_all(request.as_bytes())?;
                ensure!(read_message(stream)? == result.len() as u64, "a wrong response");
                times.push(started.elapsed().as_secs_f64() * 1e6);
            }
        }
    }
    let (mut medians, mut tails) = (Vec::new(), Vec::new());
    for (name, _, mut times) in routes {
        times.sort_by(f64::total_cmp);
        let [p50, p99, p999] = [500, 990, 999].map(|rank| times[times.len() * rank / 1000]);
        println!("{name:14} p50 {p50:4.0} µs   p99 {p99:4.0} µs   p99.9 {p999:4.0} µs");
        medians.push(p50);
        tails.push(p99);
    }
    let (whole, added) =
        (medians[2] / medians[1], (medians[2] - medians[0]) / (medians[1] - medians[0]));
    println!("p50 against nginx: {whole:.2} × in all, {added:.2} × in added time");
    println!("p99 against nginx: {:.2} ×", tails[2] / tails[1]);

    drop(proxy);
    let counted =
        uptake(&["sql", "--format", "csv", "SELECT count(*) AS ok FROM calls WHERE status = 'ok'"])
            .output()?;
    ensure!(
        counted.stdout == format!("ok\n{}\n", ROUNDS * CALLS_A_ROUND).as_bytes(),
        "the count is wrong"
    );
    println!("all {} calls were recorded", ROUNDS * CALLS_A_ROUND);
    Ok(())
}
