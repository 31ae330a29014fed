//! Findings of writes that timed out, and were then sent again. The first may have run all the same.

use std::hash::BuildHasher;
use std::time::Duration;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, TimestampNanosecondType, UInt64Type};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::prelude::*;
use foldhash::HashSet;
use foldhash::quality::FixedState;
use itertools::Itertools;
use serde::Deserialize;
use uptake_findings::{Finding, FindingKind, Slice};
use uptake_query::expr::{holds, is_value};
use uptake_query::{QueryError, is_among_hashes};
use uptake_schemas::{DAY, Safeguard, Timestamp, plural};

use super::watched::{Example, Watched};

/// The longest time from a write to its retry.
const RETRIED_WITHIN: Duration = Duration::from_mins(15);
/// The finding is fixed once it has not happened again for this many days.
const OPEN_DAYS: u32 = 3;
/// Only so many of the latest timeouts are looked into.
const MAX_TIMEOUTS: usize = 10_000;

/// True of a call whose caller gave up on it, or that gave up on a request of its own. The pattern is compiled
/// for each batch, which is far quicker if only ASCII letters may differ in case.
const HAS_TIMED_OUT: &str = "
status <> 'ok' AND coalesce(approval, 'approved') = 'approved' AND (server_outcome <> 'failed' OR regexp_like(
    concat_ws(' ', error_type, error_code, error_message), '(?i-u:time[d _-]*out|deadline)|-32001|\\b(408|504)\\b'))";
const WRITES: &str = "
SELECT time, trace_id, caller_hash AS caller, plan_tool AS tool, arguments_hash AS arguments, session_id AS session,
       status = 'ok' AS has_succeeded
FROM selected ORDER BY time, trace_id";

/// The test for the writes that can be told from their retries.
fn is_comparable() -> Expr {
    col("is_write").and(not(col("dry_run"))).and(col("has_arguments_hash"))
}

/// The writes that timed out and those that succeeded. Each is a hash that it shares with its retries, and
/// its time.
#[derive(Default)]
pub(super) struct WriteTimes {
    timeouts: Vec<(u64, Timestamp)>,
    successes: Vec<(u64, Timestamp)>,
}

impl WriteTimes {
    /// What [`Self::add`] needs beside `time`, `caller_hash` and `plan_tool`.
    pub fn columns(calls: &DataFrame) -> Result<[Expr; 4], QueryError> {
        Ok([
            col("arguments_hash"),
            is_comparable().alias("is_comparable"),
            col("status").eq(lit("ok")).alias("has_succeeded"),
            calls.parse_sql_expr(HAS_TIMED_OUT)?.alias("has_timed_out"),
        ])
    }

    pub fn add(&mut self, batch: &RecordBatch) {
        let callers = batch["caller_hash"].as_primitive::<UInt64Type>();
        let times = batch["time"].as_primitive::<TimestampNanosecondType>();
        let texts = ["plan_tool", "arguments_hash"].map(|it| batch[it].as_string_view());
        let write = |row: usize| {
            let request = (callers.value(row), texts.map(|it| it.value(row)));
            (FixedState::default().hash_one(request), Timestamp(times.value(row)))
        };
        let [is_comparable, has_succeeded, has_timed_out] =
            ["is_comparable", "has_succeeded", "has_timed_out"].map(|it| {
                let test = batch[it].as_boolean();
                test.nulls().map_or(test.values().clone(), |known| test.values() & known.inner())
            });
        self.successes.extend((&is_comparable & &has_succeeded).set_indices().map(write));
        self.timeouts.extend((&is_comparable & &has_timed_out).set_indices().map(write));
    }

    /// The times of the timeouts that may have been retried, and of every success that may be such a retry.
    /// Only the whole calls can tell.
    fn times_of_pairs(self) -> HashSet<u64> {
        let latest = self.timeouts.into_iter().k_largest_by_key(MAX_TIMEOUTS, |(_, time)| *time);
        let latest = latest.collect_vec();
        let requests = HashSet::from_iter(latest.iter().map(|(request, _)| *request));
        let mut retries = self.successes;
        retries.retain(|(request, _)| requests.contains(request));
        retries.sort_unstable();
        let mut times = HashSet::default();
        for (request, time) in latest {
            let place = |time| retries.partition_point(|&retry| retry <= (request, time));
            let later = &retries[place(time)..place(time + RETRIED_WITHIN)];
            times.extend(later.first().map(|_| time.0 as u64));
            times.extend(later.iter().map(|(_, retried)| retried.0 as u64));
        }
        times
    }
}

#[derive(Deserialize)]
struct Write {
    #[serde(flatten)]
    example: Example,
    caller: u64,
    tool: String,
    arguments: String,
    session: Option<String>,
    has_succeeded: bool,
}

impl Write {
    fn request(&self) -> (u64, &str, &str) {
        (self.caller, &self.tool, &self.arguments)
    }
}

/// `pairs` are a tool's timeouts with their retries, latest first.
fn describe(watched: &Watched, tool: &str, pairs: &[(&Write, &Write)]) -> Option<Finding> {
    let ((timeout, retry), (earliest, _)) = (pairs.first()?, pairs.last()?);
    let open_until = Timestamp::from(retry.example.time) + DAY * OPEN_DAYS;
    let until = (open_until < watched.now).then(|| retry.example.time.into());
    let slice = Slice { tool: Some(tool.into()), ..Slice::default() };
    let mut finding =
        watched.finding(FindingKind::DuplicateWrite, slice, earliest.example.time.into(), until);
    finding.summary = format!(
        "{} of {tool} timed out, and then succeeded when the caller sent the same arguments again. Both may have taken effect.",
        plural(pairs.len() as u64, "call")
    );
    finding.next =
        "Check your records for the duplicates. To prevent more, give the tool an idempotency key."
            .into();
    finding.callers = pairs.iter().map(|(timeout, _)| timeout.caller).unique().count() as u64;
    finding.examples = watched
        .links_to(pairs.iter().flat_map(|(one, other)| [one, other].map(|it| it.example.clone())));
    finding.link = match timeout.session.as_ref().filter(|_| timeout.session == retry.session) {
        Some(session) => watched.link("session", [("session", session.as_str())]),
        None => watched.link_around("writes", [("tool", tool)], timeout.example.time.into()),
    };
    watched.is_listed(Some(open_until)).then_some(finding)
}

/// `writes` must have been given all of `calls`.
pub(super) async fn find(
    watched: &Watched<'_>,
    calls: DataFrame,
    writes: WriteTimes,
) -> Result<Vec<Finding>, QueryError> {
    let times = writes.times_of_pairs();
    if times.is_empty() {
        return Ok(Vec::new());
    }
    let is_of_a_pair =
        is_among_hashes(try_cast(cast(col("time"), DataType::Int64), DataType::UInt64), times);
    let hint = cast(get_field(col("attributes"), "uptake.tool.idempotent"), DataType::Utf8View);
    let is_retry = col("status").eq(lit("ok")).and(not(is_value(hint, "true")));
    let is_either = holds(calls.parse_sql_expr(HAS_TIMED_OUT)?).or(is_retry);
    let writes = calls.filter(is_of_a_pair.and(is_comparable()).and(is_either))?;
    let mut writes: Vec<Write> = watched.history.fetch(writes, WRITES).await?;
    writes.retain(|it| {
        !watched.plan.tools.get(&it.tool).is_some_and(|tool| tool.has(Safeguard::Idempotency))
    });

    let (successes, mut timeouts): (Vec<_>, Vec<_>) =
        writes.into_iter().partition(|it| it.has_succeeded);
    timeouts.sort_by_key(|it| std::cmp::Reverse(it.example.time));
    let successes = successes.iter().into_group_map_by(|it| it.request());
    let pairs = timeouts.iter().filter_map(|timeout| {
        let later = successes
            .get(&timeout.request())?
            .iter()
            .find(|it| it.example.time > timeout.example.time)?;
        (later.example.time <= timeout.example.time + RETRIED_WITHIN).then_some((timeout, *later))
    });
    let by_tool = pairs.into_group_map_by(|(timeout, _)| timeout.tool.as_str());
    Ok(by_tool.into_iter().filter_map(|(tool, pairs)| describe(watched, tool, &pairs)).collect())
}
