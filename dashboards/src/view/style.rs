//! How a column looks: its unit, its place in a row, and the text of its values.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde_json::Value;
use uptake_query::text_of;
use uptake_schemas::{Calendar, CheckId, count, duration, percent, signed_percent};

use super::page::Page;

const UNKNOWN: &str = "–";
const NAMES_SHOWN: usize = 3;

pub(crate) fn or_unknown(value: Option<String>) -> String {
    value.unwrap_or_else(|| UNKNOWN.into())
}

pub(crate) fn share(fraction: Option<f64>) -> String {
    or_unknown(fraction.map(|fraction| percent(fraction, None)))
}

/// The name of a built-in check. A team's own check has only its id.
pub(crate) fn check_name(id: &str) -> String {
    id.parse().map_or(id, |id: CheckId| id.title()).into()
}

/// What kind of value a column holds, which decides how it is written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    /// What a row is about. Null reads as `(unknown)`.
    Name,
    Text,
    /// A tool's tier.
    Tier,
    /// Text that may take several lines.
    Prose,
    /// Our own prose, with commands between backticks.
    Advice,
    Id,
    /// The JSON of a call's masked arguments.
    Shape,
    /// The id of a gate's check, or a list of them, shown by name.
    Check,
    /// A list of names, of which the first few are shown.
    Names,
    /// A status or a verdict.
    State,
    /// A boolean. The column's heading is shown where it is true.
    Flag,
    Time,
    /// A span's attributes, folded away until the reader opens them.
    Attributes,
    /// Milliseconds since the start of a timeline, drawn as a bar as long as the row's duration.
    Offset,
    /// A value from a user's SQL, shown as it came.
    Raw,
    Count,
    Share,
    /// A share that also tints its cell.
    Heat,
    /// A relative change, with its sign.
    Change,
    /// A change in a count, with its sign.
    Difference,
    Milliseconds,
}

impl Unit {
    pub(super) fn is_number(self) -> bool {
        matches!(
            self,
            Self::Count
                | Self::Share
                | Self::Heat
                | Self::Change
                | Self::Difference
                | Self::Milliseconds
        )
    }
}

/// Where a column's values go in an HTML row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Cell,
    /// After the text of the cell before.
    Beside,
    /// Under the text of the cell before.
    Below,
    /// Only in CSV and JSON.
    Nowhere,
}

/// Whether a rise in a figure is good news, which colours its change.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Better {
    Higher,
    Lower,
    Neither,
}

/// Everything about a column that does not depend on the type of its rows.
#[derive(Clone)]
pub(crate) struct ColumnStyle {
    /// The column's name in JSON, in CSV and in the `sort` parameter.
    pub(super) key: String,
    pub(super) heading: String,
    pub(super) unit: Unit,
    pub(super) place: Place,
    /// The page that the column's values link to.
    pub(super) page: Option<Page>,
    /// Filters that every link of the column has.
    pub(super) link_filters: Vec<(String, String)>,
    /// In a chart, a filter that the link sets to the start of the row's period.
    pub(super) period_filter: Option<&'static str>,
    /// A limit on a rate. A rate is written with enough digits that it never reads as this.
    pub(super) limit: Option<f64>,
    pub(super) better: Better,
}

impl ColumnStyle {
    /// A value as the reader sees it.
    pub(super) fn text(&self, value: &Value, calendar: Calendar) -> String {
        let number = value.as_f64().unwrap_or_default();
        match (self.unit, value) {
            (Unit::Flag, value) => {
                if *value == true {
                    self.heading.clone()
                } else {
                    String::new()
                }
            }
            (Unit::Name, Value::Null) => "(unknown)".into(),
            (Unit::Heat | Unit::Offset, Value::Null) => String::new(),
            (unit, Value::Null)
                if self.place != Place::Cell && !matches!(unit, Unit::Id | Unit::Shape) =>
            {
                String::new()
            }
            (_, Value::Null) => UNKNOWN.into(),
            (Unit::Count, _) => count(number.round() as u64),
            (Unit::Share, _) => percent(number, self.limit),
            (Unit::Heat, _) => format!("{:.0}%", 100.0 * number),
            (Unit::Difference, _) if number == 0.0 => "0".into(),
            (Unit::Difference, _) => {
                format!("{}{}", if number < 0.0 { "−" } else { "+" }, count(number.abs() as u64))
            }
            (Unit::Check, Value::Array(ids)) => {
                ids.iter().map(|id| check_name(&text_of(id))).join(", ")
            }
            (Unit::Check, id) => check_name(&text_of(id)),
            // Beside the difference itself, so small a share says nothing.
            (Unit::Change, _) if self.place == Place::Beside && number.abs() < 0.01 => {
                String::new()
            }
            (Unit::Change, _) => signed_percent(number),
            (Unit::Milliseconds, _) => long_duration(number),
            (Unit::Offset, _) => format!("after {}", long_duration(number)),
            (Unit::State, value) if value == "unset" => String::new(),
            (Unit::State, value) => text_of(value).replace('_', " "),
            (Unit::Tier, value) => text_of(value).replace('_', "-"),
            (Unit::Time, value) => match text_of(value).parse::<DateTime<Utc>>() {
                Ok(time) => time.with_timezone(&calendar.0).format("%-d %b %Y, %T").to_string(),
                Err(_) => text_of(value),
            },
            (Unit::Names, Value::Array(names)) if names.len() > NAMES_SHOWN => {
                let first = names.iter().take(NAMES_SHOWN).map(text_of).join(", ");
                format!("{first} and {} more", names.len() - NAMES_SHOWN)
            }
            (Unit::Names, Value::Array(names)) => names.iter().map(text_of).join(", "),
            (Unit::Advice, Value::Array(sentences)) => sentences.iter().map(text_of).join(" "),
            (Unit::Attributes, Value::Object(entries)) => {
                entries.iter().map(|(key, value)| format!("{key} = {}", text_of(value))).join("\n")
            }
            (_, value) => text_of(value),
        }
    }
}

fn long_duration(milliseconds: f64) -> String {
    match milliseconds / 60_000.0 {
        0.0 => "0 ms".into(),
        minutes if minutes * 6.0 < 1.0 => duration(milliseconds),
        minutes @ ..2.0 => format!("{:.0} s", minutes * 60.0),
        minutes @ ..120.0 => format!("{minutes:.0} min"),
        minutes @ ..2880.0 => format!("{:.1} h", minutes / 60.0),
        minutes => format!("{:.1} days", minutes / 1440.0),
    }
}
