//! Traffic recorded from each real emitter gives the counts that its driver made.
//!
//! Each folder of the archive holds the request bodies in order of arrival, and a `truth.json`.

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::{Value, json};
use uptake_otlp::Encoding;

use crate::harness::Refined;

const PACKED: &[u8] = include_bytes!("../../../tests/data/captures.tar.zst");

/// The files of one capture, by name.
fn files_of(capture: &str) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(zstd::Decoder::new(PACKED).unwrap()).entries().unwrap() {
        let mut entry = entry.unwrap();
        let path = entry.path().unwrap().into_owned();
        if entry.header().entry_type().is_file() && path.iter().any(|part| part == capture) {
            let name = path.file_name().unwrap().to_string_lossy().into_owned();
            entry.read_to_end(files.entry(name).or_default()).unwrap();
        }
    }
    files
}

/// The calls of the server `acme-mcp`, counted in the shape of a truth file, where `""` is unknown.
fn figures(refined: &Refined) -> Value {
    let add = |sum: &mut Value, more: u64| *sum = (sum.as_u64().unwrap_or(0) + more).into();
    let mut figures = json!({"calls": 0, "errors": 0, "by_tool": {}, "by_client": {}});
    for call in refined.counted().iter().filter(|call| call["server"] == "acme-mcp") {
        let [tool, client] = ["tool", "client_name"].map(|key| call[key].as_str().unwrap_or(""));
        let errors = u64::from(call["status"] != "ok");
        add(&mut figures["calls"], 1);
        add(&mut figures["errors"], errors);
        add(&mut figures["by_tool"][tool]["calls"], 1);
        add(&mut figures["by_tool"][tool]["errors"], errors);
        add(&mut figures["by_client"][client], 1);
    }
    figures
}

fn gives_its_truth(capture: &str) {
    let mut files = files_of(capture);
    let truth: Value = serde_json::from_slice(&files.remove("truth.json").unwrap()).unwrap();
    let refined = Refined::new();
    for (name, body) in files {
        refined
            .send(body, if name.ends_with(".json") { Encoding::Json } else { Encoding::Protobuf });
    }
    // Where the spans show a call only faintly, a truth file also gives the counts with that call.
    let found = figures(&refined);
    assert!(found == truth["expected"] || found == truth["also_right"], "{found}\n{truth}");
}

macro_rules! captures {
    ($($name:ident)+) => {
        $(#[test]
        fn $name() {
            gives_its_truth(&stringify!($name).replace('_', "-"));
        })+
    };
}

captures! {
    agentcat_python_http
    fastmcp3_stdio_both
    fastmcp4_http
    gateway_contextforge_http
    logfire_http_both
    logfire_stdio
    mcpcat_ts_http
    openinference_stdio_both
    python_sdk2_http_stateless_both
    python_sdk2_stdio
    sentry_ts_http
    sentry_ts_stdio
    shinzo_ts_stdio
    stacked_fastmcp3_logfire_http
    stacked_sdk2_agentcat_http
    traceloop_fastmcp2_stdio
    traceloop_python_stdio
    traceloop_python_stdio_both
    traceloop_ts_http_both
    ts_sdk2_stdio_both
}
