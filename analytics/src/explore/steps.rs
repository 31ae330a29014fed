//! What agents do next: how they recover from a failed call, and which tools they call in a row.

use std::cmp::Reverse;
use std::time::Duration;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{TimestampNanosecondType, UInt64Type};
use datafusion::prelude::*;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use uptake_query::{Condition, Dimension, QueryError, Selection, for_each_batch, hash_of};
use uptake_schemas::Timestamp;

use crate::numbering::Numbering;
use crate::volume::Volume;

/// About how many of the latest calls are read.
pub const MAX_CALLS: u64 = 200_000;
/// After a pause this long, a call is not the next step of the one before it.
const PAUSE: Duration = Duration::from_mins(30);

/// How agents went on from one kind of error with one client. An *attempt* is a failed call with the calls of
/// the same tool that follow it at once, and each attempt has one of the five outcomes.
#[derive(Clone, Default)]
pub struct Recovery {
    pub cause: Option<String>,
    pub error_type: Option<String>,
    pub error_code: Option<String>,
    pub client: Option<String>,
    pub attempts: u64,
    /// It succeeded with other arguments.
    pub corrected: u64,
    /// It sent the same arguments again.
    pub repeated: u64,
    /// It called the tool again, and the spans do not say with what.
    pub retried: u64,
    pub switched: u64,
    pub gave_up: u64,
    /// The failed calls of all the attempts.
    pub wasted: u64,
}

/// Some tools that agents call one after the other. Repeats of one tool count as one step.
pub struct Sequence {
    pub tools: Vec<String>,
    pub sessions: u64,
}

#[derive(Default)]
pub struct Steps {
    /// With the most wasted calls first.
    pub recoveries: Vec<Recovery>,
    /// Those of two tools and those of three, each with the most sessions first.
    pub sequences: [Vec<Sequence>; 2],
    pub sessions: u64,
    /// When the calls that were read begin, if the range has more than [`MAX_CALLS`].
    pub read_from: Option<Timestamp>,
}

/// One call. Its tool and its error are places in the lists of [`Calls`].
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Step {
    session: u64,
    time: Timestamp,
    tool: usize,
    arguments: Option<u64>,
    shape: Option<u64>,
    error: Option<usize>,
}

type ErrorKind = [Option<String>; 4];

#[derive(Default)]
struct Calls {
    steps: Vec<Step>,
    tools: Numbering<String>,
    errors: Numbering<ErrorKind>,
}

async fn read(selection: &Selection<'_>) -> Result<Calls, QueryError> {
    const ERROR: [&str; 4] = ["cause", "error_type", "error_code", "client"];
    let (memory, mut calls) =
        (selection.snapshot.reservation("the steps of sessions"), Calls::default());
    let rows = selection
        .calls()?
        .filter(col("cluster_hash").is_not_null().and(col("plan_tool").is_not_null()))?;
    let columns = ["cluster_hash", "time", "plan_tool", "arguments_hash", "arguments", "status"];
    for_each_batch(rows.select_columns(&[&columns[..], &ERROR].concat())?, |batch| {
        let sessions = batch["cluster_hash"].as_primitive::<UInt64Type>().values();
        let times = batch["time"].as_primitive::<TimestampNanosecondType>().values();
        let [tools, hashes, shapes, statuses] =
            ["plan_tool", "arguments_hash", "arguments", "status"]
                .map(|it| batch[it].as_string_view());
        let kinds = ERROR.map(|column| batch[column].as_string_view());
        for (row, (hash, shape)) in hashes.iter().zip(shapes).enumerate() {
            let tool = calls.tools.number(tools.value(row)) as usize;
            let kind = || kinds.map(|it| it.is_valid(row).then(|| it.value(row).to_owned()));
            let error =
                (statuses.value(row) != "ok").then(|| calls.errors.number(&kind()) as usize);
            let (arguments, shape) = (hash.map(hash_of), shape.map(hash_of));
            calls.steps.push(Step {
                session: sessions[row],
                time: Timestamp(times[row]),
                tool,
                arguments,
                shape,
                error,
            });
        }
        Ok(memory.try_resize(calls.steps.capacity() * size_of::<Step>())?)
    })
    .await?;
    calls.steps.sort_unstable();
    Ok(calls)
}

/// Counts an attempt. `has_next` says whether another tool was called after it.
fn count_attempt(recovery: &mut Recovery, attempt: &[Step], has_next: bool) {
    let (first, last) = (&attempt[0], &attempt[attempt.len() - 1]);
    let differ =
        |one: Option<u64>, other: Option<u64>| one.zip(other).map(|(one, other)| one != other);
    let is_changed = |it: &Step| {
        differ(first.arguments, it.arguments)
            .or(differ(first.shape, it.shape).filter(|&differs| differs))
    };
    let later = || attempt[1..].iter().map(is_changed);
    let outcome = if last.error.is_none() && is_changed(last) == Some(true) {
        &mut recovery.corrected
    } else if later().any(|is_changed| is_changed == Some(false)) {
        &mut recovery.repeated
    } else if later().any(|is_changed| is_changed.is_none()) {
        &mut recovery.retried
    } else if has_next {
        &mut recovery.switched
    } else {
        &mut recovery.gave_up
    };
    *outcome += 1;
    recovery.attempts += 1;
    recovery.wasted += attempt.iter().filter(|it| it.error.is_some()).count() as u64;
}

/// The steps of the selection's latest calls, up to `now`. Counts are not weighted by sampling.
pub async fn steps(selection: &Selection<'_>, now: Timestamp) -> Result<Steps, QueryError> {
    // Any other filter would hide some of a session's calls.
    let whole_sessions = selection.without(|condition| {
        use Dimension::*;
        !matches!(
            condition,
            Condition::Is(
                Client
                    | ClientName
                    | Audience
                    | Tenant
                    | User
                    | Caller
                    | Session
                    | ServerVersion
                    | Day
                    | Week,
                _
            )
        )
    })?;
    let read_from = Volume::of(&whole_sessions).await?.start_of_latest(MAX_CALLS);
    let filter = &selection.filter;
    let Calls { steps, tools, errors } =
        read(&whole_sessions.during(read_from.max(filter.from), filter.to)?).await?;
    let (tools, end) = (tools.into_keys(), filter.to.map_or(now, |to| to.min(now)));
    let recovery = |[cause, error_type, error_code, client]: ErrorKind| Recovery {
        cause,
        error_type,
        error_code,
        client,
        ..Recovery::default()
    };
    let mut recoveries = errors.into_keys().into_iter().map(recovery).collect_vec();
    let is_wanted = tools.iter().map(|tool| filter.allows_tool(tool)).collect_vec();

    let (mut sequences, mut sessions) = (HashMap::<[Option<usize>; 3], u64>::default(), 0);
    let mut seen = HashSet::default();
    for session in
        steps.chunk_by(|one, next| one.session == next.session && next.time < one.time + PAUSE)
    {
        let mut runs =
            session.chunk_by(|one, next| one.tool == next.tool && one.error.is_some()).peekable();
        while let Some(attempt) = runs.next() {
            let last = &attempt[attempt.len() - 1];
            let may_go_on =
                runs.peek().is_none() && last.error.is_some() && end < last.time + PAUSE;
            if let Some(error) = attempt[0].error.filter(|_| is_wanted[last.tool] && !may_go_on) {
                count_attempt(&mut recoveries[error], attempt, runs.peek().is_some());
            }
        }
        let path = || session.iter().map(|step| Some(step.tool)).dedup();
        seen.extend(path().tuple_windows().map(|(one, two)| [one, two, None]));
        seen.extend(path().tuple_windows::<(_, _, _)>().map(<[_; 3]>::from));
        seen.drain().for_each(|sequence| *sequences.entry(sequence).or_default() += 1);
        sessions += u64::from(session.iter().any(|step| is_wanted[step.tool]));
    }

    recoveries.retain(|it| it.attempts > 0);
    recoveries.sort_by_cached_key(|it| {
        (
            Reverse(it.wasted),
            [&it.cause, &it.error_type, &it.error_code, &it.client].map(Option::clone),
        )
    });
    let commonest = |length: usize| {
        const MAX_SEQUENCES: usize = 1000;
        let names = |steps: &[Option<usize>; 3]| {
            steps.iter().flatten().map(|&tool| &tools[tool]).collect_vec()
        };
        let wanted = sequences.iter().filter(|(steps, _)| {
            steps.iter().flatten().count() == length
                && steps.iter().flatten().any(|&tool| is_wanted[tool])
        });
        let best = wanted
            .map(|(steps, &sessions)| (Reverse(sessions), names(steps)))
            .k_smallest(MAX_SEQUENCES);
        best.map(|(Reverse(sessions), tools)| Sequence {
            tools: tools.into_iter().cloned().collect(),
            sessions,
        })
        .collect()
    };
    Ok(Steps { recoveries, sequences: [2, 3].map(commonest), sessions, read_from })
}
