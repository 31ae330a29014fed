//! What `uptake serve` spends on a full day of traffic, and whether a refine pass costs more at its
//! end than at its start. Linux only. `cargo bench --bench ingest [-- CALLS]`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use prost::Message;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use uptake_analytics::count;
use uptake_simulate::{Emitted, Simulator, Visit, request};

const UPTAKE: &str = env!("CARGO_BIN_EXE_uptake");
const SECOND: u64 = 1_000_000_000;
const MIDNIGHT: u64 = 20_514 * 86_400 * SECOND;
const USERS: u32 = 50_000;
const CALLS_IN_A_SESSION: u32 = 6;
/// One request, and in a probe one pass.
const BATCH: usize = 1000;
const SETTLING_PASSES: usize = 8;
const PROBE_PASSES: usize = 60;

/// Overlapping sessions, their spans in the order in which they end.
struct Traffic {
    simulator: Simulator,
    random: ChaCha8Rng,
    now: u64,
    between_sessions: u64,
    open: BTreeMap<(u64, Vec<u8>), Emitted>,
    calls: u64,
}

impl Traffic {
    fn batch(&mut self) -> Vec<u8> {
        let mut spans = Vec::new();
        while spans.len() < BATCH {
            if let Some(next) = self.open.first_entry().filter(|next| next.key().0 <= self.now) {
                let span = next.remove();
                self.calls += u64::from(span.span.name.starts_with("tools/call"));
                spans.push(span);
                continue;
            }
            self.now += self.between_sessions;
            let visit =
                Visit::new(self.now, self.random.random_range(0..USERS), CALLS_IN_A_SESSION);
            let key = |it: &Emitted| (it.span.end_time_unix_nano, it.span.span_id.clone());
            self.open.extend(self.simulator.visit(&visit).into_iter().map(|it| (key(&it), it)));
        }
        request(spans).encode_to_vec()
    }
}

struct Serve {
    child: Child,
    url: String,
    inbox: PathBuf,
    log: Receiver<String>,
    client: reqwest::blocking::Client,
}

impl Serve {
    fn start(data: &std::path::Path) -> Result<Self> {
        let mut child = Command::new(UPTAKE)
            .args(["serve", "--otlp-grpc", ":0", "--otlp-http", ":0", "--web", ":0", "--data"])
            .arg(data)
            .env("UPTAKE_LOG", "uptake_refine=debug")
            .stderr(Stdio::piped())
            .spawn()?;
        let (sender, log) = channel();
        let lines = BufReader::new(child.stderr.take().context("no stderr")?).lines();
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|it| sender.send(it)));
        let url =
            log.iter().find_map(|line| Some(line.strip_prefix("OTLP/HTTP")?.trim().to_owned()));
        Ok(Self {
            child,
            url: url.context("serve did not start")? + "/v1/traces",
            inbox: data.join("projects/default/inbox"),
            log,
            client: reqwest::blocking::Client::builder().no_proxy().build()?,
        })
    }

    fn send(&self, body: Vec<u8>) -> Result<()> {
        let post = self.client.post(&self.url).header("content-type", "application/x-protobuf");
        post.body(body).send()?.error_for_status()?;
        Ok(())
    }

    fn wait_until_refined(&self) -> Result<()> {
        while self.inbox.read_dir()?.next().is_some() {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    fn cpu_seconds(&self) -> Result<f64> {
        const TICKS_A_SECOND: f64 = 100.0;
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let user_and_system = stat.split(' ').skip(13).take(2).map(str::parse::<f64>);
        Ok(user_and_system.sum::<Result<f64, _>>()? / TICKS_A_SECOND)
    }

    fn peak_mib(&self) -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        Ok(line.context("no VmHWM")?.trim_end_matches("kB").trim().parse::<u64>()? / 1024)
    }

    /// Gives each batch a pass of its own, and prints what those cost.
    fn probe(&self, label: &str, traffic: &mut Traffic) -> Result<()> {
        // The merges that a bulk load leaves to do are not the cost of a pass.
        for _ in 0..SETTLING_PASSES {
            self.send(traffic.batch())?;
            self.wait_until_refined()?;
        }
        self.log.try_iter().for_each(drop);
        let before = self.cpu_seconds()?;
        for _ in 0..PROBE_PASSES {
            self.send(traffic.batch())?;
            self.wait_until_refined()?;
        }
        let cpu = 1000.0 * (self.cpu_seconds()? - before) / PROBE_PASSES as f64;
        let milliseconds = |line: String| line.split_once("ms=")?.1.parse::<u64>().ok();
        let mut passes: Vec<_> = self.log.try_iter().filter_map(milliseconds).collect();
        passes.sort_unstable();
        let (median, longest) = (passes[passes.len() / 2], passes[passes.len() - 1]);
        println!("{label:32} median {median} ms, longest {longest} ms, {cpu:.0} ms of CPU a pass");
        Ok(())
    }
}

impl Drop for Serve {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn main() -> Result<()> {
    let calls = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(5_000_000_u64);
    let data = tempfile::tempdir()?;
    let mut traffic = Traffic {
        simulator: Simulator::new(1),
        random: ChaCha8Rng::seed_from_u64(1),
        now: MIDNIGHT,
        between_sessions: 22 * 3600 * SECOND * u64::from(CALLS_IN_A_SESSION) / calls,
        open: BTreeMap::new(),
        calls: 0,
    };
    let serve = Serve::start(data.path())?;
    serve.probe("passes on an empty store", &mut traffic)?;

    // A pass looks 15 minutes back, so this is the first that has all of those to search.
    while traffic.now < MIDNIGHT + 1800 * SECOND {
        serve.send(traffic.batch())?;
    }
    serve.wait_until_refined()?;
    serve.probe("passes after 30 minutes' calls", &mut traffic)?;

    let (started, before, mut spans) = (Instant::now(), serve.cpu_seconds()?, 0);
    while traffic.calls < calls {
        serve.send(traffic.batch())?;
        spans += BATCH as u64;
    }
    serve.wait_until_refined()?;
    let rate = spans as f64 / (serve.cpu_seconds()? - before);
    println!(
        "{:32} {} spans in {:.0?}: {} spans a CPU-second",
        "socket to queryable",
        count(spans),
        started.elapsed(),
        count(rate as u64)
    );
    serve.probe(&format!("passes after {} calls", count(calls)), &mut traffic)?;
    println!("{:32} {} MiB", "peak memory", serve.peak_mib()?);
    drop(serve);

    let query = ["sql", "--format", "csv", "SELECT count(*) AS calls FROM calls", "--data"];
    let counted = Command::new(UPTAKE).args(query).arg(data.path()).output()?.stdout;
    ensure!(counted == format!("calls\n{}\n", traffic.calls).as_bytes(), "the count is wrong");
    println!("{:32} {}, as sent", "calls counted", count(traffic.calls));
    Ok(())
}
