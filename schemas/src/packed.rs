//! The form in which spans wait in the inbox. It is made to be quick to write and to read once, since a
//! span stays there for about a second.
//!
//! The bytes are a protobuf message, [`Blocks`]. Each block is a [`Block`] compressed with LZ4. Two such
//! messages in a row are one message with the blocks of both, so requests join without being encoded
//! again. This is a stored format: never give a field's number another meaning.

use std::sync::Arc;

use foldhash::HashMap;
use prost::Message;
use prost::bytes::Bytes;
use strum::VariantArray;

use crate::{Attributes, Interval, Keys, Span, SpanId, SpanKind, SpanStatus, Timestamp, TraceId};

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
        let mut key_lists = KeyLists::default();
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
            groups.last_mut().expect("there is one now").push(span, &mut key_lists);
        }
        let block = Block { groups, key_lists: key_lists.lists }.encode_to_vec();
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
            let shared = |list: KeyList| list.keys.into_iter().map(Box::from).collect();
            let key_lists = Vec::from_iter(block.key_lists.into_iter().map(shared));
            for group in block.groups {
                group.unpack_into(spans, &key_lists).ok_or(UnpackError::Value)?;
            }
        }
        Ok(())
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
    #[prost(message, repeated, tag = "2")]
    key_lists: Vec<KeyList>,
}

/// The keys of the attributes of one or more spans.
#[derive(Message)]
struct KeyList {
    #[prost(string, repeated, tag = "1")]
    keys: Vec<String>,
}

/// The lists of keys in a block that is being packed.
#[derive(Default)]
struct KeyLists {
    lists: Vec<KeyList>,
    /// Each list's place, by its address. The list is kept, so that no other gets that address.
    places: HashMap<usize, (u32, Keys)>,
}

impl KeyLists {
    fn place_of(&mut self, keys: Keys) -> u32 {
        let add = || {
            self.lists.push(KeyList { keys: keys.iter().map(|key| key.to_string()).collect() });
            (self.lists.len() as u32 - 1, keys.clone())
        };
        self.places.entry(keys.as_ptr().addr()).or_insert_with(add).0
    }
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
    /// For each attribute of each span, where its value ends in the span's `attribute_values`.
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
    /// The place of its attributes' keys in the block's `key_lists`.
    #[prost(uint32, tag = "12")]
    key_list: u32,
    /// The values, with nothing between them.
    #[prost(string, tag = "13")]
    attribute_values: String,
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

    fn push(&mut self, span: Span, key_lists: &mut KeyLists) {
        let trace_id = u128::from_be_bytes(span.trace_id.0);
        let (keys, values, ends) = span.attributes.into_parts();
        self.attribute_ends.extend_from_slice(&ends);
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
            key_list: key_lists.place_of(keys),
            attribute_values: values.into(),
            events: span.events,
            links: span.links,
            redaction_version: span.redaction_version,
        });
    }

    /// Gives `None` if a value is out of range.
    fn unpack_into(self, spans: &mut Vec<Span>, key_lists: &[Keys]) -> Option<()> {
        let [service, resource, scope, scope_version] =
            [self.service, self.resource, self.scope, self.scope_version].map(Arc::<str>::from);
        let mut ends = &self.attribute_ends[..];
        spans.reserve(self.spans.len());
        for record in self.spans {
            let keys = key_lists.get(record.key_list as usize)?.clone();
            let own_ends = ends.split_off(..keys.len())?.into();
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
                attributes: Attributes::from_parts(keys, record.attribute_values.into(), own_ends)?,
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
    fn the_stored_numbers_of_kinds_and_statuses_never_change() {
        let kinds = SpanKind::VARIANTS.iter().map(|it| it.as_str()).join(" ");
        assert_eq!(kinds, "unspecified internal server client producer consumer");
        assert_eq!(SpanStatus::VARIANTS.iter().map(|it| it.as_str()).join(" "), "unset ok error");
    }

    #[test]
    fn spans_that_share_their_keys_still_do_once_unpacked() {
        let (one, other) = (span(2), span(3));
        let spans = PackedSpans::new([one.clone(), other, one]).into_spans();
        assert!(Arc::ptr_eq(spans[0].attributes.keys(), spans[2].attributes.keys()));
    }

    #[test]
    fn a_value_that_ends_outside_its_text_or_inside_a_letter_or_has_no_keys_is_an_error() {
        let can_unpack = |end: u32, key_list: u32| {
            let mut group = Group::of_origin(&span(2));
            group.push(span(2), &mut KeyLists::default());
            (group.attribute_ends[1], group.spans[0].key_list) = (end, key_list);
            group.unpack_into(&mut Vec::new(), &[span(2).attributes.keys().clone()]).is_some()
        };
        let found =
            [(400, 0), (399, 0), (402, 0), (400, 1)].map(|(end, list)| can_unpack(end, list));
        assert_eq!(found, [true, false, false, false]);
    }
}
