//! Seeded logs whose every record knows its call.

use std::fmt::Write;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::arrival_order::seeds;
use crate::correlation::{SECOND, at, trace};
use crate::harness::Folder;
use crate::spans::*;

const TOOLS: [&str; 6] = ["get", "get", "get", "list", "search", "put"];
const SKEW_MS: i64 = 30_000;

/// A folder with `ids.csv` and `times.csv`, and for each of their lines its call's trace, if it arrived.
///
/// Half of the calls come in bursts of 20 to one tool within half a second, and half are another
/// tenant's. Of the customer's, 3% go around the gateway, 3% are denied and 1% are lost. The gateway's
/// delay has a long tail.
fn traffic(seed: u64) -> (Folder, Vec<Option<String>>) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let (mut calls, mut truth) = (Vec::new(), vec![None, None]);
    let [mut ids, mut times] =
        [",trace_id", ""].map(|more| format!("time,tool,status,duration_ms{more}\n"));
    for event in 0..4200 {
        let (start, tool) =
            (random.random_range(0..3_600_000), TOOLS[random.random_range(0..TOOLS.len())]);
        let tenant = if random.random() { "red" } else { "blue" };
        for _ in 0..if event < 200 { 20 } else { 1 } {
            let mut long_tailed =
                |least: f64| (least / random.random_range(0.001..1.0_f64).powf(0.4)) as i64;
            let (length, forth, back) = (long_tailed(60.0), long_tailed(3.0), long_tailed(3.0));
            let start = start + random.random_range(0..500);
            let call = call(tool)
                .with("tenant.id", tenant)
                .later((start + forth) as u64 * MILLISECOND)
                .lasting(length as u64);
            let fate = if tenant == "red" { random.random_range(0..100) } else { 0 };
            let (status, took) = match fate {
                3..6 => (403, 1),
                6 => (504, 5000),
                _ => (200, forth + length + back),
            };
            if fate >= 3 {
                let line = format!("{},acme__{tool},{status},{took}", at(start + SKEW_MS));
                writeln!(ids, "{line},{}", trace(&call)).and(writeln!(times, "{line}")).unwrap();
                truth.push((status == 200).then(|| trace(&call)));
            }
            calls.extend((status == 200).then_some(call));
        }
    }
    let folder = Folder::with(calls);
    folder.write("ids.csv", ids);
    folder.write("times.csv", times);
    (folder, truth)
}

/// Of the matches claimed: how many are right, and how many wrong.
fn judge(found: &Value, truth: &[Option<String>]) -> (usize, usize) {
    let matches = found["rows"].as_array().unwrap().iter().filter(|row| row["class"] == "matched");
    let (right, wrong): (Vec<_>, Vec<_>) = matches.partition(|row| {
        truth[row["line"].as_u64().unwrap() as usize].as_deref() == row["trace_id"].as_str()
    });
    (right.len(), wrong.len())
}

#[test]
fn ids_are_always_right_and_time_alone_all_but_always() {
    let mut tallies = [[0; 5]; 2];
    for (folder, truth) in seeds(1).map(traffic) {
        let arrived = truth.iter().flatten().count();
        let found = folder.correlate("ids.csv", &["--tenant", "red"]);
        assert_eq!(judge(&found, &truth), (arrived, 0));
        assert_eq!(found["summary"]["gateway_only"], truth.len() - 2 - arrived);

        for (scope, tally) in [&["--tenant", "red"][..], &[]].into_iter().zip(&mut tallies) {
            let found = folder.correlate("times.csv", scope);
            assert!(
                (found["summary"]["clock_offset_ms"].as_f64().unwrap() - SKEW_MS as f64).abs()
                    < 10.0,
                "{}",
                found["summary"]
            );
            let blamed =
                |row: &&Value| row["class"] == "gateway_only" && row["gateway_status"] == "200";
            let lost = found["rows"].as_array().unwrap().iter().filter(blamed).count();
            let (right, wrong) = judge(&found, &truth);
            let counts = [
                truth.len() - 2,
                right,
                wrong,
                found["summary"]["ambiguous"].as_u64().unwrap() as usize,
                lost,
            ];
            tally.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        }
    }
    for [records, right, wrong, ambiguous, lost] in tallies {
        println!(
            "{records} records: {right} right, {wrong} wrong, {ambiguous} ambiguous, {lost} wrongly gateway_only"
        );
        assert!(wrong * 999 <= right && lost == 0 && 2 * right > records);
    }
}

#[test]
fn thousands_of_calls_in_one_second_are_all_ambiguous_unless_an_id_tells() {
    let root = span("agent").from("agent", "sdk");
    let burst = times(4000, |it| {
        call("get")
            .under(&root)
            .with("uptake.request.id", format!("r{it}"))
            .later(it as u64 * SECOND / 4000)
    });
    let folder = Folder::with(burst);
    let lines = (0..4000)
        .map(|it| format!("{},get,ok,{},r{it}\n", at(it / 4), trace(&root)))
        .collect::<String>();
    for (header, matched) in
        [("trace_id,request_id", 4000), ("trace_id,other", 0), ("some,other", 0)]
    {
        folder.write("log.csv", format!("time,tool,status,{header}\n{lines}"));
        let summary = &folder.correlate("log.csv", &["--rows", "none"])["summary"];
        assert_eq!(
            [&summary["matched"], &summary["ambiguous"]],
            [matched, 4000 - matched],
            "{header}"
        );
    }
}
