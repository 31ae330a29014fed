//! How tiles and the rows of breakdowns have changed since the previous period, and which changes are
//! more than noise.

use std::collections::HashMap;

use itertools::Itertools;
use uptake_analytics::explore::ByPeriod;
use uptake_analytics::{BreakdownRow, Figures, Measure, Tallies, Tally, tallies};
use uptake_gates::Movement;
use uptake_query::{Dimension, Period, QueryError};
use uptake_schemas::{percent, plural};

use super::column::Column;
use super::field::Field;
use super::request::{Layout, PageRequest};
use super::style::{Better, Unit};
use super::table::Table;
use super::{Tile, View};

/// The most rows that a page adds for values that had calls only in the previous period.
const MAX_GONE: usize = 5;

/// The value of each of a breakdown's dimensions.
type Key = Vec<Option<String>>;

impl Tile {
    pub(super) fn movement(&self) -> Option<Movement> {
        Some(Movement { before: self.previous.value.as_f64()?, now: self.current.value.as_f64()? })
    }
}

impl View {
    /// Marks the tiles of these columns whose change is more than noise. `values` are those of a chart.
    pub async fn weigh_changes<T>(
        &mut self,
        request: &PageRequest<'_>,
        values: &[ByPeriod<T>],
        columns: impl IntoIterator<Item = Column<T>>,
    ) -> Result<(), QueryError> {
        let pairs = request.matched_periods().await?;
        let by_key: HashMap<_, _> = values.iter().map(|row| (&row.period, &row.values)).collect();
        for column in columns {
            let is_count = column.style.unit == Unit::Count;
            let value = |period: &Period| match by_key.get(&period.key) {
                Some(values) => column.cell(values).value.as_f64(),
                None => is_count.then_some(0.0),
            };
            let movement = |[before, now]: &[Period; 2]| {
                Some(Movement { before: value(before)?, now: value(now)? })
            };
            let periods = pairs.iter().filter_map(movement).collect_vec();
            for tile in self.tiles.iter_mut().filter(|tile| tile.style.key == column.key()) {
                tile.current.is_clear = tile.movement().is_some_and(|it| {
                    it.is_clear_in(&periods) && (!is_count || it.is_clear_as_a_count())
                });
            }
        }
        Ok(())
    }

    /// The end of a sentence on a tile's figure, as in ", up 12% on the previous period". It is empty unless
    /// the change is more than noise.
    pub fn trend_of(&self, measure: Measure) -> String {
        let tile = self
            .tiles
            .iter()
            .find(|tile| tile.style.key == measure.name() && tile.current.is_clear);
        let Some((tile, Movement { before, now })) = tile.zip(tile.and_then(Tile::movement)) else {
            return String::new();
        };
        let way = if now > before { "up" } else { "down" };
        match tile.style.unit {
            Unit::Share => format!(", {way} from {} in the previous period", percent(before, None)),
            _ if before == 0.0 => ", against none in the previous period".into(),
            _ => format!(
                ", {way} {} on the previous period",
                percent((now / before - 1.0).abs(), None)
            ),
        }
    }

    /// Like [`Self::weigh_changes`], for the tiles that count users, tenants or sessions.
    pub fn weigh_distinct_counts(&mut self) {
        let distinct = [Measure::Users, Measure::Tenants, Measure::Sessions].map(Measure::name);
        for tile in self.tiles.iter_mut().filter(|tile| distinct.contains(&&*tile.style.key)) {
            tile.current.is_clear = tile.movement().is_some_and(Movement::is_clear_as_a_count);
        }
    }
}

/// The calls, or the errors, of a breakdown's rows in the previous period.
pub(crate) struct Changes {
    by: Vec<Dimension>,
    measure: Measure,
    earlier: HashMap<Key, f64>,
    /// For each pair of matching periods.
    periods: HashMap<Key, Vec<Movement>>,
}

fn count_in(tally: &Tally, measure: Measure) -> f64 {
    if measure == Measure::Errors { tally.errors } else { tally.calls }
}

impl Changes {
    /// `None` if there is no previous period. `measure` is the calls or the errors. For a breakdown by user
    /// or by tenant, `callers` are those that the table shows.
    pub async fn of(
        request: &PageRequest<'_>,
        by: &[Dimension],
        measure: Measure,
        callers: Option<&[Option<&str>]>,
    ) -> Result<Option<Self>, QueryError> {
        let Some([from, to]) = request.previous().await? else { return Ok(None) };
        let (before, pairs) =
            (request.selection.during(Some(from), Some(to))?, request.matched_periods().await?);
        let mut changes =
            Self { by: by.into(), measure, earlier: HashMap::new(), periods: HashMap::new() };
        if let Some(([_, first], [_, last])) = pairs.first().zip(pairs.last()) {
            let (dated, now) = (
                [by, &[request.unit()]].concat(),
                request.selection.during(Some(first.start), Some(last.end))?,
            );
            if let (Some(before), Some(now)) = futures::try_join!(
                tallies(&before, &dated, callers),
                tallies(&now, &dated, callers)
            )? {
                changes.add_earlier(&before);
                changes.add_periods(&pairs, [before, now]);
                return Ok(Some(changes));
            }
        }
        let Some(before) = tallies(&before, by, callers).await? else { return Ok(None) };
        changes.add_earlier(&before);
        Ok(Some(changes))
    }

    fn add_earlier(&mut self, before: &Tallies) {
        for (key, tally) in before.iter().sorted_by_key(|(key, _)| *key) {
            *self.earlier.entry(key[..self.by.len()].into()).or_default() +=
                count_in(tally, self.measure);
        }
    }

    /// The keys of the tallies end with a period's.
    fn add_periods(&mut self, pairs: &[[Period; 2]], sides: [Tallies; 2]) {
        for (side, tallies) in sides.into_iter().enumerate() {
            let places: HashMap<_, _> = pairs.iter().map(|pair| &pair[side].key).zip(0..).collect();
            for (mut key, tally) in tallies {
                let Some(&place): Option<&usize> =
                    key.pop().flatten().and_then(|period| places.get(&period))
                else {
                    continue;
                };
                let none = || vec![Movement { before: 0.0, now: 0.0 }; pairs.len()];
                let movement = &mut self.periods.entry(key).or_insert_with(none)[place];
                *[&mut movement.before, &mut movement.now][side] = count_in(&tally, self.measure);
            }
        }
    }

    fn key_of(row: &BreakdownRow) -> Key {
        row.keys.iter().map(|(_, value)| value.clone()).collect()
    }

    fn movement_of(&self, row: &BreakdownRow) -> Movement {
        let before = self.earlier.get(&Self::key_of(row)).map_or(0.0, |it| it.round());
        Movement { before, now: self.measure.value(&row.figures).as_f64().unwrap_or_default() }
    }

    fn is_clear(&self, row: &BreakdownRow) -> bool {
        let (all, periods) = (self.movement_of(row), self.periods.get(&Self::key_of(row)));
        all.is_clear_as_a_count() && periods.is_some_and(|periods| all.is_clear_in(periods))
    }

    /// Rows for the busiest values of the previous period that `rows` lack, so that a page shows a client that
    /// has left. Programs get only the values that have calls.
    pub fn gone(&self, request: &PageRequest, rows: &[BreakdownRow]) -> Vec<BreakdownRow> {
        let present: std::collections::HashSet<_> = rows.iter().map(Self::key_of).collect();
        let gone = self.earlier.iter().filter(|(key, count)| {
            **count > 0.0 && !present.contains(*key) && request.layout == Layout::Html
        });
        let row = |(key, _): (&Key, _)| BreakdownRow {
            keys: self.by.iter().copied().zip(key.clone()).collect(),
            figures: Figures::default(),
            attempt: None,
        };
        gone.k_smallest_by(MAX_GONE, |one, other| other.1.total_cmp(one.1).then(one.0.cmp(other.0)))
            .map(row)
            .collect()
    }

    /// A sentence on the row with the largest change that is more than noise.
    fn driver_among(&self, rows: &[BreakdownRow]) -> Option<String> {
        let change = |row: &BreakdownRow| {
            let Movement { before, now } = self.movement_of(row);
            (now - before) as i64
        };
        let row =
            rows.iter().filter(|row| self.is_clear(row)).max_by_key(|row| change(row).abs())?;
        let noun = if self.measure == Measure::Errors { "error" } else { "call" };
        let (size, way) = (
            plural(change(row).unsigned_abs(), noun),
            if change(row) > 0 { "more" } else { "fewer" },
        );
        let size = size.replacen(' ', &format!(" {way} "), 1);
        // Where a client has a row for each of several audiences, one row is not the client's whole change.
        let is_divided = !rows.iter().map(|row| row.key(self.by[0])).all_unique();
        let (by, name) = match self.by[..] {
            [first, second] if is_divided => (
                format!("{first} and {second}"),
                format!("{} ({})", row.key(first)?, row.key(second)?),
            ),
            _ => (self.by[0].to_string(), row.key(self.by[0])?.to_owned()),
        };
        Some(format!("The largest clear change by {by} is that of {name}, with {size}."))
    }
}

impl Table<BreakdownRow> {
    /// Adds the columns of each row's change in `measure`. With no previous period they are empty, and a page
    /// leaves them out.
    pub fn with_changes(self, measure: Measure, changes: Option<Changes>) -> Self {
        let name = measure.name();
        let Some(changes) = changes.map(std::sync::Arc::new) else {
            let keys = ["change", "relative_change", &format!("previous_{name}")];
            return self.columns(keys.map(|key| Column::hidden(Field::new(key, |_| ()))));
        };
        let driver = changes.driver_among(self.items());
        let field = |name: &str, value: fn(Movement) -> serde_json::Value| {
            let changes = changes.clone();
            Field::new(name, move |row: &BreakdownRow| value(changes.movement_of(row)))
        };
        let difference = field("change", |it| ((it.now - it.before) as i64).into());
        let relative = field("relative_change", |it| {
            (it.before > 0.0).then(|| it.now / it.before - 1.0).into()
        });
        let previous = field(&format!("previous_{name}"), |it| (it.before as u64).into());
        let better =
            if changes.measure == Measure::Errors { Better::Lower } else { Better::Higher };
        self.compared(name, driver).columns([
            Unit::Difference
                .of(difference, "Change")
                .unlinked()
                .better(better)
                .coloured_if(move |row| changes.is_clear(row)),
            Unit::Change.of(relative, "Relative change").unlinked().beside(),
            Column::hidden(previous),
        ])
    }
}
