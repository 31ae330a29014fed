//! OTLP in files: one request, JSON lines, or the length-prefixed records of the OpenTelemetry
//! Collector's file exporter, each with or without compression. Content decides, never the name.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;

use bytes::Bytes;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::compression::Compression;
use crate::decode::{Signal, decode};
use crate::{Batch, Collector, Encoding, Refusal};

/// What one record of a file turned out to be.
#[derive(Debug)]
pub enum Found {
    Spans(Batch),
    MetricsOrLogs,
    /// Well-formed, but with no OTLP in it.
    Nothing,
    /// The file ends inside its last record, as one that is still being written does.
    CutOff,
    /// The message says where and why.
    Unreadable(String),
}

/// Hands over each record as it is read, until the file ends or `found` breaks.
pub fn read_file(
    collector: &Collector,
    file: impl Read,
    found: impl FnMut(Found) -> ControlFlow<()>,
) {
    let mut reader = Records { collector, found, count: 0, stopped: false };
    match reader.read(file) {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && reader.count > 0 => {
            reader.emit(Found::CutOff);
        }
        Err(error) => reader.emit(Found::Unreadable(error.to_string())),
    }
}

struct Records<'a, F> {
    collector: &'a Collector,
    found: F,
    count: usize,
    stopped: bool,
}

/// Reads ahead without consuming. `fill_buf` alone may return a single byte.
fn peek(mut source: impl Read) -> io::Result<(Vec<u8>, impl BufRead)> {
    let mut start = Vec::new();
    source.by_ref().take(64).read_to_end(&mut start)?;
    Ok((start.clone(), BufReader::with_capacity(1 << 16, io::Cursor::new(start).chain(source))))
}

/// Protobuf starts with the byte of a line feed and may go on with a `{`, so look further.
fn encoding_of(start: &[u8]) -> Encoding {
    let is_binary = |byte: &u8| byte.is_ascii_control() && !b"\t\r\n".contains(byte);
    if start.iter().take(64).any(is_binary) { Encoding::Protobuf } else { Encoding::Json }
}

impl<F: FnMut(Found) -> ControlFlow<()>> Records<'_, F> {
    fn read(&mut self, file: impl Read) -> io::Result<()> {
        let (start, file) = peek(file)?;
        let (start, mut content) = peek(Compression::from_magic(&start).reader(file)?)?;
        match start[..] {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                Err(io::Error::other("the file is UTF-16; save it as UTF-8"))
            }
            // The first byte of a record's length. No JSON or export request starts so.
            [0..=7, ..] => self.read_framed(content),
            _ if encoding_of(&start) == Encoding::Json => {
                content.consume(if start.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 });
                self.read_json(content)
            }
            _ => {
                let mut message = Vec::new();
                content.take(self.limit()).read_to_end(&mut message)?;
                self.record(message.into(), Encoding::Protobuf, "");
                Ok(())
            }
        }
    }

    fn limit(&self) -> u64 {
        self.collector.limit as u64 + 1
    }

    fn read_framed(&mut self, mut content: impl BufRead) -> io::Result<()> {
        while !self.stopped && !content.fill_buf()?.is_empty() {
            let mut length = [0; 4];
            content.read_exact(&mut length)?;
            let length = u32::from_be_bytes(length) as usize;
            let place = format!("record {}: ", self.count + 1);
            if length > self.collector.limit {
                let refusal = Refusal::TooLarge(self.collector.limit);
                return Err(io::Error::other(format!("{place}{refusal}")));
            }
            let mut record = vec![0; length];
            content.read_exact(&mut record)?;
            match Compression::from_magic(&record).expand(record.into(), self.collector.limit) {
                Ok(message) => self.record(message.clone(), encoding_of(&message), &place),
                Err(refusal) => self.emit(Found::Unreadable(format!("{place}{refusal}"))),
            }
        }
        Ok(())
    }

    /// Line by line where the file allows it, so that a bad line costs only itself.
    fn read_json(&mut self, mut content: impl BufRead) -> io::Result<()> {
        for number in 1.. {
            let mut line = Vec::new();
            if self.stopped || (&mut content).take(self.limit()).read_until(b'\n', &mut line)? == 0
            {
                break;
            }
            if line.trim_ascii().is_empty() {
                continue;
            }
            if line.len() > self.collector.limit {
                let refusal = Refusal::TooLarge(self.collector.limit);
                self.emit(Found::Unreadable(format!("line {number}: {refusal}")));
                content.skip_until(b'\n')?;
                continue;
            }
            let may_be_partial = self.count == 0 || !line.ends_with(b"\n");
            if may_be_partial
                && serde_json::from_slice::<IgnoredAny>(&line).is_err_and(|it| it.is_eof())
            {
                return self.read_json_documents(line.chain(content));
            }
            self.record(line.into(), Encoding::Json, &format!("line {number}: "));
        }
        Ok(())
    }

    fn read_json_documents(&mut self, content: impl Read) -> io::Result<()> {
        for document in serde_json::Deserializer::from_reader(content).into_iter() {
            let document: Box<RawValue> = document?;
            self.record(String::from(Box::<str>::from(document)).into(), Encoding::Json, "");
            if self.stopped {
                break;
            }
        }
        Ok(())
    }

    fn record(&mut self, message: Bytes, encoding: Encoding, place: &str) {
        let decoded = Compression::None
            .expand(message, self.collector.limit)
            .and_then(|message| decode(message, encoding, self.collector));
        self.emit(match decoded {
            Ok((Signal::Traces, batch)) => Found::Spans(batch),
            Ok((Signal::MetricsOrLogs, _)) => Found::MetricsOrLogs,
            Ok((Signal::Nothing, _)) => Found::Nothing,
            Err(refusal) => Found::Unreadable(format!("{place}{refusal}")),
        });
    }

    fn emit(&mut self, found: Found) {
        self.count += 1;
        self.stopped = (self.found)(found).is_break();
    }
}
