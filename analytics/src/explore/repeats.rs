//! Finds the sessions that repeat calls.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Date32Type, TimestampNanosecondType, UInt64Type};
use datafusion::prelude::*;
use foldhash::HashMap;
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
    session: u64,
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
        for day in days_with_repeats(selection, part).await? {
            let session = looping.entry(day.session).or_default();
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
) -> Result<Vec<SessionDay>, QueryError> {
    let snapshot = selection.snapshot;
    let memory = snapshot.reservation("the calls of sessions");
    let (mut days, mut places) = (Vec::new(), HashMap::default());
    // Each call's hash, with the place of its session's day. Sorting millions is quicker than a hash set.
    let mut requests = Vec::<(u64, usize)>::new();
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
            let key @ (session, _) = key_of(rows[0]);
            let place = *places.entry(key).or_insert_with(|| {
                days.push(SessionDay { session, repeats: 0, time: time_of(rows[0]) });
                days.len() - 1
            });
            for &row in rows {
                days[place].time = days[place].time.hull(time_of(row));
                requests.extend(hashes.is_valid(row).then(|| (hashes.value(row), place)));
            }
        }
        let of_a_day = size_of::<SessionDay>() + size_of::<((u64, i32), usize)>();
        let bytes = days.capacity() * of_a_day + requests.capacity() * size_of::<(u64, usize)>();
        Ok(memory.try_resize(bytes)?)
    })
    .await?;
    requests.sort_unstable_by_key(|(hash, _)| *hash);
    for alike in requests.chunk_by(|one, next| one.0 == next.0).filter(|alike| alike.len() > 1) {
        days[alike[0].1].repeats += alike.len() - 1;
    }
    days.retain(|day| day.repeats > 0);
    Ok(days)
}
