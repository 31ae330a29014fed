//! A parsed gateway log and its records.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::Timestamp;

use crate::Outcome;

/// A text field of a [`Record`]. Read it with [`Log::text`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Text {
    Tool,
    /// The status as the gateway wrote it.
    Status,
    TraceId,
    RequestId,
    SessionId,
    JsonrpcId,
}

pub(crate) const TEXTS: usize = 6;

/// One request in a gateway's log.
#[derive(Clone, Debug)]
pub struct Record {
    /// The line number. For spans and Parquet, this is the record's position instead.
    pub line: u32,
    /// The start by the gateway's clock, unless [`Self::marks_end`].
    pub time: Timestamp,
    /// `time` is the end of the request, because the log has only the time of the response.
    pub marks_end: bool,
    pub duration_ms: Option<f64>,
    pub outcome: Outcome,
    /// Whether this is known to be a tool call. If false, the log does not name the MCP method.
    pub is_call: bool,
    /// The offsets in `Log::texts` at which each text field starts, and at which the last ends.
    pub(crate) bounds: [u32; TEXTS + 1],
}

/// A row of the log that could not be read, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BadRow {
    pub line: u32,
    pub reason: String,
}

/// How a log's columns were interpreted. Both lists are empty for spans.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Columns {
    /// The field that each column was read as.
    pub used: BTreeMap<String, String>,
    /// The first 100 columns that were not used.
    pub ignored: Vec<String>,
}

impl Columns {
    pub(crate) fn new(all: &[String], field_of: impl Fn(&str) -> Option<&'static str>) -> Self {
        let mut columns = Self::default();
        for column in all.iter().filter(|column| !column.is_empty()) {
            let name = column.chars().take(80).collect();
            match field_of(column) {
                Some(field) => drop(columns.used.insert(name, field.into())),
                None if columns.ignored.len() < 100 => columns.ignored.push(name),
                None => {}
            }
        }
        columns
    }
}

/// A gateway's log: its records, and an account of the rows that did not become records.
#[derive(Debug, Default)]
pub struct Log {
    pub records: Vec<Record>,
    /// The text fields of all records, concatenated.
    pub(crate) texts: String,
    pub preset: String,
    pub columns: Columns,
    /// The number of rows skipped because they are not tool calls, by reason.
    pub skipped: BTreeMap<String, u64>,
    pub bad_rows: Vec<BadRow>,
    /// The resolution of the log's times, in nanoseconds.
    pub precision: i64,
    /// The services that sent the spans.
    pub services: Vec<String>,
    pub notes: Vec<String>,
}

impl Log {
    pub fn text(&self, record: &Record, text: Text) -> Option<&str> {
        let [start, end] = [0, 1].map(|next| record.bounds[text as usize + next] as usize);
        (start < end).then(|| &self.texts[start..end])
    }

    /// Stores a record's text fields, given in the order of [`Text`], and returns their offsets.
    pub(crate) fn keep(&mut self, texts: [Option<&str>; TEXTS]) -> [u32; TEXTS + 1] {
        let mut bounds = [self.texts.len() as u32; TEXTS + 1];
        for (text, end) in texts.iter().zip(&mut bounds[1..]) {
            self.texts += text.unwrap_or_default();
            *end = self.texts.len() as u32;
        }
        bounds
    }

    /// Removes the records at these sorted positions, and counts them as skipped.
    pub(crate) fn remove(&mut self, places: &[usize], why: &str) {
        if !places.is_empty() {
            *self.skipped.entry(why.into()).or_default() += places.len() as u64;
        }
        let mut all = 0..;
        self.records
            .retain(|_| all.next().is_none_or(|place| places.binary_search(&place).is_err()));
    }

    /// Counts one row as skipped for this reason.
    pub(crate) fn skip(&mut self, why: &str) {
        *self.skipped.entry(why.into()).or_default() += 1;
    }
}
