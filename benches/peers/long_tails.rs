//! Sends traffic with long tails as OTLP/HTTP, and then prints its true counts as JSON.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use reqwest::blocking::Client;
use serde_json::json;
use uptake_schemas::Timestamp;
use uptake_simulate::LongTails;

use crate::send::{keep_pace, post};

const CONNECTIONS: usize = 4;

#[derive(clap::Parser)]
pub struct Workload {
    url: String,
    /// When the first call starts. It is also the seed
    #[arg(long)]
    start: DateTime<Utc>,
    /// When the last call starts, at the latest. No call is sent before its time
    #[arg(long)]
    end: DateTime<Utc>,
    #[arg(long)]
    calls: usize,
    /// The calls in one request
    #[arg(long, default_value_t = 1000)]
    batch: usize,
    /// [default: as fast as they are taken]
    #[arg(long)]
    spans_per_second: Option<f64>,
}

impl Workload {
    pub fn send(&self) -> Result<()> {
        let [start, end] = [self.start, self.end].map(|time| Timestamp::from(time).0 as u64);
        let source =
            Mutex::new((LongTails::new(start, (end - start) / self.calls as u64), self.calls));
        let started = Instant::now();
        let connection = || {
            let client = Client::builder().no_proxy().timeout(None).build()?;
            loop {
                let (body, due, spans) = {
                    let (traffic, left) = &mut *source.lock().ok().context("poisoned")?;
                    let calls = self.batch.min(*left);
                    if calls == 0 {
                        return Ok(());
                    }
                    *left -= calls;
                    (traffic.request(calls), traffic.now, self.calls - *left)
                };
                std::thread::sleep(Duration::from_nanos(
                    due.saturating_sub(Timestamp::now().0 as u64),
                ));
                keep_pace(started, spans, self.spans_per_second);
                post(&client, &self.url, &body)?;
            }
        };
        std::thread::scope(|scope| {
            let all = Vec::from_iter((0..CONNECTIONS).map(|_| scope.spawn(connection)));
            all.into_iter()
                .try_for_each(|it| -> Result<()> { it.join().ok().context("a sender crashed")? })
        })?;
        let errors = source.lock().ok().context("poisoned")?.0.errors;
        println!("{}", json!({"calls": self.calls, "errors": errors}));
        Ok(())
    }
}
