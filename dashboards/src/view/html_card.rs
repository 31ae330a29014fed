//! A table or a chart as a card on a page, with its links to sort, page through and download it.

use uptake_query::QueryError;
use uptake_schemas::count;

use super::View;
use super::chart::{Chart, Tick};
use super::html_cell::{HtmlCell, html_rows};
use super::html_chart::chart;
use super::request::PageRequest;
use super::style::{ColumnStyle, Place, Unit};
use super::table_data::{TableData, VisibleRows};
use super::timeline::{Axis, Line, folded};
use super::toolbar::range_in_words;

pub(super) struct Heading {
    pub text: String,
    pub href: Option<String>,
    pub is_number: bool,
    pub order: Option<&'static str>,
    /// The time axis, over a waterfall's bars.
    pub ticks: Vec<Tick>,
}

pub(super) struct Card<'a> {
    pub table: &'a TableData,
    pub is_wide: bool,
    /// It is mostly prose, so a phone shows its cells one below the other.
    pub is_stacked: bool,
    pub chart: Option<Chart>,
    pub headings: Vec<Heading>,
    pub rows: Vec<Vec<HtmlCell>>,
    /// What stands in place of the rows, if there are none.
    pub if_empty: &'a str,
    /// What the column of changes compares.
    pub comparison: Option<String>,
    /// Which rows these are.
    pub position: String,
    /// Text and URL.
    pub links: Vec<(&'static str, String)>,
}

fn is_timeline(table: &TableData) -> bool {
    table.columns.iter().any(|column| column.unit == Unit::Offset)
}

fn headings(
    request: &PageRequest,
    table: &TableData,
    visible: &VisibleRows,
) -> Result<Vec<Heading>, QueryError> {
    let (sort, here) = (table.sort(request)?, request.params.keeping(|name, _| name != "offset"));
    let is_sortable = (table.total.is_none() || table.is_sortable_whole)
        && visible.total > 1
        && !is_timeline(table)
        && request.fits_in_a_url();
    let heading = |(index, column): (usize, &ColumnStyle)| {
        let is_descending = sort.filter(|sort| sort.column == index).map(|sort| sort.is_descending);
        let sign = if is_descending.map_or(column.unit.is_number(), |now| !now) { "-" } else { "" };
        let sorted = || {
            request.link(
                request.page,
                &here.with("sort", &format!("{sign}{}.{}", table.id, column.key)),
            )
        };
        let has_numbers = || visible.rows.iter().any(|row| row.cells[index].value.is_number());
        Heading {
            text: column.heading.clone(),
            href: is_sortable.then(|| format!("{}#{}", sorted(), table.id)),
            is_number: column.unit.is_number() || (column.unit == Unit::Raw && has_numbers()),
            order: is_descending
                .map(|is_descending| if is_descending { "descending" } else { "ascending" }),
            ticks: if column.unit == Unit::Offset {
                Axis::of(&table.rows).ticks()
            } else {
                Vec::new()
            },
        }
    };
    Ok(table
        .shown_columns()
        .into_iter()
        .filter(|(_, column)| column.place == Place::Cell)
        .map(heading)
        .collect())
}

/// The links under a card that shows the table's rows up to `end`.
fn links(
    request: &PageRequest,
    table: &TableData,
    visible: &VisibleRows,
    end: usize,
) -> Vec<(&'static str, String)> {
    let link = |params| request.link(request.page, &params);
    // With `table` in the URL, the page shows this table alone, a page of rows at a time.
    let (is_alone, is_chart) = (request.params.get("table").is_some(), !table.series.is_empty());
    let alone = request.params.keeping(|name, _| name != "offset").with("table", table.id);
    let page_size = request.row_range(table.id, 0).most;
    let from = |offset: usize| link(alone.with("offset", &offset.to_string()));
    let mut as_csv = alone.with("format", "excel");
    if is_chart && request.unit().is_below_a_day() {
        as_csv = as_csv.with("by", request.unit().into());
    }
    let links = [
        (!is_alone && is_chart && visible.total > 0).then(|| ("Table", link(alone.clone()))),
        (!is_alone && !is_chart && end < visible.total).then(|| ("Show all", link(alone.clone()))),
        (is_alone && visible.skipped > 0)
            .then(|| ("Previous", from(visible.skipped.saturating_sub(page_size)))),
        (is_alone && end < visible.total).then(|| ("Next", from(end))),
        (visible.total > 0).then(|| ("CSV", link(as_csv))),
    ];
    links.into_iter().flatten().filter(|_| request.fits_in_a_url()).collect()
}

pub(super) fn card<'a>(
    request: &PageRequest,
    view: &View,
    table: &'a TableData,
) -> Result<Card<'a>, QueryError> {
    let (visible, is_alone) = (table.visible_rows(request)?, request.params.get("table").is_some());
    let is_chart = !table.series.is_empty() && !table.rows.is_empty() && !is_alone;
    let lines = match () {
        _ if is_chart => Vec::new(),
        _ if is_timeline(table) && !is_alone => {
            folded(&table.rows).into_iter().take(table.rows_shown).collect()
        }
        _ => visible.rows.iter().map(|row| Line::Row(row)).collect(),
    };
    let shown: usize = lines.iter().map(Line::rows).sum();
    let [first, last, total] = [visible.skipped + 1, visible.skipped + shown, visible.total]
        .map(|rows| count(rows as u64));
    let comparison = table.compared.zip(request.compared_with()).map(|(measure, previous)| {
        format!(
            "Change in {measure} against {}",
            range_in_words(previous, request.snapshot.calendar)
        )
    });
    let units = || table.columns.iter().map(|column| column.unit);
    Ok(Card {
        table,
        is_wide: table.is_wide || is_alone,
        is_stacked: !units().any(Unit::is_number)
            && units().any(|unit| matches!(unit, Unit::Prose | Unit::Advice)),
        chart: is_chart.then(|| chart(request, table, &view.releases)),
        headings: headings(request, table, &visible)?,
        rows: html_rows(request, table, &lines),
        if_empty: match &table.if_empty {
            _ if view.has_no_calls => "Nothing matches this range and these filters.",
            text => text.as_deref().unwrap_or("Nothing to show in this time range."),
        },
        comparison,
        position: if (1..visible.total).contains(&shown) {
            format!("{first}–{last} of {total}")
        } else {
            String::new()
        },
        links: links(request, table, &visible, visible.skipped + shown),
    })
}
