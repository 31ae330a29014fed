//! Rows as CSV that is safe to open.

use serde_json::{Map, Value};

pub fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub fn csv(columns: &[String], rows: &[Map<String, Value>]) -> std::io::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.iter().cloned().map(defuse))?;
    for row in rows {
        writer.write_record(
            columns.iter().map(|column| defuse(row.get(column).map(text_of).unwrap_or_default())),
        )?;
    }
    let bytes = writer.into_inner().map_err(csv::IntoInnerError::into_error)?;
    String::from_utf8(bytes).map_err(std::io::Error::other)
}

/// Callers choose tool and client names, and a spreadsheet would run one that reads as a formula.
fn defuse(text: String) -> String {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    if is_formula && !is_number { format!("'{text}") } else { text }
}
