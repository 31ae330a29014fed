//! Finds the sessions that repeat calls.

use std::ops::Range;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Date32Type, TimestampNanosecondType, UInt64Type};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::prelude::*;
use foldhash::HashMap;
use itertools::Itertools;
use uptake_query::{Extract, QueryError, Selection, compute, fold_batches};
use uptake_schemas::{Interval, Timestamp};

use super::newest::Extent;

/// A session that has repeats.
#[derive(Default)]
pub(super) struct Looping {
    pub repeats: usize,
    /// For each day on which it has repeats, a time that encloses its calls of that day.
    pub times: Vec<Interval>,
}

/// The selection's sessions that have repeats, by the hash of their id.
pub(super) async fn looping_in(
    selection: &Selection<'_>,
) -> Result<HashMap<u64, Looping>, QueryError> {
    let (snapshot, mut looping) = (selection.snapshot, HashMap::<u64, Looping>::default());
    let comparable = col("has_session").and(col("has_arguments_hash"));
    if Extent::of(selection, selection.call_rollups()?.filter(comparable)?).await?.rows == 0 {
        return Ok(looping);
    }
    let day = snapshot.functions.local_day.call(vec![col("time")]);
    for part in selection.extract(Extract::Repeats).await? {
        let calls = SessionCalls::new(snapshot.reservation("the calls of sessions"));
        let rows = part.rows.with_column("day", day.clone())?;
        let calls = fold_batches(rows, calls, SessionCalls::add).await?;
        for day in compute(|| calls.days_with_repeats()).await? {
            let session = looping.entry(day.session).or_default();
            session.repeats += day.repeats;
            session.times.push(day.time);
        }
    }
    Ok(looping)
}

/// One session's repeats on one day.
struct SessionDay {
    session: u64,
    repeats: usize,
    /// A time that encloses its calls of that day.
    time: Interval,
}

/// Some calls of one session on one day, which were in one batch.
struct Run {
    session: u64,
    day: i32,
    time: Interval,
    /// The batch's place in [`SessionCalls::requests`].
    batch: u32,
    /// Where their hashes are among the batch's.
    requests: Range<u32>,
}

/// Up to millions of calls. A session's calls are mostly stored near each other, so there are far fewer
/// runs than calls, and only the runs are sorted all together.
struct SessionCalls {
    runs: Vec<Run>,
    /// For each batch, the hash that each call shares with its repeats. A call with unknown arguments has none.
    requests: Vec<Vec<u64>>,
    bytes_of_requests: usize,
    memory: MemoryReservation,
}

/// The numbers of a batch's rows, with those of one session nearly always together. As stored, the calls of a
/// busy user's sessions alternate.
fn rows_by_session(sessions: &[u64]) -> impl Iterator<Item = usize> {
    // Half of a session's hash and the row's number make one integer, and integers are the quickest to sort.
    let keys = sessions.iter().zip(0..).map(|(session, row)| session << 32 | row);
    keys.sorted_unstable().map(|key| key as u32 as usize)
}

impl SessionCalls {
    fn new(memory: MemoryReservation) -> Self {
        Self { runs: Vec::new(), requests: Vec::new(), bytes_of_requests: 0, memory }
    }

    /// Adds rows of [`Extract::Repeats`] that also have their `day`.
    fn add(&mut self, batch: &RecordBatch) -> Result<(), QueryError> {
        let [sessions, requests] =
            ["session_hash", "request_hash"].map(|it| batch[it].as_primitive::<UInt64Type>());
        let [from, until] = ["session_from", "session_until"]
            .map(|it| batch[it].as_primitive::<TimestampNanosecondType>().values());
        let days = batch["day"].as_primitive::<Date32Type>().values();
        let (place, mut hashes) = (self.requests.len() as u32, Vec::with_capacity(days.len()));
        for row in rows_by_session(sessions.values()) {
            let (session, day) = (sessions.value(row), days[row]);
            let time = Interval { first: Timestamp(from[row]), last: Timestamp(until[row]) };
            let start = hashes.len() as u32;
            hashes.extend(requests.is_valid(row).then(|| requests.value(row)));
            let end = hashes.len() as u32;
            match self.runs.last_mut() {
                Some(run) if (run.session, run.day, run.batch) == (session, day, place) => {
                    (run.time, run.requests.end) = (run.time.hull(time), end);
                }
                _ => self.runs.push(Run { session, day, time, batch: place, requests: start..end }),
            }
        }
        self.bytes_of_requests += hashes.capacity() * size_of::<u64>();
        self.requests.push(hashes);
        let of_runs = self.runs.capacity() * size_of::<Run>();
        Ok(self.memory.try_resize(of_runs + self.bytes_of_requests)?)
    }

    /// Each session, once for each day on which it has repeats.
    fn days_with_repeats(mut self) -> Vec<SessionDay> {
        let key = |run: &Run| (run.session, run.day);
        self.runs.sort_unstable_by_key(key);
        let mut requests = Vec::<u64>::new();
        let with_repeats = |runs: &[Run]| {
            requests.clear();
            for Run { batch, requests: Range { start, end }, .. } in runs {
                requests.extend(&self.requests[*batch as usize][*start as usize..*end as usize]);
            }
            requests.sort_unstable();
            let repeats = requests.windows(2).filter(|pair| pair[0] == pair[1]).count();
            let time = runs.iter().map(|run| run.time).reduce(Interval::hull)?;
            (repeats > 0).then_some(SessionDay { session: runs[0].session, repeats, time })
        };
        self.runs.chunk_by(|one, next| key(one) == key(next)).filter_map(with_repeats).collect()
    }
}
