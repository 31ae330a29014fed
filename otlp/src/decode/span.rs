//! A span as it was sent, before redaction. Most of its bytes are plain-text attributes, which are
//! borrowed and not copied.

use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint};
use prost::{DecodeError, Message};

const ATTRIBUTES: u32 = 9;

#[derive(Debug, PartialEq)]
pub(crate) enum Attribute<'a> {
    Text(&'a str, &'a str),
    Other(String, Option<AnyValue>),
}

impl Attribute<'_> {
    pub fn key(&self) -> &str {
        match self {
            Self::Text(key, _) => key,
            Self::Other(key, _) => key,
        }
    }
}

impl From<KeyValue> for Attribute<'_> {
    fn from(KeyValue { key, value, .. }: KeyValue) -> Self {
        Self::Other(key, value)
    }
}

#[derive(Default)]
pub(crate) struct RawSpan<'a> {
    /// Every field but the attributes.
    pub span: Span,
    pub attributes: Vec<Attribute<'a>>,
}

impl From<Span> for RawSpan<'_> {
    fn from(mut span: Span) -> Self {
        Self {
            attributes: std::mem::take(&mut span.attributes).into_iter().map(Into::into).collect(),
            span,
        }
    }
}

impl<'a> RawSpan<'a> {
    /// Decodes one protobuf span. Plain-text attributes take a shortcut, and `prost` decodes
    /// everything else and reports any error.
    pub fn decode(mut bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let mut raw = Self { span: Span::default(), attributes: Vec::with_capacity(16) };
        while !bytes.is_empty() {
            let mut rest = bytes;
            if let Some(attribute) = field(ATTRIBUTES, &mut rest).and_then(plain_text) {
                raw.attributes.push(attribute);
                bytes = rest;
                continue;
            }
            let (number, kind) = decode_key(&mut bytes)?;
            raw.span.merge_field(number, kind, &mut bytes, DecodeContext::default())?;
            raw.attributes.extend(raw.span.attributes.pop().map(Attribute::from));
        }
        Ok(raw)
    }
}

/// The content of the next field, if it has this number and a length.
fn field<'a>(number: u32, bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let key = u32::from(*bytes.split_off_first()?);
    let is_wanted = key == number << 3 | WireType::LengthDelimited as u32;
    let length = is_wanted.then(|| decode_varint(bytes).ok())??;
    bytes.split_off(..usize::try_from(length).ok()?)
}

/// Reads an attribute that consists of a key and a string value, and nothing else.
fn plain_text(mut bytes: &[u8]) -> Option<Attribute<'_>> {
    let key = field(1, &mut bytes)?;
    let mut value = field(2, &mut bytes)?;
    let text = field(1, &mut value).filter(|_| bytes.is_empty() && value.is_empty())?;
    Some(Attribute::Text(str::from_utf8(key).ok()?, str::from_utf8(text).ok()?))
}

#[cfg(test)]
mod tests {
    use opentelemetry_proto::tonic::common::v1::any_value::Value;

    use super::*;

    fn as_prost_has_it(RawSpan { mut span, attributes }: RawSpan) -> Span {
        span.attributes.extend(attributes.into_iter().map(|attribute| match attribute {
            Attribute::Text(key, text) => pair(key, Value::StringValue(text.into())),
            Attribute::Other(key, value) => KeyValue { key, value, ..KeyValue::default() },
        }));
        span
    }

    fn pair(key: &str, value: Value) -> KeyValue {
        KeyValue {
            key: key.into(),
            value: Some(AnyValue { value: Some(value) }),
            ..KeyValue::default()
        }
    }

    #[test]
    fn it_reads_what_prost_reads_whichever_byte_is_changed() {
        let text = |text: &str| Value::StringValue(text.into());
        let attributes = vec![
            pair("a", text("é")),
            pair("a", Value::IntValue(7)),
            pair("", text("")),
            pair("b", text(&"x".repeat(130))),
        ];
        let sound =
            Span { name: "n".into(), attributes, dropped_attributes_count: 1, ..Span::default() }
                .encode_to_vec();
        assert_eq!(RawSpan::decode(&sound).unwrap().attributes[0], Attribute::Text("a", "é"));
        for (place, byte) in
            (0..sound.len()).flat_map(|place| (0..=255).map(move |byte| (place, byte)))
        {
            let mut bytes = sound.clone();
            bytes[place] = byte;
            // Its bytes, since NaN equals nothing.
            let [ours, theirs] = [
                RawSpan::decode(&bytes).map(as_prost_has_it),
                Span::decode(&*bytes).map(|it| as_prost_has_it(it.into())),
            ]
            .map(|it| it.ok().map(|it| it.encode_to_vec()));
            assert_eq!(ours, theirs, "byte {place} as {byte}");
        }
    }
}
