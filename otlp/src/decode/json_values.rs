//! The fields of one OTLP/JSON object. Errors name the field and never repeat its value, which
//! is not redacted yet.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue, KeyValueList};
use serde_json::{Map, Value};

pub(super) struct Object(Map<String, Value>);

impl Object {
    pub fn new(value: Value, what: &str) -> Result<Self, String> {
        match value {
            Value::Object(fields) => Ok(Self(fields)),
            Value::Null => Ok(Self(Map::new())),
            _ => Err(format!("{what} is not an object")),
        }
    }

    /// Finds a camelCase name in that spelling or in snake_case. `null` counts as absent.
    fn take(&mut self, name: &str) -> Option<Value> {
        let is_name = |key: &str| {
            let letters = key.bytes().filter(|&letter| letter != b'_');
            letters.map(|letter| letter | 0x20).eq(name.bytes().map(|letter| letter | 0x20))
        };
        let (_, value) = self.0.iter_mut().find(|(key, value)| is_name(key) && !value.is_null())?;
        Some(value.take())
    }

    pub fn object(&mut self, name: &str) -> Result<Self, String> {
        Self::new(self.take(name).unwrap_or_default(), &format!("`{name}`"))
    }

    pub fn list<T>(
        &mut self,
        name: &str,
        read: impl Fn(Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        match self.take(name) {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) => {
                items.into_iter().map(|item| read(Self::new(item, "an item of a list")?)).collect()
            }
            Some(_) => Err(format!("`{name}` is not a list")),
        }
    }

    pub fn text(&mut self, name: &str) -> Result<String, String> {
        self.take(name).map_or(Ok(String::new()), |value| scalar(value, name))
    }

    pub fn integer(&mut self, name: &str) -> Result<u64, String> {
        let Some(value) = self.take(name) else { return Ok(0) };
        // A float here was rounded by its sender; nothing more is lost by reading it as one.
        let float = value.as_f64().filter(|float| value.is_f64() && *float >= 0.0);
        let exact = scalar(value, name)?.parse().ok();
        exact.or(float.map(|float| float as u64)).ok_or(format!("`{name}` is not a whole number"))
    }

    pub fn enumeration(
        &mut self,
        name: &str,
        prefix: &str,
        by_name: impl Fn(&str) -> Option<i32>,
    ) -> Result<i32, String> {
        let text = self.text(name)?.to_ascii_uppercase();
        if text.is_empty() {
            return Ok(0);
        }
        let known = text.parse().ok().or_else(|| by_name(&text));
        known.or_else(|| by_name(&format!("{prefix}{text}"))).ok_or(format!("`{name}` is unknown"))
    }

    /// Reads a trace or span id in hex or base64. The length tells which: 32 or 16 hex digits,
    /// against 22 or 11 characters and their padding.
    pub fn id(&mut self, name: &str, bytes: usize) -> Result<Vec<u8>, String> {
        let text = self.text(name)?;
        let id = if text.len() == 2 * bytes { hex::decode(&text).ok() } else { base64(&text) };
        id.filter(|id| id.len() == bytes || text.is_empty())
            .ok_or_else(|| format!("`{name}` is not {} hex digits", 2 * bytes))
    }

    pub fn attributes(&mut self, name: &str) -> Result<Vec<KeyValue>, String> {
        self.list(name, |mut entry| {
            let key = entry.text("key")?;
            let value = Some(entry.object("value")?.any_value()?);
            Ok(KeyValue { key, value, ..KeyValue::default() })
        })
    }

    /// Attributes are stored as text, so a scalar that does not parse as its type loses nothing
    /// by staying text.
    fn any_value(mut self) -> Result<AnyValue, String> {
        let value = if let Some(value) = self.take("stringValue") {
            Some(Any::StringValue(scalar(value, "stringValue")?))
        } else if let Some(value) = self.take("intValue") {
            let text = scalar(value, "intValue")?;
            Some(text.parse().map_or(Any::StringValue(text), Any::IntValue))
        } else if let Some(value) = self.take("boolValue") {
            let text = scalar(value, "boolValue")?;
            Some(text.parse().map_or(Any::StringValue(text), Any::BoolValue))
        } else if let Some(value) = self.take("doubleValue") {
            let text = scalar(value, "doubleValue")?;
            Some(text.parse().map_or(Any::StringValue(text), Any::DoubleValue))
        } else if let Some(value) = self.take("arrayValue") {
            let values = Self::new(value, "`arrayValue`")?.list("values", Self::any_value)?;
            Some(Any::ArrayValue(ArrayValue { values }))
        } else if let Some(value) = self.take("kvlistValue") {
            let values = Self::new(value, "`kvlistValue`")?.attributes("values")?;
            Some(Any::KvlistValue(KeyValueList { values }))
        } else if let Some(value) = self.take("bytesValue") {
            let text = scalar(value, "bytesValue")?;
            Some(base64(&text).map_or(Any::StringValue(text), Any::BytesValue))
        } else {
            None
        };
        Ok(AnyValue { value })
    }
}

fn scalar(value: Value, name: &str) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        // Tools that read JSON through floats write 2 back as 2.0.
        Value::Number(number) => Ok(number.to_string().trim_end_matches(".0").to_owned()),
        Value::Bool(flag) => Ok(flag.to_string()),
        _ => Err(format!("`{name}` is a list or an object")),
    }
}

/// Decodes base64 in either alphabet, with or without padding.
fn base64(text: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(text.trim_end_matches('=').replace('-', "+").replace('_', "/")).ok()
}
