//! Counts the items in a request before any is built. An item of two bytes on the wire can take a
//! hundred in memory.

use prost::encoding::{WireType, decode_key, decode_varint};

/// The most spans in one request, counting the resources and scopes that group them.
pub(super) const MAX_ITEMS_IN_A_REQUEST: usize = 1_000_000;
/// The most attributes, events and links in one span, counting the items inside their values.
pub(crate) const MAX_ITEMS_IN_A_SPAN: usize = 200_000;

pub(super) const TOO_MANY_ITEMS: &str =
    "the span has over 200,000 attributes, events, links and items in values";

/// The kinds of protobuf message in an export request.
#[derive(Clone, Copy)]
pub(super) enum Message {
    Request,
    ResourceSpans,
    ScopeSpans,
    Span,
    /// A message that has a list of attributes in the field with this number.
    Holder(u32),
    KeyValue,
    Value,
    Array,
    /// A message whose content is not counted.
    Other,
}

impl Message {
    /// The kind of message that a field of this one holds. A request's count stops at its spans.
    fn inside(self, field: u32) -> Option<Self> {
        Some(match (self, field) {
            (Self::Request, 1) => Self::ResourceSpans,
            (Self::ResourceSpans, 1) | (Self::Value, 6) => Self::Holder(1),
            (Self::ResourceSpans, 2) => Self::ScopeSpans,
            (Self::ScopeSpans, 1) | (Self::Span, 11) => Self::Holder(3),
            (Self::Span, 13) => Self::Holder(4),
            (Self::Span, 9) => Self::KeyValue,
            (Self::Holder(own), _) if own == field => Self::KeyValue,
            (Self::KeyValue, 2) | (Self::Array, 1) => Self::Value,
            (Self::Value, 5) => Self::Array,
            (Self::ScopeSpans | Self::Holder(_), _) => Self::Other,
            _ => return None,
        })
    }
}

/// Whether the bytes hold more than `most` messages. Malformed bytes are left for the decoder to
/// report.
pub(super) fn protobuf_exceeds(bytes: &[u8], message: Message, most: usize) -> bool {
    let mut open = Vec::from_iter((bytes.len() > 2 * most).then_some((bytes, message)));
    let mut count = 0;
    while let Some((mut bytes, message)) = open.pop() {
        while let Ok((field, kind)) = decode_key(&mut bytes) {
            let length = match kind {
                WireType::Varint => decode_varint(&mut bytes).map(|_| 0),
                WireType::LengthDelimited => decode_varint(&mut bytes),
                WireType::SixtyFourBit => Ok(8),
                WireType::ThirtyTwoBit => Ok(4),
                WireType::StartGroup | WireType::EndGroup => Ok(0),
            };
            let Some(content) =
                length.ok().and_then(|it| bytes.split_off(..usize::try_from(it).ok()?))
            else {
                break;
            };
            if let Some(inside) = message.inside(field) {
                count += 1;
                open.extend((!matches!(inside, Message::Other)).then_some((content, inside)));
            }
            if count > most {
                return true;
            }
        }
    }
    false
}

/// Whether the JSON holds more than `most` items, down to the depth `deepest`.
pub(crate) fn json_exceeds(text: &str, deepest: usize, most: usize) -> bool {
    if text.len() <= most {
        return false;
    }
    let mut depth = 0_usize;
    let mut count = 0;
    let mut is_quoted = false;
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => _ = bytes.next(),
            _ if is_quoted => {}
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'{' | b'[' | b',' => {
                depth += usize::from(byte != b',');
                count += usize::from(depth <= deepest);
            }
            _ => {}
        }
    }
    count > most
}
