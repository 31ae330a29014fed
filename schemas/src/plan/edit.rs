//! Changes one value in a plan's text.

use crate::place_of;

/// Sets `thresholds.KEY`, and leaves every other byte of the plan, comments included, as it is.
pub fn set_threshold(text: &mut String, key: &str, value: f64) {
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    match place_of(text, &["thresholds", key]) {
        Some((2, bytes)) => text.replace_range(bytes, &value.to_string()),
        Some((_, bytes)) if text[bytes.clone()].starts_with('[') => {
            let line_end =
                text[bytes.end..].find(['\r', '\n']).map_or(text.len(), |it| bytes.end + it);
            text.insert_str(line_end, &format!("{end}{key} = {value}"));
        }
        Some((_, bytes)) if text[bytes.clone()].starts_with('{') => {
            let comma =
                if text[bytes.start + 1..].trim_start().starts_with('}') { "" } else { "," };
            text.insert_str(bytes.start + 1, &format!(" {key} = {value}{comma}"));
        }
        Some((_, bytes)) => {
            text.insert_str(bytes.start, &format!("thresholds.{key} = {value}{end}"))
        }
        None => *text += &format!("{end}[thresholds]{end}{key} = {value}{end}"),
    }
}
