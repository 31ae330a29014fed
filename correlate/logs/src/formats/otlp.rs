//! Reads spans in any format that `uptake import` accepts.

use std::ops::ControlFlow;

use uptake_otlp::{Decoder, FileRecord, read_file};

use crate::{Log, of_spans};

pub(super) fn is_otlp(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(128)];
    let says = |word: &[u8]| start.windows(word.len()).any(|it| it == word);
    // UTF-16 has control bytes too.
    let is_binary = matches!(start, [0 | b'\n', ..])
        && start.iter().any(|it| it.is_ascii_control() && !b"\t\r\n".contains(it));
    is_binary || says(b"\"resourceSpans\"") || says(b"\"resource_spans\"") || says(b"\"batches\"")
}

pub(super) fn read(bytes: &[u8]) -> Log {
    let (mut spans, mut faults) = (Vec::new(), Vec::new());
    read_file(&Decoder::standalone(), bytes, |found| {
        match found {
            FileRecord::Spans(batch) => {
                faults.extend((batch.rejected.count > 0).then(|| {
                    format!("bad spans ({}): {}", batch.rejected.count, batch.rejected.reasons())
                }));
                spans.extend(batch.spans.into_spans());
            }
            FileRecord::Unreadable(reason) => faults.push(reason),
            FileRecord::CutOff => faults.push("the last record is cut off".into()),
            FileRecord::MetricsOrLogs | FileRecord::Nothing => {}
        }
        ControlFlow::Continue(())
    });
    let mut log = of_spans(spans);
    log.bad_rows.extend(faults.into_iter().map(|reason| {
        let placed = reason
            .split_once(": ")
            .and_then(|(place, rest)| Some((place.split_once(' ')?.1.parse().ok()?, rest)));
        let (line, reason) = placed.unwrap_or((0, &reason));
        crate::BadRow { line, reason: reason.into() }
    }));
    log
}
