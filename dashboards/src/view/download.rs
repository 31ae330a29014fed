//! The names of downloaded files.

use itertools::Itertools;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use uptake_schemas::{Calendar, Timestamp};

const LONGEST_PART: usize = 60;

/// A range's first and last day, as in `2026-03-02-to-2026-03-29`. Its end is not included.
pub(crate) fn range_in_a_name(
    from: Option<Timestamp>,
    to: Timestamp,
    calendar: Calendar,
) -> String {
    let first = from.map(|from| format!("{}-", calendar.day_of(from))).unwrap_or_default();
    format!("{first}to-{}", calendar.day_of(Timestamp(to.0.saturating_sub(1))))
}

/// The `Content-Disposition` of a file whose name is made of these parts, which callers may have chosen.
pub(crate) fn attachment(parts: &[&str], ending: &str) -> String {
    let name = |is_kept: fn(&char) -> bool| {
        let safe = move |letter: char| {
            if is_kept(&letter) || "-_".contains(letter) { letter } else { '_' }
        };
        let parts =
            parts.iter().map(|part| part.chars().take(LONGEST_PART).map(safe).collect::<String>());
        format!("{}.{ending}", parts.format("-"))
    };
    let (plain, whole) =
        (name(char::is_ascii_alphanumeric), name(|letter| letter.is_alphanumeric()));
    match plain == whole {
        true => format!("attachment; filename=\"{plain}\""),
        false => format!(
            "attachment; filename=\"{plain}\"; filename*=UTF-8''{}",
            utf8_percent_encode(&whole, NON_ALPHANUMERIC)
        ),
    }
}
