//! Finds the sessions that repeat calls.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Date32Type, TimestampNanosecondType, UInt64Type};
use datafusion::prelude::*;
use foldhash::{HashMap, HashSet};
use uptake_query::{Extract, ExtractPart, QueryError, Selection, for_each_batch};
use uptake_schemas::{Interval, Timestamp};

use super::newest::Extent;

/// A session that has repeats.
#[derive(Default)]
pub(super) struct Looping {
    pub repeats: usize,
    /// For each day on which it has repeats, a time that encloses its calls of that day.
    pub times: Vec<Interval>,
}

/// What is known of one session's calls on one day.
struct SessionDay {
    repeats: usize,
    time: Interval,
}

/// The selection's sessions that have repeats, by the hash of their id.
pub(super) async fn looping_in(
    selection: &Selection<'_>,
) -> Result<HashMap<u64, Looping>, QueryError> {
    let mut looping = HashMap::<u64, Looping>::default();
    let comparable = col("has_session").and(col("has_arguments_hash"));
    if Extent::of(selection, selection.call_rollups()?.filter(comparable)?).await?.rows == 0 {
        return Ok(looping);
    }
    for part in selection.extract(Extract::Repeats)? {
        for (session, day) in days_with_repeats(selection, part).await? {
            let session = looping.entry(session).or_default();
            session.repeats += day.repeats;
            session.times.push(day.time);
        }
    }
    Ok(looping)
}

/// Each session of the part, once for each day on which it has repeats.
async fn days_with_repeats(
    selection: &Selection<'_>,
    part: ExtractPart,
) -> Result<Vec<(u64, SessionDay)>, QueryError> {
    let snapshot = selection.snapshot;
    let memory = snapshot.reservation("the calls of sessions");
    let (mut requests, mut days) = (HashSet::default(), HashMap::default());
    let day = snapshot.functions.local_day.call(vec![col("time")]);
    for_each_batch(part.rows.with_column("day", day)?, |batch| {
        let [sessions, hashes] =
            ["session_hash", "request_hash"].map(|it| batch[it].as_primitive::<UInt64Type>());
        let [from, until] = ["session_from", "session_until"]
            .map(|it| batch[it].as_primitive::<TimestampNanosecondType>().values());
        let dates = batch["day"].as_primitive::<Date32Type>().values();
        let key_of = |row: usize| (sessions.value(row), dates[row]);
        let time_of =
            |row: usize| Interval { first: Timestamp(from[row]), last: Timestamp(until[row]) };

        // A session's calls are mostly next to each other, and then need one lookup.
        let rows = Vec::from_iter(0..batch.num_rows());
        for rows in rows.chunk_by(|&one, &next| key_of(one) == key_of(next)) {
            let day = days
                .entry(key_of(rows[0]))
                .or_insert(SessionDay { repeats: 0, time: time_of(rows[0]) });
            for &row in rows {
                day.time = day.time.hull(time_of(row));
                day.repeats +=
                    usize::from(hashes.is_valid(row) && !requests.insert(hashes.value(row)));
            }
        }
        let bytes = days.capacity() * size_of::<((u64, i32), SessionDay)>()
            + requests.capacity() * size_of::<u64>();
        Ok(memory.try_resize(bytes)?)
    })
    .await?;
    let with_repeats = days.into_iter().filter(|(_, day)| day.repeats > 0);
    Ok(with_repeats.map(|((session, _), day)| (session, day)).collect())
}
