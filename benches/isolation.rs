//! How one project's exports fare while another project floods the collector, stalls its connections
//! and runs heavy SQL. `cargo bench --bench isolation [-- SECONDS]`.

#[path = "load/traffic.rs"]
mod traffic;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::{Client, RequestBuilder};

use traffic::{SECOND, Traffic};

const UPTAKE: &str = env!("CARGO_BIN_EXE_uptake");
const MIDNIGHT: u64 = 20_514 * 86_400 * SECOND;
const FLOODERS: usize = 16;
const STALLED_SENDERS: usize = 120;
const HEAVY_READERS: usize = 24;
const HEAVY_SQL: &str =
    "SELECT count(DISTINCT value % 50000000) FROM generate_series(1, 100000000000)";
const LONGEST_P99: Duration = Duration::from_secs(1);

struct Server {
    child: Child,
    otlp: String,
    web: String,
    client: Client,
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Server {
    fn start(data: &Path) -> Result<Self> {
        let mut command = Command::new(UPTAKE);
        command.args([
            "serve",
            "--require-auth",
            "--otlp-grpc",
            ":0",
            "--otlp-http",
            ":0",
            "--web",
            ":0",
        ]);
        let mut child = command.arg("--data").arg(data).stderr(Stdio::piped()).spawn()?;
        let mut lines =
            BufReader::new(child.stderr.take().context("no stderr")?).lines().map_while(Result::ok);
        let mut url_of = |label| {
            let url = lines.find_map(|line| Some(line.strip_prefix(label)?.trim().to_owned()));
            url.context("serve did not start")
        };
        let (otlp, web) = (url_of("OTLP/HTTP")?, url_of("Dashboard")?);
        std::thread::spawn(move || lines.for_each(drop));
        Ok(Self { child, otlp, web, client: Client::builder().no_proxy().build()? })
    }

    fn export(&self, token: &str, body: Vec<u8>) -> RequestBuilder {
        let post = self.client.post(format!("{}/v1/traces", self.otlp)).bearer_auth(token);
        post.header("content-type", "application/x-protobuf").body(body)
    }

    fn sql(&self, token: &str, query: &str) -> RequestBuilder {
        let project = token.split('_').nth(1).unwrap_or_default();
        let post = self.client.post(format!("{}/api/v1/projects/{project}/sql", self.web));
        post.bearer_auth(token).body(serde_json::json!({"query": query}).to_string())
    }

    /// An export that stops in the middle of its body.
    fn stall(&self, token: &str) -> Result<TcpStream> {
        let address = self.otlp.trim_start_matches("http://");
        let mut stream = TcpStream::connect(address)?;
        write!(
            stream,
            "POST /v1/traces HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n\
             Content-Type: application/x-protobuf\r\nContent-Length: 500\r\n\r\nx"
        )?;
        Ok(stream)
    }
}

fn token(data: &Path, project: &str, scope: &str) -> Result<String> {
    let arguments = ["token", "create", "--project", project, "--scope", scope, "--data"];
    let printed = Command::new(UPTAKE).args(arguments).arg(data).output()?.stdout;
    Ok(String::from_utf8(printed)?.trim().into())
}

/// Sends 100 spans ten times a second. Prints the times of those exports, and returns their p99.
fn send_steadily(
    server: &Server,
    token: &str,
    traffic: &mut Traffic,
    length: Duration,
) -> Result<Duration> {
    let (began, mut times) = (Instant::now(), Vec::new());
    while began.elapsed() < length {
        let export = server.export(token, traffic.batch(100));
        let sent = Instant::now();
        export.send()?.error_for_status()?;
        times.push(sent.elapsed());
        std::thread::sleep(Duration::from_millis(100).saturating_sub(sent.elapsed()));
    }
    times.sort();
    let [p50, p99, longest] = [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
    println!("  {} exports: p50 {p50:.0?}, p99 {p99:.0?}, longest {longest:.0?}", times.len());
    Ok(p99)
}

fn main() -> Result<()> {
    let length =
        Duration::from_secs(std::env::args().find_map(|word| word.parse().ok()).unwrap_or(120));
    let folder = tempfile::tempdir()?;
    let tokens = |project| {
        anyhow::Ok((
            token(folder.path(), project, "ingest")?,
            token(folder.path(), project, "read")?,
        ))
    };
    let ((ingest, read), (noisy_ingest, noisy_read)) = (tokens("healthy")?, tokens("noisy")?);
    let server = Server::start(folder.path())?;
    let mut traffic = Traffic::new(MIDNIGHT, 300.0);
    println!("alone");
    send_steadily(&server, &ingest, &mut traffic, length / 4)?;

    println!("beside the noisy project");
    let (is_over, answers) = (AtomicBool::new(false), Mutex::new(BTreeMap::<_, u64>::new()));
    let repeat = |kind: &'static str, request: &mut dyn FnMut() -> RequestBuilder| {
        while !is_over.load(Relaxed) {
            let status =
                request().send().map_or("no answer".into(), |reply| reply.status().to_string());
            *answers.lock().expect("no panic").entry((kind, status)).or_default() += 1;
            std::thread::sleep(Duration::from_millis(10));
        }
    };
    let (p99, counted) = std::thread::scope(|scope| {
        for number in 0..FLOODERS {
            let (server, repeat, token) = (&server, &repeat, &noisy_ingest);
            let mut flood = Traffic::new(MIDNIGHT + number as u64, 300.0);
            scope.spawn(move || repeat("exports", &mut || server.export(token, flood.batch(2000))));
        }
        for _ in 0..HEAVY_READERS {
            scope.spawn(|| repeat("queries", &mut || server.sql(&noisy_read, HEAVY_SQL)));
        }
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                let _held =
                    Vec::from_iter((0..STALLED_SENDERS).map(|_| server.stall(&noisy_ingest)));
                std::thread::sleep(Duration::from_secs(20));
            }
        });
        let p99 = send_steadily(&server, &ingest, &mut traffic, length);
        let counted = server
            .sql(&read, "SELECT count(*) AS calls FROM calls")
            .send()
            .and_then(|it| it.text());
        is_over.store(true, Relaxed);
        (p99, counted)
    });
    for ((kind, status), count) in answers.into_inner()? {
        println!("  the noisy project's {kind}: {count} × {status}");
    }

    let counted: serde_json::Value = counted?.parse()?;
    ensure!(
        counted["rows"][0]["calls"] == traffic.calls,
        "sent {} calls, and got {counted}",
        traffic.calls
    );
    println!("  the healthy project counts {} calls, as sent", traffic.calls);
    ensure!(p99? < LONGEST_P99, "the p99 is over {LONGEST_P99:?}");
    Ok(())
}
