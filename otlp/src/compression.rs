//! The compressions that OTLP senders use.

use std::io::{self, BufRead, Read};

use bytes::Bytes;

use crate::DecodeError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// Reads the value of a `Content-Encoding` or `grpc-encoding` header.
    pub fn from_header(name: Option<&str>) -> Result<Self, DecodeError> {
        match name.unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "" | "identity" | "none" => Ok(Self::None),
            "gzip" | "x-gzip" => Ok(Self::Gzip),
            "zstd" => Ok(Self::Zstd),
            other => Err(DecodeError::Unsupported(format!(
                "compression `{other}` is not supported; use gzip or zstd"
            ))),
        }
    }

    /// Recognises the compression by the first bytes of the data.
    pub fn from_magic(start: &[u8]) -> Self {
        match start {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            _ => Self::None,
        }
    }

    pub fn reader<'a>(self, source: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::None => Box::new(source),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(source)?),
        })
    }

    /// Decompresses a body. Fails if the result is over `limit` bytes.
    pub fn expand(self, body: Bytes, limit: usize) -> Result<Bytes, DecodeError> {
        let body = if self == Self::None || body.is_empty() {
            body
        } else {
            let mut expanded = Vec::new();
            self.reader(&body[..])
                .and_then(|reader| reader.take(limit as u64 + 1).read_to_end(&mut expanded))
                .map_err(|error| DecodeError::Undecodable(format!("cannot decompress: {error}")))?;
            expanded.into()
        };
        if body.len() > limit { Err(DecodeError::TooLarge(limit)) } else { Ok(body) }
    }
}
