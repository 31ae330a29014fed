//! Rows under named columns. A chart is a table too.

use std::cmp::Ordering;

use serde::Serialize;
use serde_json::{Value, json};
use uptake_analytics::{PagedRows, QueryError, Record, record, text_of};
use uptake_schemas::Timestamp;

use super::params::{QueryParams, encode};
use super::{Column, PageRequest, Unit};
use crate::chart::Series;

const USUAL_ROWS: usize = 10;

#[derive(Default)]
pub(crate) struct Table {
    /// Its name in URLs and in the API.
    pub(super) id: &'static str,
    pub(super) title: String,
    pub(super) about: Option<String>,
    pub(super) columns: Vec<Column>,
    pub(super) rows: Vec<Record>,
    /// Of the whole, where the query has cut `rows` already.
    pub(super) total: Option<usize>,
    pub(super) is_wide: bool,
    pub(super) if_empty: Option<String>,
    /// The key that the bar behind each name shows.
    pub(super) bar: Option<&'static str>,
    /// One for each column after the first, as far as they are drawn.
    pub(super) series: &'static [Series],
    usual_rows: usize,
    /// The keys that say which calls a row is about, each named like its filter.
    scope: Vec<String>,
    fixed: Vec<(&'static str, String)>,
    /// Its links start from these filters, in place of the page's.
    base: Option<QueryParams>,
}

/// The rows that one request gets.
pub(super) struct Cut<'t> {
    pub rows: Vec<&'t Record>,
    pub skipped: usize,
    pub total: usize,
}

impl Table {
    pub fn new(
        id: &'static str,
        title: &str,
        rows: impl IntoIterator<Item = impl Serialize>,
    ) -> Self {
        let rows = rows.into_iter().map(record).collect();
        Self { id, title: title.into(), rows, usual_rows: USUAL_ROWS, ..Self::default() }
    }

    /// `part` is the slice that [`PageRequest::slice`] gave.
    pub fn of_part(id: &'static str, title: &str, PagedRows { rows, total }: PagedRows) -> Self {
        Self { id, title: title.into(), rows, total: Some(total), is_wide: true, ..Self::default() }
    }

    /// `rows` are by the unit of [`PageRequest::periods`], whose name the title ends with. The periods that
    /// they lack count zero, and those with expired calls are unknown.
    pub fn chart(
        request: &PageRequest,
        (id, title): (&'static str, &str),
        rows: &[Record],
        series: &'static [Series],
        columns: impl IntoIterator<Item = Column>,
    ) -> Self {
        let ((unit, dates), columns) = (request.periods(), Vec::from_iter(columns));
        let key = unit.to_string();
        let counts = columns.iter().filter(|it| it.unit == Unit::Count);
        let zeros: Record = counts.map(|it| (it.key.clone(), json!(0))).collect();
        let unknown: Record = columns.iter().map(|it| (it.key.clone(), Value::Null)).collect();
        let row = |date: chrono::NaiveDate| {
            let start = request.filter.from.max(Some(request.snapshot.calendar.start_of(date)));
            let found = match start < request.snapshot.calls_expired_before() {
                true => &unknown,
                false => rows.iter().find(|row| row[&key] == json!(date)).unwrap_or(&zeros),
            };
            let start = ("period_start".to_owned(), json!(start.map(Timestamp::to_utc)));
            Record::from_iter(found.clone().into_iter().chain([(key.clone(), json!(date)), start]))
        };
        let period = Unit::Text.of(&key, if key == "day" { "Day" } else { "Week from" });
        let table = Self::new(id, &format!("{title} {key}"), dates.into_iter().map(row));
        Self { series, ..table }.columns([period]).columns(columns).scope(&[&key])
    }

    pub fn columns(mut self, columns: impl IntoIterator<Item = Column>) -> Self {
        self.columns.extend(columns);
        self
    }

    pub fn scope(self, keys: &[&str]) -> Self {
        Self { scope: keys.iter().map(|&key| key.into()).collect(), ..self }
    }

    pub fn only(mut self, name: &'static str, value: &str) -> Self {
        self.fixed.push((name, value.into()));
        self
    }

    pub fn within(self, filters: QueryParams) -> Self {
        Self { base: Some(filters), ..self }
    }

    pub fn about(self, text: impl Into<String>) -> Self {
        Self { about: Some(text.into()), ..self }
    }

    pub fn if_empty(self, text: impl Into<String>) -> Self {
        Self { if_empty: Some(text.into()), ..self }
    }

    pub fn barred(self, key: &'static str) -> Self {
        Self { bar: Some(key), ..self }
    }

    pub fn wide(self) -> Self {
        Self { is_wide: true, ..self }
    }

    pub fn showing(self, usual_rows: usize) -> Self {
        Self { usual_rows, ..self }
    }

    pub fn narrow(self) -> Self {
        Self { is_wide: false, ..self }
    }

    /// Says this in place of rows that would only mislead.
    pub fn withheld(self, text: &str) -> Self {
        Self { rows: Vec::new(), ..self }.if_empty(text)
    }

    pub fn most_first(mut self, key: &'static str) -> Self {
        self.rows.sort_by(|one, other| compare(&one[key], &other[key], true));
        self.barred(key)
    }

    /// The filters that leave a row's calls.
    pub(super) fn address_of(&self, row: &Record, filters: &QueryParams) -> QueryParams {
        let scope =
            self.scope.iter().map(|key| (&**key, encode(row.get(key).unwrap_or(&Value::Null))));
        scope
            .chain(self.fixed.clone())
            .fold(self.base.as_ref().unwrap_or(filters).clone(), |it, (name, value)| {
                it.with(name, &value)
            })
    }

    /// The column that `sort=TABLE.KEY` names, and whether a `-` before it reverses the order.
    pub(super) fn order(
        &self,
        request: &PageRequest,
    ) -> Result<Option<(&Column, bool)>, QueryError> {
        let sort = request.params.get("sort").unwrap_or_default();
        let is_descending = sort.starts_with('-');
        let named = sort.trim_start_matches('-').split_once('.').filter(|it| it.0 == self.id);
        let Some((_, key)) = named else { return Ok(None) };
        match self.columns.iter().find(|it| it.key == key).filter(|_| self.total.is_none()) {
            Some(column) => Ok(Some((column, is_descending))),
            None => Err(QueryError::InvalidRequest(format!(
                "`{}` cannot be sorted by `{key}`",
                self.id
            ))),
        }
    }

    pub(super) fn cut(&self, request: &PageRequest) -> Result<Cut<'_>, QueryError> {
        let slice = request.slice(self.id, self.usual_rows);
        let mut rows: Vec<_> = self.rows.iter().collect();
        if let Some((column, is_descending)) = self.order(request)? {
            rows.sort_by(|one, other| {
                compare(column.value(one), column.value(other), is_descending)
            });
        }
        let total = self.total.unwrap_or(rows.len());
        if self.total.is_none() {
            rows = rows.into_iter().skip(slice.skip).take(slice.most).collect();
        }
        Ok(Cut { rows, skipped: slice.skip, total })
    }
}

/// What is unknown comes last, either way.
fn compare(one: &Value, other: &Value, is_descending: bool) -> Ordering {
    let order = match (one.as_f64(), other.as_f64()) {
        (Some(one), Some(other)) => one.total_cmp(&other),
        _ => text_of(one).to_lowercase().cmp(&text_of(other).to_lowercase()),
    };
    one.is_null().cmp(&other.is_null()).then(if is_descending { order.reverse() } else { order })
}
