//! `uptake serve` at ten times the design rate, with late spans and open dashboards. It prints the
//! memory, the lag and the files of each tenth of the run. Linux only. `cargo bench --bench soak [-- MINUTES]`.

mod load;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use itertools::Itertools;
use uptake_schemas::{Timestamp, count};

use load::{BATCH, SECOND, Serve, Traffic, check_count};

/// The design is for 5 million calls in a working day of 8 hours.
const CALLS_A_SECOND: f64 = 10.0 * 5e6 / (8.0 * 3600.0);
/// One request in so many is held back for this long.
const LATE: (u64, Duration) = (100, Duration::from_mins(3));
const PAGES: [&str; 2] = ["", "/errors"];
const RELOAD: Duration = Duration::from_secs(30);

fn files(folder: &Path) -> usize {
    walkdir::WalkDir::new(folder)
        .into_iter()
        .flatten()
        .filter(|it| it.file_type().is_file())
        .count()
}

/// How long the oldest acknowledged request has been waiting to be refined.
fn lag(data: &Path) -> Result<Duration> {
    let waiting = data.join("projects/default/inbox").read_dir()?;
    Ok(waiting
        .filter_map(|it| it.ok()?.metadata().ok()?.modified().ok()?.elapsed().ok())
        .max()
        .unwrap_or_default())
}

fn watch(web: &str, until: Instant, slowest: &Mutex<Duration>) -> Result<()> {
    let client = reqwest::blocking::Client::builder().no_proxy().timeout(None).build()?;
    for page in PAGES.iter().cycle().take_while(|_| Instant::now() < until) {
        let started = Instant::now();
        client.get(format!("{web}/projects/default{page}")).send()?.error_for_status()?.bytes()?;
        slowest.lock().map(|mut it| *it = started.elapsed().max(*it)).ok().context("poisoned")?;
        std::thread::sleep((RELOAD / PAGES.len() as u32).saturating_sub(started.elapsed()));
    }
    Ok(())
}

fn main() -> Result<()> {
    let length =
        Duration::from_mins(std::env::args().find_map(|word| word.parse().ok()).unwrap_or(30));
    let data = tempfile::tempdir()?;
    let serve = Serve::start(data.path())?;
    let web = serve
        .log
        .iter()
        .find_map(|line| Some(line.strip_prefix("Dashboard")?.trim().to_owned()))
        .context("no dashboard")?;
    let (started, origin, slowest) = (Instant::now(), Timestamp::now().0 as u64, Mutex::default());
    let (mut traffic, mut late, mut numbers) =
        (Traffic::new(origin, CALLS_A_SECOND), VecDeque::<(Instant, _)>::new(), 1..);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| watch(&web, started + length, &slowest));
        println!(
            "minute  calls      MiB: median, most  lag in s: median, most  files  slowest page  cores"
        );
        for tenth in 1..=10 {
            let (mut memory, mut lags, cpu) = (Vec::new(), Vec::new(), serve.cpu_seconds()?);
            while started.elapsed() < length * tenth / 10 {
                let batch = traffic.batch(BATCH);
                std::thread::sleep(
                    Duration::from_secs_f64((traffic.now - origin) as f64 / SECOND as f64)
                        .saturating_sub(started.elapsed()),
                );
                match numbers.next().is_some_and(|it| it % LATE.0 == 0) {
                    true => late.push_back((Instant::now() + LATE.1, batch)),
                    false => serve.send(batch)?,
                }
                late.pop_front_if(|it| it.0 < Instant::now())
                    .map_or(Ok(()), |it| serve.send(it.1))?;
                memory.push(serve.mib("VmRSS")? as f64);
                lags.push(lag(data.path())?.as_secs_f64());
            }
            let [memory, lags] = [memory, lags].map(|all| {
                let all = all.into_iter().sorted_by(f64::total_cmp).collect_vec();
                [all[all.len() / 2], all[all.len() - 1]]
            });
            let page =
                slowest.lock().map(|mut it| std::mem::take(&mut *it)).ok().context("poisoned")?;
            let (minute, cores) = (
                (length * tenth / 10).as_secs_f64() / 60.0,
                (serve.cpu_seconds()? - cpu) / (length / 10).as_secs_f64(),
            );
            println!(
                "{minute:6}  {:9}  {memory:7.0?}  {lags:9.1?}  {:5}  {page:12.1?}  {cores:.2}",
                count(traffic.calls),
                files(data.path())
            );
            serve.log.try_iter().filter(|it| it.contains("ERROR")).for_each(|it| println!("{it}"));
        }
        reader.join().ok().context("the reader crashed")?
    })?;
    late.into_iter().try_for_each(|it| serve.send(it.1))?;
    serve.wait_until_refined()?;
    drop(serve);
    check_count(data.path(), traffic.calls)
}
