//! The form in which spans wait in the inbox. It is made to be quick to write and to read once, since a
//! span stays there for about a second.
//!
//! The bytes are a protobuf message, [`Blocks`]. Each block is a [`Block`] compressed with LZ4. Two such
//! messages in a row are one message with the blocks of both, so requests join without being encoded
//! again. This is a stored format: once it is released, never give a field's number another meaning.

mod block;

use prost::Message;
use prost::bytes::Bytes;

use crate::{Interval, Span};
use block::{Block, OpenBlock};

/// Some spans, packed for the inbox.
#[derive(Clone, Debug, Default)]
pub struct PackedSpans {
    bytes: Vec<u8>,
    count: usize,
    uncompressed_size: usize,
    start_times: Option<Interval>,
}

/// The reason why some bytes are not packed spans.
#[derive(Debug, thiserror::Error)]
pub enum UnpackError {
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
    #[error(transparent)]
    Compression(#[from] lz4_flex::block::DecompressError),
    #[error("a span has a value that it cannot hold")]
    Value,
}

impl PackedSpans {
    pub fn new(spans: impl IntoIterator<Item = Span>) -> Self {
        let mut packer = SpanPacker::default();
        spans.into_iter().for_each(|span| packer.push(span));
        packer.finish()
    }

    pub fn append(&mut self, other: Self) {
        if self.bytes.is_empty() {
            *self = other;
            return;
        }
        self.bytes.extend(other.bytes);
        self.count += other.count;
        self.uncompressed_size += other.uncompressed_size;
        other.start_times.into_iter().for_each(|time| self.cover(time));
    }

    fn cover(&mut self, time: Interval) {
        self.start_times = Some(self.start_times.map_or(time, |own| own.hull(time)));
    }

    /// The number of spans.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The size in bytes before compression. A resource, a scope or a list of keys counts once for all the
    /// spans that share it.
    pub fn uncompressed_size(&self) -> usize {
        self.uncompressed_size
    }

    /// From the earliest start of a span to the latest start, if there is a span.
    pub fn start_times(&self) -> Option<Interval> {
        self.start_times
    }

    pub fn into_bytes(self) -> Bytes {
        self.bytes.into()
    }

    pub fn into_spans(self) -> Vec<Span> {
        let mut spans = Vec::with_capacity(self.count);
        Self::unpack(self.into_bytes(), &mut spans).expect("this process packed them");
        spans
    }

    /// Reads what [`Self::into_bytes`] gave, and adds those spans to `spans`.
    pub fn unpack(bytes: Bytes, spans: &mut Vec<Span>) -> Result<(), UnpackError> {
        for block in Blocks::decode(bytes)?.blocks {
            let block = Block::decode(&*lz4_flex::decompress_size_prepended(&block)?)?;
            block.unpack_into(spans).ok_or(UnpackError::Value)?;
        }
        Ok(())
    }
}

/// Packs spans one at a time.
#[derive(Default)]
pub struct SpanPacker {
    packed: PackedSpans,
    /// The spans that have not been compressed yet.
    open: OpenBlock,
}

impl SpanPacker {
    pub fn push(&mut self, span: Span) {
        self.packed.count += 1;
        self.packed.cover(Interval::at(span.time));
        self.open.push(span);
        if self.open.is_full() {
            self.close_block();
        }
    }

    pub fn finish(mut self) -> PackedSpans {
        self.close_block();
        self.packed
    }

    fn close_block(&mut self) {
        if let Some(block) = std::mem::take(&mut self.open).finish() {
            let block = block.encode_to_vec();
            let blocks = vec![lz4_flex::compress_prepend_size(&block).into()];
            Blocks { blocks }.encode(&mut self.packed.bytes).expect("a vector grows");
            self.packed.uncompressed_size += block.len();
        }
    }
}

#[derive(Message)]
struct Blocks {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    blocks: Vec<Bytes>,
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use itertools::Itertools;
    use strum::VariantArray;

    use super::block::{BLOCK_BYTES, BLOCK_SPANS};
    use super::*;
    use crate::{SpanId, SpanKind, SpanStatus, Timestamp, TraceId};

    pub(super) fn span(number: u8) -> Span {
        let text = |name: &str| (number % 2 == 1).then(|| format!("{name} é").into());
        Span {
            time: Timestamp(100 - i64::from(number)),
            duration_ns: (number > 0).then(|| i64::from(number) - 1),
            trace_id: TraceId(std::array::from_fn(|place| number + place as u8)),
            span_id: SpanId([number, 1, 2, 3, 4, 5, 6, 7]),
            parent_span_id: (number > 2).then_some(SpanId([0, 0, 0, 0, 0, 0, 0, number])),
            service: "acme".into(),
            name: format!("tools/call {}", number % 3).into(),
            kind: SpanKind::VARIANTS[usize::from(number) % 6],
            status: SpanStatus::VARIANTS[usize::from(number) % 3],
            status_message: (number == 4).then(Default::default),
            scope: format!("scope {}", number / 2).into(),
            scope_version: "".into(),
            trace_state: text("state"),
            attributes: (0..number).map(|it| ("ü".repeat(it.into()), "é".repeat(100))).collect(),
            resource: format!("{{\"host\":\"{}\"}}", number / 3).into(),
            events: text("events"),
            links: text("links"),
            redaction_version: 2,
            superseded: false,
        }
    }

    #[test]
    fn joined_packs_give_back_every_field_in_order() {
        let spans = (0..8).map(span).collect_vec();
        let mut packed = PackedSpans::default();
        for part in [&spans[..0], &spans[..5], &spans[..0], &spans[5..]] {
            packed.append(PackedSpans::new(part.to_vec()));
        }
        let times = Interval { first: Timestamp(93), last: Timestamp(100) };
        assert_eq!((packed.count(), packed.start_times()), (8, Some(times)));
        assert_eq!(packed.into_spans(), spans);
    }

    #[test]
    fn spans_that_share_their_keys_still_do_once_unpacked() {
        let (one, other) = (span(2), span(3));
        let spans = PackedSpans::new([one.clone(), other, one]).into_spans();
        assert!(Arc::ptr_eq(spans[0].attributes.keys(), spans[2].attributes.keys()));
    }

    #[test]
    fn spans_that_fill_several_blocks_come_back_in_order() {
        let long = [("a", "é".repeat(BLOCK_BYTES / 3))].into_iter().collect();
        let long = Span { attributes: long, ..span(1) };
        let short = (0..4).cycle().take(BLOCK_SPANS + 1).map(span);
        let spans = [long.clone(), long].into_iter().chain(short).collect_vec();
        let packed = PackedSpans::new(spans.clone());
        assert_eq!(Blocks::decode(&*packed.bytes).unwrap().blocks.len(), 3);
        assert!(packed.into_spans() == spans);
    }
}
