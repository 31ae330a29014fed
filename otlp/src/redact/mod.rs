//! Removes what must never reach disk: payload values, credentials, URL queries and stack traces.

mod kept;
mod keys;
mod payload;
mod pseudonym;
mod settings;
mod stored;
mod text;
mod treatments;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use base64::Engine;
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use serde_json::Value;
use uptake_schemas::{
    Attributes, ExtraNames, Field, KeptArgument, Payload, is_read_by_uptake, mask,
};

use crate::batch::to_json;
use crate::decode::span::Attribute;
use keys::Treatment;
pub use pseudonym::Pseudonyms;
pub use settings::{ErrorText, RedactionSettings};
pub use stored::StoredRedactor;
pub(crate) use text::{span_name, trace_state};
use treatments::Treatments;

/// The version of the redaction rules, which is stored with each span. Raise it with every change
/// to them.
pub(crate) const VERSION: i32 = 2;

const REDACTED: &str = "[redacted]";

/// A longer value of an attribute that no rule names is treated as a payload, since a list of names
/// always lags behind the frameworks.
const MAX_UNLISTED_VALUE_BYTES: usize = 256;

/// One project's redaction rules: the built-in ones, and what its configuration, mapping and plan
/// add.
pub struct Redactor {
    hash_key: [u8; 32],
    error_text: ErrorText,
    configured: HashMap<String, Treatment>,
    /// The attributes that the project's mapping and its plan's segments read.
    read_by_project: HashSet<String>,
    pseudonyms: Option<Pseudonyms>,
    kept_arguments: Vec<KeptArgument>,
}

impl Redactor {
    /// `hash_key` keys the hashes of payloads. `mapped` and `segments` name the attributes that the
    /// project's mapping and its plan's segments read, which must therefore be kept.
    pub fn new(
        hash_key: [u8; 32],
        settings: &RedactionSettings,
        mapped: &ExtraNames,
        segments: &[String],
    ) -> Self {
        let read_by_project = mapped.values().flatten().chain(segments).cloned().collect();
        let mut configured = HashMap::new();
        let mut configure =
            |key: &str, treatment| configured.insert(key.trim().to_lowercase(), treatment);
        for key in &settings.keep_attributes {
            configure(key, Treatment::Verbatim);
        }
        for key in &settings.redact_attributes {
            configure(key, Treatment::Payload);
        }
        if settings.pseudonyms.is_some() {
            let mapped_users = mapped.get(&Field::UserId).into_iter().flatten();
            for key in settings.user_attributes.iter().chain(mapped_users) {
                configure(key, Treatment::User);
            }
            for key in Pseudonyms::attributes() {
                configure(key, Treatment::User);
            }
        }
        Self {
            hash_key,
            pseudonyms: settings.pseudonyms.clone(),
            error_text: settings.error_text,
            kept_arguments: settings.keep_arguments.clone(),
            configured,
            read_by_project,
        }
    }

    fn is_read(&self, key: &str) -> bool {
        self.read_by_project.contains(key) || is_read_by_uptake(key)
    }

    fn treatment(&self, key: &str) -> Treatment {
        let configured = self.configured.get(&key.to_lowercase()).copied();
        match configured.unwrap_or_else(|| keys::treatment(key)) {
            Treatment::Unlisted | Treatment::Content if self.is_read(key) => Treatment::Plain,
            treatment => treatment,
        }
    }
}

/// Applies a [`Redactor`] to one request.
pub(crate) struct RequestRedactor {
    redactor: Arc<Redactor>,
    treatments: Treatments,
}

impl RequestRedactor {
    pub fn new(redactor: Arc<Redactor>) -> Self {
        Self { redactor, treatments: Treatments::default() }
    }

    pub fn attributes<'a>(&mut self, attributes: Vec<impl Into<Attribute<'a>>>) -> Attributes {
        let mut attributes: Vec<Attribute> = attributes.into_iter().map(Into::into).collect();
        let layout = self.treatments.of_list(&attributes, &self.redactor);
        let redact = |&(place, treatment): &(usize, Treatment)| -> Cow<str> {
            match &mut attributes[place] {
                &mut Attribute::Text(_, text)
                    if matches!(treatment, Treatment::Plain | Treatment::Unlisted)
                        && text.len() <= MAX_UNLISTED_VALUE_BYTES
                        && !has_structure(text) =>
                {
                    text::plain(text)
                }
                &mut Attribute::Text(key, text) => self.value(key, treatment, text.into()).into(),
                Attribute::Other(key, value) => {
                    self.value(key, treatment, to_value(value.take())).into()
                }
            }
        };
        let values = Vec::from_iter(layout.values.iter().map(redact));
        Attributes::new(layout.keys.clone(), values.iter().map(AsRef::as_ref))
    }

    /// Like [`Self::attributes`], with an attribute added for each of the span's kept arguments.
    pub fn span_attributes(&mut self, name: &str, mut attributes: Vec<Attribute>) -> Attributes {
        if !self.redactor.kept_arguments.is_empty() {
            attributes.extend(kept::attributes(&self.redactor.kept_arguments, name, &attributes));
        }
        self.attributes(attributes)
    }

    /// The masked first line of an error message, or `None` if messages are not stored.
    pub fn error_text(&self, message: &str) -> Option<String> {
        let keep = self.redactor.error_text == ErrorText::Mask && !message.trim().is_empty();
        keep.then(|| mask::text(message))
    }

    /// Masks an event's name unless it is an identifier. Logging bridges put the whole log message
    /// there.
    pub fn event_name(&self, name: String) -> String {
        let is_identifier = name.chars().all(|it| it.is_ascii_alphabetic() || "._-".contains(it));
        if is_identifier { name } else { self.error_text(&name).unwrap_or_else(|| REDACTED.into()) }
    }

    fn treatment(&mut self, key: &str) -> Treatment {
        self.treatments.of_key(key, &self.redactor)
    }

    fn value(&mut self, key: &str, treatment: Treatment, value: Value) -> String {
        let hash_key = &{ self.redactor.hash_key };
        match treatment {
            _ if value.is_null() => String::new(),
            Treatment::Unlisted | Treatment::Remark if looks_like_payload(&value) => {
                self.suspected_payload(value)
            }
            Treatment::Url
                if value.is_object()
                    || value.as_str().is_some_and(|text| text.starts_with("{\"")) =>
            {
                self.suspected_payload(value)
            }
            Treatment::Secret => REDACTED.into(),
            Treatment::Verbatim => to_text(value),
            Treatment::KeptArgument => self.unless_long_value(text::plain(to_text(value)).into()),
            Treatment::User => {
                let id = to_text(only_item(value));
                self.redactor.pseudonyms.as_ref().map_or(REDACTED.into(), |key| key.of(&id))
            }
            Treatment::Payload | Treatment::Content => {
                to_json(&payload::of_data(&to_text(value), hash_key))
            }
            Treatment::Digest => payload::hash(value, hash_key),
            Treatment::Result => to_json(&payload::of_result(&to_text(value), hash_key)),
            Treatment::Message => to_json(&payload::of_message(&to_text(value), hash_key)),
            Treatment::Prose | Treatment::Remark => {
                self.error_text(&to_text(value)).unwrap_or_else(|| REDACTED.into())
            }
            Treatment::Url => self.unless_long(key, text::url(&to_text(value))),
            Treatment::Header => {
                self.unless_long(key, text::plain(to_text(only_item(value))).into())
            }
            Treatment::Plain | Treatment::Unlisted => match value {
                Value::String(text) if !has_structure(&text) => text::plain(text).into(),
                Value::String(text) if payload::is_huge(&text) => {
                    to_json(&payload::of_data(&text, hash_key))
                }
                // Structure can hide a payload or a credential under a harmless key.
                Value::String(text) => match serde_json::from_str(&text) {
                    Ok(structure) => self.nested(key, structure).to_string(),
                    Err(_) if text.starts_with('{') => to_json(&payload::of_data(&text, hash_key)),
                    Err(_) => text::plain(text).into(),
                },
                other => self.nested(key, other).to_string(),
            },
        }
    }

    fn suspected_payload(&self, value: Value) -> String {
        let payload = payload::of_data(&to_text(value), &self.redactor.hash_key);
        to_json(&Payload { suspected: true, ..payload })
    }

    /// The text itself, or its summary as a payload if it is long. A URL can hold a whole file, as
    /// `data:` URLs do.
    fn unless_long(&self, key: &str, text: String) -> String {
        if self.redactor.is_read(key) { text } else { self.unless_long_value(text) }
    }

    /// Like [`Self::unless_long`], whatever the attribute.
    fn unless_long_value(&self, text: String) -> String {
        if text.len() > MAX_UNLISTED_VALUE_BYTES {
            self.suspected_payload(text.into())
        } else {
            text
        }
    }

    fn nested(&mut self, key: &str, value: Value) -> Value {
        match value {
            Value::String(text) => text::plain(text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.nested(key, item)).collect(),
            Value::Object(fields) => {
                let redact = |(name, value): (String, Value)| {
                    let path = format!("{key}.{name}");
                    match self.treatment(&path) {
                        Treatment::Plain | Treatment::Unlisted => (name, self.nested(&path, value)),
                        other => (name, Value::String(self.value(&path, other, value))),
                    }
                };
                fields.into_iter().map(redact).collect()
            }
            other => other,
        }
    }
}

/// Whether the value is long, or is a JSON object or a list with one. Text that only starts like an
/// object counts too: an SDK may have cut it short, or Python may have printed it.
fn looks_like_payload(value: &Value) -> bool {
    let printed;
    let text = match value {
        Value::String(text) => text,
        other => {
            printed = other.to_string();
            &printed
        }
    };
    let is_before_object = |letter: char| letter == '[' || letter.is_whitespace();
    let is_list_with_object = || {
        text.starts_with('[') && text.contains('{') && serde_json::from_str::<Value>(text).is_ok()
    };
    text.len() > MAX_UNLISTED_VALUE_BYTES
        || text.trim_start_matches(is_before_object).starts_with('{')
        || is_list_with_object()
}

fn has_structure(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}

fn to_value(value: Option<AnyValue>) -> Value {
    match value.and_then(|value| value.value) {
        None | Some(Any::StringValueStrindex(_)) => Value::Null,
        Some(Any::StringValue(text)) => text.into(),
        Some(Any::BoolValue(flag)) => flag.into(),
        Some(Any::IntValue(number)) => number.into(),
        // JSON has no NaN, and JavaScript senders write whole numbers as doubles.
        Some(Any::DoubleValue(number)) if number.fract() == 0.0 || !number.is_finite() => {
            number.to_string().into()
        }
        Some(Any::DoubleValue(number)) => number.into(),
        Some(Any::BytesValue(bytes)) => base64::prelude::BASE64_STANDARD.encode(bytes).into(),
        Some(Any::ArrayValue(list)) => list.values.into_iter().map(Some).map(to_value).collect(),
        Some(Any::KvlistValue(list)) => {
            list.values.into_iter().map(|entry| (entry.key, to_value(entry.value))).collect()
        }
    }
}

/// Unwraps a list of one item. The convention makes each HTTP header such a list.
fn only_item(value: Value) -> Value {
    match value {
        Value::Array(mut items) if items.len() == 1 => items.remove(0),
        other => other,
    }
}

fn to_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}
