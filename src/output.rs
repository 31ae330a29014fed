//! Results on stdout, and progress on stderr.

use std::io::{self, Write};

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use serde_json::{Map, Value};
pub use uptake_query::text_of;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

/// Standard output, where a reader that stops early, such as `head`, is not an error.
pub struct Stdout;

fn unless_closed<T>(result: io::Result<T>, closed: T) -> io::Result<T> {
    result.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(closed) } else { Err(error) },
    )
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(io::stdout().write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(io::stdout().flush(), ())
    }
}

pub fn print(text: &str) -> Result<()> {
    Ok(Stdout.write_all(text.as_bytes())?)
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

pub fn fields(value: &impl Serialize) -> Result<Map<String, Value>> {
    Ok(serde_json::from_value(serde_json::to_value(value)?)?)
}

pub fn csv(columns: &[String], rows: &[Map<String, Value>]) -> Result<String> {
    Ok(uptake_query::csv(columns, rows)?)
}

/// The items as CSV, with a column for each field.
pub fn csv_of(items: &[impl Serialize]) -> Result<String> {
    let rows = items.iter().map(fields).collect::<Result<Vec<_>>>()?;
    csv(&Vec::from_iter(rows.iter().take(1).flat_map(|row| row.keys().cloned())), &rows)
}

/// Prints the items, with their fields as columns.
pub fn list(columns: &[&str], items: &[impl Serialize], format: Format) -> Result<String> {
    let columns: Vec<_> = columns.iter().map(|&column| column.to_owned()).collect();
    let rows = items.iter().map(fields).collect::<Result<Vec<_>>>()?;
    let cells = |row: &Map<_, _>| {
        columns.iter().map(|it| row.get(it).map(text_of).unwrap_or_default()).collect()
    };
    match format {
        Format::Json => json(&rows),
        Format::Csv => csv(&columns, &rows),
        Format::Table => Ok(table(&columns, rows.iter().map(cells), |_| false)),
    }
}

/// Escapes control characters, so that callers' text cannot send escape codes to a terminal.
pub fn printable(text: &str) -> String {
    let escape = |letter: char| {
        if letter.is_control() { letter.escape_default().to_string() } else { letter.into() }
    };
    text.chars().map(escape).collect()
}

pub fn table(
    headings: &[String],
    rows: impl Iterator<Item = Vec<String>>,
    is_number: impl Fn(usize) -> bool,
) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(headings.iter().map(|text| printable(text)));
    table.add_rows(rows.map(|row| row.into_iter().map(|text| printable(&text))));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if is_number(index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

pub const SPANS: &str = "{human_pos}/{human_len} spans";

/// A progress bar, which shows only on a terminal. `amount` is an indicatif template, such as
/// `{bytes}/{total_bytes}`.
pub fn progress(label: &str, total: u64, amount: &str) -> ProgressBar {
    let template = format!("{label:10} {{wide_bar}} {amount} ({{eta}} left)");
    let style =
        ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
}
