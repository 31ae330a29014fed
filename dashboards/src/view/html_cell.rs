//! A table's cells as the templates draw them.

use uptake_query::text_of;

use super::column::Cell;
use super::page::Page;
use super::params::QueryParams;
use super::request::PageRequest;
use super::style::{ColumnStyle, Place, Unit};
use super::table_data::{Row, TableData};

/// The deepest that a span is indented in a waterfall.
const MAX_INDENT: usize = 12;
/// The least share of a timeline's width that a bar takes, so that it can be seen.
const MIN_BAR_WIDTH: f64 = 0.005;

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
        Self {
            text: style.text(&cell.value, request.snapshot.calendar),
            href: style.page.filter(|_| !cell.value.is_null()).map(link),
            class: class_of(style.unit, cell),
            has_code: style.unit == Unit::Advice,
            is_folded: style.unit == Unit::Attributes,
            ..Self::default()
        }
    }

    fn draw_bar(&mut self, start: f64, width: f64, class: &str) {
        self.bar = Some([start, width].map(|share| format!("{:.2}", 100.0 * share)));
        self.class = class.into();
    }
}

fn class_of(unit: Unit, Cell { value, .. }: &Cell) -> String {
    match unit {
        Unit::State => {
            let is_unsafe = |letter: char| !letter.is_ascii_lowercase() && letter != '_';
            format!("state {}", text_of(value).replace(is_unsafe, ""))
        }
        Unit::Heat => {
            format!("number heat-{:.0}", value.as_f64().map_or(0.0, |share| 5.0 * share).ceil())
        }
        Unit::Raw if value.is_number() => "number".into(),
        unit if unit.is_number() => "number".into(),
        Unit::Id => "id".into(),
        Unit::Flag => "flag".into(),
        Unit::Prose | Unit::Advice | Unit::Names => "prose".into(),
        _ => String::new(),
    }
}

/// The cells of these rows of a table. Bars are scaled to all of the table's rows.
pub(super) fn html_rows(
    request: &PageRequest,
    table: &TableData,
    rows: &[&Row],
) -> Vec<Vec<HtmlCell>> {
    let largest =
        |value: fn(&Row) -> f64| table.rows.iter().map(value).fold(f64::MIN_POSITIVE, f64::max);
    let longest_bar = largest(|row| row.bar.unwrap_or_default());
    let timeline_start = table.rows.first().map_or(0.0, |row| row.timing.offset_ms);
    let timeline_end = largest(|row| row.timing.offset_ms + row.timing.duration_ms);
    let timeline_ms = (timeline_end - timeline_start).max(f64::MIN_POSITIVE);

    let html_row = |row: &&Row| {
        let filters = table.filters_of(row, request);
        let mut cells = Vec::<HtmlCell>::new();
        for (style, cell) in table.columns.iter().zip(&row.cells) {
            if style.place == Place::Nowhere {
                continue;
            }
            let mut cell = HtmlCell::new(request, style, cell, &filters);
            if style.unit == Unit::Offset {
                let width = (row.timing.duration_ms / timeline_ms).max(MIN_BAR_WIDTH);
                let start =
                    ((row.timing.offset_ms - timeline_start) / timeline_ms).min(1.0 - width);
                cell.draw_bar(
                    start,
                    width,
                    if row.timing.has_failed { "span bad" } else { "span ok" },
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
                first.draw_bar(0.0, length / longest_bar, "barred");
            }
            first.text.insert_str(0, &"\u{2003}".repeat(row.timing.depth.min(MAX_INDENT)));
        }
        cells
    };
    rows.iter().map(html_row).collect()
}
