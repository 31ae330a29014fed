//! What a page says, as data: figures and tables of named values. HTML, CSV and JSON are three
//! layouts of the same [`View`], so they cannot disagree.

mod changes;
pub(crate) mod chart;
mod column;
mod csv;
mod download;
mod field;
mod filter_form;
pub(crate) mod frame;
mod grid;
mod html;
mod html_card;
mod html_cell;
mod html_chart;
mod html_findings;
mod html_tile;
mod json;
mod measures;
mod mix;
mod navigation;
mod page;
mod params;
mod previous;
mod range;
mod request;
mod style;
mod table;
mod table_data;
mod timeline;
mod toolbar;

use uptake_gates::{Gate, Verdict};

pub(crate) use changes::Changes;
use column::Cell;
pub(crate) use column::Column;
pub(crate) use csv::as_csv;
pub(crate) use download::{attachment, range_in_a_name};
pub(crate) use field::{Field, field};
pub(crate) use filter_form::Refusal;
pub use grid::Grid;
pub(crate) use html::as_html;
pub(crate) use html_findings::MAX_ON_OVERVIEW;
pub(crate) use json::{Served, as_json};
pub(crate) use measures::{
    Breakdown, attempt_flags, calls_chart, dimension_field, figures_by_period, measure_column,
    measure_field, styled_as, weigh_figures,
};
pub(crate) use mix::mix_chart;
pub(crate) use page::{Filtering, Page};
pub(crate) use params::{QueryParams, encode};
pub(crate) use request::{Layout, MAX_CSV_ROWS, PageRequest};
use style::ColumnStyle;
pub(crate) use style::{Better, Unit, check_name, or_unknown, share};
pub(crate) use table::Table;
pub(crate) use table_data::TableData;
pub(crate) use timeline::Timing;

/// Everything that one page says.
#[derive(Default)]
pub(crate) struct View {
    pub title: String,
    /// The page's answer to its question, in a sentence or two.
    pub answer: Option<String>,
    /// What to know before reading on.
    pub lead: Option<String>,
    /// What is missing, and how to get it.
    pub notes: Vec<String>,
    /// The gate, or the reason why there can be no verdict.
    pub gate: Option<Result<Gate, String>>,
    pub release: Option<ReleaseCard>,
    pub findings: Option<uptake_analytics::Findings>,
    /// In place of the findings, the URL of the page that has them.
    pub deferred_findings: Option<String>,
    /// Why the query in the form has no answer.
    pub mistake: Option<String>,
    /// What was typed in the form for a gateway's log.
    pub typed: std::collections::BTreeMap<String, String>,
    /// The saved run that the form would replace.
    pub name_in_use: Option<String>,
    pub tenant_choice: Option<TenantChoice>,
    /// Text and URL.
    pub links: Vec<(&'static str, String)>,
    /// The saved run that an admin may delete here.
    pub run: Option<String>,
    /// The filters leave no call, so no table has advice on missing attributes.
    pub has_no_calls: bool,
    pub corrections: Vec<crate::pages::Correction>,
    /// The marks on the charts.
    pub releases: Vec<uptake_analytics::explore::values::Release>,
    pub tiles: Vec<Tile>,
    /// Whether the tiles have the figures of the previous period.
    pub is_compared: bool,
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

    /// Adds a sentence to the answer.
    pub fn say(&mut self, sentence: impl Into<Option<String>>) {
        let sentences = self.answer.take().into_iter().chain(sentence.into());
        self.answer = sentences.reduce(|all, next| format!("{all} {next}"));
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
