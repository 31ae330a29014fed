//! A correlation as a JSON, CSV or HTML file.

use std::io::Write;

use askama::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_correlate::{Correlation, Findings, Listed};
use uptake_query::{QueryError, RowRange};

use super::correlation_grids;
use crate::view::Grid;

const MAX_ROWS_IN_HTML: usize = 10_000;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CorrelationFormat {
    #[default]
    Json,
    Csv,
    /// For the customer, with only what is theirs.
    Html,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Shaping {
    pub format: CorrelationFormat,
    /// [default: all, and in HTML problems]
    pub rows: Option<Listed>,
}

#[derive(Template)]
#[template(path = "correlation.html")]
struct Html<'a> {
    findings: &'a Findings,
    grids: Vec<Grid>,
    is_for_customer: bool,
}

fn failed(error: impl ToString) -> QueryError {
    QueryError::Engine(error.to_string())
}

/// The correlation as one HTML file that loads nothing else.
pub(crate) fn standalone(
    correlation: &Correlation,
    findings: &Findings,
    listed: Listed,
    is_for_customer: bool,
) -> Result<String, QueryError> {
    let rows = correlation.part(listed, RowRange { skip: 0, most: MAX_ROWS_IN_HTML })?;
    Html { findings, grids: correlation_grids(findings, rows), is_for_customer }
        .render()
        .map_err(failed)
}

/// A result that is ready to be written.
pub struct Shaped<'a>(Shaping, Correlation<'a>, Findings);

impl Shaping {
    pub fn listed(self) -> Listed {
        self.rows.unwrap_or(if self.format == CorrelationFormat::Html {
            Listed::Problems
        } else {
            Listed::All
        })
    }

    pub async fn shape(
        self,
        mut correlation: Correlation<'_>,
        mut findings: Findings,
    ) -> Result<Shaped<'_>, QueryError> {
        if self.format == CorrelationFormat::Html {
            correlation = correlation.for_customer()?;
            findings = correlation.findings().await?;
        }
        Ok(Shaped(self, correlation, findings))
    }
}

impl Shaped<'_> {
    /// What whoever sends the customer's file must know of it.
    pub fn withheld(&self) -> Option<String> {
        let note = self.2.notes.iter().find(|note| note.starts_with(uptake_correlate::WITHHELD))?;
        Some(format!(
            "The customer's file says: {note} To include the calls that were matched by time, name the customer with --tenant or --user."
        ))
    }

    pub fn write(&self, out: &mut impl Write) -> Result<(), QueryError> {
        let Self(shaping, correlation, findings) = self;
        match shaping.format {
            CorrelationFormat::Json => correlation.write_json(findings, shaping.listed(), out),
            CorrelationFormat::Csv => correlation.write_csv(shaping.listed(), out),
            CorrelationFormat::Html => out
                .write_all(standalone(correlation, findings, shaping.listed(), true)?.as_bytes())
                .map_err(failed),
        }
    }
}
