//! One block of packed spans: its protobuf messages, and how spans go into it and come out.

use std::sync::Arc;

use by_address::ByAddress;
use foldhash::HashMap;
use prost::Message;
use strum::VariantArray;

use crate::joined_texts::JoinedTexts;
use crate::{Attributes, Keys, Span, SpanId, SpanKind, SpanStatus, Timestamp, TraceId};

/// A block ends once it has this many spans, or their attributes' values take this many bytes.
pub(super) const BLOCK_SPANS: usize = 2048;
pub(super) const BLOCK_BYTES: usize = 4 << 20;

/// A block that is being filled.
#[derive(Default)]
pub(super) struct OpenBlock {
    block: Block,
    spans: usize,
    /// The resource and scope of the last group.
    origin: Option<[Arc<str>; 4]>,
    places_of_key_lists: HashMap<ByAddress<Keys>, u32>,
    places_of_names: HashMap<Arc<str>, u32>,
}

impl OpenBlock {
    pub fn is_full(&self) -> bool {
        self.spans == BLOCK_SPANS || self.block.values.len() >= BLOCK_BYTES
    }

    /// The block, unless it has no span.
    pub fn finish(self) -> Option<Block> {
        (self.spans > 0).then_some(self.block)
    }

    pub fn push(&mut self, span: Span) {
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
pub(super) struct Block {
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
    pub fn unpack_into(self, spans: &mut Vec<Span>) -> Option<()> {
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
    use crate::packed::tests::span;

    #[test]
    fn the_stored_numbers_of_kinds_and_statuses_never_change() {
        let kinds = SpanKind::VARIANTS.iter().map(|it| it.as_str()).join(" ");
        assert_eq!(kinds, "unspecified internal server client producer consumer");
        assert_eq!(SpanStatus::VARIANTS.iter().map(|it| it.as_str()).join(" "), "unset ok error");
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
