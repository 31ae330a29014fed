use std::io::{self, BufRead, Read};

use bytes::Bytes;

use crate::Refusal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// From `Content-Encoding` or `grpc-encoding`.
    pub fn from_header(name: Option<&str>) -> Result<Self, Refusal> {
        match name.unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "" | "identity" | "none" => Ok(Self::None),
            "gzip" | "x-gzip" => Ok(Self::Gzip),
            "zstd" => Ok(Self::Zstd),
            other => Err(Refusal::Unsupported(format!(
                "compression `{other}` is not supported; use gzip or zstd"
            ))),
        }
    }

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

    pub fn expand(self, body: Bytes, limit: usize) -> Result<Bytes, Refusal> {
        let body = if self == Self::None || body.is_empty() {
            body
        } else {
            let mut expanded = Vec::new();
            self.reader(&body[..])
                .and_then(|reader| reader.take(limit as u64 + 1).read_to_end(&mut expanded))
                .map_err(|error| Refusal::Undecodable(format!("cannot decompress: {error}")))?;
            expanded.into()
        };
        if body.len() > limit { Err(Refusal::TooLarge(limit)) } else { Ok(body) }
    }
}
