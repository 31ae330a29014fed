//! JSON-RPC, read as leniently as the SDKs read it.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::Frame;

const LONGEST_TEXT: usize = 256;

/// A JSON-RPC request, notification or response. An absent member is null.
#[derive(Debug)]
pub(crate) struct Message {
    pub id: Value,
    pub method: Option<String>,
    pub params: Value,
    pub result: Value,
    pub error: Value,
    pub result_bytes: usize,
}

type Members<'a> = BTreeMap<String, &'a RawValue>;

impl Message {
    /// One message, a batch of them, or none if the frame is something else.
    pub fn all_in(frame: &Frame) -> Vec<Self> {
        let text = String::from_utf8_lossy(&frame.json);
        let text = text.trim_start_matches('\u{feff}');
        if let Ok(members) = serde_json::from_str(text) {
            return vec![Self::new(&members, frame.elided)];
        }
        let batch: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
        let members = batch.iter().filter_map(|item| serde_json::from_str(item.get()).ok());
        members.map(|members| Self::new(&members, 0)).collect()
    }

    fn new(members: &Members, elided: usize) -> Self {
        let member = |name| members.get(name).map_or(Value::Null, |raw| lenient(raw, 2));
        Self {
            id: member("id"),
            method: short(&member("method")),
            params: member("params"),
            result: member("result"),
            error: member("error"),
            result_bytes: members.get("result").map_or(0, |raw| raw.get().len() + elided),
        }
    }
}

/// Parses a value, replacing any part that cannot be parsed with its hash. A lone surrogate or very
/// deep nesting must not hide a call.
fn lenient(raw: &RawValue, depth: usize) -> Value {
    let by_member = || {
        let members: Members = serde_json::from_str(raw.get()).ok().filter(|_| depth > 0)?;
        Some(members.into_iter().map(|(name, raw)| (name, lenient(raw, depth - 1))).collect())
    };
    let whole = serde_json::from_str(raw.get()).ok();
    whole.or_else(by_member).unwrap_or_else(|| hex::encode(Sha256::digest(raw.get())).into())
}

/// A string or a number as text, cut to a length that a span can hold.
pub(crate) fn short(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text[..text.floor_char_boundary(LONGEST_TEXT)].to_owned()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
