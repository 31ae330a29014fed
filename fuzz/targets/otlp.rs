//! OTLP files in every encoding, their redaction, and the dialects that make calls of their spans.

#![no_main]

use std::ops::ControlFlow;
use std::sync::LazyLock;

use tokio::runtime::Runtime;
use uptake_collector::{Collector, Found, Settings, read_file};
use uptake_store::Project;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static COLLECTOR: LazyLock<Collector> = LazyLock::new(|| {
    RUNTIME.block_on(Collector::start(&Project::in_memory(), &Settings::default())).unwrap()
});

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    read_file(&COLLECTOR, file, |found| {
        if let Found::Spans(batch) = found {
            uptake_refine::calls_in(batch.rows().unwrap());
        }
        ControlFlow::Continue(())
    });
});
