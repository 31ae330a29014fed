//! The hour in which each caller made the most writes. It can start at any write, so this reads the
//! time of every one.

use std::cmp::Reverse;
use std::time::Duration;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Float64Type, TimestampNanosecondType};
use chrono::{DateTime, Utc};
use datafusion::prelude::*;
use foldhash::HashMap;
use uptake_query::{Extract, PagedRows, QueryError, RowRange, Selection, for_each_batch};
use uptake_schemas::{Interval, Timestamp};

const HOUR: Duration = Duration::from_hours(1);
/// Roughly what it takes to hold a caller.
const BYTES_OF_A_CALLER: usize = 160;

/// The 60 minutes in which one caller made the most writes.
pub struct BusiestHour {
    pub caller: String,
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub writes: u64,
    /// The writes reach the plan's `runaway_writes`.
    pub runaway: bool,
}

/// The time of a write, and its weight.
type Write = (Timestamp, f64);

/// The callers by the hash of their name, which is quicker to compare.
type Callers = HashMap<u64, Caller>;

#[derive(Default)]
struct Caller {
    name: String,
    /// The writes whose hours have not been looked at yet.
    writes: Vec<Write>,
    /// The start of the busiest hour so far, and the sum of its weights.
    busiest: Option<Write>,
}

impl Caller {
    /// Looks at each hour that starts with one of `writes` before `end`, and drops those writes. Of equal
    /// hours, the earliest stays.
    fn look_at_hours(&mut self, end: Timestamp) {
        let all: f64 = self.writes.iter().map(|(_, weight)| weight).sum();
        // Most callers have too few writes for a busier hour, so theirs need not be put in order.
        if self.busiest.is_some_and(|(_, most)| all <= most) {
            return self.writes.retain(|(time, _)| *time >= end);
        }
        let mut writes = std::mem::take(&mut self.writes);
        // This sort is quick where each file's writes are in order already.
        writes.sort_by(|one, other| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1)));
        self.writes = writes[writes.partition_point(|(time, _)| *time < end)..].into();
        let (mut sum, mut later) = (0.0, writes.iter().peekable());
        for &(start, weight) in writes.iter().take_while(|(start, _)| *start < end) {
            while let Some((_, weight)) = later.next_if(|(time, _)| *time < start + HOUR) {
                sum += weight;
            }
            // The margin is for the rounding of fractional weights.
            if self.busiest.is_none_or(|(_, most)| sum > most + 1e-6) {
                self.busiest = Some((start, sum));
            }
            sum -= weight;
        }
    }
}

/// Each caller's busiest hour, without dry runs. The hour starts in the range, and may end after it.
pub async fn busiest_hours(
    selection: &Selection<'_>,
    runaway: u32,
    range: RowRange,
) -> Result<PagedRows<BusiestHour>, QueryError> {
    let filter = &selection.filter;
    let with_next_hour = selection.during(filter.from, filter.to.map(|to| to + HOUR))?;
    let end = filter.to.unwrap_or(Interval::ALL.last);
    let mut callers = Callers::default();
    for part in with_next_hour.extract(Extract::Writes)? {
        add_writes(selection, part.rows, &mut callers).await?;
        // A later hour reaches into the next part.
        let known_until = end.min(part.time.last - HOUR);
        callers.values_mut().for_each(|caller| caller.look_at_hours(known_until));
    }
    callers.values_mut().for_each(|caller| caller.look_at_hours(end));

    let mut hours = Vec::from_iter(callers.into_values().filter_map(|caller| {
        let (start, writes) = caller.busiest?;
        Some((Reverse(writes.round() as u64), caller.name, start))
    }));
    hours.sort_unstable();
    let row = |(Reverse(writes), caller, start): (_, _, Timestamp)| BusiestHour {
        caller,
        from: start.to_utc(),
        to: (start + HOUR).to_utc(),
        writes,
        runaway: runaway > 0 && writes >= runaway.into(),
    };
    let total = hours.len();
    Ok(PagedRows {
        rows: hours.into_iter().skip(range.skip).take(range.most).map(row).collect(),
        total,
    })
}

/// Gives each write that names a caller to that caller.
async fn add_writes(
    selection: &Selection<'_>,
    writes: DataFrame,
    callers: &mut Callers,
) -> Result<(), QueryError> {
    let (memory, mut added) = (selection.snapshot.reservation("the times of writes"), 0);
    let key = selection.snapshot.id_key();
    for_each_batch(writes, |batch| {
        let names = batch["caller"].as_string_view();
        let times = batch["time"].as_primitive::<TimestampNanosecondType>().values();
        let weights = batch["weight"].as_primitive::<Float64Type>().values();
        // A caller's writes are mostly next to each other, and then need one lookup.
        let (views, rows) = (names.views(), 0..names.len());
        let rows = Vec::from_iter(rows.filter(|&row| names.is_valid(row)));
        for rows in rows.chunk_by(|&one, &next| views[one] == views[next]) {
            let name = names.value(rows[0]);
            let new = || Caller { name: name.into(), ..Caller::default() };
            let caller = callers.entry(key.hash(name)).or_insert_with(new);
            caller.writes.extend(rows.iter().map(|&row| (Timestamp(times[row]), weights[row])));
        }
        added += rows.len();
        Ok(memory.try_resize(2 * added * size_of::<Write>() + callers.len() * BYTES_OF_A_CALLER)?)
    })
    .await
}
