//! Sends a seeded workload as OTLP/HTTP. For each request that is acknowledged it prints a line of
//! JSON, with the totals up to and including that request.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use reqwest::blocking::Client;
use serde_json::json;

use crate::traffic::{SECOND, Traffic};

/// One request in so many is sent twice, as after a lost reply.
const REPEAT_EVERY: usize = 100;

#[derive(clap::Parser)]
pub struct Workload {
    url: String,
    /// When the first session starts. It is also the seed
    #[arg(long)]
    start: DateTime<Utc>,
    /// The time that the calls are spread over
    #[arg(long)]
    hours: f64,
    /// It stops after the request that reaches this many
    #[arg(long)]
    calls: u64,
    #[arg(long, default_value_t = 1000)]
    batch: usize,
    #[arg(long, default_value_t = 4)]
    connections: usize,
    /// [default: as fast as they are taken]
    #[arg(long)]
    spans_per_second: Option<f64>,
}

impl Workload {
    pub fn send(&self) -> Result<()> {
        let start = self.start.timestamp() as u64 * SECOND;
        let traffic = Traffic::new(start, self.calls as f64 / (self.hours * 3600.0));
        let (source, started) = (Mutex::new((traffic, 0)), Instant::now());
        let connection = || {
            let client = Client::builder().no_proxy().timeout(None).build()?;
            loop {
                let (body, calls, number) = {
                    let (traffic, number) = &mut *source.lock().ok().context("poisoned")?;
                    if traffic.calls >= self.calls {
                        return Ok(());
                    }
                    *number += 1;
                    (traffic.batch(self.batch), traffic.calls, *number)
                };
                let spans = number * self.batch;
                keep_pace(started, spans, self.spans_per_second);
                post(&client, &self.url, &body)?;
                let repeated = number / REPEAT_EVERY * self.batch;
                println!("{}", json!({"calls": calls, "spans": spans, "repeated_spans": repeated}));
                if number.is_multiple_of(REPEAT_EVERY) {
                    post(&client, &self.url, &body)?;
                }
            }
        };
        std::thread::scope(|scope| {
            let all: Vec<_> = (0..self.connections).map(|_| scope.spawn(connection)).collect();
            all.into_iter().try_for_each(|it| it.join().ok().context("a sender crashed")?)
        })
    }
}

/// Waits until so many spans are due, for a sender that began at `started`. With no rate, they are due now.
pub fn keep_pace(started: Instant, spans: usize, spans_per_second: Option<f64>) {
    let due = spans_per_second.map_or(0.0, |rate| spans as f64 / rate);
    std::thread::sleep(Duration::from_secs_f64(due).saturating_sub(started.elapsed()));
}

/// Sends one request, and tries again for as long as the receiver is busy.
pub fn post(client: &Client, url: &str, body: &[u8]) -> Result<()> {
    loop {
        let post = client.post(url).header("content-type", "application/x-protobuf");
        let status = post.body(body.to_vec()).send()?.status();
        if ![429, 503].contains(&status.as_u16()) {
            ensure!(status.is_success(), "the receiver answered {status}");
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}
