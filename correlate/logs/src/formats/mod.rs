//! Detects a file's format from its content, and reads the file.

mod delimited;
mod json;
mod lines;
mod otlp;
mod parquet;
mod text;

use std::io::Read;

use bytes::Bytes;

use crate::reader::read_rows;
use crate::{Log, Mapping, Unreadable};

/// The maximum size of a log after decompression. The whole log is held in memory while it is read.
pub const MAX_BYTES: usize = 1 << 30;

/// Reads a gateway's log in any supported format, gzipped or not.
pub async fn read(bytes: Bytes, mapping: Mapping) -> Result<Log, Unreadable> {
    let log = tokio::task::spawn_blocking(move || read_any(bytes, &mapping))
        .await
        .map_err(Unreadable::of)??;
    match (log.records.is_empty(), log.bad_rows.first()) {
        (true, Some(row)) => Err(Unreadable(format!(
            "no row is a readable tool call; line {}: {}",
            row.line, row.reason
        ))),
        _ => Ok(log),
    }
}

fn read_any(mut bytes: Bytes, mapping: &Mapping) -> Result<Log, Unreadable> {
    if bytes.starts_with(&[0x1f, 0x8b]) {
        // Reserve generously: untouched pages use no memory, whereas growing would copy the buffer.
        let mut plain = Vec::with_capacity(bytes.len().saturating_mul(1024).min(MAX_BYTES + 1));
        let mut gzip = flate2::bufread::MultiGzDecoder::new(&bytes[..]).take(MAX_BYTES as u64 + 1);
        gzip.read_to_end(&mut plain)
            .map_err(|error| Unreadable(format!("cannot decompress it: {error}")))?;
        bytes = plain.into();
    }
    if bytes.len() > MAX_BYTES {
        return Err(Unreadable::of("it is over 1 GiB; split it by time"));
    }
    match &bytes[..] {
        [b'P', b'A', b'R', b'1', ..] => {
            return read_rows(mapping, |reader| parquet::read(&bytes, reader));
        }
        [b'P', b'K', 3, 4, ..] => {
            return Err(Unreadable::of("it is a zip or a workbook; unpack it, or save it as CSV"));
        }
        _ if otlp::is_otlp(&bytes) => return Ok(otlp::read(&bytes)),
        _ => {}
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let first = text.trim_start();
    if first.is_empty() {
        return Err(Unreadable::of("it is empty"));
    }
    let sample = lines::sample(lines::lines(&text).map(|it| it.1));
    let pattern = text::preset_of(&sample);
    let objects = sample.iter().filter(|line| lines::json_in(line).is_some()).count();
    let matching_pattern = pattern.as_ref().map_or(0, |pattern| pattern.lines);
    let is_json = (first.starts_with('{') && objects >= matching_pattern)
        || first.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']))
        || (objects > matching_pattern && 10 * objects >= sample.len());
    let as_json = || read_rows(mapping, |reader| json::read(&text, reader));
    match &pattern {
        _ if is_json => as_json(),
        Some(pattern) => read_rows(mapping, |reader| text::read(&text, pattern, &sample, reader)),
        None => match read_rows(mapping, |reader| delimited::read(&text, reader)) {
            // It is not a table, so it is a few JSON records among much start-up text.
            Err(_) if objects > 0 => as_json(),
            table => table,
        },
    }
}
