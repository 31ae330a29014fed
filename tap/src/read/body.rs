//! The messages in an HTTP body.

use std::io::{self, Write};

use hyper::HeaderMap;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};

use super::events::Events;
use super::{Frame, Gather};

/// The most bytes to decompress from one chunk, because other requests wait meanwhile.
const MAX_FROM_A_CHUNK: usize = 8 << 20;

#[derive(Debug)]
pub(crate) enum Piece {
    Message(Frame),
    /// Data passed that could not be read.
    Lost,
    /// Where a client of the legacy SSE transport is to post.
    Endpoint(String),
    /// The stream's events have ids, so a missing response may arrive on a resumed stream.
    Resumable,
}

impl From<Option<Frame>> for Piece {
    fn from(frame: Option<Frame>) -> Self {
        frame.map_or(Self::Lost, Self::Message)
    }
}

/// Parses a body's bytes as they pass. Dropping it ends the body.
pub(crate) struct Body(Box<dyn Write + Send>);

struct Plain<F: FnMut(Piece)> {
    /// `None` for a body that is one JSON document.
    events: Option<Events>,
    document: Gather,
    found: F,
    /// The bytes decoded since the last flush, that is, from one chunk on the wire.
    decoded: usize,
}

impl Body {
    /// Creates a parser that calls `found` for each piece. Returns `None` if the body cannot hold
    /// messages, or has an unknown compression.
    pub fn new(headers: &HeaderMap, mut found: impl FnMut(Piece) + Send + 'static) -> Option<Self> {
        let header = |name| Some(headers.get(name)?.to_str().ok()?.trim().to_ascii_lowercase());
        let events = match header(CONTENT_TYPE) {
            Some(kind) if kind.starts_with("text/event-stream") => Some(Events::default()),
            Some(kind) if !kind.contains("json") => return None,
            _ => None,
        };
        let decode: fn(_) -> io::Result<Box<dyn Write + Send>> =
            match header(CONTENT_ENCODING).as_deref() {
                None | Some("identity") => |plain| Ok(Box::new(plain)),
                Some("gzip") => |plain| Ok(Box::new(flate2::write::MultiGzDecoder::new(plain))),
                Some("deflate") => |plain| Ok(Box::new(flate2::write::ZlibDecoder::new(plain))),
                Some("br") => {
                    |plain| Ok(Box::new(brotli_decompressor::DecompressorWriter::new(plain, 4096)))
                }
                Some("zstd") => |plain| Ok(Box::new(zstd::stream::write::Decoder::new(plain)?)),
                Some(_) => {
                    found(Piece::Lost);
                    return None;
                }
            };
        decode(Plain { events, document: Gather::default(), found, decoded: 0 }).ok().map(Self)
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.0.write_all(bytes).and_then(|()| self.0.flush()).is_err() {
            self.0 = Box::new(io::sink());
        }
    }
}

impl<F: FnMut(Piece)> Write for Plain<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let was_within = self.decoded <= MAX_FROM_A_CHUNK;
        self.decoded += bytes.len();
        if self.decoded > MAX_FROM_A_CHUNK {
            if was_within {
                self.document = Gather::default();
                (self.found)(Piece::Lost);
            }
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        match &mut self.events {
            Some(events) => events.push(bytes, &mut self.found),
            None => self.document.push(bytes),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.decoded = 0;
        Ok(())
    }
}

impl<F: FnMut(Piece)> Drop for Plain<F> {
    fn drop(&mut self) {
        if !self.document.is_empty() {
            (self.found)(self.document.finish().into());
        }
    }
}
