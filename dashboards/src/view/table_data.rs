//! A finished table, which HTML, CSV and JSON lay out, and the rows of it that a request wants.

use std::cmp::Ordering;

use serde_json::Value;
use uptake_query::{Period, QueryError, text_of};

use super::column::Cell;
use super::params::QueryParams;
use super::request::PageRequest;
use super::style::{ColumnStyle, Place};
use super::timeline::Timing;
use crate::view::chart::Series;

/// The values and the layout of a [`Table`](super::Table), whose methods describe the fields.
#[derive(Default)]
pub(crate) struct TableData {
    pub(super) id: &'static str,
    pub(super) title: String,
    pub(super) about: Option<String>,
    pub(super) if_empty: Option<String>,
    pub(super) columns: Vec<ColumnStyle>,
    pub(super) rows: Vec<Row>,
    /// The number of rows in the whole result, if `rows` are only a part of it.
    pub(super) total: Option<usize>,
    pub(super) is_sortable_whole: bool,
    pub(super) rows_shown: usize,
    pub(super) is_wide: bool,
    /// For a chart, one for each column after the first, as far as they are drawn.
    pub(super) series: &'static [Series],
    /// For a chart, the period of each row.
    pub(super) periods: Vec<Period>,
    pub(super) base_filters: Option<QueryParams>,
    /// The measure whose change the table shows.
    pub(super) compared: Option<&'static str>,
    /// A sentence on the row that changed most.
    pub(super) driver: Option<String>,
}

#[derive(Clone, Default)]
pub(super) struct Row {
    /// One for each column.
    pub cells: Vec<Cell>,
    /// The filters that leave the calls which the row is about.
    pub filters: Vec<(String, String)>,
    pub bar: Option<f64>,
    pub timing: Timing,
    /// In a chart, what is drawn for the matching period of the previous range.
    pub earlier: Option<f64>,
}

/// The order that a request's `sort=TABLE.COLUMN` asks for. A `-` before it reverses the order.
#[derive(Clone, Copy)]
pub(super) struct Sort {
    /// The column's position.
    pub column: usize,
    pub is_descending: bool,
}

/// The rows that one request gets.
pub(super) struct VisibleRows<'t> {
    pub rows: Vec<&'t Row>,
    pub skipped: usize,
    pub total: usize,
}

impl TableData {
    /// The page's filters, narrowed to the calls that a row is about.
    pub(super) fn filters_of(&self, row: &Row, request: &PageRequest) -> QueryParams {
        self.base_filters.clone().unwrap_or_else(|| request.params.filters()).with_all(&row.filters)
    }

    /// The columns in the order of a page, each with its place in a row. A change follows the figure that changed.
    pub(super) fn shown_columns(&self) -> Vec<(usize, &ColumnStyle)> {
        let mut shown = Vec::from_iter(
            self.columns.iter().enumerate().filter(|(_, it)| it.place != Place::Nowhere),
        );
        let place_of = |key: &str| shown.iter().position(|(_, column)| column.key == key);
        if let Some((figure, change)) = self.compared.and_then(place_of).zip(place_of("change")) {
            shown[figure + 1..].rotate_left(change - figure - 1);
        }
        shown
    }

    /// Fails for an unknown column, and for a table that holds only a part of its rows.
    pub(super) fn sort(&self, request: &PageRequest) -> Result<Option<Sort>, QueryError> {
        let sort = request.params.get("sort").unwrap_or_default();
        let named =
            sort.trim_start_matches('-').split_once('.').filter(|(table, _)| *table == self.id);
        let Some((_, key)) = named else { return Ok(None) };
        match self
            .columns
            .iter()
            .position(|column| column.key == key)
            .filter(|_| self.total.is_none())
        {
            Some(column) => Ok(Some(Sort { column, is_descending: sort.starts_with('-') })),
            None => Err(QueryError::InvalidRequest(format!(
                "`{}` cannot be sorted by `{key}`",
                self.id
            ))),
        }
    }

    pub(super) fn visible_rows(
        &self,
        request: &PageRequest,
    ) -> Result<VisibleRows<'_>, QueryError> {
        let range = request.row_range(self.id, self.rows_shown);
        let mut rows: Vec<_> = self.rows.iter().collect();
        if let Some(Sort { column, is_descending }) = self.sort(request)? {
            rows.sort_by(|one, other| {
                compare(&one.cells[column].value, &other.cells[column].value, is_descending)
            });
        }
        let total = self.total.unwrap_or(rows.len());
        if self.total.is_none() {
            rows = rows.into_iter().skip(range.skip).take(range.most).collect();
        }
        Ok(VisibleRows { rows, skipped: range.skip, total })
    }
}

/// Orders numbers by size and all else as text. An unknown value comes last in either direction.
fn compare(one: &Value, other: &Value, is_descending: bool) -> Ordering {
    let order = match (one.as_f64(), other.as_f64()) {
        (Some(one), Some(other)) => one.total_cmp(&other),
        _ => text_of(one).to_lowercase().cmp(&text_of(other).to_lowercase()),
    };
    one.is_null().cmp(&other.is_null()).then(if is_descending { order.reverse() } else { order })
}
