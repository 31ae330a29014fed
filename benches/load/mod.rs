//! Steady traffic, and a server to send it to.

mod traffic;
mod usage;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use uptake_schemas::count;

pub use traffic::{SECOND, Traffic};

pub const UPTAKE: &str = env!("CARGO_BIN_EXE_uptake");
/// One request, and in a probe one pass.
pub const BATCH: usize = 1000;

pub struct Serve {
    child: Child,
    url: String,
    inbox: PathBuf,
    pub log: Receiver<String>,
    client: reqwest::blocking::Client,
}

impl Serve {
    pub fn start(data: &std::path::Path) -> Result<Self> {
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

    pub fn send(&self, body: Vec<u8>) -> Result<()> {
        let post = self.client.post(&self.url).header("content-type", "application/x-protobuf");
        post.body(body).send()?.error_for_status()?;
        Ok(())
    }

    pub fn wait_until_refined(&self) -> Result<()> {
        while self.inbox.read_dir()?.next().is_some() {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        usage::cpu_seconds(&self.child)
    }

    pub fn mib(&self, name: &str) -> Result<u64> {
        usage::mib(&self.child, name)
    }
}

impl Drop for Serve {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Fails unless the store has just so many calls.
pub fn check_count(data: &std::path::Path, sent: u64) -> Result<()> {
    let query = ["sql", "--format", "csv", "SELECT count(*) AS calls FROM calls", "--data"];
    let counted = Command::new(UPTAKE).args(query).arg(data).output()?.stdout;
    ensure!(counted == format!("calls\n{sent}\n").as_bytes(), "the count is wrong");
    println!("{:32} {}, as sent", "calls counted", count(sent));
    Ok(())
}
