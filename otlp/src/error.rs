//! The ways in which a whole message can fail to decode.

/// Why none of a message's spans could be decoded.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DecodeError {
    /// The bytes are not OTLP, or not in the stated compression.
    #[error("{0}")]
    Undecodable(String),
    /// The message is larger than this many bytes.
    #[error("the request is over the limit of {} MiB, which also applies after decompression", .0 >> 20)]
    TooLarge(usize),
    #[error("the request has over a million spans or resource attributes; send smaller batches")]
    TooMany,
    /// The content type or the compression is not one that Uptake reads.
    #[error("{0}")]
    Unsupported(String),
}
