//! One named value of each row: how it reads, and which calls it stands for.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde_json::Value;
use uptake_analytics::{Record, text_of};
use uptake_schemas::{Calendar, count, duration, percent};

use super::params::{QueryParams, encode};
use crate::pages::Page;

const UNKNOWN: &str = "–";
const NAMES_SHOWN: usize = 3;

pub(crate) fn or_unknown(value: Option<String>) -> String {
    value.unwrap_or_else(|| UNKNOWN.into())
}

pub(crate) fn share(fraction: Option<f64>) -> String {
    or_unknown(fraction.map(|fraction| percent(fraction, None)))
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    /// What a row is about. Null reads as `(unknown)`.
    Name,
    Text,
    /// It may take several lines.
    Prose,
    /// Our own prose, with commands between backticks.
    Advice,
    Id,
    /// The first few of a list.
    Names,
    /// A status or a verdict.
    State,
    /// The heading, where the value is true.
    Flag,
    Time,
    /// Folded away.
    Attributes,
    /// A bar from this value, for as long as the row's `duration_ms`.
    Offset,
    /// As it came, from a user's SQL.
    Raw,
    Count,
    Share,
    /// A share that also tints its cell.
    Heat,
    Milliseconds,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Cell,
    /// After the text of the cell before.
    Beside,
    Below,
    /// In CSV and JSON alone.
    Nowhere,
}

#[derive(Clone)]
pub(crate) struct Column {
    pub key: String,
    pub(super) heading: String,
    pub(super) unit: Unit,
    pub(super) place: Place,
    pub(super) page: Option<Page>,
    /// A parameter of its link, and the row's key that fills it. They go after the table's own.
    scope: Vec<(String, String)>,
    fixed: Vec<(String, String)>,
    /// A rate that is never rounded to this.
    pub(super) limit: Option<f64>,
    pub(super) is_better_low: bool,
}

impl Unit {
    pub(super) fn is_number(self) -> bool {
        matches!(self, Self::Count | Self::Share | Self::Heat | Self::Milliseconds)
    }

    /// A number links to its calls.
    pub fn of(self, key: &str, heading: &str) -> Column {
        Column {
            key: key.into(),
            heading: heading.into(),
            unit: self,
            place: if self == Self::Flag { Place::Beside } else { Place::Cell },
            page: self.is_number().then_some(Page::Calls),
            scope: Vec::new(),
            fixed: Vec::new(),
            limit: None,
            is_better_low: false,
        }
    }
}

impl Column {
    pub fn only(mut self, name: &str, value: &str) -> Self {
        self.fixed.push((name.into(), value.into()));
        self
    }

    pub fn by(mut self, name: &str, key: &str) -> Self {
        self.scope.push((name.into(), key.into()));
        self
    }

    pub fn opens(self, page: Page) -> Self {
        Self { page: Some(page), ..self }
    }

    pub fn opens_trace(self) -> Self {
        self.opens(Page::Trace).by("trace", "trace_id")
    }

    /// The page, filtered by this very value.
    pub fn narrows(self, page: Page) -> Self {
        let key = self.key.clone();
        self.opens(page).by(&key, &key)
    }

    /// For a number that is not about calls.
    pub fn unlinked(self) -> Self {
        Self { page: None, ..self }
    }

    pub fn beside(self) -> Self {
        Self { place: Place::Beside, ..self }
    }

    pub fn below(self) -> Self {
        Self { place: Place::Below, ..self }
    }

    pub fn unseen(self) -> Self {
        Self { place: Place::Nowhere, ..self }
    }

    pub fn keyed(self, key: &str) -> Self {
        Self { key: key.into(), ..self }
    }

    pub fn headed(self, heading: &str) -> Self {
        Self { heading: heading.into(), ..self }
    }

    pub fn better_low(self) -> Self {
        Self { is_better_low: true, ..self }
    }

    pub fn against(self, limit: f64) -> Self {
        Self { limit: Some(limit), ..self }
    }

    pub(super) fn value<'r>(&self, row: &'r Record) -> &'r Value {
        row.get(&self.key).unwrap_or(&Value::Null)
    }

    /// `filters` are the page's, and `of_row` those with the row's own added.
    pub(super) fn target(
        &self,
        row: &Record,
        filters: &QueryParams,
        of_row: &QueryParams,
    ) -> Option<(Page, QueryParams)> {
        let page = self.page.filter(|_| !self.value(row).is_null())?;
        let start = if page == Page::Calls { of_row.clone() } else { filters.main() };
        let filled = self.scope.iter().fold(start, |params, (name, key)| {
            params.with(name, &encode(row.get(key).unwrap_or(&Value::Null)))
        });
        Some((
            page,
            self.fixed.iter().fold(filled, |params, (name, value)| params.with(name, value)),
        ))
    }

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
            (unit, Value::Null) if self.place != Place::Cell && unit != Unit::Id => String::new(),
            (_, Value::Null) => UNKNOWN.into(),
            (Unit::Count, _) => count(number.round() as u64),
            (Unit::Share, _) => percent(number, self.limit),
            (Unit::Heat, _) => format!("{:.0}%", 100.0 * number),
            (Unit::Milliseconds, _) => long_duration(number),
            (Unit::Offset, _) => format!("after {}", long_duration(number)),
            (Unit::State, value) if value == "unset" => String::new(),
            (Unit::State, value) => text_of(value).replace('_', " "),
            (Unit::Text, value) if self.key == "tier" => text_of(value).replace('_', "-"),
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
