//! What a long history adds to the refine job's start and to each of its commits:
//! `cargo bench --bench catalog`.
//!
//! The history is synthetic. The catalog names as many files as 5 million calls a day leave, and none
//! of them exists. The spans that are refined on top of it are real, and so are the commits.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use uptake_otlp::{Decoder, Encoding};
use uptake_refine::Refiner;
use uptake_schemas::{DAY, Timestamp, count};
use uptake_simulate::LongTails;
use uptake_store::{FORMAT_VERSION, Project};

/// The files of one day by table, with three spans a call.
const FILES_A_DAY: [(&str, u32); 3] = [("spans", 120), ("calls", 40), ("contexts", 32)];
const STARTS: usize = 21;
/// Enough for four checkpoints.
const COMMITS: u32 = 200;
/// Half a second at 5 million calls a day.
const CALLS_IN_A_COMMIT: usize = 29;

/// Calls at 5 million a day, which begin early enough for none to be in the future.
fn recent_traffic() -> LongTails {
    let start = Timestamp::now() - Duration::from_mins(5);
    LongTails::new(start.0 as u64, (DAY / 5_000_000).as_nanos() as u64)
}

fn entries(days: u32) -> Vec<Value> {
    let today = Timestamp::now().utc_midnight();
    let mut entries = Vec::new();
    for day in (1..=days).rev() {
        for (table, files) in FILES_A_DAY {
            for number in 0..files {
                let first = today - DAY * day + DAY / files * number;
                // A version 7 UUID starts with the time of its making.
                let id = format!(
                    "{:012x}7000{:016x}",
                    first.0 / 1_000_000,
                    1 << 63 | entries.len() as u64
                );
                let coverage = json!([{"server": LongTails::SERVER, "method": "tools/call", "sources": "sdk"}]);
                entries.push(json!({
                    "id": id, "table": table, "rows": 200_000, "bytes": 9_000_000, "checksum": 123_456_789,
                    "time": {"first": first, "last": first + DAY / (files + 1)},
                    "summary": if table == "calls" { json!({"coverage": coverage, "last_end": first}) } else { json!({}) },
                }));
            }
        }
    }
    entries
}

/// Makes a store whose catalog has these entries, as if it had been running all that time.
async fn make_store(folder: &Path, entries: Vec<Value>) -> Result<()> {
    let open = || Project::on_disk(folder, &Default::default());
    let mut traffic = recent_traffic();
    refine(&open()?, &mut Refiner::new(open()?, Timestamp::now), &mut traffic).await?;
    let mut state = serde_json::to_value(open()?.catalog().await?)?;
    state["files"] = entries.into();
    let mut checksum = flate2::Crc::new();
    checksum.update(state.to_string().as_bytes());
    let checkpoint =
        json!({"format": FORMAT_VERSION, "checksum": checksum.sum(), "content": state});
    let checkpoints = folder.join("projects/default/catalog/checkpoints");
    std::fs::create_dir_all(&checkpoints)?;
    std::fs::write(checkpoints.join(format!("{:020}.json", 1)), checkpoint.to_string())?;

    let project = open()?;
    let mut refiner = Refiner::new(project.clone(), Timestamp::now);
    for _ in 0..COMMITS / 2 {
        refine(&project, &mut refiner, &mut traffic).await?;
    }
    Ok(())
}

/// Puts some calls in the inbox, and returns how long it takes to refine and commit them.
async fn refine(
    project: &Project,
    refiner: &mut Refiner,
    traffic: &mut LongTails,
) -> Result<Duration> {
    let batch = Decoder::standalone()
        .decode(traffic.request(CALLS_IN_A_COMMIT).into(), Encoding::Protobuf)?;
    project.inbox().put(batch.spans).await?;
    let started = Instant::now();
    refiner.pass().await?;
    Ok(started.elapsed())
}

/// The times of a start, of a commit, and of reading every entry as the first query does.
async fn measure(days: u32) -> Result<[Duration; 3]> {
    let (folder, entries) = (tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?, entries(days));
    println!("{days} days: {} files", count(entries.len() as u64));
    make_store(folder.path(), entries).await?;
    let open = || Project::on_disk(folder.path(), &Default::default());
    let mut traffic = recent_traffic();

    let (mut starts, mut whole_reads) = (Vec::new(), Vec::new());
    for _ in 0..STARTS {
        let project = open()?;
        starts.push(
            refine(&project, &mut Refiner::new(project.clone(), Timestamp::now), &mut traffic)
                .await?,
        );
        let started = Instant::now();
        open()?.catalog().await?;
        whole_reads.push(started.elapsed());
    }
    let (project, mut commits) = (open()?, Duration::ZERO);
    let mut refiner = Refiner::new(project.clone(), Timestamp::now);
    for _ in 0..COMMITS {
        commits += refine(&project, &mut refiner, &mut traffic).await?;
    }
    let median = |mut times: Vec<Duration>| *times.select_nth_unstable(STARTS / 2).1;
    Ok([median(starts), commits / COMMITS, median(whole_reads)])
}

#[tokio::main]
async fn main() -> Result<()> {
    let (week, year) = (measure(7).await?, measure(365).await?);
    println!("| measure | a week | a year | ratio |\n|---|---|---|---|");
    let names =
        ["start, up to the first commit", "a commit", "the first query's read of the catalog"];
    for (name, (week, year)) in names.into_iter().zip(week.into_iter().zip(year)) {
        println!("| {name} | {week:.1?} | {year:.1?} | {:.2} |", year.div_duration_f64(week));
    }
    Ok(())
}
