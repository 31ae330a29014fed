//! JSON lines, a JSON array, or an object that holds one. Nested keys are joined by dots.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;
use serde_json::value::RawValue;

use super::lines::{json_in, lines, sample};
use crate::Unreadable;
use crate::reader::Reader;

type Cells = Vec<(String, String)>;

fn flatten(path: &str, value: &Value, cells: &mut Cells) {
    match value {
        Value::Object(fields) => {
            for (name, value) in fields {
                flatten(
                    &if path.is_empty() { name.clone() } else { format!("{path}.{name}") },
                    value,
                    cells,
                );
            }
        }
        Value::Array(items) => items.iter().take(1).for_each(|first| flatten(path, first, cells)),
        Value::String(text) => cells.push((path.into(), text.clone())),
        other => cells.push((path.into(), other.to_string())),
    }
}

/// Flattens a record into one row, or into one row for each item of the list at `each`.
pub(super) fn rows_of(mut record: Value, each: Option<&str>) -> Vec<Cells> {
    let list = each.and_then(|path| record.pointer_mut(&format!("/{}", path.replace('.', "/"))));
    let items = list.and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
    let mut shared = Cells::new();
    flatten("", &record, &mut shared);
    let with = |item: &Value| {
        let mut cells = shared.clone();
        flatten(each.unwrap_or_default(), item, &mut cells);
        cells
    };
    if items.is_empty() { vec![shared] } else { items.iter().map(with).collect() }
}

/// The text of each record, with the line on which it starts.
fn records(text: &str) -> Result<Vec<(u32, &str)>, Unreadable> {
    let by_line =
        || lines(text).map(|(number, line)| (number, json_in(line).unwrap_or(line))).collect();
    let is_whole = |(_, line): (u32, &str)| line.trim_end().ends_with('}') && line.starts_with('{');
    if !text.trim_start().starts_with(['{', '['])
        || lines(text).take(3).filter(|&line| is_whole(line)).count() > 1
    {
        return Ok(by_line());
    }
    let is_prefixed = || {
        text.trim_start().strip_prefix('[').is_some_and(|it| it.starts_with(char::is_alphanumeric))
    };
    let mut all = Vec::new();
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let document = match document {
            Ok(document) => document,
            // A pod name in brackets looks like the start of a JSON array.
            Err(_) if lines(text).take(3).any(is_whole) || is_prefixed() => return Ok(by_line()),
            Err(error) => return Err(Unreadable(format!("it is not valid JSON: {error}"))),
        };
        let list = |value: &'_ RawValue| {
            value.get().starts_with('[') && value.get()[1..].trim_start().starts_with('{')
        };
        let fields: BTreeMap<String, &RawValue> =
            serde_json::from_str(document.get()).unwrap_or_default();
        // An export wraps its records in an object with little else.
        let wrapped = fields
            .values()
            .copied()
            .find(|it| list(it) && 2 * it.get().len() > document.get().len());
        all.extend(
            serde_json::from_str(wrapped.unwrap_or(document).get()).unwrap_or(vec![document]),
        );
    }
    let (mut line, mut counted) = (1, 0);
    let place = |record: &'_ RawValue| {
        let start = record.get().as_ptr().addr() - text.as_ptr().addr();
        line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count() as u32;
        (line, &text[start..start + record.get().len()])
    };
    Ok(all.into_iter().map(place).collect())
}

pub(super) fn read(text: &str, reader: &mut Reader) -> Result<(), Unreadable> {
    let records = records(text)?;
    let spread = sample(records.iter())
        .into_iter()
        .filter_map(|it| it.1.parse().ok().filter(Value::is_object));
    let columns = spread
        .flat_map(|record| rows_of(record, None))
        .flatten()
        .map(|it| it.0)
        .unique()
        .collect_vec();
    let each = reader.choose(&columns, None)?.preset.each.as_deref();
    for (line, text) in records {
        match text.parse::<Value>() {
            Ok(record) if record.is_object() => {
                for cells in rows_of(record, each) {
                    reader.named_row(line, cells.iter().map(|(name, text)| (&**name, &**text)))?;
                }
            }
            // A fragment of a split record still has quoted keys, which marks it as a bad row.
            _ if text.starts_with('{') || text.contains("\":") => {
                reader.reject(line, "it is not a JSON object")
            }
            _ => reader.skip_chatter(),
        }
    }
    Ok(())
}
