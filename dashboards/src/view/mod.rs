//! What a page says, as data: figures and tables of named values. HTML, CSV and JSON are three
//! layouts of the same [`View`], so they cannot disagree.

mod column;
mod figures;
mod grid;
mod html;
mod json;
mod params;
mod request;
mod table;
mod toolbar;

use uptake_analytics::Record;
use uptake_gates::Gate;
use uptake_schemas::Timestamp;

pub(crate) use column::{Column, Unit, or_unknown, share};
pub(crate) use figures::{attempt_flags, breakdown, calls_over_time, figure, known};
pub use grid::Grid;
pub(crate) use html::as_html;
pub(crate) use json::{Served, as_csv, as_json};
pub(crate) use params::QueryParams;
pub(crate) use request::{Layout, PageRequest};
pub(crate) use table::Table;

#[derive(Default)]
pub(crate) struct View {
    pub title: String,
    /// What to know before reading on.
    pub lead: Option<String>,
    /// What is missing, and how to get it.
    pub notes: Vec<String>,
    /// Or why there can be no verdict.
    pub gate: Option<Result<Gate, String>>,
    /// Why the query in the form has no answer.
    pub mistake: Option<String>,
    /// What was typed in the form for a gateway's log.
    pub typed: std::collections::BTreeMap<String, String>,
    /// The saved run that the form would replace.
    pub name_in_use: Option<String>,
    pub tenant_choice: Option<TenantChoice>,
    /// Text and URL.
    pub links: Vec<(&'static str, String)>,
    pub tiles: Vec<Column>,
    /// The tiles' values.
    pub figures: Record,
    /// Those of the period before, if the data reaches back that far.
    pub previous: Option<Record>,
    /// The start and the end of the period that `previous` is of.
    pub previous_range: Option<[Timestamp; 2]>,
    pub tables: Vec<Table>,
}

impl View {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    fn typed(&self, name: &str) -> &str {
        self.typed.get(name).map_or("", String::as_str)
    }

    /// Says how to supply a field that only `have` of `all` calls carry.
    pub fn note_lack(&mut self, (have, all): (u64, u64), what: &str, attribute: &str) {
        let subject = match have {
            _ if have >= all => return,
            0 => "No call names".into(),
            _ => format!("Only {} of calls name", share(Some(have as f64 / all as f64))),
        };
        self.notes.push(format!(
            "{subject} {what}. Set {attribute}, or put the tap in front of the server."
        ));
    }
}

/// Asks whose log a saved run was, before the customer's file is made.
pub(crate) struct TenantChoice {
    pub url: String,
    /// Those that the run's calls name.
    pub tenants: Vec<String>,
}
