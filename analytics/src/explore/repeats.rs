//! Finds the sessions that repeat calls. That takes a look at every call, a slice of time at once.

use std::hash::{BuildHasher, Hasher};

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{TimestampNanosecondType, UInt64Type};
use datafusion::prelude::*;
use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use uptake_query::{QueryError, Selection, for_each_batch, for_each_id};
use uptake_schemas::{Interval, Timestamp};

use super::slices::{Slice, slices_of};

/// What is known of one session's calls.
pub(super) struct Session {
    pub repeats: usize,
    /// From its first call to its last.
    pub time: Interval,
}

/// The sessions of some calls.
#[derive(Default)]
struct Sessions {
    /// By the hash of their id.
    all: HashMap<u64, Session>,
    /// A hash of the session, server, tool and arguments of each call so far.
    requests: HashSet<u64>,
}

impl Sessions {
    /// Adds some calls of one session.
    fn add(&mut self, session: u64, calls: impl Iterator<Item = (Timestamp, Option<u64>)>) {
        let mut calls = calls.peekable();
        let Some(&(first, _)) = calls.peek() else { return };
        let known =
            self.all.entry(session).or_insert(Session { repeats: 0, time: Interval::at(first) });
        for (time, request) in calls {
            known.time = known.time.hull(Interval::at(time));
            known.repeats +=
                usize::from(request.is_some_and(|request| !self.requests.insert(request)));
        }
    }

    fn bytes(&self) -> usize {
        self.all.capacity() * size_of::<(u64, Session)>()
            + self.requests.capacity() * size_of::<u64>()
    }

    /// Takes out the sessions that have repeats, and forgets all others.
    fn take_looping(&mut self) -> impl Iterator<Item = (u64, Session)> {
        self.requests.clear();
        self.all.drain().filter(|(_, session)| session.repeats > 0)
    }
}

/// The selection's sessions that have repeats, by the hash of their id, in no order.
pub(super) async fn looping_in(
    selection: &Selection<'_>,
) -> Result<Vec<(u64, Session)>, QueryError> {
    let in_sessions = selection.call_rollups()?.filter(col("has_session"))?;
    if slices_of(selection, in_sessions.clone().filter(col("has_arguments_hash"))?)
        .await?
        .is_empty()
    {
        return Ok(Vec::new());
    }
    let slices = slices_of(selection, in_sessions).await?;
    let lasts = sessions_in_several(selection, &slices).await?;
    let memory = selection.snapshot.reservation("the calls of sessions");

    // Most sessions are in one slice, and are forgotten after it. Only the others stay in memory.
    let (mut brief, mut lasting, mut looping) =
        (Sessions::default(), Sessions::default(), Vec::new());
    for slice in slices {
        brief.requests.reserve(slice.calls);
        let columns = ["session_hash", "time", "server", "plan_tool", "arguments_hash"];
        for_each_batch(
            selection.calls()?.filter(slice.test())?.select_columns(&columns)?,
            |batch| {
                let hashes = batch["session_hash"].as_primitive::<UInt64Type>();
                let (call_of, rows) = (
                    calls_in(batch),
                    Vec::from_iter((0..hashes.len()).filter(|&row| hashes.is_valid(row))),
                );
                for rows in rows.chunk_by(|&one, &next| hashes.value(one) == hashes.value(next)) {
                    let session = hashes.value(rows[0]);
                    let sessions = if lasts.contains(&session) { &mut lasting } else { &mut brief };
                    sessions.add(session, rows.iter().map(|&row| call_of(session, row)));
                }
                Ok(memory.try_resize(brief.bytes() + lasting.bytes())?)
            },
        )
        .await?;
        looping.extend(brief.take_looping());
    }
    looping.extend(lasting.take_looping());
    Ok(looping)
}

/// Gives the time of a session's row, and a hash of its request if the arguments are known.
fn calls_in(batch: &RecordBatch) -> impl Fn(u64, usize) -> (Timestamp, Option<u64>) {
    let times = batch["time"].as_primitive::<TimestampNanosecondType>().values();
    let texts @ [_, _, arguments] =
        ["server", "plan_tool", "arguments_hash"].map(|it| batch[it].as_string_view());
    move |session, row| {
        let request = arguments.is_valid(row).then(|| {
            let mut hasher = FixedState::default().build_hasher();
            hasher.write_u64(session);
            texts
                .iter()
                .filter(|it| it.is_valid(row))
                .for_each(|it| hasher.write(it.value(row).as_bytes()));
            hasher.finish()
        });
        (Timestamp(times[row]), request)
    }
}

/// The sessions that have calls in more than one of the slices.
async fn sessions_in_several(
    selection: &Selection<'_>,
    slices: &[Slice],
) -> Result<HashSet<u64>, QueryError> {
    let (mut found, mut first_slices) = (HashSet::default(), HashMap::default());
    if slices.len() < 2 {
        return Ok(found);
    }
    for part in selection.session_parts(&[]) {
        first_slices.clear();
        for_each_id(selection.call_rollups()?.filter(part)?, "session_ids", |time, session| {
            // Slices are whole days, so each rollup is in one.
            let slice = slices.partition_point(|slice| slice.to <= time);
            if *first_slices.entry(session).or_insert(slice) != slice {
                found.insert(session);
            }
        })
        .await?;
    }
    Ok(found)
}
