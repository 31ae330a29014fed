//! Builds a table from typed rows. A chart is a table too, with a row for each period.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use uptake_analytics::explore::ByPeriod;
use uptake_query::{Dimension, PagedRows, Period};
use uptake_schemas::Timestamp;

use super::column::{Cell, Column};
use super::field::Field;
use super::params::{QueryParams, encode};
use super::request::PageRequest;
use super::style::Unit;
use super::table_data::{Row, TableData};
use super::timeline::Timing;
use crate::view::chart::Series;

pub(super) const DEFAULT_ROWS_SHOWN: usize = 10;

/// A table of rows of type `T`, while a page builds it. Each column is read as it is added.
pub(crate) struct Table<T> {
    items: Vec<T>,
    data: TableData,
}

impl<T> From<Table<T>> for TableData {
    fn from(table: Table<T>) -> Self {
        table.data
    }
}

impl<T> Table<T> {
    /// `id` names the table in URLs and in the API, so it never changes.
    pub fn new(id: &'static str, title: &str, items: impl IntoIterator<Item = T>) -> Self {
        let items = Vec::from_iter(items);
        let rows = vec![Row::default(); items.len()];
        let data = TableData {
            id,
            title: title.into(),
            rows,
            rows_shown: DEFAULT_ROWS_SHOWN,
            ..TableData::default()
        };
        Self { items, data }
    }

    /// A table whose query has returned only the rows that [`PageRequest::row_range`] asked for.
    pub fn paged(id: &'static str, title: &str, PagedRows { rows, total }: PagedRows<T>) -> Self {
        let mut table = Self::new(id, title, rows).wide();
        table.data.total = Some(total);
        table
    }

    /// Like [`Self::paged`], for a table whose query returns every row when a request sorts it.
    pub fn sortable_part_of(mut self, total: usize) -> Self {
        (self.data.total, self.data.is_sortable_whole) = (Some(total), true);
        self
    }

    fn edit_rows(mut self, edit: impl Fn(&T, &mut Row)) -> Self {
        self.items.iter().zip(&mut self.data.rows).for_each(|(item, row)| edit(item, row));
        self
    }

    pub fn columns(mut self, columns: impl IntoIterator<Item = Column<T>>) -> Self {
        for column in columns {
            self = self.edit_rows(|item, row| row.cells.push(column.cell(item)));
            self.data.columns.push(column.style);
        }
        self
    }

    /// The fields that say which calls a row is about. Each has the name of a filter, which the links
    /// of the row's numbers then set.
    pub fn rows_are_about(self, fields: impl IntoIterator<Item = Field<T>>) -> Self {
        let fields = Vec::from_iter(fields);
        self.edit_rows(|item, row| {
            row.filters.extend(
                fields.iter().map(|field| (field.name.clone(), encode(&field.value(item)))),
            );
        })
    }

    /// Draws a bar behind each row's name, as long as this field is large.
    pub fn with_bars(self, field: Field<T>) -> Self {
        self.edit_rows(|item, row| row.bar = Some(field.value(item).as_f64().unwrap_or_default()))
    }

    /// Places each row on a timeline, which a column of [`Unit::Offset`] draws.
    pub fn with_timeline(self, timing: impl Fn(&T) -> Timing) -> Self {
        self.edit_rows(|item, row| row.timing = timing(item))
    }

    /// Adds a filter with a fixed value to the links of every row.
    pub fn link_only(mut self, filter: &str, value: &str) -> Self {
        for row in &mut self.data.rows {
            row.filters.push((filter.into(), value.into()));
        }
        self
    }

    /// Starts the links of the table's numbers from these filters, in place of the page's.
    pub fn link_within(mut self, filters: QueryParams) -> Self {
        self.data.base_filters = Some(filters);
        self
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// Says that the table shows each row's change in this measure. `driver` tells of the largest.
    pub(super) fn compared(mut self, measure: &'static str, driver: Option<String>) -> Self {
        (self.data.compared, self.data.driver) = (Some(measure), driver);
        self
    }

    /// A sentence on the row whose change is largest, of those that are more than noise.
    pub fn driver(&self) -> Option<String> {
        self.data.driver.clone()
    }

    /// A sentence under the title.
    pub fn about(mut self, text: impl Into<String>) -> Self {
        self.data.about = Some(text.into());
        self
    }

    /// A sentence to show if there are no rows.
    pub fn if_empty(mut self, text: impl Into<String>) -> Self {
        self.data.if_empty = Some(text.into());
        self
    }

    /// If `is_missing`, shows `text` in place of rows that would only mislead.
    pub fn withheld_if(mut self, is_missing: bool, text: &str) -> Self {
        if !is_missing {
            return self;
        }
        self.data.rows.clear();
        self.data.total = None;
        self.if_empty(text)
    }

    pub fn wide(mut self) -> Self {
        self.data.is_wide = true;
        self
    }

    pub fn narrow(mut self) -> Self {
        self.data.is_wide = false;
        self
    }

    /// The number of rows on the page. The table's own page shows more.
    pub fn showing(mut self, rows: usize) -> Self {
        self.data.rows_shown = rows;
        self
    }
}

impl Table<Period> {
    /// A chart with a row for each of [`PageRequest::periods`]. `title` gets their unit added. The
    /// first columns are drawn, one for each of `series`.
    ///
    /// A period that `values` lacks has counts of zero, and one with expired calls is unknown. If
    /// `values` have periods of [`PageRequest::earlier_calls`], the chart draws those too.
    pub fn chart<T>(
        request: &PageRequest,
        id: &'static str,
        title: &str,
        values: &[ByPeriod<T>],
        series: &'static [Series],
        columns: impl IntoIterator<Item = Column<T>>,
    ) -> Self {
        let (unit, periods) = (request.unit(), request.periods());
        let key = || Field::new(&unit.to_string(), |period: &Period| period.key.clone());
        let first_column = match unit {
            Dimension::Day => Unit::Text.of(key(), "Day"),
            Dimension::Week => Unit::Text.of(key(), "Week from"),
            _ => Unit::Text.of(key(), "From"),
        };
        let mut table = Self::new(id, &format!("{title} {unit}"), periods.clone())
            .columns([first_column])
            .rows_are_about([key()]);
        (table.data.series, table.data.periods) = (series, periods);

        let by_key = BTreeMap::from_iter(values.iter().map(|row| (&row.period, &row.values)));
        let earlier_key = |period: &Period| Some(request.earlier_period(period)?.key);
        let has_earlier =
            table.items.iter().filter_map(earlier_key).any(|key| by_key.contains_key(&key));
        for (place, column) in columns.into_iter().enumerate() {
            // The previous period is the total of a stack, or the first of some lines.
            let is_count = column.style.unit == Unit::Count;
            let is_in_earlier = has_earlier && place < if is_count { series.len() } else { 1 };
            table = table.edit_rows(|period, row| {
                if let Some(key) = earlier_key(period).filter(|_| is_in_earlier) {
                    let value = by_key
                        .get(&key)
                        .map_or(is_count.then_some(0.0), |it| column.cell(it).value.as_f64());
                    row.earlier = value.map(|value| value + row.earlier.unwrap_or(0.0));
                }
                let start = request.filter.from.max(Some(period.start));
                let mut cell = match by_key.get(&period.key) {
                    _ if start < request.snapshot.calls_expired_before() => Cell::default(),
                    Some(values) => column.cell(values),
                    None if is_count => Cell { value: Value::from(0), ..Cell::default() },
                    None => Cell::default(),
                };
                let start = encode(&json!(start.map(Timestamp::to_utc)));
                cell.link_filters
                    .extend(column.style.period_filter.map(|name| (name.into(), start)));
                row.cells.push(cell);
            });
            table.data.columns.push(column.style);
        }
        table
    }
}
