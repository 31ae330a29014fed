//! What a page says, as data: figures and tables of named values. HTML, CSV and JSON are three
//! layouts of the same [`View`], so they cannot disagree.

pub(crate) mod chart;
mod column;
mod download;
mod field;
pub(crate) mod frame;
mod grid;
mod html;
mod html_card;
mod html_cell;
mod html_findings;
mod json;
mod measures;
mod page;
mod params;
mod range;
mod request;
mod style;
mod table;
mod table_data;
mod toolbar;

use uptake_gates::{Gate, Verdict};
use uptake_schemas::Timestamp;

use column::Cell;
pub(crate) use column::Column;
pub(crate) use download::{attachment, range_in_a_name};
pub(crate) use field::{Field, field};
pub use grid::Grid;
pub(crate) use html::as_html;
pub(crate) use html_findings::MAX_ON_OVERVIEW;
pub(crate) use json::{Served, as_csv, as_json};
pub(crate) use measures::{
    Breakdown, attempt_flags, calls_chart, dimension_field, figures_by_period, measure_column,
    measure_field, styled_as,
};
pub(crate) use page::Page;
pub(crate) use params::QueryParams;
pub(crate) use request::{Layout, PageRequest};
use style::ColumnStyle;
pub(crate) use style::{Better, Unit, or_unknown, share};
pub(crate) use table::Table;
pub(crate) use table_data::{TableData, Timing};
pub(crate) use toolbar::Toolbar;

/// Everything that one page says.
#[derive(Default)]
pub(crate) struct View {
    pub title: String,
    /// What to know before reading on.
    pub lead: Option<String>,
    /// What is missing, and how to get it.
    pub notes: Vec<String>,
    /// The gate, or the reason why there can be no verdict.
    pub gate: Option<Result<Gate, String>>,
    pub release: Option<ReleaseCard>,
    pub findings: Option<uptake_analytics::Findings>,
    /// Why the query in the form has no answer.
    pub mistake: Option<String>,
    /// What was typed in the form for a gateway's log.
    pub typed: std::collections::BTreeMap<String, String>,
    /// The saved run that the form would replace.
    pub name_in_use: Option<String>,
    pub tenant_choice: Option<TenantChoice>,
    /// Text and URL.
    pub links: Vec<(&'static str, String)>,
    pub tiles: Vec<Tile>,
    /// The start and the end of the period that the tiles are compared with, if they are.
    pub previous_range: Option<[Timestamp; 2]>,
    pub tables: Vec<TableData>,
}

/// One headline figure at the top of a page.
pub(crate) struct Tile {
    style: ColumnStyle,
    current: Cell,
    previous: Cell,
}

/// A tile for each column. A figure is unknown where its row is `None`.
pub(crate) fn tiles<T>(
    columns: impl IntoIterator<Item = Column<T>>,
    current: Option<&T>,
    previous: Option<&T>,
) -> Vec<Tile> {
    let tile = |column: Column<T>| Tile {
        current: current.map(|row| column.cell(row)).unwrap_or_default(),
        previous: previous.map(|row| column.cell(row)).unwrap_or_default(),
        style: column.style,
    };
    columns.into_iter().map(tile).collect()
}

impl View {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    fn typed(&self, name: &str) -> &str {
        self.typed.get(name).map_or("", String::as_str)
    }

    /// Adds a table or a chart at the end of the page.
    pub fn add(&mut self, table: impl Into<TableData>) {
        self.tables.push(table.into());
    }

    /// Links to a table that [`PageRequest::defers`], unless the page shows another table alone.
    pub fn link_to_deferred(&mut self, request: &PageRequest, table: &str, text: &'static str) {
        if request.params.get("table").is_none() {
            self.links.push((text, request.link_to_table(table)));
        }
    }

    /// If only `have` of `all` calls carry a field, says so, and how to supply it.
    pub fn note_missing(&mut self, have: u64, all: u64, what: &str, attribute: &str) {
        let subject = match have {
            _ if have >= all => return,
            0 => "No call names".into(),
            _ => format!("Only {} of calls name", share(Some(have as f64 / all as f64))),
        };
        self.notes.push(format!("{subject} {what}. To fix that, set `{attribute}` on your spans, or run the server behind `uptake wrap` or `uptake proxy`."));
    }
}

/// Asks whose log a saved run was, before the customer's file is made.
pub(crate) struct TenantChoice {
    pub url: String,
    /// Those that the run's calls name.
    pub tenants: Vec<String>,
}

/// The verdict on one release, and the versions that could be compared in its place.
#[derive(serde::Serialize, schemars::JsonSchema)]
pub(crate) struct ReleaseCard {
    pub verdict: Verdict,
    pub candidate: Option<String>,
    pub baseline: Option<String>,
    pub summary: String,
    pub next: Option<String>,
    #[serde(skip)]
    pub versions: Vec<String>,
}

impl ReleaseCard {
    /// The name, the label and the value of each choice in the form.
    fn choices(&self) -> [(&'static str, &'static str, Option<&str>); 2] {
        [
            ("candidate", "Candidate", self.candidate.as_deref()),
            ("baseline", "Baseline", self.baseline.as_deref()),
        ]
    }
}
