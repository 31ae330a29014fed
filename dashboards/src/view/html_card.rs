//! A table or a chart as a card on a page, with its links to sort, page through and download it.

use itertools::Itertools;
use uptake_query::{Dimension, QueryError};
use uptake_schemas::count;

use super::html_cell::{HtmlCell, html_rows};
use super::page::Page;
use super::params::QueryParams;
use super::request::PageRequest;
use super::style::{ColumnStyle, Place, Unit};
use super::table_data::{Row, TableData};
use crate::view::chart::{Chart, Period};

pub(super) struct Heading {
    pub text: String,
    pub href: Option<String>,
    pub is_number: bool,
    pub order: Option<&'static str>,
}

pub(super) struct Card<'a> {
    pub table: &'a TableData,
    pub is_wide: bool,
    /// It is mostly prose, so a phone shows its cells one below the other.
    pub is_stacked: bool,
    pub chart: Option<Chart>,
    pub headings: Vec<Heading>,
    pub rows: Vec<Vec<HtmlCell>>,
    /// Which rows these are.
    pub position: String,
    /// Text and URL.
    pub links: Vec<(&'static str, String)>,
}

/// Draws a table whose first column is the period, and whose next ones are its series.
fn chart(request: &PageRequest, table: &TableData) -> Chart {
    let calendar = request.snapshot.calendar;
    let (tooltip_form, label_form) = match request.unit() {
        Dimension::Minute => ("%-d %b %Y, %R %Z", "%R"),
        Dimension::Hour => ("%-d %b %Y, %R %Z", "%-d %b, %R"),
        _ => ("%-d %b %Y", "%-d %b"),
    };
    let period = |(row, period): (&Row, &uptake_query::Period)| {
        let start = period.start.to_utc().with_timezone(&calendar.0);
        let values = || table.columns.iter().zip(&row.cells).skip(1);
        let described = values().map(|(style, cell)| {
            format!("{} {}", style.heading, style.text(&cell.value, calendar))
        });
        let drawn = values().take(table.series.len());
        Period {
            tooltip: format!("{}: {}", start.format(tooltip_form), described.format(" · ")),
            label: start.format(label_form).to_string(),
            values: drawn.map(|(_, cell)| cell.value.as_f64().unwrap_or_default()).collect(),
        }
    };
    let first = &table.columns[1];
    let periods = table.rows.iter().zip(&table.periods).map(period).collect();
    let least_top = if first.unit == Unit::Count { 2.0 } else { first.limit.unwrap_or(0.01) };
    let label = |value: f64| first.text(&value.into(), calendar);
    let mut chart =
        Chart::new(table.title.clone(), table.series, periods, (least_top, first.limit), label);
    for (bar, row, period) in itertools::izip!(&mut chart.bars, &table.rows, &table.periods) {
        if request.is_partial(period) {
            bar.is_partial = true;
            bar.tooltip += " (part of the period)";
        }
        let filters = table.filters_of(row, request);
        bar.href = match table.series.len() {
            1 => HtmlCell::new(request, first, &row.cells[1], &filters).href,
            _ => Some(request.link(Page::Calls, &filters)),
        };
    }
    chart
}

pub(super) fn card<'a>(
    request: &PageRequest,
    table: &'a TableData,
) -> Result<Card<'a>, QueryError> {
    let visible = table.visible_rows(request)?;
    let sort = table.sort(request)?;
    let here = request.params.keeping(|name, _| name != "offset");
    let link = |params: QueryParams| request.link(request.page, &params);

    let is_sortable = (table.total.is_none() || table.is_sortable_whole)
        && visible.total > 1
        && request.page != Page::Trace;
    let heading = |(index, column): (usize, &ColumnStyle)| {
        let is_descending = sort.filter(|sort| sort.column == index).map(|sort| sort.is_descending);
        let will_descend = is_descending.map_or(column.unit.is_number(), |now| !now);
        let sign = if will_descend { "-" } else { "" };
        let sorted = link(here.with("sort", &format!("{sign}{}.{}", table.id, column.key)));
        let has_numbers = || visible.rows.iter().any(|row| row.cells[index].value.is_number());
        Heading {
            text: column.heading.clone(),
            href: is_sortable.then(|| format!("{sorted}#{}", table.id)),
            is_number: column.unit.is_number() || (column.unit == Unit::Raw && has_numbers()),
            order: is_descending
                .map(|is_descending| if is_descending { "descending" } else { "ascending" }),
        }
    };
    let in_cells =
        table.columns.iter().enumerate().filter(|(_, column)| column.place == Place::Cell);

    // With `table` in the URL, the page shows this table alone, a page of rows at a time.
    let is_alone = here.get("table").is_some();
    let alone = here.with("table", table.id);
    let is_chart = !table.series.is_empty() && !table.rows.is_empty() && !is_alone;
    let page_size = request.row_range(table.id, 0).most;
    let end = visible.skipped + visible.rows.len();
    let from = |offset: usize| link(alone.with("offset", &offset.to_string()));
    let mut as_csv = alone.with("format", "csv");
    if !table.series.is_empty() && request.unit().is_below_a_day() {
        as_csv = as_csv.with("by", request.unit().into());
    }
    let links = [
        is_chart.then(|| ("Table", link(alone.clone()))),
        (!is_chart && !is_alone && end < visible.total).then(|| ("Show all", link(alone.clone()))),
        (is_alone && visible.skipped > 0)
            .then(|| ("Previous", from(visible.skipped.saturating_sub(page_size)))),
        (is_alone && end < visible.total).then(|| ("Next", from(end))),
        (visible.total > 0).then(|| ("CSV", link(as_csv))),
    ];
    let [first, last, total] =
        [visible.skipped + 1, end, visible.total].map(|rows| count(rows as u64));
    let is_part = !is_chart && !visible.rows.is_empty() && visible.rows.len() < visible.total;
    let units = || table.columns.iter().map(|column| column.unit);
    Ok(Card {
        table,
        is_wide: table.is_wide || is_alone,
        is_stacked: !units().any(Unit::is_number)
            && units().any(|unit| matches!(unit, Unit::Prose | Unit::Advice)),
        chart: is_chart.then(|| chart(request, table)),
        headings: in_cells.map(heading).collect(),
        rows: if is_chart { Vec::new() } else { html_rows(request, table, &visible.rows) },
        position: if is_part { format!("{first}–{last} of {total}") } else { String::new() },
        links: links.into_iter().flatten().collect(),
    })
}
