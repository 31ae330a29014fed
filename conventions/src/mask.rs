//! Masks user data in error messages and payloads. The tap masks before it sends, and the collector
//! before it writes, so masking must be idempotent.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

const LONGEST_MESSAGE: usize = 240;
const SHAPE_DEPTH: usize = 4;
/// The most keys that a shape keeps of one object.
pub const SHAPE_KEYS: usize = 32;
/// Stands in a shape for the keys that may be user data.
pub const MASKED_KEY: &str = "…";
const TYPES: [&str; 5] = ["<boolean>", "<number>", "<string>", "<array>", "<object>"];

static VALUES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?x)
          "(?:[^"\\]|\\.)*(?:"|$) | \B'.*?(?:'\B|$) | `[^`]*(?:`|$) | [“‘«][^”’»]*.? | \{.*
        | (?i:bearer|basic|password|secret|token|key)\s*[:=]\s*\S+ | (?i:bearer)\s+\S+
        | =\s*\S+
        | [^\s(\[]*(?:[0-9@/\\]|::)[^\s,;)\]]*[^\s,;:.)\]] | \S*[0-9]
        | [A-Za-z+-]{25,}
        "#,
    )
    .expect("a valid pattern")
});

/// The first line, with quoted values, numbers, addresses and tokens masked.
pub fn text(message: &str) -> String {
    let mut lines = message.lines().map(str::trim).filter(|line| !line.is_empty());
    let line = lines.next().unwrap_or_default();
    let line = &line[..line.floor_char_boundary(4 * LONGEST_MESSAGE)];
    VALUES.replace_all(line, "…").chars().take(LONGEST_MESSAGE).collect()
}

/// A JSON value's shape: its keys, sorted, with a type name in place of each value.
pub fn shape(value: &Value) -> Value {
    shape_to(value, SHAPE_DEPTH)
}

fn shape_to(value: &Value, depth: usize) -> Value {
    let [boolean, number, string, array, object] = TYPES;
    match value {
        Value::Null => Value::Null,
        Value::Bool(_) => boolean.into(),
        Value::Number(_) => number.into(),
        Value::String(text) if is_type_name(text) => value.clone(),
        Value::String(_) => string.into(),
        Value::Array(_) if depth == 0 => array.into(),
        Value::Object(_) if depth == 0 => object.into(),
        Value::Array(items) => items.iter().take(1).map(|it| shape_to(it, depth - 1)).collect(),
        Value::Object(fields) => (fields.iter().take(SHAPE_KEYS))
            .map(|(key, it)| {
                (if is_field_name(key) { key } else { MASKED_KEY }, shape_to(it, depth - 1))
            })
            .sorted_by_key(|(key, _)| *key)
            .collect(),
    }
}

/// Whether a text is what a shape has in place of a value.
pub(crate) fn is_type_name(text: &str) -> bool {
    TYPES.contains(&text)
}

/// A resource's URI without its query, and with each part masked that looks like an id or an address.
pub fn uri(uri: &str) -> String {
    let address = uri.split(['?', '#']).next().unwrap_or_default();
    let (scheme, rest) = address.split_at(address.find(':').map_or(0, |colon| colon + 1));
    let is_id = |part: &str| part.contains(|it: char| it.is_ascii_digit() || "@%".contains(it));
    let parts = rest.split('/').map(|part| if is_id(part) { "…" } else { part });
    format!("{scheme}{}", parts.format("/")).chars().take(LONGEST_MESSAGE).collect()
}

/// Whether a key looks like a field name. A map may instead be keyed by user data, such as
/// addresses or invoice numbers.
pub fn is_field_name(key: &str) -> bool {
    let word = key.strip_suffix(|last: char| last.is_ascii_digit()).unwrap_or(key);
    (1..=40).contains(&word.len())
        && word.bytes().all(|letter| letter.is_ascii_alphabetic() || letter == b'_')
}

/// The tool's own code in a failed result: from the structured part, or from text that is JSON.
pub fn error_code(result: &Value) -> Option<String> {
    let in_text =
        result["content"][0]["text"].as_str().and_then(|it| serde_json::from_str(it).ok());
    let text =
        |code: &Value| code.as_str().map(str::to_owned).or(code.as_i64().map(|it| it.to_string()));
    let is_word = |letter: u8| letter.is_ascii_alphanumeric() || b"_-.".contains(&letter);
    [&result["structuredContent"], &in_text.unwrap_or_default()].into_iter().find_map(|body| {
        let codes = [&body["error"]["code"], &body["code"], &body["error_code"]].into_iter();
        codes.filter_map(text).find(|code| code.len() <= 48 && code.bytes().all(is_word))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn error_text_keeps_its_words_and_loses_its_values() {
        for (message, masked) in [
            ("No such invoice: INV-0042\n  at handler", "No such invoice: …"),
            ("can't find 'O'Neil Ltd' or \"a \\\" b\", sorry", "can't find … or …, sorry"),
            (
                "mail to a@b.example from 10.0.0.1:80 failed (code 5)",
                "mail to … from … failed (code …)",
            ),
            ("GET https://api.example/x?key=abc failed", "GET … failed"),
            ("rejected Bearer abcdef, password: hunter", "rejected … …"),
            ("bad input_value=secret in {name: Globex}", "bad input_value… in …"),
        ] {
            assert_eq!([text(message), text(masked)], [masked; 2]);
        }
    }

    #[test]
    fn a_uri_loses_its_ids() {
        assert_eq!(uri("s3://invoices/INV-42/lines?key=abc"), "s3://invoices/…/lines");
    }

    #[test]
    fn a_shape_keeps_field_names_alone() {
        let masked = json!({"line1": "<string>", "…": ["<number>"]});
        assert_eq!(shape(&json!({"line1": "High St", "a@b.example": [1, 2]})), masked);
        assert_eq!(shape(&masked), masked);
    }
}
