//! A caller's busiest hour of writes, and the extracts from which it can be found for any whole days.
//!
//! For each caller, an extract has one row that sums up their busiest hour within the day. An hour may
//! also reach past midnight, so the extract keeps the single writes of the day's first and last hours.
//! It keeps all the writes of a caller whom a filter could divide, such as one who used two clients.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{AsArray, BooleanArray, Float64Array, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::{Float64Type, TimestampNanosecondType};
use datafusion::prelude::*;
use foldhash::HashMap;
use foldhash::quality::RandomState;
use itertools::Itertools;
use uptake_schemas::Timestamp;
use uptake_store::RollupWriter;

use super::extracts::FILTERABLE;
use super::{Day, Extract};
use crate::{QueryError, Snapshot, for_each_batch, map_texts};

/// Sums of weights that differ by less than this are equal. Fractional weights are rounded.
const ROUNDING: f64 = 1e-6;

/// The time of a write, and its weight.
pub type TimedWrite = (Timestamp, f64);

/// The 60 minutes from one of a caller's writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WriteHour {
    pub start: Timestamp,
    /// The sum of the weights of the caller's writes in it.
    pub writes: f64,
}

impl WriteHour {
    pub const LENGTH: Duration = Duration::from_hours(1);

    /// Replaces `busiest` if this hour has more writes, or as many and starts earlier.
    pub fn replace_if_busier(self, busiest: &mut Option<Self>) {
        let is_busier = busiest.is_none_or(|other| match self.writes - other.writes {
            more if more.abs() > ROUNDING => more > 0.0,
            _ => self.start < other.start,
        });
        if is_busier {
            *busiest = Some(self);
        }
    }

    /// The busiest hour that starts with one of these writes, before `end`. It puts them in order.
    pub fn busiest(writes: &mut [TimedWrite], end: Timestamp) -> Option<Self> {
        writes.sort_unstable_by(|one, other| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1)));
        let (mut busiest, mut sum, mut later) = (None, 0.0, writes.iter().peekable());
        for &(start, weight) in writes.iter().take_while(|(start, _)| *start < end) {
            while let Some((_, weight)) = later.next_if(|(time, _)| *time < start + Self::LENGTH) {
                sum += weight;
            }
            Self { start, writes: sum }.replace_if_busier(&mut busiest);
            sum -= weight;
        }
        busiest
    }
}

/// Who made a write, as two hashes.
#[derive(Clone, Copy)]
struct Author {
    /// Of the caller, and in [`Extract::WriteHoursByTool`] of the tool too.
    caller: u64,
    /// Of all else that a filter can test.
    traits: u64,
}

/// One caller's writes of the day.
struct CallersWrites {
    traits: u64,
    /// Whether the writes differ in their traits, so that a filter may leave only some of them.
    is_divisible: bool,
    writes: Vec<TimedWrite>,
}

/// What the extract has of one caller, beside their writes around midnight.
enum Kept {
    AllWrites,
    /// Their busiest hour, until its row has been written.
    Hour(Option<WriteHour>),
}

/// Tells who made each write.
struct Authors {
    is_by_tool: bool,
    hasher: RandomState,
}

impl Authors {
    /// The tool, the caller's two ids, and every other text that a filter can test.
    fn columns() -> [&'static str; FILTERABLE.len() - 2] {
        let first = ["plan_tool", "user_id", "lone_token_id"];
        // Whether a caller is test traffic follows from their user and tenant.
        let left_out = ["time", "tool", "is_test_caller"];
        let is_other = |name: &&str| !first.contains(name) && !left_out.contains(name);
        let all = first.into_iter().chain(FILTERABLE.into_iter().filter(is_other));
        all.collect_array().expect("three are left out, and one is added")
    }

    /// Each row's write, and its author.
    fn of(&self, batch: &RecordBatch) -> impl Iterator<Item = (Author, TimedWrite)> {
        let texts = Self::columns().map(|name| batch[name].as_string_view());
        let authors = map_texts(texts, |[tool, traits @ ..]| Author {
            caller: self
                .hasher
                .hash_one((traits[0].or(traits[1]), tool.filter(|_| self.is_by_tool))),
            traits: self.hasher.hash_one(traits),
        });
        let times = batch["time"].as_primitive::<TimestampNanosecondType>().values();
        let weights = batch["weight"].as_primitive::<Float64Type>().values();
        let writes = times.iter().zip(weights).map(|(&time, &weight)| (Timestamp(time), weight));
        authors.into_iter().zip(writes)
    }
}

/// Reads the writes once, to decide what is kept of each caller.
async fn choose(
    snapshot: &Snapshot,
    writes: DataFrame,
    authors: &Authors,
    day: &Day,
) -> Result<HashMap<u64, Kept>, QueryError> {
    let (memory, mut rows) = (snapshot.reservation("the writes of a day"), 0);
    let mut callers = HashMap::<u64, CallersWrites>::default();
    for_each_batch(writes, |batch| {
        for (Author { caller, traits }, write) in authors.of(batch) {
            let new = || CallersWrites { traits, is_divisible: false, writes: Vec::new() };
            let own = callers.entry(caller).or_insert_with(new);
            own.is_divisible |= own.traits != traits;
            own.writes.push(write);
        }
        rows += batch.num_rows();
        let of_callers = callers.capacity() * size_of::<(u64, CallersWrites)>();
        Ok(memory.try_resize(of_callers + 4 * rows * size_of::<TimedWrite>())?)
    })
    .await?;
    let kept = |mut own: CallersWrites| match own.is_divisible {
        true => Kept::AllWrites,
        false => Kept::Hour(WriteHour::busiest(&mut own.writes, day.time.end())),
    };
    Ok(callers.into_iter().map(|(caller, own)| (caller, kept(own))).collect())
}

/// Writes one of the two extracts of these writes. An hour's row is a copy of its first write.
pub(super) async fn write(
    snapshot: &Snapshot,
    extract: Extract,
    writes: DataFrame,
    day: &Day,
    writer: &mut RollupWriter,
) -> Result<(), QueryError> {
    let is_by_tool = extract == Extract::WriteHoursByTool;
    let authors = Authors { is_by_tool, hasher: RandomState::default() };
    let writes = writes.select(extract.facts().chain(["plan_tool"]).map(col))?;
    let mut callers = choose(snapshot, writes.clone(), &authors, day).await?;

    let schema = extract.schema(snapshot);
    let weight_place = schema.index_of("weight")?;
    let inner_hours = day.time.first + WriteHour::LENGTH..day.time.end() - WriteHour::LENGTH;
    for_each_batch(writes, |batch| {
        // Each new row's number in the batch, its weight, and whether it is an hour.
        let mut rows = Vec::new();
        for (row, (author, (time, weight))) in authors.of(batch).enumerate() {
            let kept = callers.get_mut(&author.caller).expect("both passes read the same writes");
            if matches!(kept, Kept::AllWrites) || !inner_hours.contains(&time) {
                rows.push((row as u32, weight, false));
            }
            if let Kept::Hour(hour) = kept
                && let Some(hour) = hour.take_if(|hour| hour.start == time)
            {
                rows.push((row as u32, hour.writes, true));
            }
        }
        let (numbers, weights, are_hours): (Vec<_>, Vec<_>, Vec<_>) = rows.into_iter().collect();
        let facts = &batch.columns()[..extract.facts().count()];
        let mut columns = take_arrays(facts, &UInt32Array::from(numbers), None)?;
        columns[weight_place] = Arc::new(Float64Array::from(weights));
        columns.push(Arc::new(BooleanArray::from(are_hours)));
        Ok(writer.write(&RecordBatch::try_new(schema.clone(), columns)?)?)
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earliest_of_the_busiest_hours_is_taken_and_its_end_is_not_in_it() {
        let at = |minute| Timestamp(0) + Duration::from_mins(minute);
        let mut writes = [200, 259, 0, 60, 100, 300].map(|minute| (at(minute), 1.0));
        let mut busiest = |end| WriteHour::busiest(&mut writes, at(end));
        assert_eq!(busiest(999), Some(WriteHour { start: at(60), writes: 2.0 }));
        assert_eq!(busiest(60), Some(WriteHour { start: at(0), writes: 1.0 }));
        assert_eq!(busiest(0), None);
    }
}
