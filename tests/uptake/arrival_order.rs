//! The same set of spans gives the same tables, whatever the order, batching and repetition.

use itertools::Itertools;
use prost::Message;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use uptake_analytics::{Measure, figures_by, total_figures};
use uptake_collector::{Collector, Settings};
use uptake_otlp::Encoding;
use uptake_query::{Dimension, Filter, Snapshot};
use uptake_refine::{Refiner, read_acknowledged};
use uptake_schemas::{Call, Interval, Row, Span, Timestamp};
use uptake_simulate::{Counts, Emitted, Emitter, Simulator, Visit, request};
use uptake_store::Project;

use crate::spans::*;

async fn rows<R: Row + std::fmt::Debug>(project: &Project) -> Vec<String> {
    let tables = read_acknowledged(project).await.unwrap();
    let mut rows = Vec::new();
    for file in tables.files(R::TABLE) {
        rows.extend(
            tables.read::<R>(file, None).await.unwrap().iter().map(|row| format!("{row:?}")),
        );
    }
    rows.sort_unstable();
    rows
}

async fn tables(project: &Project) -> Vec<String> {
    [rows::<Call>(project).await, rows::<Span>(project).await].concat()
}

#[track_caller]
fn assert_same(found: &[String], expected: &[String], what: &str) {
    let only =
        |one: &[String], other: &[String]| one.iter().find(|it| !other.contains(it)).cloned();
    assert!(
        found == expected,
        "{what}\n+ {:?}\n- {:?}",
        only(found, expected),
        only(expected, found)
    );
}

async fn store(project: &Project, spans: &[Emitted]) {
    let collector = Collector::start(project, &Settings::default()).await.unwrap();
    let body = request(spans.iter().cloned()).encode_to_vec();
    collector
        .store(collector.decoder().decode(body.into(), Encoding::Protobuf).unwrap())
        .await
        .unwrap();
}

/// Delivers the spans in a random way, and checks the tables against one pass and a rebuild.
async fn deliver(spans: &[Emitted], seed: u64, random: &mut ChaCha8Rng) -> Project {
    let at_once = Project::in_memory();
    store(&at_once, spans).await;
    let expected = tables(&at_once).await;

    let mut arrivals = spans.to_vec();
    arrivals.extend(spans.choose_multiple(random, spans.len() / 3).cloned());
    arrivals.shuffle(random);
    let project = Project::in_memory();
    let new_refiner = || Refiner::new(project.clone(), Timestamp::now);
    let (mut refiner, mut rest) = (new_refiner(), &arrivals[..]);
    while !rest.is_empty() {
        let size = random.random_range(1..=arrivals.len() / 6).min(rest.len());
        store(&project, rest.split_off(..size).unwrap()).await;
        match random.random_range(0..8) {
            0 => refiner = new_refiner(),
            1 => refiner.settle().await.unwrap(),
            _ => drop(refiner.pass().await.unwrap()),
        }
    }
    assert_same(&tables(&project).await, &expected, &format!("seed {seed}, as a reader sees it"));
    refiner.drain(|_| {}).await.unwrap();
    assert_same(&tables(&project).await, &expected, &format!("seed {seed}, refined"));
    for day in [0, 1, 7, 8].choose_multiple(random, 2) {
        let time = Interval::at(Timestamp((nanos(NOON) + day * DAY) as i64));
        refiner.rebuild(time, |_| {}, |_| {}).await.unwrap();
        assert_same(&tables(&project).await, &expected, &format!("seed {seed}, day {day} rebuilt"));
    }
    refiner.rebuild(Interval::ALL, |_| {}, |_| {}).await.unwrap();
    assert_same(&tables(&project).await, &expected, &format!("seed {seed}, rebuilt"));
    project
}

/// A few by default. Set `UPTAKE_SEEDS` for a longer search.
pub fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("UPTAKE_SEEDS").map_or(default, |seeds| seeds.parse().unwrap())
}

#[tokio::test]
async fn simulated_traffic_gives_its_true_counts_however_it_arrives() {
    for seed in seeds(4) {
        let (random, mut simulator) = (&mut ChaCha8Rng::seed_from_u64(seed), Simulator::new(seed));
        let mut spans = Vec::new();
        for &emitter in Emitter::ALL.iter().cycle().take(15) {
            // Around midnight, so that traces and sessions cross from one day's files to the next.
            let start = nanos("2026-03-02T23:00:00Z") + random.random_range(0..90 * MINUTE);
            let visit = Visit::new(start, random.random_range(0..9), random.random_range(1..8));
            spans.extend(simulator.visit(&Visit {
                emitter,
                outage: 0.3,
                pause: 9 * MINUTE,
                ..visit
            }));
        }
        let snapshot = Snapshot::committed(
            &uptake_query::QueryEngine::default(),
            &deliver(&spans, seed, random).await,
            None,
        )
        .await
        .unwrap();
        let selection = snapshot.select(Filter::default()).unwrap();
        let truth = &simulator.truth;
        let plain =
            |(name, counts): (&str, &Counts)| (name.to_owned(), counts.calls, counts.errors);
        for (key, expected) in [
            (
                Dimension::Tool,
                truth.by_tool.iter().map(|(name, it)| plain((name, it))).collect_vec(),
            ),
            (
                Dimension::ClientName,
                truth.by_client_name.iter().map(|(name, it)| plain((name, it))).collect(),
            ),
            (Dimension::User, truth.by_user.iter().map(|(name, it)| plain((name, it))).collect()),
        ] {
            let rows = figures_by(&selection, &[key], Measure::ALL).await.unwrap();
            let found = rows.iter().map(|row| {
                (row.key(key).unwrap_or_default().to_owned(), row.figures.calls, row.figures.errors)
            });
            assert_eq!(found.sorted().collect_vec(), expected, "seed {seed}, by {key}");
        }
        assert_eq!(
            total_figures(&selection, Measure::ALL).await.unwrap().sessions,
            Some(truth.sessions.len() as u64)
        );
    }
}

/// No emitter would send these: ids that collide, parents in cycles, sessions that disagree, and
/// times on both sides of every horizon.
fn tangled_span(random: &mut ChaCha8Rng) -> Emitted {
    let tool = *["a", "b"].choose(random).unwrap();
    let mut made = match random.random_range(0..8) {
        0 => initialize(["zed", "cursor"].choose(random).unwrap()),
        1 => span("other").with("user.id", random.random_range(1..3)),
        2 => span("").with("mcp.event_type", "mcp:tools/call").with("mcp.resource_name", tool),
        3 => call(tool).outgoing(),
        4 => call(tool).with("uptake.result_type", "input_required"),
        _ => call(tool),
    };
    made.service = ["acme-mcp", "acme-mcp", "gateway"].choose(random).unwrap();
    made.scope = ["sdk", "sdk", "fastmcp", "uptake"].choose(random).unwrap();
    made.span.trace_id = vec![random.random_range(1..5); 16];
    made.span.span_id = vec![random.random_range(1..10); 8];
    made.span.parent_span_id = vec![random.random_range(0..10); 8];
    if random.random_bool(0.6) {
        made = made.with("mcp.session.id", random.random_range(1..4));
    }
    if random.random_bool(0.2) {
        made = made.failed("no");
    }
    if random.random_bool(0.3) {
        made = made.with("deployment.environment.name", "staging");
    }
    let days = if random.random_bool(0.2) { 7 } else { 0 };
    let minutes = *[0, 0, 0, 5, 20].choose(random).unwrap();
    let later = days * DAY + 5 * MINUTE * random.random_range(0..16);
    made.at("2026-03-02T23:20:00Z").later(later).lasting(minutes * 60_000)
}

#[tokio::test]
async fn tangled_spans_give_the_same_tables_however_they_arrive() {
    for seed in seeds(30) {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let spans = (0..random.random_range(10..60)).map(|_| tangled_span(random)).collect_vec();
        deliver(&spans, seed, random).await;
    }
}

/// Reports from four sources in a few seconds around midnight, so close that each could have many twins.
fn crowded_report(random: &mut ChaCha8Rng) -> Vec<Emitted> {
    let tool = *["a", "a", "a", "b"].choose(random).unwrap();
    let mut made = match random.random_range(0..6) {
        0 => agentcat(tool),
        1 => call(tool).from("acme-mcp", "@sentry/node"),
        2 | 3 => tapped(tool).with("user.id", random.random_range(1..3)),
        _ => call(tool),
    };
    for (key, values) in [("mcp.session.id", 3), ("jsonrpc.request.id", 3), ("error.type", 2)] {
        if random.random_bool(0.3) {
            made = made.with(key, format!("v{}", random.random_range(0..values)));
        }
    }
    let start = 10 * MILLISECOND * random.random_range(0..400);
    let length = *[0, 10, 100, 100, 400, 3000].choose(random).unwrap();
    let made = made.at("2026-03-02T23:59:58Z").later(start).lasting(length);
    // Arriving later, each of these changes a report that may already have a twin.
    let other = match random.random_range(0..6) {
        0 => Some(made.clone().failed("no")),
        1 => Some(span("GET").outgoing().under(&made).at("2026-03-02T23:59:58Z").later(start)),
        2 => Some(initialize("zed").with("mcp.session.id", "v1").at("2026-03-02T23:59:00Z")),
        _ => None,
    };
    [made].into_iter().chain(other).collect()
}

#[tokio::test]
async fn crowded_twins_pair_alike_however_they_arrive() {
    for seed in seeds(20) {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let spans = (0..random.random_range(10..80)).flat_map(|_| crowded_report(random));
        deliver(&spans.collect_vec(), seed, random).await;
    }
}
