//! The hour in which each caller made the most writes. It can start at any write.

use std::cmp::Reverse;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, TimestampNanosecondType};
use chrono::{DateTime, Utc};
use itertools::Itertools;
use uptake_query::{
    Extract, IdNumbers, PagedRows, QueryError, RowRange, Selection, TimedWrite, WriteHour,
    for_each_batch,
};
use uptake_schemas::{Interval, Timestamp};

/// The 60 minutes in which one caller made the most writes.
pub struct BusiestHour {
    pub caller: String,
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub writes: u64,
    /// The writes reach the plan's `runaway_writes`.
    pub runaway: bool,
}

/// The callers so far.
#[derive(Default)]
struct Callers {
    names: IdNumbers,
    /// Each one's busiest hour so far, by number.
    busiest: Vec<Option<WriteHour>>,
    /// The writes whose hours have not been looked at yet, with their callers' numbers.
    writes: Vec<(usize, TimedWrite)>,
}

impl Callers {
    /// Takes some rows of [`Extract::WriteHours`]. An hour counts if it starts before `end`.
    fn add(&mut self, batch: &RecordBatch, end: Timestamp) {
        let rows = itertools::izip!(
            self.names.numbers_of(batch["caller"].as_string_view()),
            batch["time"].as_primitive::<TimestampNanosecondType>().values(),
            batch["weight"].as_primitive::<Float64Type>().values(),
            batch["is_hour"].as_boolean().values(),
        );
        self.busiest.resize(self.names.count(), None);
        for (caller, &time, &weight, is_hour) in rows {
            match Timestamp(time) {
                time if !is_hour => self.writes.push((caller, (time, weight))),
                start if start < end => {
                    WriteHour { start, writes: weight }.replace_if_busier(&mut self.busiest[caller])
                }
                _ => {}
            }
        }
    }

    /// Looks at each hour that starts with one of the writes before `end`, and drops those writes.
    fn look_at_hours(&mut self, end: Timestamp) {
        self.writes.sort_unstable_by_key(|(caller, _)| *caller);
        let mut own = Vec::new();
        for writes in self.writes.chunk_by(|one, next| one.0 == next.0) {
            own.clear();
            own.extend(writes.iter().map(|(_, write)| *write));
            if let Some(hour) = WriteHour::busiest(&mut own, end) {
                hour.replace_if_busier(&mut self.busiest[writes[0].0]);
            }
        }
        self.writes.retain(|(_, (time, _))| *time >= end);
    }

    fn bytes(&self) -> usize {
        self.names.bytes()
            + self.busiest.capacity() * size_of::<Option<WriteHour>>()
            + self.writes.capacity() * size_of::<(usize, TimedWrite)>()
    }
}

/// Each caller's busiest hour, without dry runs. The hour starts in the range, and may end after it.
pub async fn busiest_hours(
    selection: &Selection<'_>,
    runaway: u32,
    range: RowRange,
) -> Result<PagedRows<BusiestHour>, QueryError> {
    let end = selection.filter.to.unwrap_or(Interval::ALL.last);
    let memory = selection.snapshot.reservation("the times of writes");
    let mut callers = Callers::default();
    for part in selection.extract(Extract::WriteHours).await? {
        for_each_batch(part.rows, |batch| {
            callers.add(batch, end);
            Ok(memory.try_resize(callers.bytes())?)
        })
        .await?;
        // A later hour reaches into the next part.
        callers.look_at_hours(end.min(part.time.last - WriteHour::LENGTH));
    }
    callers.look_at_hours(end);

    let hours = Vec::from_iter(callers.busiest.iter().enumerate().filter_map(|(caller, hour)| {
        let WriteHour { start, writes } = (*hour)?;
        Some((Reverse(writes.round() as u64), callers.names.id_of(caller)?, start))
    }));
    let row = |(Reverse(writes), caller, start): (_, &str, Timestamp)| BusiestHour {
        caller: caller.into(),
        from: start.to_utc(),
        to: (start + WriteHour::LENGTH).to_utc(),
        writes,
        runaway: runaway > 0 && writes >= runaway.into(),
    };
    let total = hours.len();
    let busiest = hours.into_iter().k_smallest(total.min(range.skip.saturating_add(range.most)));
    Ok(PagedRows { rows: busiest.skip(range.skip).map(row).collect(), total })
}
