//! One table of a view as a CSV file, for a program or for a spreadsheet.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde_json::Value;
use uptake_query::{QueryError, Record, text_of};
use uptake_schemas::{Calendar, count};

use super::download::{attachment, range_in_a_name};
use super::request::{Layout, MAX_CSV_ROWS};
use super::style::{ColumnStyle, Unit};
use super::{PageRequest, TableData, View};

/// Without it, Excel does not read a file as UTF-8.
const BYTE_ORDER_MARK: char = '\u{feff}';

/// A list or an object as words, as in `id: number; tags: a, b`.
fn in_words(value: &Value) -> String {
    let nested = |value: &Value| {
        if value.is_object() { format!("({})", in_words(value)) } else { in_words(value) }
    };
    match value {
        Value::Array(items) => items.iter().map(nested).join(", "),
        Value::Object(entries) => {
            entries.iter().map(|(key, value)| format!("{key}: {}", nested(value))).join("; ")
        }
        plain => text_of(plain),
    }
}

/// A column's unit. A chart's hours and the timestamps of a user's SQL are times too.
fn unit_of(table: &TableData, place: usize) -> Unit {
    let unit = table.columns[place].unit;
    let mut values =
        table.rows.iter().map(|row| &row.cells[place].value).filter(|it| !it.is_null()).peekable();
    let is_time =
        |value: &Value| value.as_str().is_some_and(|it| DateTime::parse_from_rfc3339(it).is_ok());
    let may_be_time = unit == Unit::Raw || (place == 0 && !table.series.is_empty());
    if may_be_time && values.peek().is_some() && values.all(is_time) { Unit::Time } else { unit }
}

/// A value as a spreadsheet takes it: a time as the clocks of the plan's zone show it, and no JSON.
fn for_a_spreadsheet(unit: Unit, value: &Value, calendar: Calendar) -> Value {
    let text = value.as_str().unwrap_or_default();
    match (unit, value) {
        (Unit::Time, _) if let Ok(time) = text.parse::<DateTime<Utc>>() => {
            time.with_timezone(&calendar.0).format("%F %T").to_string().into()
        }
        (Unit::Shape, _) if let Ok(shape) = serde_json::from_str(text) => in_words(&shape).into(),
        (_, Value::Array(_) | Value::Object(_)) => in_words(value).into(),
        _ => value.clone(),
    }
}

/// The `Content-Disposition`, whose name says which customer and which days the file is about.
fn disposition(request: &PageRequest, table: &str) -> String {
    let (project, page) = (request.snapshot.project.to_string(), request.page.to_string());
    let range = range_in_a_name(
        request.filter.from,
        request.filter.to.unwrap_or(request.now),
        request.snapshot.calendar,
    );
    let subjects = ["tenant", "tool", "run", "show", "session", "trace"]
        .into_iter()
        .filter_map(|name| request.value(name));
    let parts = [&*project, &page, table]
        .into_iter()
        .chain(subjects)
        .chain(request.page.has_range().then_some(&*range));
    attachment(&parts.collect_vec(), "csv")
}

/// The file's `Content-Disposition`, and its text. It is whole, or refused.
pub(crate) fn as_csv(view: &View, request: &PageRequest) -> Result<(String, String), QueryError> {
    let refuse = |reason: String| Err(QueryError::InvalidRequest(reason));
    let (Some(_), [table]) = (request.params.get("table"), &view.tables[..]) else {
        return refuse("a CSV file holds one table; name it with `table`".into());
    };
    let visible = table.visible_rows(request)?;
    if visible.total > MAX_CSV_ROWS {
        let [rows, most] = [visible.total, MAX_CSV_ROWS].map(|it| count(it as u64));
        return refuse(format!(
            "the table has {rows} rows, and a download {most} at most; choose a shorter range"
        ));
    }
    let (calendar, is_for_excel) = (request.snapshot.calendar, request.layout == Layout::Excel);
    let units = (0..table.columns.len()).map(|place| unit_of(table, place)).collect_vec();
    let heading = |(column, &unit): (&ColumnStyle, &Unit)| match unit {
        Unit::Time if is_for_excel => format!("{} ({})", column.key, calendar.0),
        _ => column.key.clone(),
    };
    let headings = table.columns.iter().zip(&units).map(heading).collect_vec();
    let value = |unit, value: &Value| {
        if is_for_excel { for_a_spreadsheet(unit, value, calendar) } else { value.clone() }
    };
    let rows = visible.rows.iter().map(|row| {
        let values = units.iter().zip(&row.cells).map(|(&unit, cell)| value(unit, &cell.value));
        Record::from_iter(headings.iter().cloned().zip(values))
    });
    let text = uptake_query::csv(&headings, &rows.collect_vec())
        .map_err(|it| QueryError::Engine(it.to_string()))?;
    Ok((
        disposition(request, table.id),
        if is_for_excel { format!("{BYTE_ORDER_MARK}{text}") } else { text },
    ))
}
