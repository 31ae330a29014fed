//! The readiness report as one file. HTML and Markdown lay out the same blocks.

mod adoption;
mod decision;
mod record;
mod release;

use askama::Template;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use uptake_analytics::{Report, Stamp};
use uptake_gates::{Gate, Verdict};

use crate::view::chart::Chart;
pub(crate) use decision::{headline, summary_by_name};
pub use release::{SIDE_HEADINGS, release_as_markdown, release_details, side_cells};

const STAMP: &str = "<!-- uptake-report ";

enum Block {
    /// Starts a section.
    Heading(String),
    Text(String),
    List(Vec<String>),
    /// Label and value.
    Tiles(Vec<(&'static str, String)>),
    Table(Grid),
    Charts(Vec<Chart>),
    Check(Box<decision::Card>),
}

struct Grid {
    headings: Vec<String>,
    /// The columns from this one on hold numbers.
    numbers_from: usize,
    rows: Vec<Vec<String>>,
}

impl Grid {
    /// A date or a short name is not broken across lines.
    fn class(&self, column: usize, text: &str) -> &'static str {
        match column >= self.numbers_from {
            true => "number",
            false if text.len() <= 24 && !text.contains(' ') => "word",
            false => "text",
        }
    }
}

/// `None` if there are no rows.
fn table(
    headings: &[&str],
    numbers_from: usize,
    rows: impl Iterator<Item = Vec<String>>,
) -> Option<Block> {
    let headings = headings.iter().map(|&it| it.into()).collect();
    let rows = rows.collect::<Vec<_>>();
    (!rows.is_empty()).then_some(Block::Table(Grid { headings, numbers_from, rows }))
}

/// A heading and its blocks, or nothing if there are none.
fn section<const N: usize>(heading: &str, blocks: [Option<Block>; N]) -> Vec<Block> {
    let heading = blocks.iter().any(Option::is_some).then(|| Block::Heading(heading.into()));
    heading.into_iter().chain(blocks.into_iter().flatten()).collect()
}

struct Document<'a> {
    report: &'a Report,
    decision: decision::Decision,
    blocks: Vec<Block>,
    /// A whole comment, with only base64 in it.
    stamp: String,
}

impl<'a> Document<'a> {
    fn new(report: &'a Report) -> Self {
        let parts = [decision::checks(report), adoption::blocks(report), record::blocks(report)];
        let stamp = BASE64_STANDARD.encode(serde_json::to_vec(&report.stamp).expect("plain data"));
        let blocks = parts.into_iter().flatten().collect();
        let stamp = format!("{STAMP}{stamp} -->");
        Self { report, decision: decision::of(report), blocks, stamp }
    }
}

#[derive(Template)]
#[template(path = "report.html")]
struct Html<'a> {
    document: Document<'a>,
}

#[derive(Template)]
#[template(path = "report.md", escape = "none")]
struct Markdown<'a> {
    document: Document<'a>,
}

#[derive(Template)]
#[template(path = "junit.xml")]
struct Junit<'a> {
    gate: &'a Gate,
    fails_from: Verdict,
    failures: usize,
}

/// Escapes text for Markdown. Callers choose tool and client names, which must not become markup, a
/// link or a mention.
pub(crate) fn md(text: impl ToString) -> String {
    let escape = |letter: char| match letter {
        '\\' | '`' | '*' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' => format!("\\{letter}"),
        '@' | '#' => format!("{letter}\u{200b}"),
        _ if letter.is_control() => " ".into(),
        _ => letter.into(),
    };
    text.to_string()
        .chars()
        .map(escape)
        .collect::<String>()
        .replace("://", ":\u{200b}//")
        .replace("www.", "www\u{200b}.")
}

pub fn report_as_html(report: &Report) -> askama::Result<String> {
    Html { document: Document::new(report) }.render()
}

pub fn report_as_markdown(report: &Report) -> askama::Result<String> {
    Markdown { document: Document::new(report) }.render()
}

/// The gate as JUnit XML. A check with the verdict `fails_from`, or a worse one, is a failure. Any
/// other that did not pass is skipped.
pub fn gate_as_junit(gate: &Gate, fails_from: Verdict) -> askama::Result<String> {
    let failures = gate.checks.iter().filter(|check| check.verdict >= fails_from).count();
    let xml = Junit { gate, fails_from, failures }.render()?;
    Ok(xml.replace(
        |letter: char| {
            (letter.is_control() && letter != '\n') || matches!(letter, '\u{fffe}' | '\u{ffff}')
        },
        " ",
    ) + "\n")
}

/// Finds the stamp in a report of any format.
pub fn stamp_in(report: &str) -> Option<Stamp> {
    if let Ok(mut json) = serde_json::from_str::<serde_json::Value>(report) {
        return serde_json::from_value(json.get_mut("stamp")?.take()).ok();
    }
    let encoded = report.rsplit_once(STAMP)?.1.split(' ').next()?;
    serde_json::from_slice(&BASE64_STANDARD.decode(encoded).ok()?).ok()
}
