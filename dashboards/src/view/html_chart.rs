//! A table of periods as a chart.

use uptake_analytics::explore::values::Release;
use uptake_query::Dimension;
use uptake_schemas::{Timestamp, percent};

use super::chart::{Chart, Kind, Period, Series, short_count};
use super::html_cell::HtmlCell;
use super::page::Page;
use super::params::RANGE;
use super::request::PageRequest;
use super::style::Unit;
use super::table_data::{Row, TableData};

/// The forms of a period's start: in a readout, and on the axis.
fn time_forms(request: &PageRequest) -> [&'static str; 2] {
    match request.unit() {
        Dimension::Minute => ["%-d %b %Y, %R %Z", "%R"],
        Dimension::Hour => ["%-d %b %Y, %R %Z", "%-d %b, %R"],
        Dimension::Week => ["Week from %-d %b %Y", "%-d %b"],
        _ => ["%a %-d %b %Y", "%-d %b"],
    }
}

fn period(
    request: &PageRequest,
    table: &TableData,
    row: &Row,
    time: &uptake_query::Period,
    releases: &[Release],
) -> Period {
    let (calendar, [long, short]) = (request.snapshot.calendar, time_forms(request));
    let written =
        |time: Timestamp, form| time.to_utc().with_timezone(&calendar.0).format(form).to_string();
    let (first, is_partial) = (&table.columns[1], request.is_partial(time));
    let cells = || table.columns.iter().zip(&row.cells).skip(1);

    let mut readout =
        vec![written(time.start, long) + if is_partial { " (part of it)" } else { "" }];
    readout.extend(
        cells().map(|(style, cell)| {
            format!("{}: {}", style.heading, style.text(&cell.value, calendar))
        }),
    );
    let earlier = row.earlier.zip(request.earlier_period(time));
    readout.extend(earlier.map(|(value, earlier)| {
        format!("{}: {}", written(earlier.start, long), first.text(&value.into(), calendar))
    }));
    let within = releases.iter().filter(|it| {
        (time.start..time.end).contains(&it.time.into()) && request.filter.holds(it.time.into())
    });
    let releases = Vec::from_iter(within.map(|it| it.version.clone()));
    readout.extend((!releases.is_empty()).then(|| format!("Released: {}", releases.join(", "))));

    // The part of the period that is in the range.
    let from = request.filter.from.map_or(time.start, |from| from.max(time.start));
    let bounds = [from, request.filter.to.map_or(time.end, |to| to.min(time.end))]
        .map(|it| request.as_bound(it));
    let is_of_time = |name: &str| RANGE.contains(&name) || name == request.unit().to_string();
    let filters = table.filters_of(row, request).keeping(|name, _| !is_of_time(name));
    let filters = filters.with("from", &bounds[0]).with("to", &bounds[1]);
    Period {
        label: written(time.start, short),
        values: cells().take(table.series.len()).map(|(_, cell)| cell.value.as_f64()).collect(),
        earlier: row.earlier,
        readout,
        href: match table.series.len() {
            1 => HtmlCell::new(request, first, &row.cells[1], &filters).href,
            _ if request.page == Page::Resources => None,
            _ => Some(request.link(Page::Calls, &filters)),
        },
        bounds,
        is_partial,
        releases,
    }
}

/// Draws a table whose first column is the period, and whose next ones are its series.
pub(super) fn chart(request: &PageRequest, table: &TableData, releases: &[Release]) -> Chart {
    let rows = table.rows.iter().zip(&table.periods);
    let periods = rows.map(|(row, time)| period(request, table, row, time, releases)).collect();
    let first = &table.columns[1];
    // A series with no name of its own is named after its column, unless it is the only one.
    let named = |(series, column): (&Series, &super::style::ColumnStyle)| Series {
        name: if series.name.is_empty() && table.series.len() > 1 {
            column.heading.clone()
        } else {
            series.name.into()
        },
        class: series.class,
    };
    let series = Vec::from_iter(table.series.iter().zip(&table.columns[1..]).map(named));
    let kind =
        if first.unit == Unit::Count { Kind::Counts } else { Kind::Levels { limit: first.limit } };
    let label = |value: f64| match first.unit {
        Unit::Count => short_count(value),
        Unit::Milliseconds => round_duration(value),
        _ => percent(value, None),
    };
    Chart::new(table.title.clone(), &series, periods, kind, label)
}

/// A round number of milliseconds on an axis, as in `200 ms` or `1.5 s`.
pub(super) fn round_duration(milliseconds: f64) -> String {
    match milliseconds {
        ..1000.0 => format!("{milliseconds} ms"),
        _ => format!("{} s", milliseconds / 1000.0),
    }
}
