//! The form in which spans wait in the inbox. It is made to be quick to write and to read once, since a
//! span stays there for about a second.
//!
//! The bytes are a protobuf message, [`Blocks`]. Each block is a [`Block`] compressed with LZ4. Two such
//! messages in a row are one message with the blocks of both, so requests join without being encoded
//! again. This is a stored format: once it is released, never give a field's number another meaning.

use std::sync::Arc;

use by_address::ByAddress;
use foldhash::HashMap;
use prost::Message;
use prost::bytes::Bytes;
use strum::VariantArray;

use crate::joined_texts::JoinedTexts;
use crate::{Attributes, Interval, Keys, Span, SpanId, SpanKind, SpanStatus, Timestamp, TraceId};

/// A block ends once it has this many spans, or their attributes' values take this many bytes.
const BLOCK_SPANS: usize = 2048;
const BLOCK_BYTES: usize = 4 << 20;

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
        if self.open.spans == BLOCK_SPANS || self.open.block.values.len() >= BLOCK_BYTES {
            self.close_block();
        }
    }

    pub fn finish(mut self) -> PackedSpans {
        self.close_block();
        self.packed
    }

    fn close_block(&mut self) {
        let OpenBlock { block, .. } = std::mem::take(&mut self.open);
        if !block.groups.is_empty() {
            let block = block.encode_to_vec();
            let blocks = vec![lz4_flex::compress_prepend_size(&block).into()];
            Blocks { blocks }.encode(&mut self.packed.bytes).expect("a vector grows");
            self.packed.uncompressed_size += block.len();
        }
    }
}

/// A block that is being filled.
#[derive(Default)]
struct OpenBlock {
    block: Block,
    spans: usize,
    /// The resource and scope of the last group.
    origin: Option<[Arc<str>; 4]>,
    places_of_key_lists: HashMap<ByAddress<Keys>, u32>,
    places_of_names: HashMap<Arc<str>, u32>,
}

impl OpenBlock {
    fn push(&mut self, span: Span) {
        let Self { block, spans, origin, places_of_key_lists, places_of_names } = self;
        *spans += 1;
        // Texts that are equal but not shared only start another group.
        let own = [&span.service, &span.resource, &span.scope, &span.scope_version];
        let is_same = |origin: &[Arc<str>; 4]| {
            origin.iter().zip(own).all(|(one, other)| Arc::ptr_eq(one, other))
        };
        if !origin.as_ref().is_some_and(is_same) {
            *origin = Some(own.map(Arc::clone));
            block.groups.push(Group::of_origin(&span));
        }
        let keys = ByAddress(span.attributes.keys().clone());
        let key_list = *places_of_key_lists.entry(keys).or_insert_with_key(|keys| {
            block
                .key_lists
                .push(KeyList { keys: keys.iter().map(|key| key.to_string()).collect() });
            block.key_lists.len() as u32 - 1
        });
        let name = *places_of_names.entry(span.name).or_insert_with_key(|name| {
            block.names.push(name.to_string());
            block.names.len() as u32 - 1
        });
        for (_, value) in span.attributes.iter() {
            block.values.push_str(value);
            block.value_lengths.push(value.len() as u32);
        }
        let trace_id = u128::from_be_bytes(span.trace_id.0);
        block.groups.last_mut().expect("there is one now").spans.push(Record {
            time: span.time.0,
            duration_ns: span.duration_ns,
            trace_id_high: (trace_id >> 64) as u64,
            trace_id_low: trace_id as u64,
            span_id: u64::from_be_bytes(span.span_id.0),
            parent_span_id: span.parent_span_id.map(|id| u64::from_be_bytes(id.0)),
            name,
            kind: span.kind as u32,
            status: span.status as u32,
            status_message: span.status_message.map(Into::into),
            trace_state: span.trace_state.map(Into::into),
            key_list,
            events: span.events.map(Into::into),
            links: span.links.map(Into::into),
            redaction_version: span.redaction_version,
        });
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
    /// The spans' names, each once.
    #[prost(string, repeated, tag = "3")]
    names: Vec<String>,
    /// The values of all the spans' attributes, in order and with nothing between them.
    #[prost(string, tag = "4")]
    values: String,
    /// The length of each of those, in bytes.
    #[prost(uint32, repeated, tag = "5")]
    value_lengths: Vec<u32>,
}

/// The keys of the attributes of one or more spans.
#[derive(Message)]
struct KeyList {
    #[prost(string, repeated, tag = "1")]
    keys: Vec<String>,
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
    /// The place of its name in the block's `names`.
    #[prost(uint32, tag = "7")]
    name: u32,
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
    #[prost(string, optional, tag = "13")]
    events: Option<String>,
    #[prost(string, optional, tag = "14")]
    links: Option<String>,
    #[prost(int32, tag = "15")]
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
}

impl Block {
    /// Gives `None` if a value is out of range, or if the spans do not use all the block's values.
    fn unpack_into(self, spans: &mut Vec<Span>) -> Option<()> {
        let shared = |list: KeyList| list.keys.into_iter().map(Box::from).collect();
        let key_lists: Vec<Keys> = self.key_lists.into_iter().map(shared).collect();
        let names = Vec::from_iter(self.names.into_iter().map(Arc::<str>::from));
        let values = Arc::new(JoinedTexts::from_lengths(self.values, self.value_lengths)?);
        let mut next_value = 0;
        for group in self.groups {
            let [service, resource, scope, scope_version] =
                [group.service, group.resource, group.scope, group.scope_version]
                    .map(Arc::<str>::from);
            for record in group.spans {
                let keys = key_lists.get(record.key_list as usize)?;
                let attributes = Attributes::within(&values, next_value, keys.clone())?;
                next_value += keys.len();
                let trace_id =
                    u128::from(record.trace_id_high) << 64 | u128::from(record.trace_id_low);
                spans.push(Span {
                    time: Timestamp(record.time),
                    duration_ns: record.duration_ns,
                    trace_id: TraceId(trace_id.to_be_bytes()),
                    span_id: SpanId(record.span_id.to_be_bytes()),
                    parent_span_id: record.parent_span_id.map(|id| SpanId(id.to_be_bytes())),
                    service: service.clone(),
                    name: names.get(record.name as usize)?.clone(),
                    kind: *SpanKind::VARIANTS.get(record.kind as usize)?,
                    status: *SpanStatus::VARIANTS.get(record.status as usize)?,
                    status_message: record.status_message.map(Into::into),
                    scope: scope.clone(),
                    scope_version: scope_version.clone(),
                    trace_state: record.trace_state.map(Into::into),
                    attributes,
                    resource: resource.clone(),
                    events: record.events.map(Into::into),
                    links: record.links.map(Into::into),
                    redaction_version: record.redaction_version,
                    superseded: false,
                });
            }
        }
        (next_value == values.len()).then_some(())
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn span(number: u8) -> Span {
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
    fn spans_that_fill_several_blocks_come_back_in_order() {
        let long = [("a", "é".repeat(BLOCK_BYTES / 3))].into_iter().collect();
        let long = Span { attributes: long, ..span(1) };
        let short = (0..4).cycle().take(BLOCK_SPANS + 1).map(span);
        let spans = [long.clone(), long].into_iter().chain(short).collect_vec();
        let packed = PackedSpans::new(spans.clone());
        assert_eq!(Blocks::decode(&*packed.bytes).unwrap().blocks.len(), 3);
        assert!(packed.into_spans() == spans);
    }

    #[test]
    fn a_block_whose_names_keys_or_values_do_not_fit_its_spans_is_an_error() {
        let can_unpack = |damage: fn(&mut Block)| {
            let mut open = OpenBlock::default();
            open.push(span(2));
            damage(&mut open.block);
            open.block.unpack_into(&mut Vec::new()).is_some()
        };
        assert!(can_unpack(|_| {}));
        assert!(!can_unpack(|block| block.names.clear()));
        assert!(!can_unpack(|block| block.key_lists.clear()));
        assert!(!can_unpack(|block| block.key_lists[0].keys.push("more".into())));
        assert!(!can_unpack(|block| block.key_lists[0].keys.truncate(1)));
    }
}
