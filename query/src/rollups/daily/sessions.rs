//! Builds the two extracts of a day's sessions: the calls that are repeated, and whole sessions.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, TimestampNanosecondArray};
use arrow::datatypes::{TimestampNanosecondType, UInt64Type};
use datafusion::prelude::*;
use foldhash::{HashMap, HashSet, HashSetExt};
use uptake_schemas::{Interval, Timestamp};
use uptake_store::RollupWriter;

use super::{Day, Extract};
use crate::functions::UdfSpec;
use crate::{QueryError, Snapshot, for_each_batch, is_among_hashes};

/// A session with a call this close to the day's start, or to its latest call, is kept whole. It may repeat
/// a call on the other day, or in a later file.
const NEAR_AN_END: Duration = Duration::from_mins(15);

/// The hash that a call shares with its repeats.
pub(super) fn request_hash(snapshot: &Snapshot) -> Expr {
    let day = snapshot.functions.local_day.call(vec![col("time")]);
    let alike = [col("session_hash"), day, col("server"), col("plan_tool"), col("arguments_hash")];
    UdfSpec::RequestHash.named("request_hash").call(alike.into())
}

/// What one pass over a day's calls finds.
#[derive(Default)]
struct SessionsOfDay {
    /// The values of `request_hash` that several calls have.
    repeated: HashSet<u64>,
    /// The sessions that have such calls.
    repeating: HashSet<u64>,
    /// The time of each session's calls.
    times: HashMap<u64, Interval>,
}

impl SessionsOfDay {
    async fn find(snapshot: &Snapshot, calls: DataFrame, day: &Day) -> Result<Self, QueryError> {
        /// Roughly what a call takes in all the collections.
        const BYTES_OF_A_CALL: usize = 32;
        let memory = snapshot.reservation("the calls of a day's sessions");
        memory.try_resize(BYTES_OF_A_CALL * day.rows_of_calls())?;
        let (mut found, mut seen) = (Self::default(), HashSet::with_capacity(day.rows_of_calls()));
        for_each_batch(calls.select(Extract::Repeats.columns(snapshot))?, |batch| {
            let [sessions, requests] =
                ["session_hash", "request_hash"].map(|it| batch[it].as_primitive::<UInt64Type>());
            let times = batch["time"].as_primitive::<TimestampNanosecondType>().values();
            for (row, (&session, &time)) in sessions.values().iter().zip(times).enumerate() {
                let time = Interval::at(Timestamp(time));
                found.times.entry(session).and_modify(|it| *it = it.hull(time)).or_insert(time);
                if requests.is_valid(row) && !seen.insert(requests.value(row)) {
                    found.repeated.insert(requests.value(row));
                    found.repeating.insert(session);
                }
            }
            Ok(())
        })
        .await?;
        Ok(found)
    }
}

/// Writes [`Extract::Repeats`].
pub(super) async fn write_repeats(
    snapshot: &Snapshot,
    calls: DataFrame,
    day: &Day,
    writer: &mut RollupWriter,
) -> Result<(), QueryError> {
    let SessionsOfDay { repeated, times, .. } =
        SessionsOfDay::find(snapshot, calls.clone(), day).await?;
    let calls = calls.filter(is_among_hashes(request_hash(snapshot), repeated))?;
    let schema = Extract::Repeats.schema(snapshot);
    for_each_batch(calls.select(Extract::Repeats.facts().map(col))?, |batch| {
        let sessions = batch["session_hash"].as_primitive::<UInt64Type>().values();
        let column = |end: fn(&Interval) -> Timestamp| -> ArrayRef {
            let ends = sessions.iter().map(|session| end(&times[session]).0);
            Arc::new(TimestampNanosecondArray::from_iter_values(ends).with_timezone("UTC"))
        };
        let added = [column(|time| time.first), column(|time| time.last)];
        let columns = [batch.columns(), &added].concat();
        Ok(writer.write(&RecordBatch::try_new(schema.clone(), columns)?)?)
    })
    .await
}

/// Writes [`Extract::SessionCalls`].
pub(super) async fn write_calls(
    snapshot: &Snapshot,
    calls: DataFrame,
    day: &Day,
    writer: &mut RollupWriter,
) -> Result<(), QueryError> {
    let SessionsOfDay { repeating: mut kept, times, .. } =
        SessionsOfDay::find(snapshot, calls.clone(), day).await?;
    let latest = times.values().map(|time| time.last).max().unwrap_or(day.time.last);
    let is_near_an_end = |time: &Interval| {
        time.first < day.time.first + NEAR_AN_END || latest - NEAR_AN_END < time.last
    };
    kept.extend(times.into_iter().filter(|(_, time)| is_near_an_end(time)).map(|it| it.0));
    let calls = calls.filter(is_among_hashes(col("session_hash"), kept))?;
    let schema = Extract::SessionCalls.schema(snapshot);
    for_each_batch(calls.select(Extract::SessionCalls.facts().map(col))?, |batch| {
        Ok(writer.write(&RecordBatch::try_new(schema.clone(), batch.columns().into())?)?)
    })
    .await
}
