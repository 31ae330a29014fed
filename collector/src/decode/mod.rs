//! From the two encodings of an export request to its spans. Each span is decoded on its own, so
//! that a bad one is rejected alone.

mod json;
mod json_values;
mod protobuf;
pub(crate) mod size;
pub(crate) mod span;

use bytes::Bytes;

use crate::batch::BatchBuilder;
use crate::{Batch, Collector, Refusal};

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

pub(crate) fn decode(
    body: Bytes,
    encoding: Encoding,
    collector: &Collector,
) -> Result<(Signal, Batch), Refusal> {
    let mut builder = BatchBuilder::new(collector);
    let signal = match encoding {
        Encoding::Protobuf => protobuf::decode(body, &mut builder)
            .map_err(|error| Refusal::Undecodable(format!("not OTLP protobuf: {error}"))),
        Encoding::Json => json::decode(&body, &mut builder)
            .map_err(|error| Refusal::Undecodable(format!("not OTLP JSON: {error}"))),
    }?;
    Ok((signal, builder.finish()?))
}
