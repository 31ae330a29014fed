//! A headline figure on a page, with its change since the previous period.

use uptake_gates::Movement;
use uptake_schemas::percent;

use super::html_cell::{HtmlCell, class_of_change};
use super::style::Unit;
use super::{PageRequest, Tile};

/// A figure that moved by less than this share of itself is called steady.
const STEADY: f64 = 0.02;

pub(super) struct HtmlTile {
    pub label: String,
    pub value: HtmlCell,
    pub change: Option<Change>,
}

/// How a tile's figure has moved since the period before.
pub(super) struct Change {
    /// As in "↑ 12% from".
    pub words: String,
    pub class: &'static str,
    pub earlier: HtmlCell,
}

/// `None` if there is nothing to compare, as when both figures are zero.
fn change_of(request: &PageRequest, tile: &Tile) -> Option<Change> {
    let [from, to] = request.compared_with()?.map(|time| time.to_utc().to_rfc3339());
    let Movement { before, now } = tile.movement().filter(|it| it.before > 0.0 || it.now > 0.0)?;
    let arrow = if now > before { '↑' } else { '↓' };
    let words = match (now / before - 1.0).abs() {
        ..=STEADY => "steady, was".into(),
        _ if tile.style.unit == Unit::Share || before == 0.0 => format!("{arrow} from"),
        size => format!("{arrow} {} from", percent(size, None)),
    };
    let filters = request.params.filters().with("from", &from).with("to", &to);
    Some(Change {
        words,
        class: class_of_change(tile.style.better, now - before, tile.current.is_clear),
        earlier: HtmlCell::new(request, &tile.style, &tile.previous, &filters),
    })
}

impl HtmlTile {
    pub fn new(request: &PageRequest, tile: &Tile) -> Self {
        Self {
            label: tile.style.heading.clone(),
            value: HtmlCell::new(request, &tile.style, &tile.current, &request.params.filters()),
            change: change_of(request, tile),
        }
    }
}
