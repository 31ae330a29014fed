//! What `uptake serve` spends on a full day of traffic, and whether a refine pass costs more at its
//! end than at its start. Linux only. `cargo bench --bench ingest [-- CALLS]`.

mod load;

use std::time::Instant;

use anyhow::Result;

use load::{BATCH, SECOND, Serve, Traffic, check_count};
use uptake_schemas::count;

const MIDNIGHT: u64 = 20_514 * 86_400 * SECOND;
const SETTLING_PASSES: usize = 8;
const PROBE_PASSES: usize = 60;

/// Gives each batch a pass of its own, and prints what those cost.
fn probe(serve: &Serve, label: &str, traffic: &mut Traffic) -> Result<()> {
    // The merges that a bulk load leaves to do are not the cost of a pass.
    for _ in 0..SETTLING_PASSES {
        serve.send(traffic.batch(BATCH))?;
        serve.wait_until_refined()?;
    }
    serve.log.try_iter().for_each(drop);
    let before = serve.cpu_seconds()?;
    for _ in 0..PROBE_PASSES {
        serve.send(traffic.batch(BATCH))?;
        serve.wait_until_refined()?;
    }
    let cpu = 1000.0 * (serve.cpu_seconds()? - before) / PROBE_PASSES as f64;
    let milliseconds = |line: String| line.split_once("ms=")?.1.parse::<u64>().ok();
    let mut passes: Vec<_> = serve.log.try_iter().filter_map(milliseconds).collect();
    passes.sort_unstable();
    let (median, longest) = (passes[passes.len() / 2], passes[passes.len() - 1]);
    println!("{label:32} median {median} ms, longest {longest} ms, {cpu:.0} ms of CPU a pass");
    Ok(())
}

fn main() -> Result<()> {
    let calls = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(5_000_000_u64);
    let data = tempfile::tempdir()?;
    let mut traffic = Traffic::new(MIDNIGHT, calls as f64 / (22.0 * 3600.0));
    let serve = Serve::start(data.path())?;
    probe(&serve, "passes on an empty store", &mut traffic)?;

    // A pass looks 15 minutes back, so this is the first that has all of those to search.
    while traffic.now < MIDNIGHT + 1800 * SECOND {
        serve.send(traffic.batch(BATCH))?;
    }
    serve.wait_until_refined()?;
    probe(&serve, "passes after 30 minutes' calls", &mut traffic)?;

    let (started, before, mut spans) = (Instant::now(), serve.cpu_seconds()?, 0);
    while traffic.calls < calls {
        serve.send(traffic.batch(BATCH))?;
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
    probe(&serve, &format!("passes after {} calls", count(calls)), &mut traffic)?;
    println!("{:32} {} MiB", "peak memory", serve.mib("VmHWM")?);
    drop(serve);
    check_count(data.path(), traffic.calls)
}
