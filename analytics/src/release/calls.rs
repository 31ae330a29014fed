//! Reads the single calls of a release's two sides.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Float64Type, Int64Type, UInt64Type};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::prelude::*;
use itertools::Itertools;
use uptake_gates::{CallOutcome, Release, ReleaseCall, Stratum, Verdict};
use uptake_query::expr::is_excluded;
use uptake_query::{QueryError, for_each_batch, hash_of, map_texts};
use uptake_schemas::{Margins, count, plural};

use super::sides::SideOf;
use super::{Obstacle, Releases};
use crate::numbering::Numbering;

/// A call is held twice while it is judged, and may be a session of its own.
const BYTES_OF_A_CALL: usize = 4 * size_of::<ReleaseCall>();
const HOUR_NANOS: i64 = 3_600_000_000_000;

/// The judged calls of both sides, and what their spans lack.
pub(super) struct SideCalls {
    /// The baseline's, and then the candidate's.
    calls: [Vec<ReleaseCall>; 2],
    strata: Vec<Stratum>,
    /// The tools' names, by number.
    tools: Vec<String>,
    /// The calls that have a caller and no session.
    pub by_caller: u64,
    /// The calls that have neither.
    pub alone: u64,
    sampled: u64,
    with_hidden_errors: u64,
    memory: MemoryReservation,
}

#[derive(Default)]
struct Numbers {
    tools: Numbering<String>,
    clients: Numbering<String>,
    strata: Numbering<Stratum>,
    /// Those of the side that is being read.
    sessions: Numbering<u64>,
    /// How many calls have had neither a session nor a caller.
    alone: u64,
}

impl Numbers {
    /// The number of each row's session. Calls that name none are grouped by their caller and hour. A call
    /// with no caller either is a session of its own.
    fn sessions_of(&mut self, batch: &RecordBatch) -> Vec<u32> {
        let rows = itertools::izip!(
            batch["cluster_hash"].as_primitive::<UInt64Type>(),
            batch["has_session"].as_boolean().values(),
            batch["nanos"].as_primitive::<Int64Type>().values(),
        );
        let keys = rows.map(|row| match row {
            (Some(session), true, _) => session,
            (Some(caller), false, nanos) => caller.wrapping_add_signed(nanos / HOUR_NANOS),
            (None, ..) => {
                self.alone += 1;
                self.alone
            }
        });
        // A session's calls are mostly next to each other, and then need one lookup.
        let mut numbers = Vec::with_capacity(batch.num_rows());
        for (calls, key) in keys.dedup_with_count() {
            numbers.resize(numbers.len() + calls, self.sessions.number(&key));
        }
        numbers
    }

    fn strata_of(&mut self, batch: &RecordBatch) -> Vec<u32> {
        let [tools, clients] = ["plan_tool", "client"].map(|it| [batch[it].as_string_view()]);
        let tools = map_texts(tools, |[tool]| self.tools.number(tool.unwrap_or("(unknown)")));
        let clients = map_texts(clients, |[name]| self.clients.number(name.unwrap_or_default()));
        let number = |(tool, client)| self.strata.number(&Stratum { tool, client });
        tools.into_iter().zip(clients).map(number).collect()
    }
}

/// The calls of a share of the sessions. Their hashes choose them, so each comparison keeps the same ones.
fn share_of(batch: &RecordBatch, share: f64) -> Result<RecordBatch, QueryError> {
    if share >= 1.0 {
        return Ok(batch.clone());
    }
    let clusters = batch["cluster_hash"].as_primitive::<UInt64Type>();
    let times = batch["nanos"].as_primitive::<Int64Type>().values();
    let is_kept = clusters.iter().zip(times).map(|(cluster, nanos)| {
        let chance = cluster.unwrap_or_else(|| hash_of(&nanos.to_string()));
        Some(chance as f64 <= share * u64::MAX as f64)
    });
    Ok(filter_record_batch(batch, &is_kept.collect())?)
}

impl Releases<'_> {
    /// A side's calls, less those whose errors the plan leaves out.
    pub(super) fn calls_of(&self, side: &SideOf) -> Result<DataFrame, QueryError> {
        Ok(self.real.calls()?.filter(side.test().and(not(is_excluded(&self.plan))))?)
    }
}

impl SideCalls {
    pub async fn read(releases: &Releases<'_>, sides: &[SideOf; 2]) -> Result<Self, QueryError> {
        // With a little to spare, since the numbers are estimates.
        let expected = sides.each_ref().map(|side| {
            let all = releases.versions.calls_of_side(side.version.as_deref(), side.time);
            (1.1 * side.share * all) as usize
        });
        let memory = releases.real.snapshot.reservation("the calls of two releases");
        memory.try_resize(size_of::<ReleaseCall>() * expected.iter().sum::<usize>())?;
        let mut read = Self {
            calls: expected.map(Vec::with_capacity),
            strata: Vec::new(),
            tools: Vec::new(),
            by_caller: 0,
            alone: 0,
            sampled: 0,
            with_hidden_errors: 0,
            memory,
        };
        let mut numbers = Numbers::default();
        for (side, calls) in sides.iter().enumerate() {
            numbers.sessions.clear();
            let plain = [
                "cluster_hash",
                "plan_tool",
                "client",
                "weight",
                "duration_ms",
                "errors_visible",
                "has_session",
            ];
            let has_failed = col("status").not_eq(lit("ok")).alias("has_failed");
            let time = cast(col("time"), DataType::Int64).alias("nanos");
            let rows = releases
                .calls_of(calls)?
                .select(plain.map(col).into_iter().chain([has_failed, time]))?;
            for_each_batch(rows, |batch| {
                read.add(side, &share_of(batch, calls.share)?, &mut numbers);
                Ok(read.memory.try_resize(BYTES_OF_A_CALL * read.count())?)
            })
            .await?;
        }
        Ok(Self { tools: numbers.tools.into_keys(), strata: numbers.strata.into_keys(), ..read })
    }

    fn count(&self) -> usize {
        self.calls.iter().map(Vec::len).sum()
    }

    pub fn as_release<'a>(&'a self, margins: &'a Margins, run_together: bool) -> Release<'a> {
        let sides = self.calls.each_ref().map(Vec::as_slice);
        Release { sides, strata: &self.strata, tools: &self.tools, margins, run_together }
    }

    fn add(&mut self, side: usize, batch: &RecordBatch, numbers: &mut Numbers) {
        let clusters = batch["cluster_hash"].as_primitive::<UInt64Type>();
        let [weights, durations] =
            ["weight", "duration_ms"].map(|it| batch[it].as_primitive::<Float64Type>());
        let [failures, visible, in_session] =
            ["has_failed", "errors_visible", "has_session"].map(|it| batch[it].as_boolean());
        let outcomes = failures.values().iter().zip(durations).map(|it| match it {
            (true, _) => CallOutcome::Failed,
            (false, duration) => {
                CallOutcome::Succeeded { duration_ms: duration.map(|it| it as f32) }
            }
        });
        let (sessions, strata) = (numbers.sessions_of(batch), numbers.strata_of(batch));
        let call = |(session, stratum, &weight, outcome)| ReleaseCall {
            session,
            stratum,
            weight,
            outcome,
        };
        self.calls[side]
            .extend(itertools::izip!(sessions, strata, weights.values(), outcomes).map(call));

        self.alone = numbers.alone;
        self.by_caller += (in_session.false_count() - clusters.null_count()) as u64;
        self.sampled += weights.values().iter().filter(|&&weight| weight > 1.0).count() as u64;
        self.with_hidden_errors += visible.false_count() as u64;
    }

    /// The best verdict that these calls can give.
    pub fn best_verdict(&self) -> Verdict {
        if self.obstacles().is_empty() { Verdict::Pass } else { Verdict::Inconclusive }
    }

    /// What keeps these calls from showing that a release is no worse.
    pub fn obstacles(&self) -> Vec<Obstacle> {
        let of_all = |calls| format!("{} of {}", count(calls), plural(self.count() as u64, "call"));
        let hidden = (self.with_hidden_errors > 0).then(|| Obstacle::new(
            format!("Errors are hidden in {}, whose spans would not show a result with `isError`.", of_all(self.with_hidden_errors)),
            "Set `error.type` on failed calls, or run the server behind `uptake wrap` or `uptake proxy`.",
        ));
        let sampled = (self.sampled > 0).then(|| Obstacle::new(
            format!("The data is sampled in {}, so most of a failing session may be missing.", of_all(self.sampled)),
            "Keep every span of a tool call, or run the server behind `uptake wrap` or `uptake proxy`.",
        ));
        hidden.into_iter().chain(sampled).collect()
    }
}
