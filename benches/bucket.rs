//! What each role costs on MinIO, at steady rates: CPU, memory and requests to the bucket. It needs
//! Linux and `minio`. `cargo bench --bench bucket [-- MINUTES [MILLIONS OF CALLS A DAY]...]`.

#[path = "../tests/uptake/minio.rs"]
mod minio;
#[path = "load/traffic.rs"]
mod traffic;
#[path = "load/usage.rs"]
mod usage;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use reqwest::blocking::Client;
use uptake_schemas::Timestamp;

use minio::{BUCKET, Minio};
use traffic::{SECOND, Traffic};

const SPANS_A_CALL: f64 = 2.9;
const CONNECTIONS: usize = 4;
const KINDS: [&str; 4] = ["put", "list", "get", "delete"];
const METRICS_TOKEN: &str = "the benchmark's";

struct Deployment {
    minio: Minio,
    folder: tempfile::TempDir,
    client: Client,
}

struct Node {
    process: Child,
    /// By the label that it announced each with.
    urls: Vec<(String, String)>,
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Deployment {
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_uptake"));
        command.args(arguments).args([
            "--config",
            "uptake.toml",
            "--data",
            &format!("s3://{BUCKET}"),
        ]);
        command
            .env_clear()
            .envs(self.minio.variables())
            .env("METRICS", METRICS_TOKEN)
            .current_dir(self.folder.path());
        command
    }

    fn output(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8(self.command(arguments).stderr(Stdio::inherit()).output()?.stdout)?
            .trim()
            .into())
    }

    fn start(&self, role: &str) -> Result<Node> {
        let mut command = self.command(&["serve", "--role", role, "--require-auth"]);
        let mut process = command
            .args(["--otlp-grpc", ":0", "--otlp-http", ":0", "--web", ":0"])
            .stderr(Stdio::piped())
            .spawn()?;
        let mut lines = BufReader::new(process.stderr.take().context("no stderr")?)
            .lines()
            .map_while(Result::ok);
        let announced = lines
            .by_ref()
            .filter_map(|line| line.split_whitespace().map(String::from).collect_tuple());
        let urls = announced.take_while_inclusive(|(label, _)| label.starts_with("OTLP")).collect();
        std::thread::spawn(move || lines.for_each(|line| eprintln!("{line}")));
        Ok(Node { process, urls })
    }

    fn get(&self, node: &Node, path: &str, token: &str) -> Result<String> {
        let web = &node.urls.last().context("it did not start")?.1;
        Ok(self
            .client
            .get(format!("{web}{path}"))
            .bearer_auth(token)
            .send()?
            .error_for_status()?
            .text()?)
    }

    fn metrics<const N: usize>(&self, node: &Node, names: [String; N]) -> Result<[f64; N]> {
        let text = self.get(node, "/metrics", METRICS_TOKEN)?;
        let value = |name: &str| {
            text.lines().find_map(|line| line.strip_prefix(name)?.rsplit(' ').next()?.parse().ok())
        };
        let values: Option<Vec<f64>> = names.iter().map(|name| value(name)).collect();
        values.and_then(|it| it.try_into().ok()).context("a metric is missing")
    }

    /// CPU seconds, then the requests of each kind.
    fn used(&self, node: &Node) -> Result<Vec<f64>> {
        let requests = self
            .metrics(node, KINDS.map(|it| format!("uptake_s3_requests_total{{kind=\"{it}\"}}")))?;
        Ok([usage::cpu_seconds(&node.process)?].into_iter().chain(requests).collect())
    }

    /// Prints what it has used since `before`, for each of `units`.
    fn report(&self, what: &str, node: &Node, before: &[f64], units: f64) -> Result<()> {
        let used = self
            .used(node)?
            .into_iter()
            .zip(before)
            .map(|(now, before)| format!("{:8.3}", (now - before) / units));
        println!("  {what:32} {} {:8}", used.format(" "), usage::mib(&node.process, "VmHWM")?);
        Ok(())
    }
}

fn measure(calls_a_second: f64, length: Duration) -> Result<()> {
    let client = Client::builder().no_proxy().timeout(None).build()?;
    let site = &Deployment { minio: Minio::start(), folder: tempfile::tempdir()?, client };
    std::fs::write(site.folder.path().join("uptake.toml"), "server.metrics_token.env = 'METRICS'")?;
    let [ingest, read] =
        ["ingest", "read"].map(|scope| site.output(&["token", "create", "--scope", scope]));
    let (ingest, read) = (ingest?, read?);
    let (collector, refiner, web) =
        (site.start("collector")?, site.start("refiner")?, site.start("web")?);
    let backlog = || Ok::<_, anyhow::Error>(site.metrics(&web, ["uptake_inbox_spans".into()])?[0]);

    let (spans_a_second, origin) = (calls_a_second * SPANS_A_CALL, Timestamp::now().0 as u64);
    let (traffic, started) = (Mutex::new(Traffic::new(origin, calls_a_second)), Instant::now());
    let send = || {
        while started.elapsed() < length {
            let (body, due) = {
                let mut traffic = traffic.lock().ok().context("poisoned")?;
                (
                    traffic.batch(spans_a_second.min(1000.0) as usize),
                    (traffic.now - origin) as f64 / SECOND as f64,
                )
            };
            std::thread::sleep(Duration::from_secs_f64(due).saturating_sub(started.elapsed()));
            let post =
                site.client.post(format!("{}/v1/traces", collector.urls[1].1)).bearer_auth(&ingest);
            post.header("content-type", "application/x-protobuf")
                .body(body)
                .send()?
                .error_for_status()?;
        }
        Ok::<_, anyhow::Error>(())
    };
    let calls = || Ok::<_, anyhow::Error>(traffic.lock().ok().context("poisoned")?.calls);
    std::thread::scope(|scope| {
        let senders = [(); CONNECTIONS].map(|()| scope.spawn(send));
        // A session lasts two minutes, so only then is the rate reached.
        std::thread::sleep(length / 2);
        let (before, since, calls_before, mut most) =
            ([site.used(&collector)?, site.used(&refiner)?], Instant::now(), calls()?, 0.0_f64);
        while started.elapsed() < length {
            most = most.max(backlog()?);
            std::thread::sleep(Duration::from_millis(900));
        }
        let seconds = since.elapsed().as_secs_f64();
        println!(
            "{:.0} calls a second, and at most {:.1} s of them unrefined",
            (calls()? - calls_before) as f64 / seconds,
            most / spans_a_second
        );
        site.report("collector, a second", &collector, &before[0], seconds)?;
        site.report("refiner, a second", &refiner, &before[1], seconds)?;
        senders.into_iter().try_for_each(|it| it.join().ok().context("a sender crashed")?)
    })?;

    while backlog()? > 0.0 {
        std::thread::sleep(Duration::from_millis(200));
    }
    // By then it has merged its files and built their rollups.
    std::thread::sleep(Duration::from_secs(25));
    for what in ["web, the overview", "web, the overview again"] {
        let before = site.used(&web)?;
        site.get(&web, "/projects/default", &read)?;
        site.report(what, &web, &before, 1.0)?;
    }
    let before = site.used(&refiner)?;
    std::thread::sleep(Duration::from_secs(20));
    site.report("refiner, an idle second", &refiner, &before, 20.0)?;
    let counted =
        site.output(&["sql", "--format", "csv", "SELECT count(*) AS calls FROM calls"])?;
    ensure!(counted == format!("calls\n{}", calls()?), "the count is wrong");
    println!("  {} calls, as sent. {}", calls()?, site.output(&["verify"])?);
    Ok(())
}

fn main() -> Result<()> {
    let mut numbers = std::env::args().filter_map(|word| word.parse::<f64>().ok());
    let (minutes, given) = (numbers.next().unwrap_or(5.0), numbers.collect_vec());
    println!("  {:32}    CPU s {} peak MiB", "", KINDS.map(|it| format!("{it:>8}")).join(" "));
    for millions in if given.is_empty() { vec![5.0, 100.0, 1000.0] } else { given } {
        measure(millions * 1e6 / 86_400.0, Duration::from_secs_f64(minutes * 60.0))?;
    }
    Ok(())
}
