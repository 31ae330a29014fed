//! A table's cells as the templates draw them.

use uptake_query::text_of;
use uptake_schemas::{count, duration};

use super::column::Cell;
use super::page::Page;
use super::params::{NONE, QueryParams};
use super::request::PageRequest;
use super::style::{Better, ColumnStyle, Place, Unit};
use super::table_data::{Row, TableData};
use super::timeline::{Axis, Line};

/// The deepest that a span is indented in a waterfall.
const MAX_INDENT: usize = 12;

#[derive(Default)]
pub(super) struct HtmlCell {
    pub text: String,
    pub href: Option<String>,
    pub class: String,
    pub beside: Vec<HtmlCell>,
    pub below: Vec<HtmlCell>,
    /// The start and the width of a bar behind the text, in percent.
    pub bar: Option<[String; 2]>,
    pub is_folded: bool,
    /// The text has code between backticks.
    pub has_code: bool,
}

impl HtmlCell {
    /// `filters` leave the calls that the cell's row is about.
    pub fn new(
        request: &PageRequest,
        style: &ColumnStyle,
        cell: &Cell,
        filters: &QueryParams,
    ) -> Self {
        let link = |page| {
            let start = if page == Page::Calls { filters.clone() } else { request.params.main() };
            request.link(page, &start.with_all(&cell.link_filters).with_all(&style.link_filters))
        };
        let lacks_subject = |page: &Page| {
            cell.link_filters
                .iter()
                .any(|(name, value)| Some(&**name) == page.subject() && value == NONE)
        };
        Self {
            text: style.text(&cell.value, request.snapshot.calendar),
            href: style.page.filter(|page| !cell.value.is_null() && !lacks_subject(page)).map(link),
            class: class_of(style, cell),
            has_code: style.unit == Unit::Advice,
            is_folded: style.unit == Unit::Attributes,
            ..Self::default()
        }
    }

    fn draw_bar(&mut self, [start, width]: [f64; 2], class: &str) {
        self.bar = Some([start, width].map(|share| format!("{:.2}", 100.0 * share)));
        self.class = class.into();
    }
}

/// Only a change that is more than noise is good or bad news.
pub(super) fn class_of_change(better: Better, difference: f64, is_clear: bool) -> &'static str {
    match (better, difference > 0.0) {
        _ if !is_clear => "",
        (Better::Neither, _) => "",
        (Better::Higher, true) | (Better::Lower, false) => "better",
        _ => "worse",
    }
}

fn class_of(style: &ColumnStyle, Cell { value, is_clear, .. }: &Cell) -> String {
    match style.unit {
        Unit::Difference => {
            format!(
                "number change {}",
                class_of_change(style.better, value.as_f64().unwrap_or_default(), *is_clear)
            )
        }
        Unit::State => {
            let is_unsafe = |letter: char| !letter.is_ascii_lowercase() && letter != '_';
            format!("state {}", text_of(value).replace(is_unsafe, ""))
        }
        Unit::Heat => {
            format!("number heat-{:.0}", value.as_f64().map_or(0.0, |share| 5.0 * share).ceil())
        }
        Unit::Raw if value.is_number() => "number".into(),
        unit if unit.is_number() => "number".into(),
        Unit::Id | Unit::Shape => "id".into(),
        Unit::Name | Unit::Check => "name".into(),
        Unit::Flag => "flag".into(),
        Unit::Prose | Unit::Advice | Unit::Names => "prose".into(),
        _ => String::new(),
    }
}

fn class_of_span(has_failed: bool) -> &'static str {
    if has_failed { "span bad" } else { "span ok" }
}

fn indented(text: &str, row: &Row) -> String {
    "\u{2003}".repeat(row.timing.depth.min(MAX_INDENT)) + text
}

/// Draws the rows of one table. Bars are scaled to all of its rows.
struct RowWriter<'a> {
    request: &'a PageRequest<'a>,
    table: &'a TableData,
    longest_bar: f64,
    axis: Axis,
}

impl RowWriter<'_> {
    fn row(&self, row: &Row) -> Vec<HtmlCell> {
        let filters = self.table.filters_of(row, self.request);
        let mut cells = Vec::<HtmlCell>::new();
        for (place, style) in self.table.shown_columns() {
            let mut cell = HtmlCell::new(self.request, style, &row.cells[place], &filters);
            if style.unit == Unit::Offset {
                cell.draw_bar(
                    self.axis.bar_of(std::slice::from_ref(row)),
                    class_of_span(row.timing.has_failed),
                );
            }
            match (style.place, cells.last_mut()) {
                (Place::Beside | Place::Below, _) if cell.text.is_empty() => {}
                (Place::Beside, Some(last)) if last.text == cell.text => {}
                (Place::Beside, Some(last)) => last.beside.push(cell),
                (Place::Below, Some(last)) => last.below.push(cell),
                _ => cells.push(cell),
            }
        }
        if let Some(first) = cells.first_mut() {
            if let Some(length) = row.bar {
                first.draw_bar([0.0, length / self.longest_bar], "barred");
            }
            first.text = indented(&first.text, row);
        }
        cells
    }

    /// The one row for a loop's later turns, which links to them.
    fn repeats(&self, rows: &[Row], rows_in_a_turn: usize, skip: usize) -> Vec<HtmlCell> {
        let Self { request, table, .. } = self;
        let failed = rows
            .chunks(rows_in_a_turn)
            .filter(|turn| turn.iter().any(|row| row.timing.has_failed))
            .count();
        let what = if rows_in_a_turn == 1 {
            "this step".into()
        } else {
            format!("these {rows_in_a_turn} steps")
        };
        let text = format!("{} more of {what}", count((rows.len() / rows_in_a_turn) as u64));
        let slowest = rows.iter().map(|row| row.timing.duration_ms).fold(0.0, f64::max);
        let failures = if failed > 0 { count(failed as u64) } else { "None".into() };
        let summary = HtmlCell {
            text: indented(
                &format!("{failures} failed. The slowest took {}.", duration(slowest)),
                &rows[0],
            ),
            ..HtmlCell::default()
        };
        let unfolded = request.params.with("table", table.id).with("offset", &skip.to_string());
        let cell = |style: &ColumnStyle| {
            let mut cell = HtmlCell::default();
            if style.unit == Unit::Offset {
                cell.draw_bar(
                    self.axis.bar_of(rows),
                    &format!("{} loop", class_of_span(failed > 0)),
                );
            }
            cell
        };
        let mut cells =
            Vec::from_iter(table.columns.iter().filter(|it| it.place == Place::Cell).map(cell));
        cells[0] = HtmlCell {
            text: indented(&text, &rows[0]),
            href: Some(request.link(request.page, &unfolded)),
            class: "name".into(),
            below: vec![summary],
            ..HtmlCell::default()
        };
        cells
    }
}

/// The cells of these lines of a table.
pub(super) fn html_rows(
    request: &PageRequest,
    table: &TableData,
    lines: &[Line],
) -> Vec<Vec<HtmlCell>> {
    let longest_bar = table.rows.iter().filter_map(|row| row.bar).fold(f64::MIN_POSITIVE, f64::max);
    let writer = RowWriter { request, table, longest_bar, axis: Axis::of(&table.rows) };
    let cells = |line: &Line| match *line {
        Line::Row(row) => writer.row(row),
        Line::Repeats { rows, rows_in_a_turn, skip } => writer.repeats(rows, rows_in_a_turn, skip),
    };
    lines.iter().map(cells).collect()
}
