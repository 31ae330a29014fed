//! OTLP in files: one request, JSON lines, or the length-prefixed records of the OpenTelemetry
//! Collector's file exporter, each with or without compression. Content decides, never the name.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;

use bytes::Bytes;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::compression::Compression;
use crate::decode::Signal;
use crate::{Batch, DecodeError, Decoder, Encoding};

/// What one record of a file turned out to be.
#[derive(Debug)]
pub enum FileRecord {
    Spans(Batch),
    MetricsOrLogs,
    /// Well-formed, but with no OTLP in it.
    Nothing,
    /// The file ends inside its last record, as one that is still being written does.
    CutOff,
    /// A record that cannot be decoded. The text says where it is, and why.
    Unreadable(String),
}

/// Passes each record of a file to `on_record`, until the file ends or `on_record` breaks.
pub fn read_file(
    decoder: &Decoder,
    file: impl Read,
    on_record: impl FnMut(FileRecord) -> ControlFlow<()>,
) {
    let mut reader = RecordReader { decoder, on_record, count: 0, stopped: false };
    match reader.read(file) {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && reader.count > 0 => {
            reader.emit(FileRecord::CutOff);
        }
        Err(error) => reader.emit(FileRecord::Unreadable(error.to_string())),
    }
}

struct RecordReader<'a, F> {
    decoder: &'a Decoder,
    on_record: F,
    count: usize,
    stopped: bool,
}

/// Reads ahead without consuming. `fill_buf` alone may return a single byte.
fn peek(mut source: impl Read) -> io::Result<(Vec<u8>, impl BufRead)> {
    let mut start = Vec::new();
    source.by_ref().take(64).read_to_end(&mut start)?;
    Ok((start.clone(), BufReader::with_capacity(1 << 16, io::Cursor::new(start).chain(source))))
}

/// Tells protobuf from JSON by control bytes. The first byte is not enough: protobuf starts with a
/// line feed, and a `{` may follow.
fn encoding_of(start: &[u8]) -> Encoding {
    let is_binary = |byte: &u8| byte.is_ascii_control() && !b"\t\r\n".contains(byte);
    if start.iter().take(64).any(is_binary) { Encoding::Protobuf } else { Encoding::Json }
}

impl<F: FnMut(FileRecord) -> ControlFlow<()>> RecordReader<'_, F> {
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
                content.take(self.read_limit()).read_to_end(&mut message)?;
                self.record(message.into(), Encoding::Protobuf, "");
                Ok(())
            }
        }
    }

    fn read_limit(&self) -> u64 {
        self.decoder.max_bytes as u64 + 1
    }

    /// Reads records that each start with their length, as the Collector's file exporter writes
    /// them.
    fn read_framed(&mut self, mut content: impl BufRead) -> io::Result<()> {
        while !self.stopped && !content.fill_buf()?.is_empty() {
            let mut length = [0; 4];
            content.read_exact(&mut length)?;
            let length = u32::from_be_bytes(length) as usize;
            let place = format!("record {}: ", self.count + 1);
            if length > self.decoder.max_bytes {
                let error = DecodeError::TooLarge(self.decoder.max_bytes);
                return Err(io::Error::other(format!("{place}{error}")));
            }
            let mut record = vec![0; length];
            content.read_exact(&mut record)?;
            match Compression::from_magic(&record).expand(record.into(), self.decoder.max_bytes) {
                Ok(message) => self.record(message.clone(), encoding_of(&message), &place),
                Err(error) => self.emit(FileRecord::Unreadable(format!("{place}{error}"))),
            }
        }
        Ok(())
    }

    /// Reads JSON line by line where the file allows it, so that a bad line costs only itself.
    fn read_json(&mut self, mut content: impl BufRead) -> io::Result<()> {
        for number in 1.. {
            let mut line = Vec::new();
            if self.stopped
                || (&mut content).take(self.read_limit()).read_until(b'\n', &mut line)? == 0
            {
                break;
            }
            if line.trim_ascii().is_empty() {
                continue;
            }
            if line.len() > self.decoder.max_bytes {
                let error = DecodeError::TooLarge(self.decoder.max_bytes);
                self.emit(FileRecord::Unreadable(format!("line {number}: {error}")));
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
            .expand(message, self.decoder.max_bytes)
            .and_then(|message| self.decoder.decode_any_signal(message, encoding));
        self.emit(match decoded {
            Ok((Signal::Traces, batch)) => FileRecord::Spans(batch),
            Ok((Signal::MetricsOrLogs, _)) => FileRecord::MetricsOrLogs,
            Ok((Signal::Nothing, _)) => FileRecord::Nothing,
            Err(error) => FileRecord::Unreadable(format!("{place}{error}")),
        });
    }

    fn emit(&mut self, record: FileRecord) {
        self.count += 1;
        self.stopped = (self.on_record)(record).is_break();
    }
}
