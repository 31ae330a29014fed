//! A view as JSON.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;
use uptake_gates::Gate;
use uptake_query::{QueryError, Record};
use uptake_schemas::Timestamp;

use super::column::Cell;
use super::{MAX_ON_OVERVIEW, Page, PageRequest, ReleaseCard, TableData, Tile, View};

/// All that a page shows. An unknown value is null.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Page")]
pub(crate) struct Served {
    title: String,
    from: Option<DateTime<Utc>>,
    to: Option<DateTime<Utc>>,
    timezone: String,
    notes: Vec<String>,
    figures: Record,
    /// The figures of the period before, where the page compares them.
    previous: Option<Record>,
    gate: Option<Gate>,
    /// On the page of releases, the verdict on the chosen one.
    #[serde(skip_serializing_if = "Option::is_none")]
    release: Option<ReleaseCard>,
    /// On the page of findings all of them, and on the overview the first five.
    #[serde(skip_serializing_if = "Option::is_none")]
    findings: Option<Vec<uptake_findings::Finding>>,
    tables: BTreeMap<&'static str, Rows>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Table")]
struct Rows {
    /// `table=NAME&offset=N` gives those that `rows` lacks.
    total_rows: usize,
    rows: Vec<Record>,
}

fn rows_of(table: &TableData, request: &PageRequest) -> Result<Rows, QueryError> {
    let visible = table.visible_rows(request)?;
    let keys = || table.columns.iter().map(|column| column.key.clone());
    let rows = visible
        .rows
        .iter()
        .map(|row| keys().zip(row.cells.iter().map(|cell| cell.value.clone())).collect());
    Ok(Rows { total_rows: visible.total, rows: rows.collect() })
}

/// One value of each tile, by the tile's name.
fn figures_of(tiles: &[Tile], cell: fn(&Tile) -> &Cell) -> Record {
    tiles.iter().map(|tile| (tile.style.key.clone(), cell(tile).value.clone())).collect()
}

impl View {
    /// Drops all tables but the one that `table` names, if it names one.
    pub(crate) fn choose_table(&mut self, request: &PageRequest) -> Result<(), QueryError> {
        let Some(id) = request.params.get("table").filter(|_| self.mistake.is_none()) else {
            return Ok(());
        };
        let all = self.tables.iter().map(|table| table.id).join(", ");
        self.tables.retain(|table| table.id == id);
        if self.tables.is_empty() {
            return Err(QueryError::InvalidRequest(format!(
                "`{id}` is none of this page's tables: {all}"
            )));
        }
        Ok(())
    }
}

pub(crate) fn as_json(view: View, request: &PageRequest) -> Result<Served, QueryError> {
    let tables = view.tables.iter().map(|table| Ok((table.id, rows_of(table, request)?)));
    let no_verdict = view.gate.as_ref().and_then(|gate| gate.as_ref().err().cloned());
    let most_findings = if request.page == Page::Findings { usize::MAX } else { MAX_ON_OVERVIEW };
    Ok(Served {
        tables: tables.collect::<Result<_, QueryError>>()?,
        title: view.title,
        from: request.filter.from.map(Timestamp::to_utc),
        to: request.filter.to.map(Timestamp::to_utc),
        timezone: request.snapshot.calendar.0.to_string(),
        notes: view.notes.into_iter().chain(no_verdict).collect(),
        figures: figures_of(&view.tiles, |tile| &tile.current),
        previous: view.is_compared.then(|| figures_of(&view.tiles, |tile| &tile.previous)),
        release: view.release,
        findings: view.findings.map(|it| it.findings.into_iter().take(most_findings).collect()),
        gate: view.gate.and_then(Result::ok),
    })
}
