//! `uptake correlate` beside DuckDB, which does the same join on the same files. Linux only. It needs
//! GNU time, and a `python3` that has `duckdb`.
//!
//! `cargo bench --bench correlate [-- CALLS]`. With `UPTAKE_BENCH_DATA=DIR` the data is kept for the next run.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, SecondsFormat};
use itertools::Itertools;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use uptake_schemas::count;
use uptake_simulate::{Emitted, request};

const UPTAKE: &str = env!("CARGO_BIN_EXE_uptake");
const MILLISECOND: u64 = 1_000_000;
const MIDNIGHT: u64 = 20_514 * 86_400_000 * MILLISECOND;
const TWO_DAYS: u64 = 2 * 86_400_000 * MILLISECOND;
const SKEW: u64 = 30_000 * MILLISECOND;
const CALLS_IN_A_FILE: u64 = 10_000;
const FILES_IN_AN_IMPORT: u64 = 100;
const RUNS: usize = 5;
const COMPARED: [&str; 6] =
    ["matched", "outcome_mismatch", "gateway_only", "server_only", "added_p50_ms", "added_p95_ms"];

fn succeed(command: &mut Command) -> Result<(String, String)> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    ensure!(output.status.success(), "{command:?}: {stderr}");
    Ok((stdout, stderr))
}

/// Ten tenants share the calls, and the log is one's. Of its calls 1% go around the gateway, and beside
/// 1% there is a request that it denied.
fn generate(folder: &Path, calls: u64) -> Result<()> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut log = BufWriter::new(File::create(folder.join("log.partial"))?);
    writeln!(log, "time,tool,status,duration_ms,trace_id")?;
    for files in &(0..calls / CALLS_IN_A_FILE).chunks(FILES_IN_AN_IMPORT as usize) {
        let staging = tempfile::tempdir()?;
        for file in files {
            let mut spans = Vec::new();
            for number in file * CALLS_IN_A_FILE..(file + 1) * CALLS_IN_A_FILE {
                let (trace, user, tool): (u128, u32, u8) =
                    (random.random(), random.random_range(0..50_000), random.random_range(0..20));
                let (start, length) =
                    (MIDNIGHT + number * (TWO_DAYS / calls), random.random_range(20..400));
                let span = Span {
                    trace_id: trace.to_be_bytes().into(),
                    span_id: random.random::<[u8; 8]>().into(),
                    name: format!("tools/call tool_{tool}"),
                    kind: 2,
                    start_time_unix_nano: start,
                    end_time_unix_nano: start + length * MILLISECOND,
                    ..Span::default()
                };
                let call = Emitted { service: "bench", version: "1.0.0", scope: "sdk", span }
                    .with("mcp.method.name", "tools/call")
                    .with("gen_ai.tool.name", format!("tool_{tool}"))
                    .with("user.id", format!("user-{user}"))
                    .with("tenant.id", format!("tenant-{}", user % 10))
                    .with("uptake.request.id", format!("{:016x}", random.random::<u64>()));
                spans.push(if random.random_bool(0.01) {
                    call.with("error.type", "tool_error")
                } else {
                    call
                });

                let time = DateTime::from_timestamp_nanos(
                    (start + SKEW - random.random_range(1..5) * MILLISECOND) as i64,
                );
                let time = time.to_rfc3339_opts(SecondsFormat::Millis, true);
                let status = if random.random_bool(0.002) { 502 } else { 200 };
                if user % 10 == 0 && random.random_bool(0.99) {
                    writeln!(
                        log,
                        "{time},acme__tool_{tool},{status},{},{trace:032x}",
                        length + random.random_range(5..25)
                    )?;
                }
                if user % 10 == 0 && random.random_bool(0.01) {
                    writeln!(
                        log,
                        "{time},acme__tool_{tool},403,1,{:032x}",
                        random.random::<u128>()
                    )?;
                }
            }
            std::fs::write(
                staging.path().join(format!("{file:06}.pb")),
                request(spans).encode_to_vec(),
            )?;
        }
        succeed(Command::new(UPTAKE).arg("import").arg(staging.path()).current_dir(folder))?;
    }
    log.flush()?;
    Ok(std::fs::rename(folder.join("log.partial"), folder.join("log.csv"))?)
}

/// The files that the store's log names. Its folders also hold replaced ones for a while.
#[tokio::main]
async fn live_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let data = folder.join("uptake-data");
    let tables = uptake_store::TableSnapshot::open(&uptake_store::Project::on_disk(
        &data,
        &Default::default(),
    )?)
    .await?;
    Ok(tables
        .files(uptake_schemas::Table::Calls)
        .map(|file| data.join(tables.locate(file).1.as_ref()))
        .collect())
}

/// The answer, the seconds, and the peak memory in MiB.
fn measure(folder: &Path, words: &[&str]) -> Result<(Value, f64, u64)> {
    let (stdout, stderr) =
        succeed(Command::new("time").args(["-f", "%e %M"]).args(words).current_dir(folder))?;
    let (seconds, kib) =
        stderr.lines().last().and_then(|it| it.split_once(' ')).context("no times")?;
    Ok((stdout.parse()?, seconds.parse()?, kib.parse::<u64>()? / 1024))
}

fn main() -> Result<()> {
    let calls = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(10_000_000_u64);
    let scratch = tempfile::tempdir()?;
    let folder = std::env::var_os("UPTAKE_BENCH_DATA").map_or(scratch.path().into(), PathBuf::from);
    if !folder.join("log.csv").exists() {
        std::fs::create_dir_all(&folder)?;
        generate(&folder, calls)?;
    }
    let files = live_files(&folder)?.iter().map(|it| it.display()).join(",");
    let peer = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/correlate_duckdb.py");
    for scope in [&[][..], &["--tenant", "tenant-0"]] {
        let ours = [&[UPTAKE, "correlate", "log.csv", "--format", "json", "--rows", "none"], scope]
            .concat();
        let theirs = [&["python3", peer, "log.csv", &files], scope].concat();
        let mut runs = [Vec::new(), Vec::new()];
        for _ in 0..RUNS {
            let (ours, theirs) = (measure(&folder, &ours)?, measure(&folder, &theirs)?);
            for key in COMPARED {
                let [one, other] = [&ours.0, &theirs.0].map(|it| it["summary"][key].as_f64());
                ensure!(one == other, "{key} differs: {one:?} and {other:?}");
            }
            runs[0].push(ours);
            // Python's own start is not DuckDB's time.
            runs[1].push((
                Value::Null,
                theirs.0["seconds"].as_f64().context("no seconds")?,
                theirs.2,
            ));
        }
        let records = count(runs[0][0].0["summary"]["records"].as_u64().unwrap_or_default());
        let [ours, theirs] = runs.map(|runs| {
            let seconds = runs.iter().map(|it| it.1).sorted_by(f64::total_cmp).nth(RUNS / 2);
            (seconds.unwrap_or_default(), runs.iter().map(|it| it.2).max().unwrap_or_default())
        });
        println!(
            "{records} records, {} calls, {scope:?}: Uptake {:.2} s and {} MiB, DuckDB {:.2} s and {} MiB, ratio {:.2}",
            count(calls),
            ours.0,
            ours.1,
            theirs.0,
            theirs.1,
            ours.0 / theirs.0
        );
    }
    Ok(())
}
