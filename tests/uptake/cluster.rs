//! Seven processes on MinIO, of which one of each kind is killed under load.

use std::sync::RwLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use prost::Message;
use serde_json::Value;
use uptake_simulate::{Emitted, Emitter, Simulator, Visit, request};

use crate::harness::{Folder, PROTOBUF, client, rounded, wait_until};
use crate::minio::Minio;
use crate::spans::*;

const BATCHES: usize = 60;
const BY_USER: &str = "/api/v1/projects/default/metrics?by=user&to=2026-03-05";
const EVERY_CALL: &str = "SELECT time, tool, status, client_name, user_id, duration_ms, span_id FROM calls ORDER BY span_id";

pub fn encode(spans: impl IntoIterator<Item = Emitted>) -> Vec<u8> {
    request(spans).encode_to_vec()
}

/// Whether it was acknowledged.
pub fn send(collector: &str, body: &[u8]) -> bool {
    let post = client().post(format!("{collector}/v1/traces")).header("content-type", PROTOBUF);
    post.body(body.to_vec()).send().is_ok_and(|reply| reply.status() == 200)
}

/// Sessions of every emitter, cut into batches without regard to sessions or traces.
fn traffic() -> (Vec<Emitted>, u64) {
    let mut simulator = Simulator::new(1);
    let visits = Emitter::ALL.iter().cycle().zip(0..900).map(|(&emitter, number)| Visit {
        emitter,
        outage: 0.05,
        ..Visit::new(nanos(NOON) + u64::from(number) * MINUTE, number % 70, 6)
    });
    let spans = visits.flat_map(|visit| simulator.visit(&visit)).collect();
    (spans, simulator.truth.total().calls)
}

#[test]
#[ignore = "needs MinIO"]
fn losing_one_process_of_each_kind_under_load_leaves_the_figures_of_one_node() {
    let (spans, calls) = traffic();
    let batches =
        Vec::from_iter(spans.chunks(spans.len().div_ceil(BATCHES)).map(|it| encode(it.to_vec())));
    let (single, minio) = (Folder::with(spans), Minio::start());
    let mut folder = Folder::in_bucket(&minio, "cluster");
    folder.join(&[]);
    let [worker, doomed_worker] = [(); 2].map(|()| folder.node("worker"));
    folder.join(&[&worker.url, &doomed_worker.url]);
    let [collector, doomed_collector] = [(); 2].map(|()| folder.node("collector"));
    let [doomed_refiner, standby] = [(); 2].map(|()| folder.node("refiner"));
    let doomed_web = folder.node("web");
    let (web_url, sent, is_done) =
        (RwLock::new(doomed_web.url.clone()), AtomicUsize::new(0), AtomicBool::new(false));
    let collectors = [&collector, &doomed_collector].map(|it| it.url.clone());
    let (allowed, answers) = (AtomicUsize::new(BATCHES / 3), AtomicUsize::new(0));

    let web = std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            for batch in &batches {
                wait_until("more may be sent", || sent.load(SeqCst) < allowed.load(SeqCst));
                let other = scope.spawn(|| send(&collectors[1], batch));
                assert!(send(&collectors[0], batch) | other.join().unwrap());
                sent.fetch_add(1, SeqCst);
            }
        });
        // Calls only ever come, so an answer that lacked a worker's part would be a step back.
        scope.spawn(|| {
            let mut most = 0;
            while !is_done.load(SeqCst) {
                let Ok(reply) =
                    client().get(format!("{}{BY_USER}", web_url.read().unwrap())).send()
                else {
                    continue;
                };
                let (status, Ok(text)) = (reply.status(), reply.text()) else { continue };
                assert_eq!(status, 200, "{text}");
                let answer: Value = text.parse().unwrap();
                let total = answer["totals"]["calls"].as_u64().unwrap();
                let rows = answer["rows"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| it["calls"].as_u64().unwrap());
                assert!(rows.sum::<u64>() == total && total >= most, "{total} after {most}");
                most = total;
                answers.fetch_add(1, SeqCst);
            }
        });
        let _stop = Raise(&is_done);

        wait_until("a query is on the workers", || doomed_web.metric("queries_distributed") > 0);
        assert_eq!([&doomed_refiner, &standby].map(|it| it.metric("refining")), [1, 0]);
        let explained = folder.sql("EXPLAIN ANALYZE SELECT tool, count(*) FROM calls GROUP BY 1");
        let stages = explained[1][1].as_str().unwrap();
        assert!(explained[0][1].as_str().unwrap().contains("Stage 1"), "{explained}");
        assert!(stages.contains(&worker.url) && stages.contains(&doomed_worker.url), "{stages}");

        allowed.store(2 * BATCHES / 3, SeqCst);
        let tasks = doomed_worker.metric("worker_tasks");
        drop((doomed_collector, doomed_refiner));
        wait_until("the worker is at work", || doomed_worker.metric("worker_tasks") > tasks);
        drop(doomed_worker);
        let before = answers.load(SeqCst);
        wait_until("queries do without it", || answers.load(SeqCst) > before + 1);
        allowed.store(BATCHES, SeqCst);
        drop(doomed_web);
        let web = folder.node("web");
        *web_url.write().unwrap() = web.url.clone();
        sender.join().unwrap();
        wait_until("the standby has refined all", || standby.metric("inbox_spans") == 0);
        web
    });

    let expected = single.metrics(&["--by", "user", "--to", "2026-03-05"]);
    assert_eq!(expected["totals"]["calls"], calls);
    assert_eq!(rounded(web.get(BY_USER).parse().unwrap()), rounded(expected));
    assert_eq!(folder.sql(EVERY_CALL), single.sql(EVERY_CALL));
    let spans = "SELECT count(*), count(DISTINCT span_id) FROM spans";
    assert_eq!(folder.sql(spans), single.sql(spans));
    assert!(web.metric("queries_distributed") > 0 && standby.metric("refining") == 1);
    folder.succeed(&["verify"]);
}

/// It is raised on a panic too, so that no thread is left waiting.
struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}
