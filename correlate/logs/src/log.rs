use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::Timestamp;

use crate::Outcome;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Text {
    Tool,
    /// As the gateway wrote it.
    Status,
    TraceId,
    RequestId,
    SessionId,
    JsonrpcId,
}

pub(crate) const TEXTS: usize = 6;

#[derive(Clone, Debug)]
pub struct Record {
    /// For spans and Parquet, its place in order.
    pub line: u32,
    /// The start by the gateway's clock, unless [`Self::marks_end`].
    pub time: Timestamp,
    /// The log has only the time of the answer.
    pub marks_end: bool,
    pub duration_ms: Option<f64>,
    pub outcome: Outcome,
    /// Otherwise the log does not say which MCP method it was.
    pub is_call: bool,
    /// Where each of its texts starts in the log's, and where the last ends.
    pub(crate) bounds: [u32; TEXTS + 1],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BadRow {
    pub line: u32,
    pub reason: String,
}

/// What was made of a log's columns. Both are empty for spans.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Columns {
    /// The field that each was read as.
    pub used: BTreeMap<String, String>,
    /// The first 100 of the others.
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

#[derive(Debug, Default)]
pub struct Log {
    pub records: Vec<Record>,
    /// Those of all records, end to end.
    pub(crate) texts: String,
    pub preset: String,
    pub columns: Columns,
    /// How many rows are no tool calls, by why.
    pub skipped: BTreeMap<String, u64>,
    pub bad_rows: Vec<BadRow>,
    /// The step of its times, in nanoseconds.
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

    /// `texts` are in the order of [`Text`].
    pub(crate) fn keep(&mut self, texts: [Option<&str>; TEXTS]) -> [u32; TEXTS + 1] {
        let mut bounds = [self.texts.len() as u32; TEXTS + 1];
        for (text, end) in texts.iter().zip(&mut bounds[1..]) {
            self.texts += text.unwrap_or_default();
            *end = self.texts.len() as u32;
        }
        bounds
    }

    /// Sets aside the records at these places, which are in order.
    pub(crate) fn remove(&mut self, places: &[usize], why: &str) {
        if !places.is_empty() {
            *self.skipped.entry(why.into()).or_default() += places.len() as u64;
        }
        let mut all = 0..;
        self.records
            .retain(|_| all.next().is_none_or(|place| places.binary_search(&place).is_err()));
    }

    pub(crate) fn put_aside(&mut self, why: &str) {
        *self.skipped.entry(why.into()).or_default() += 1;
    }
}
