//! Decodes export requests, in protobuf or JSON. Each span is decoded on its own, so that a bad one
//! is rejected alone.

mod json;
mod json_values;
mod protobuf;
pub(crate) mod size;
pub(crate) mod span;

use std::sync::Arc;

use bytes::Bytes;
use uptake_schemas::{ExtraNames, Timestamp};

use crate::batch::BatchBuilder;
use crate::{Batch, DecodeError, RedactionSettings, Redactor, TraceSizes};

/// The size limit of one message, unless the configuration sets another.
pub const DEFAULT_MAX_REQUEST_MIB: u8 = 64;

/// How an export request is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Protobuf,
    Json,
}

/// What a message turned out to hold. A file, unlike a request, has no route to say so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Signal {
    Traces,
    MetricsOrLogs,
    Nothing,
}

/// Decodes export requests under one project's redaction rules and limits.
#[derive(Clone)]
pub struct Decoder {
    pub redactor: Arc<Redactor>,
    /// The size limit of one message, both before and after decompression.
    pub max_bytes: usize,
    /// The environment that the sender's token is bound to. It is added to every resource.
    pub environment: Option<String>,
    /// Spans that started before this time are rejected, because retention has passed them.
    pub sealed_before: Option<Timestamp>,
    pub trace_sizes: Arc<TraceSizes>,
}

impl Decoder {
    /// A decoder with the default settings, for spans that no project will store. Its hashes of
    /// payloads use a fixed key, so they cannot be compared with a project's.
    pub fn standalone() -> Self {
        let redactor =
            Redactor::new([0; 32], &RedactionSettings::default(), &ExtraNames::default(), &[]);
        Self {
            redactor: Arc::new(redactor),
            max_bytes: usize::from(DEFAULT_MAX_REQUEST_MIB) << 20,
            environment: None,
            sealed_before: None,
            trace_sizes: Arc::default(),
        }
    }

    /// Decodes and redacts one export request that is not compressed.
    pub fn decode(&self, message: Bytes, encoding: Encoding) -> Result<Batch, DecodeError> {
        self.decode_any_signal(message, encoding).map(|(_, batch)| batch)
    }

    /// Like [`Self::decode`], and also says whether the message held traces at all.
    pub(crate) fn decode_any_signal(
        &self,
        message: Bytes,
        encoding: Encoding,
    ) -> Result<(Signal, Batch), DecodeError> {
        let mut builder = BatchBuilder::new(self);
        let signal = match encoding {
            Encoding::Protobuf => protobuf::decode(message, &mut builder)
                .map_err(|error| DecodeError::Undecodable(format!("not OTLP protobuf: {error}"))),
            Encoding::Json => json::decode(&message, &mut builder)
                .map_err(|error| DecodeError::Undecodable(format!("not OTLP JSON: {error}"))),
        }?;
        Ok((signal, builder.finish()?))
    }
}
