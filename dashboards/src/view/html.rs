//! A view as a page.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use itertools::Itertools;
use uptake_analytics::{QueryError, Record, text_of};
use uptake_gates::{Gate, Verdict};
use uptake_schemas::{count, percent, plural};

use super::column::Place;
use super::toolbar::Toolbar;
use super::{Column, PageRequest, QueryParams, Table, Unit, View};
use crate::chart::{Chart, Period};
use crate::page::{Frame, render};
use crate::pages::Page;

const DEEPEST: u64 = 12;

#[derive(Template)]
#[template(path = "view.html")]
struct Html<'a> {
    frame: &'a Frame,
    page: Page,
    view: &'a View,
    toolbar: Toolbar,
    is_simulated: bool,
    freshness: Option<String>,
    /// Of the search, or the SQL.
    query: &'a str,
    gate: Option<&'a Result<Gate, String>>,
    /// The whole page, from one of its tables.
    back: Option<String>,
    /// The saved ones, where the page has the form for a gateway's log.
    mappings: Option<Vec<&'a String>>,
    readiness: String,
    quality: String,
    tiles: Vec<Tile>,
    cards: Vec<Card<'a>>,
}

#[derive(Default)]
struct Cell {
    text: String,
    href: Option<String>,
    class: String,
    beside: Vec<Cell>,
    below: Vec<Cell>,
    /// Start and width, in percent.
    bar: Option<[String; 2]>,
    is_folded: bool,
    has_code: bool,
}

struct Tile {
    label: String,
    value: Cell,
    /// How it moved, that move's class, and the earlier value.
    change: Option<(String, &'static str, Cell)>,
}

struct Heading {
    text: String,
    href: Option<String>,
    is_number: bool,
    order: Option<&'static str>,
}

struct Card<'a> {
    table: &'a Table,
    is_wide: bool,
    /// It is mostly prose, so a phone shows its cells one below the other.
    is_stacked: bool,
    chart: Option<Chart>,
    headings: Vec<Heading>,
    rows: Vec<Vec<Cell>>,
    /// Which rows these are.
    position: String,
    /// Text and URL.
    links: Vec<(&'static str, String)>,
}

fn cell(request: &PageRequest, column: &Column, row: &Record, of_row: &QueryParams) -> Cell {
    let value = column.value(row);
    let class = match column.unit {
        Unit::State => format!(
            "state {}",
            text_of(value).replace(|it: char| !it.is_ascii_lowercase() && it != '_', "")
        ),
        Unit::Heat => {
            format!("number heat-{:.0}", value.as_f64().map_or(0.0, |it| 5.0 * it).ceil())
        }
        Unit::Raw if value.is_number() => "number".into(),
        unit if unit.is_number() => "number".into(),
        Unit::Id => "id".into(),
        Unit::Flag => "flag".into(),
        Unit::Prose | Unit::Advice | Unit::Names => "prose".into(),
        _ => String::new(),
    };
    let target = column.target(row, &request.params, of_row);
    Cell {
        text: column.text(value, request.snapshot.calendar),
        href: target.map(|(page, params)| request.link(page, &params)),
        class,
        has_code: column.unit == Unit::Advice,
        is_folded: column.unit == Unit::Attributes,
        ..Cell::default()
    }
}

fn number(row: &Record, key: &str) -> f64 {
    row.get(key).and_then(|it| it.as_f64()).unwrap_or_default()
}

fn cells(request: &PageRequest, table: &Table, rows: &[&Record]) -> Vec<Vec<Cell>> {
    let most =
        |of: &dyn Fn(&Record) -> f64| table.rows.iter().map(of).fold(f64::MIN_POSITIVE, f64::max);
    let longest_bar = most(&|row| table.bar.map_or(0.0, |key| number(row, key)));
    let end = most(&|row| number(row, "offset_ms") + number(row, "duration_ms"));
    let start = table.rows.first().map_or(0.0, |row| number(row, "offset_ms"));
    let bar = |start: f64, width: f64| Some([start, width].map(|it| format!("{:.2}", 100.0 * it)));
    let line = |row: &&Record| {
        let (of_row, mut cells) =
            (table.address_of(row, &request.params.filters()), Vec::<Cell>::new());
        for column in table.columns.iter().filter(|it| it.place != Place::Nowhere) {
            let mut cell = cell(request, column, row, &of_row);
            if column.unit == Unit::Offset {
                let whole = (end - start).max(f64::MIN_POSITIVE);
                let width = (number(row, "duration_ms") / whole).max(0.005);
                cell.bar =
                    bar(((number(row, &column.key) - start) / whole).min(1.0 - width), width);
                let has_failed = row.get("status").is_some_and(|it| text_of(it).ends_with("error"));
                cell.class = if has_failed { "span bad" } else { "span ok" }.into();
            }
            match (column.place, cells.last_mut()) {
                (Place::Beside | Place::Below, _) if cell.text.is_empty() => {}
                (Place::Beside, Some(last)) if last.text == cell.text => {}
                (Place::Beside, Some(last)) => last.beside.push(cell),
                (Place::Below, Some(last)) => last.below.push(cell),
                _ => cells.push(cell),
            }
        }
        if let (Some(first), Some(key)) = (cells.first_mut(), table.bar) {
            (first.bar, first.class) = (bar(0.0, number(row, key) / longest_bar), "barred".into());
        }
        if let (Some(first), true) = (cells.first_mut(), request.page == Page::Trace) {
            first.text.insert_str(
                0,
                &"\u{2003}".repeat((number(row, "depth") as u64).min(DEEPEST) as usize),
            );
        }
        cells
    };
    rows.iter().map(line).collect()
}

fn chart(request: &PageRequest, table: &Table) -> Chart {
    let (when, values) = (&table.columns[0], &table.columns[1..]);
    let period = |row: &Record| {
        let date = text_of(when.value(row)).parse::<chrono::NaiveDate>().unwrap_or_default();
        let told = values.iter().map(|it| {
            format!("{} {}", it.heading, it.text(it.value(row), request.snapshot.calendar))
        });
        Period {
            tooltip: format!("{}: {}", date.format("%-d %b %Y"), told.format(" · ")),
            label: date.format("%-d %b").to_string(),
            values: values.iter().take(table.series.len()).map(|it| number(row, &it.key)).collect(),
        }
    };
    let (first, periods) = (&values[0], table.rows.iter().map(period).collect());
    let least = if first.unit == Unit::Count { 2.0 } else { first.limit.unwrap_or(0.01) };
    let label = |value: f64| first.text(&value.into(), request.snapshot.calendar);
    let mut chart =
        Chart::new(table.title.clone(), table.series, periods, (least, first.limit), label);
    for (bar, row) in chart.bars.iter_mut().zip(&table.rows) {
        let of_row = table.address_of(row, &request.params.filters());
        if text_of(when.value(row)).parse().is_ok_and(|start| request.is_partial(start)) {
            bar.is_partial = true;
            bar.tooltip += " (part of the period)";
        }
        let whole = Some(request.link(Page::Calls, &of_row));
        bar.href =
            if table.series.len() == 1 { cell(request, first, row, &of_row).href } else { whole };
    }
    chart
}

fn card<'a>(request: &PageRequest, table: &'a Table) -> Result<Card<'a>, QueryError> {
    let (cut, order) = (table.cut(request)?, table.order(request)?);
    let here = request.params.keeping(|name, _| name != "offset");
    let link = |params: QueryParams| request.link(request.page, &params);
    let heading = |column: &Column| {
        let is_descending = order.filter(|it| it.0.key == column.key).map(|it| it.1);
        let sign = if is_descending.map_or(column.unit.is_number(), |it| !it) { "-" } else { "" };
        let sorted = link(here.with("sort", &format!("{sign}{}.{}", table.id, column.key)));
        let is_sortable =
            table.total.is_none() && table.rows.len() > 1 && request.page != Page::Trace;
        Heading {
            text: column.heading.clone(),
            href: is_sortable.then(|| format!("{sorted}#{}", table.id)),
            is_number: column.unit.is_number()
                || (column.unit == Unit::Raw
                    && cut.rows.iter().any(|row| column.value(row).is_number())),
            order: is_descending.map(|it| if it { "descending" } else { "ascending" }),
        }
    };

    let (alone, is_alone) = (here.with("table", table.id), here.get("table").is_some());
    let is_chart = !table.series.is_empty() && !table.rows.is_empty() && !is_alone;
    let (size, end) = (request.slice(table.id, 0).most, cut.skipped + cut.rows.len());
    let from = |offset: usize| link(alone.with("offset", &offset.to_string()));
    let links = [
        is_chart.then(|| ("Table", link(alone.clone()))),
        (!is_chart && !is_alone && end < cut.total).then(|| ("Show all", link(alone.clone()))),
        (is_alone && cut.skipped > 0).then(|| ("Previous", from(cut.skipped.saturating_sub(size)))),
        (is_alone && end < cut.total).then(|| ("Next", from(end))),
        (cut.total > 0).then(|| ("CSV", link(alone.with("format", "csv")))),
    ];
    let [first, last, total] = [cut.skipped + 1, end, cut.total].map(|it| count(it as u64));
    let is_part = !is_chart && !cut.rows.is_empty() && cut.rows.len() < cut.total;
    Ok(Card {
        table,
        is_wide: table.is_wide || is_alone,
        is_stacked: table.columns.iter().all(|it| !it.unit.is_number())
            && table.columns.iter().any(|it| matches!(it.unit, Unit::Prose | Unit::Advice)),
        chart: is_chart.then(|| chart(request, table)),
        headings: table.columns.iter().filter(|it| it.place == Place::Cell).map(heading).collect(),
        rows: if is_chart { Vec::new() } else { cells(request, table, &cut.rows) },
        position: if is_part { format!("{first}–{last} of {total}") } else { String::new() },
        links: links.into_iter().flatten().collect(),
    })
}

fn tile(request: &PageRequest, view: &View, column: &Column) -> Tile {
    let filters = request.params.filters();
    let change = || {
        let (previous, [from, to]) = (view.previous.as_ref()?, view.previous_range?);
        let (now, then) = (column.value(&view.figures).as_f64()?, column.value(previous).as_f64()?);
        let earlier =
            filters.with("from", &from.to_utc().to_rfc3339()).with("to", &to.to_utc().to_rfc3339());
        let size = match column.unit {
            Unit::Share => String::new(),
            _ if then == 0.0 => String::new(),
            _ => format!(" {}", percent((now / then - 1.0).abs(), None)),
        };
        let class = match now > then {
            _ if now == then || column.key == "write_share" => "",
            is_up if is_up != column.is_better_low => "better",
            _ => "worse",
        };
        let word = if now == then {
            "same as".into()
        } else {
            format!("{}{size} from", if now > then { "↑" } else { "↓" })
        };
        Some((word, class, cell(request, column, previous, &earlier)))
    };
    Tile {
        label: column.heading.clone(),
        value: cell(request, column, &view.figures, &filters),
        change: change(),
    }
}

fn age(request: &PageRequest) -> Option<String> {
    let seconds = (request.now.to_utc() - request.snapshot.committed_at()?.to_utc()).num_seconds();
    Some(match seconds.max(0) as u64 {
        seconds @ ..120 => plural(seconds, "second"),
        seconds @ ..7200 => plural(seconds / 60, "minute"),
        seconds @ ..172_800 => plural(seconds / 3600, "hour"),
        seconds => plural(seconds / 86_400, "day"),
    })
}

pub(crate) async fn as_html(
    view: &View,
    request: &PageRequest<'_>,
) -> Result<Response, QueryError> {
    let toolbar = Toolbar::new(request).await?;
    let whole = request.params.keeping(|name, _| !["table", "offset"].contains(&name));
    let back = request.params.get("table").map(|_| request.link(request.page, &whole));
    let page = Html {
        frame: request.frame,
        page: request.page,
        view,
        toolbar,
        is_simulated: request.snapshot.metadata.simulated,
        freshness: age(request),
        query: request.params.get("q").unwrap_or_default(),
        gate: view.gate.as_ref().filter(|_| back.is_none()),
        mappings: (request.page == Page::Gateway && request.params.get("run").is_none())
            .then(|| request.snapshot.metadata.mappings.keys().collect()),
        readiness: request.link(Page::Readiness, &request.params.main()),
        quality: request.link(Page::Quality, &request.params.main()),
        tiles: view
            .tiles
            .iter()
            .filter(|_| back.is_none())
            .map(|it| tile(request, view, it))
            .collect(),
        cards: view.tables.iter().map(|table| card(request, table)).try_collect()?,
        back,
    };
    let status = match &view.mistake {
        Some(_) => StatusCode::BAD_REQUEST,
        None if request.page == Page::Trace && view.tables.iter().all(|it| it.rows.is_empty()) => {
            StatusCode::NOT_FOUND
        }
        None => StatusCode::OK,
    };
    Ok(render(status, &page))
}
