//! Our own parsers, on real input that is mutated at random. None may panic. `.fuzz/run` searches by
//! coverage. `UPTAKE_SEEDS=1000000 cargo test fuzz` searches for longer, and a finding is printed.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use uptake_correlate::CorrelateRequest;
use uptake_gateway_logs::Mapping;
use uptake_otlp::{Decoder, FileRecord, read_file};
use uptake_query::Snapshot;
use uptake_schemas::PlanFiles;
use uptake_store::Project;

use crate::arrival_order::seeds;
use crate::harness::Folder;
use crate::wire;

const SPLINTERS: [&str; 24] = [
    "\"",
    "\n",
    "\r",
    ",",
    ";",
    "{",
    "[",
    "]",
    "\\",
    "=",
    "-",
    ".",
    ":",
    "é",
    "\u{feff}",
    "\\ud800",
    "0",
    "99999999999999999999",
    "9223372036854775807",
    "1e308",
    "NaN",
    "null",
    "9999-12-31T23:59:60Z",
    "0001-01-01",
];

const LOGS: [&str; 6] = [
    "Export\nDate;Time;Tool;Status;Duration (ms)\n02.03.2026;13:00:00,5;get;OK;1.112,5\n3/14/26;1:00 PM +01;get;403;1\n",
    "time,end_time,tool,status,duration,trace_id,session_id,jsonrpc_id\n2026-03-02T12:00:00Z,1772452800.5,get,504,2s,Root=1-5759e988-bd862e3fe1be46a994272793,s,1\n46083.5,,a.get,ok,5ms,,s,2.0\n",
    "{\"logs\":[{\"started_at\":1772452800000,\"response\":{\"status\":200},\"ai\":{\"mcp\":{\"rpc\":[{\"id\":1,\"method\":\"tools/call\",\"tool_name\":\"get\",\"latency\":9}]}}}]}",
    "{\"time\":\"Mon, 2 Mar 2026 12:00:00 GMT\",\"request_body\":\"{\\\"method\\\":\\\"tools/call\\\",\\\"id\\\":1}\",\"duration_s\":0.1}\n{\"time\":1772452801,\"request_id\":\"red-0\"}\n",
    "10.0.0.1 - - [02/Mar/2026:12:00:00 +0000] \"POST /mcp HTTP/1.1\" 200 80 \"-\" \"node\" rt=0.112 request_id=red-0\n",
    "[2026-03-02T12:00:00.000Z] \"POST /mcp HTTP/1.1\" 504 UT 90 80 112 100 \"-\" \"node\" \"red-0\" \"acme.example\" \"10.0.0.1:80\"\n",
];

fn mutate(sample: &[u8], random: &mut ChaCha8Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..random.random_range(1..4) {
        let start = random.random_range(0..=bytes.len());
        let end = (start + *[0, 0, 1, 2, 10, 40].choose(random).unwrap()).min(bytes.len());
        let new = match random.random_range(0..5) {
            0 => Vec::new(),
            1 => Vec::from_iter((start..end).map(|_| random.random::<u8>())),
            2 => {
                sample.iter().copied().skip(random.random_range(0..sample.len())).take(20).collect()
            }
            _ => SPLINTERS.choose(random).unwrap().as_bytes().into(),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

fn fuzz(samples: &[Vec<u8>], parse: impl Fn(&[u8])) {
    let finding = |seed| {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let input = mutate(samples.choose(random).unwrap(), random);
        catch_unwind(AssertUnwindSafe(|| parse(&input)))
            .err()
            .map(|_| format!("seed {seed}: {:.600}", input.escape_ascii().to_string()))
    };
    assert_eq!(Vec::from_iter(seeds(100).filter_map(finding).take(12)), [""; 0]);
}

#[test]
fn otlp_and_the_dialects() {
    let folder = Folder::new();
    let decoder = Decoder::standalone();
    let bodies =
        crate::captures::unpack_all(&folder).into_iter().map(|it| std::fs::read(it).unwrap());
    fuzz(&Vec::from_iter(bodies.filter(|it| (100..12_000).contains(&it.len()))), |input| {
        read_file(&decoder, input, |found| {
            if let FileRecord::Spans(batch) = found {
                uptake_refine::calls_in(batch.spans.into_spans());
            }
            ControlFlow::Continue(())
        });
    });
}

#[test]
fn gateway_logs_and_their_matching() {
    let (runtime, folder) =
        (tokio::runtime::Runtime::new().unwrap(), crate::correlation::incident());
    let project =
        Project::on_disk(&folder.path().join("uptake-data"), &Default::default()).unwrap();
    let snapshot = runtime
        .block_on(Snapshot::committed(&uptake_query::QueryEngine::default(), &project, None))
        .unwrap();
    let question = CorrelateRequest {
        reading: Mapping { timezone: Some("UTC".into()), ..Mapping::default() },
        ..CorrelateRequest::default()
    };
    fuzz(&LOGS.map(Vec::from), |input| {
        let log = runtime
            .block_on(uptake_gateway_logs::read(input.to_vec().into(), question.reading.clone()));
        assert!(!log.as_ref().is_err_and(|it| it.to_string().contains("panicked")));
        // Matching takes a hundred times as long, so it gets only the logs with a time or a duration that is far off.
        if log.is_ok_and(|log| {
            log.records.iter().any(|it| {
                !(17..18).contains(&(it.time.0 / 10_i64.pow(17))) || it.duration_ms > Some(1e6)
            })
        }) {
            let result = runtime.block_on(uptake_correlate::correlate(
                &snapshot,
                &question,
                Some(input.to_vec().into()),
            ));
            assert!(!matches!(result, Err(uptake_query::QueryError::Engine(_))));
        }
    });
}

#[test]
fn plans() {
    let documented = include_str!("../../docs/plan.md")
        .split("```toml\n")
        .skip(1)
        .map(|it| it.split_once("```").unwrap().0);
    let samples =
        documented.chain([include_str!("../../simulate/src/rollout.toml")]).map(Vec::from);
    fuzz(&Vec::from_iter(samples), |input| {
        let text = String::from_utf8_lossy(input).into_owned();
        drop(PlanFiles { text, ..PlanFiles::default() }.parse().map_err(|it| it.to_string()));
    });
}

/// `cat` sends each line back, so each is read as the client's and as the server's.
#[test]
fn mcp_messages() {
    let (folder, failed) =
        (Folder::new(), json!({"isError": true, "content": [{"text": "{\"code\":1}"}]}));
    let asking = json!({"name": "get", "arguments": {"a": [1, "b"]}, "_meta": {"traceparent": format!("00-{:032x}-{:016x}-01", 1, 1)}});
    let messages = [
        wire::request(1, "tools/call", asking),
        wire::response(1, failed),
        wire::request(2, "tools/list", json!({})),
        wire::response(2, json!({"tools": [{"name": "get", "inputSchema": {}}]})),
    ];
    let samples = Vec::from_iter(wire::greeting().iter().chain(&messages).map(|it| it.to_string()));
    let line = |seed| {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let sample = samples.choose(random).unwrap().as_bytes();
        [if random.random() { mutate(sample, random) } else { sample.into() }, b"\n".into()]
            .concat()
    };
    let input = Vec::from_iter(seeds(1000).flat_map(line));
    folder.write("input", &input);
    let server = folder.serve();
    let mut wrap = folder.command(&["wrap", "--endpoint", &server.grpc, "--", "cat"]);
    let output =
        wrap.stdin(std::fs::File::open(folder.path().join("input")).unwrap()).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.stdout == input && !stderr.contains("panicked"), "{stderr}");
    assert_ne!(folder.sql("SELECT count(*) FROM calls"), json!([[0]]));
}
