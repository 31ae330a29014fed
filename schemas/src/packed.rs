//! The form in which spans wait in the inbox. It is made to be quick to write and to read once, since a
//! span stays there for about a second.
//!
//! The bytes are a protobuf message, [`Blocks`]. Each block is a [`Block`] compressed with LZ4. Two such
//! messages in a row are one message with the blocks of both, so requests join without being encoded
//! again. This is a stored format: never give a field's number another meaning.

use std::sync::Arc;

use prost::Message;
use prost::bytes::Bytes;
use strum::VariantArray;

use crate::{Attributes, Interval, Span, SpanId, SpanKind, SpanStatus, Timestamp, TraceId};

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
        let mut packed = Self::default();
        let mut groups: Vec<Group> = Vec::new();
        let mut origin = None;
        for span in spans {
            packed.count += 1;
            packed.cover(Interval::at(span.time));
            let own = [&span.service, &span.resource, &span.scope, &span.scope_version];
            // Texts that are equal but not shared only start another group.
            let is_same = |origin: &[Arc<str>; 4]| {
                origin.iter().zip(own).all(|(one, other)| Arc::ptr_eq(one, other))
            };
            if !origin.as_ref().is_some_and(is_same) {
                origin = Some(own.map(Arc::clone));
                groups.push(Group::of_origin(&span));
            }
            groups.last_mut().expect("there is one now").push(span);
        }
        let block = Block { groups }.encode_to_vec();
        let blocks = vec![lz4_flex::compress_prepend_size(&block).into()];
        Self { bytes: Blocks { blocks }.encode_to_vec(), uncompressed_size: block.len(), ..packed }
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

    /// The size in bytes before compression. A resource or scope counts once for all the spans that share it.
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
        Self::unpack(self.into_bytes()).expect("this process packed them")
    }

    /// Reads the spans from what [`Self::into_bytes`] gave.
    pub fn unpack(bytes: Bytes) -> Result<Vec<Span>, UnpackError> {
        let mut spans = Vec::new();
        for block in Blocks::decode(bytes)?.blocks {
            for group in Block::decode(&*lz4_flex::decompress_size_prepended(&block)?)?.groups {
                group.unpack_into(&mut spans).ok_or(UnpackError::Value)?;
            }
        }
        Ok(spans)
    }
}

#[derive(Message)]
struct Blocks {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    blocks: Vec<Bytes>,
}

#[derive(Message)]
struct Block {
    #[prost(message, repeated, tag = "1")]
    groups: Vec<Group>,
}

/// Spans of one origin: the same resource and scope.
#[derive(Message)]
struct Group {
    #[prost(string, tag = "1")]
    service: String,
    #[prost(string, tag = "2")]
    resource: String,
    #[prost(string, tag = "3")]
    scope: String,
    #[prost(string, tag = "4")]
    scope_version: String,
    #[prost(message, repeated, tag = "5")]
    spans: Vec<Record>,
    /// For each attribute of each span, where its key and its value end in the span's `attribute_text`.
    #[prost(uint32, repeated, tag = "6")]
    attribute_ends: Vec<u32>,
}

/// The fields of a [`Span`] that its group does not hold. Ids are their bytes as big-endian numbers.
#[derive(Message)]
struct Record {
    #[prost(sfixed64, tag = "1")]
    time: i64,
    #[prost(int64, optional, tag = "2")]
    duration_ns: Option<i64>,
    #[prost(fixed64, tag = "3")]
    trace_id_high: u64,
    #[prost(fixed64, tag = "4")]
    trace_id_low: u64,
    #[prost(fixed64, tag = "5")]
    span_id: u64,
    #[prost(fixed64, optional, tag = "6")]
    parent_span_id: Option<u64>,
    #[prost(string, tag = "7")]
    name: String,
    /// OTLP's number for it, which is also its place in [`SpanKind`].
    #[prost(uint32, tag = "8")]
    kind: u32,
    /// OTLP's number for it, which is also its place in [`SpanStatus`].
    #[prost(uint32, tag = "9")]
    status: u32,
    #[prost(string, optional, tag = "10")]
    status_message: Option<String>,
    #[prost(string, optional, tag = "11")]
    trace_state: Option<String>,
    #[prost(uint32, tag = "12")]
    attribute_count: u32,
    /// Each key and then its value, with nothing between them.
    #[prost(string, tag = "13")]
    attribute_text: String,
    #[prost(string, optional, tag = "14")]
    events: Option<String>,
    #[prost(string, optional, tag = "15")]
    links: Option<String>,
    #[prost(int32, tag = "16")]
    redaction_version: i32,
}

impl Group {
    fn of_origin(span: &Span) -> Self {
        Self {
            service: span.service.to_string(),
            resource: span.resource.to_string(),
            scope: span.scope.to_string(),
            scope_version: span.scope_version.to_string(),
            ..Self::default()
        }
    }

    fn push(&mut self, span: Span) {
        let trace_id = u128::from_be_bytes(span.trace_id.0);
        let (attribute_text, ends) = span.attributes.into_parts();
        self.attribute_ends.extend(ends.as_flattened());
        self.spans.push(Record {
            time: span.time.0,
            duration_ns: span.duration_ns,
            trace_id_high: (trace_id >> 64) as u64,
            trace_id_low: trace_id as u64,
            span_id: u64::from_be_bytes(span.span_id.0),
            parent_span_id: span.parent_span_id.map(|id| u64::from_be_bytes(id.0)),
            name: span.name,
            kind: span.kind as u32,
            status: span.status as u32,
            status_message: span.status_message,
            trace_state: span.trace_state,
            attribute_count: ends.len() as u32,
            attribute_text: attribute_text.into(),
            events: span.events,
            links: span.links,
            redaction_version: span.redaction_version,
        });
    }

    /// Gives `None` if a value is out of range.
    fn unpack_into(self, spans: &mut Vec<Span>) -> Option<()> {
        let [service, resource, scope, scope_version] =
            [self.service, self.resource, self.scope, self.scope_version].map(Arc::<str>::from);
        let mut ends = self.attribute_ends.as_chunks().0;
        spans.reserve(self.spans.len());
        for record in self.spans {
            let own_ends = ends.split_off(..record.attribute_count as usize)?;
            let trace_id = u128::from(record.trace_id_high) << 64 | u128::from(record.trace_id_low);
            spans.push(Span {
                time: Timestamp(record.time),
                duration_ns: record.duration_ns,
                trace_id: TraceId(trace_id.to_be_bytes()),
                span_id: SpanId(record.span_id.to_be_bytes()),
                parent_span_id: record.parent_span_id.map(|id| SpanId(id.to_be_bytes())),
                service: service.clone(),
                name: record.name,
                kind: *SpanKind::VARIANTS.get(record.kind as usize)?,
                status: *SpanStatus::VARIANTS.get(record.status as usize)?,
                status_message: record.status_message,
                scope: scope.clone(),
                scope_version: scope_version.clone(),
                trace_state: record.trace_state,
                attributes: Attributes::from_parts(record.attribute_text.into(), own_ends.into())?,
                resource: resource.clone(),
                events: record.events,
                links: record.links,
                redaction_version: record.redaction_version,
                superseded: false,
            });
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn span(number: u8) -> Span {
        let text = |name: &str| (number % 2 == 1).then(|| format!("{name} é"));
        Span {
            time: Timestamp(100 - i64::from(number)),
            duration_ns: (number > 0).then(|| i64::from(number) - 1),
            trace_id: TraceId(std::array::from_fn(|place| number + place as u8)),
            span_id: SpanId([number, 1, 2, 3, 4, 5, 6, 7]),
            parent_span_id: (number > 2).then_some(SpanId([0, 0, 0, 0, 0, 0, 0, number])),
            service: "acme".into(),
            name: format!("tools/call {number}"),
            kind: SpanKind::VARIANTS[usize::from(number) % 6],
            status: SpanStatus::VARIANTS[usize::from(number) % 3],
            status_message: (number == 4).then(String::new),
            scope: format!("scope {}", number / 2).into(),
            scope_version: "".into(),
            trace_state: text("state"),
            attributes: (0..number).map(|it| ("ü".repeat(it.into()), "x".repeat(200))).collect(),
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
    fn the_stored_numbers_of_kinds_and_statuses_never_change() {
        let kinds = SpanKind::VARIANTS.iter().map(|it| it.as_str()).join(" ");
        assert_eq!(kinds, "unspecified internal server client producer consumer");
        assert_eq!(SpanStatus::VARIANTS.iter().map(|it| it.as_str()).join(" "), "unset ok error");
    }

    #[test]
    fn an_attribute_that_ends_outside_its_text_or_inside_a_letter_is_an_error() {
        for end in [1, 999] {
            let mut group = Group::of_origin(&span(2));
            group.push(span(2));
            group.attribute_ends[2] = 200 + end;
            assert!(group.unpack_into(&mut Vec::new()).is_none());
        }
    }
}
