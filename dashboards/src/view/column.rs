//! One column of a table: the field that it shows, and the calls that its values link to.

use serde_json::Value;

use super::field::Field;
use super::page::Page;
use super::params::encode;
use super::style::{Better, ColumnStyle, Place, Unit};

/// A column over rows of type `T`. [`Unit::of`] makes one.
pub(crate) struct Column<T> {
    pub(super) style: ColumnStyle,
    field: Field<T>,
    /// Filters of the column's links, each with the field of the row that gives its value.
    link_fields: Vec<(String, Field<T>)>,
    is_clear: Option<Field<T>>,
}

/// One value of a table, with the filters that its link adds to those of its row.
#[derive(Clone, Default)]
pub(crate) struct Cell {
    pub(super) value: Value,
    pub(super) link_filters: Vec<(String, String)>,
    /// Whether its change since the previous period is more than noise.
    pub(super) is_clear: bool,
}

impl Unit {
    /// A column of this unit. A number links to the calls that it counts.
    pub fn of<T>(self, field: Field<T>, heading: &str) -> Column<T> {
        let style = ColumnStyle {
            key: field.name.clone(),
            heading: heading.into(),
            unit: self,
            place: if self == Self::Flag { Place::Beside } else { Place::Cell },
            page: self.is_number().then_some(Page::Calls),
            link_filters: Vec::new(),
            period_filter: None,
            limit: None,
            better: Better::Higher,
        };
        Column { style, field, link_fields: Vec::new(), is_clear: None }
    }
}

impl<T> Column<T> {
    /// A column that is only in CSV and JSON.
    pub fn hidden(field: Field<T>) -> Self {
        let name = field.name.clone();
        Unit::Raw.of(field, &name).hide()
    }

    /// The column's name in JSON and CSV.
    pub fn key(&self) -> &str {
        &self.style.key
    }

    pub(super) fn cell(&self, row: &T) -> Cell {
        let filter = |(name, field): &(String, Field<T>)| (name.clone(), encode(&field.value(row)));
        Cell {
            value: self.field.value(row),
            link_filters: self.link_fields.iter().map(filter).collect(),
            is_clear: self.is_clear.as_ref().is_some_and(|field| field.value(row) == true),
        }
    }

    /// Adds a filter with a fixed value to the column's links.
    pub fn link_only(mut self, filter: &str, value: &str) -> Self {
        self.style.link_filters.push((filter.into(), value.into()));
        self
    }

    /// Adds a filter to the column's links, whose value is a field of the row.
    pub fn link_by(mut self, filter: &str, field: Field<T>) -> Self {
        self.link_fields.push((filter.into(), field));
        self
    }

    /// In a chart, adds a filter to the column's links whose value is the start of the period.
    pub fn link_by_period(mut self, filter: &'static str) -> Self {
        self.style.period_filter = Some(filter);
        self
    }

    pub fn link_to(mut self, page: Page) -> Self {
        self.style.page = Some(page);
        self
    }

    /// Links to a trace. `time` tells its page which day's files to read.
    pub fn link_to_trace(self, trace_id: Field<T>, time: Field<T>) -> Self {
        self.link_to(Page::Trace).link_by("trace", trace_id).link_by("at", time)
    }

    /// Links each value to the page, filtered by that very value.
    pub fn link_to_own(self, page: Page) -> Self {
        let field = self.field.clone();
        self.link_to(page).link_by(&field.name.clone(), field)
    }

    /// For a number that does not count calls.
    pub fn unlinked(mut self) -> Self {
        self.style.page = None;
        self
    }

    pub fn beside(mut self) -> Self {
        self.style.place = Place::Beside;
        self
    }

    pub fn below(mut self) -> Self {
        self.style.place = Place::Below;
        self
    }

    /// Leaves the column out of the HTML.
    pub fn hide(mut self) -> Self {
        self.style.place = Place::Nowhere;
        self
    }

    pub fn headed(mut self, heading: &str) -> Self {
        self.style.heading = heading.into();
        self
    }

    pub fn better(mut self, better: Better) -> Self {
        self.style.better = better;
        self
    }

    /// For a change, which has a colour only in the rows where it is more than noise.
    pub fn coloured_if(mut self, is_clear: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.is_clear = Some(Field::new("is_clear", is_clear));
        self
    }

    /// For a rate that has a limit.
    pub fn against(mut self, limit: f64) -> Self {
        self.style.limit = Some(limit);
        self
    }
}
