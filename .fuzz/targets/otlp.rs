//! OTLP files in every encoding, their redaction, and the dialects that make calls of their spans.

#![no_main]

use std::ops::ControlFlow;

use uptake_otlp::{Decoder, FileRecord, read_file};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    read_file(&Decoder::standalone(), file, |found| {
        if let FileRecord::Spans(batch) = found {
            uptake_refine::calls_in(batch.spans.into_spans());
        }
        ControlFlow::Continue(())
    });
});
