//! Finds the sessions that repeat calls. That takes a look at every call, a slice of time at once.

use std::hash::BuildHasher;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{TimestampNanosecondType, UInt64Type};
use datafusion::prelude::*;
use foldhash::HashSet;
use foldhash::quality::FixedState;
use uptake_query::{QueryError, Selection, for_each_batch, ids_in};
use uptake_schemas::{Interval, Timestamp};

use super::slices::{Slice, slices_of};

/// A session that has repeats.
pub(super) struct Looping {
    /// The hash of its id.
    pub session: u64,
    pub repeats: usize,
    /// From its first call to its last.
    pub time: Interval,
}

/// One call of a session.
#[derive(Clone, Copy)]
struct Step {
    session: u64,
    /// A hash of the server, the tool and the arguments. It is 0 if the arguments are unknown.
    request: u64,
    time: Timestamp,
}

/// The selection's sessions that have repeats, in no order.
pub(super) async fn looping_in(selection: &Selection<'_>) -> Result<Vec<Looping>, QueryError> {
    let in_sessions = selection.call_rollups()?.filter(col("has_session"))?;
    if slices_of(selection, in_sessions.clone().filter(col("has_arguments_hash"))?)
        .await?
        .is_empty()
    {
        return Ok(Vec::new());
    }
    let slices = slices_of(selection, in_sessions).await?;
    let lasting = sessions_in_several(selection, &slices).await?;
    let memory = selection.snapshot.reservation("the calls of sessions");

    // A session that is in one slice is judged with that slice. The steps of the others wait.
    let (mut looping, mut waiting) = (Vec::new(), Vec::new());
    for slice in slices {
        memory.try_resize((slice.calls + waiting.capacity()) * size_of::<Step>())?;
        let mut steps = steps_in(selection, slice).await?;
        waiting.extend(steps.extract_if(.., |step| lasting.contains(&step.session)));
        looping.extend(looping_among(&mut steps));
    }
    looping.extend(looping_among(&mut waiting));
    Ok(looping)
}

/// The sessions that have calls in more than one of the slices.
async fn sessions_in_several(
    selection: &Selection<'_>,
    slices: &[Slice],
) -> Result<HashSet<u64>, QueryError> {
    let mut found = HashSet::default();
    if slices.len() < 2 {
        return Ok(found);
    }
    for part in selection.session_parts(&[]) {
        let mut by_slice = vec![Vec::new(); slices.len()];
        let sets =
            selection.call_rollups()?.filter(part)?.select_columns(&["time", "session_ids"])?;
        for_each_batch(sets, |batch| {
            let times = batch["time"].as_primitive::<TimestampNanosecondType>().values();
            for (time, set) in times.iter().zip(batch["session_ids"].as_binary_view()) {
                // Slices are whole days, so each rollup is in one.
                let slice = slices.partition_point(|slice| slice.to.0 <= *time);
                if let Some((sessions, set)) = by_slice.get_mut(slice).zip(set) {
                    sessions.extend(ids_in(set));
                }
            }
            Ok(())
        })
        .await?;
        let mut earlier = HashSet::default();
        for sessions in by_slice {
            found.extend(sessions.iter().filter(|session| earlier.contains(*session)));
            earlier.extend(sessions);
        }
    }
    Ok(found)
}

async fn steps_in(selection: &Selection<'_>, slice: Slice) -> Result<Vec<Step>, QueryError> {
    let columns = ["session_hash", "time", "server", "plan_tool", "arguments_hash"];
    let calls = selection.calls()?.filter(slice.test())?.select_columns(&columns)?;
    let mut steps = Vec::with_capacity(slice.calls);
    for_each_batch(calls, |batch| {
        let sessions = batch["session_hash"].as_primitive::<UInt64Type>();
        let times = batch["time"].as_primitive::<TimestampNanosecondType>().values();
        let texts @ [_, _, arguments] =
            ["server", "plan_tool", "arguments_hash"].map(|it| batch[it].as_string_view());
        let step = |(row, session): (usize, Option<u64>)| {
            let hash = || {
                FixedState::default()
                    .hash_one(texts.map(|it| it.is_valid(row).then(|| it.value(row))))
            };
            let request = if arguments.is_valid(row) { hash().max(1) } else { 0 };
            Some(Step { session: session?, request, time: Timestamp(times[row]) })
        };
        steps.extend(sessions.iter().enumerate().filter_map(step));
        Ok(())
    })
    .await?;
    Ok(steps)
}

/// The sessions with repeats, given all of their steps.
fn looping_among(steps: &mut [Step]) -> impl Iterator<Item = Looping> {
    steps.sort_unstable_by_key(|step| step.session);
    steps.chunk_by_mut(|one, next| one.session == next.session).filter_map(|steps| {
        steps.sort_unstable_by_key(|step| step.request);
        let is_repeat = |pair: &&[Step]| pair[0].request != 0 && pair[0].request == pair[1].request;
        let repeats = steps.windows(2).filter(is_repeat).count();
        let time = steps.iter().map(|step| Interval::at(step.time)).reduce(Interval::hull)?;
        (repeats > 0).then_some(Looping { session: steps[0].session, repeats, time })
    })
}
