//! The rows of a waterfall: its time axis, and its loops, which fold into one row.

use super::chart::{Tick, round_steps};
use super::html_chart::round_duration;
use super::table_data::Row;

/// The most rows in one turn of a loop, such as a call with its downstream spans.
const MAX_ROWS_IN_A_TURN: usize = 8;
/// The fewest turns that fold.
const MIN_TURNS: usize = 10;
/// The least share of the axis that a bar takes, so that it can be seen.
const MIN_BAR_WIDTH: f64 = 0.005;

/// A row's place on a timeline.
#[derive(Clone, Default)]
pub(crate) struct Timing {
    /// What the row is. Rows of one name and depth repeat each other.
    pub name: String,
    pub offset_ms: f64,
    pub duration_ms: f64,
    pub has_failed: bool,
    /// How far the row is indented, in a tree of spans.
    pub depth: usize,
}

/// The time that a waterfall's width stands for.
pub(super) struct Axis {
    start_ms: f64,
    length_ms: f64,
}

fn end_of(row: &Row) -> f64 {
    row.timing.offset_ms + row.timing.duration_ms
}

impl Axis {
    pub fn of(rows: &[Row]) -> Self {
        let start_ms = rows.first().map_or(0.0, |row| row.timing.offset_ms);
        Self {
            start_ms,
            length_ms: (rows.iter().map(end_of).fold(0.0, f64::max) - start_ms).max(0.001),
        }
    }

    /// The start and the width of the bar that covers these rows, as shares of the axis.
    pub fn bar_of(&self, rows: &[Row]) -> [f64; 2] {
        let Self { start_ms, length_ms } = Self::of(rows);
        let width = (length_ms / self.length_ms).max(MIN_BAR_WIDTH);
        [((start_ms - self.start_ms) / self.length_ms).min(1.0 - width), width]
    }

    /// The time since the first row, in a unit that suits the length.
    pub fn ticks(&self) -> Vec<Tick> {
        let units = [(86_400_000.0, "d"), (3_600_000.0, "h"), (60_000.0, "min")];
        let long = units.into_iter().find(|(unit_ms, _)| self.length_ms >= 3.0 * unit_ms);
        let length = self.length_ms / long.map_or(1.0, |(unit_ms, _)| unit_ms);
        let tick = |value: f64| Tick {
            at: format!("{:.2}", 100.0 * value / length),
            label: long
                .map_or_else(|| round_duration(value), |(_, unit)| format!("{value} {unit}")),
        };
        round_steps(length, 0.001)
            .into_iter()
            .filter(|&value| value < 0.92 * length)
            .map(tick)
            .collect()
    }
}

/// One line of a waterfall.
pub(super) enum Line<'t> {
    Row(&'t Row),
    /// The turns of a loop after its first, which start at the table's row `skip`.
    Repeats {
        rows: &'t [Row],
        rows_in_a_turn: usize,
        skip: usize,
    },
}

impl Line<'_> {
    /// How many of the table's rows it stands for.
    pub fn rows(&self) -> usize {
        match self {
            Self::Row(_) => 1,
            Self::Repeats { rows, .. } => rows.len(),
        }
    }
}

/// The rows in one turn and the number of turns, if the rows start with a loop.
fn loop_at_start(rows: &[Row]) -> Option<(usize, usize)> {
    let is_alike = |(one, other): &(&Row, &Row)| {
        (&one.timing.name, one.timing.depth) == (&other.timing.name, other.timing.depth)
    };
    let turns = |length: usize| {
        1 + rows.iter().zip(rows.iter().skip(length)).take_while(is_alike).count() / length
    };
    (1..=MAX_ROWS_IN_A_TURN)
        .map(|length| (length, turns(length)))
        .find(|&(_, turns)| turns >= MIN_TURNS)
}

/// The rows, with each loop as its first turn and one line for the rest.
pub(super) fn folded(rows: &[Row]) -> Vec<Line<'_>> {
    let (mut lines, mut place) = (Vec::new(), 0);
    while place < rows.len() {
        let (length, turns) = loop_at_start(&rows[place..]).unwrap_or((1, 1));
        let (skip, end) = (place + length, place + length * turns);
        lines.extend(rows[place..skip].iter().map(Line::Row));
        lines.extend((turns > 1).then(|| Line::Repeats {
            rows: &rows[skip..end],
            rows_in_a_turn: length,
            skip,
        }));
        place = end;
    }
    lines
}
