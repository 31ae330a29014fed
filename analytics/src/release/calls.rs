//! Reads the single calls of a release's two sides.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float64Type, Int64Type, UInt64Type};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::prelude::*;
use foldhash::HashMap;
use uptake_gates::{Release, ReleaseCall, Side, Verdict};
use uptake_query::expr::is_excluded;
use uptake_query::{QueryError, for_each_batch, hash_of, map_texts};
use uptake_schemas::{Margins, count, plural};

use super::sides::SideOf;
use super::{Obstacle, Releases};

/// Judging makes a few copies of each call.
const BYTES_OF_A_CALL: usize = 4 * size_of::<ReleaseCall>();
const HOUR_NANOS: i64 = 3_600_000_000_000;

/// Gives each name a number, in order of arrival.
#[derive(Default)]
struct Numbering(HashMap<String, u32>);

impl Numbering {
    fn number(&mut self, name: &str) -> u32 {
        let next = self.0.len() as u32;
        self.0.get(name).copied().unwrap_or_else(|| *self.0.entry(name.into()).or_insert(next))
    }
}

/// The judged calls of both sides, and what their spans lack.
pub(super) struct SideCalls {
    /// In order of side. Once they are judged, each side is in order of session.
    pub calls: Vec<ReleaseCall>,
    /// The tools' names, by number.
    pub tools: Vec<String>,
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
    tools: Numbering,
    clients: Numbering,
    strata: HashMap<(u32, u32), u32>,
}

impl Releases<'_> {
    /// A side's calls, less those whose errors the plan leaves out.
    pub(super) fn calls_of(&self, side: &SideOf) -> Result<DataFrame, QueryError> {
        Ok(self.real.calls()?.filter(side.test().and(not(is_excluded(&self.plan))))?)
    }
}

impl SideCalls {
    pub async fn read(releases: &Releases<'_>, sides: &[SideOf; 2]) -> Result<Self, QueryError> {
        let calls_of = |side: &SideOf| {
            side.share * releases.versions.calls_of_side(side.version.as_deref(), side.time)
        };
        // With a little to spare, since the numbers are estimates.
        let expected = (1.1 * sides.iter().map(calls_of).sum::<f64>()) as usize;
        let memory = releases.real.snapshot.reservation("the calls of two releases");
        memory.try_resize(size_of::<ReleaseCall>() * expected)?;
        let mut read = Self {
            calls: Vec::with_capacity(expected),
            tools: Vec::new(),
            by_caller: 0,
            alone: 0,
            sampled: 0,
            with_hidden_errors: 0,
            memory,
        };
        let mut numbers = Numbers::default();
        for (side, calls) in [Side::Baseline, Side::Candidate].into_iter().zip(sides) {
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
                read.add(side, calls.share, batch, &mut numbers);
                Ok(read.memory.try_resize(BYTES_OF_A_CALL * read.calls.len())?)
            })
            .await?;
        }
        read.tools = vec![String::new(); numbers.tools.0.len()];
        for (name, number) in numbers.tools.0 {
            read.tools[number as usize] = name;
        }
        Ok(read)
    }

    /// Puts each side in order of session, and gives the release to judge.
    pub fn in_order<'a>(&'a mut self, margins: &'a Margins, run_together: bool) -> Release<'a> {
        for side in self.calls.chunk_by_mut(|one, next| one.side == next.side) {
            side.sort_unstable_by_key(|call| call.session);
        }
        Release { calls: &self.calls, tools: &self.tools, margins, run_together }
    }

    /// Adds the calls of a `share` of the sessions.
    fn add(&mut self, side: Side, share: f64, batch: &RecordBatch, numbers: &mut Numbers) {
        let sessions = batch["cluster_hash"].as_primitive::<UInt64Type>();
        let times = batch["nanos"].as_primitive::<Int64Type>();
        let [tools, clients] = ["plan_tool", "client"].map(|it| [batch[it].as_string_view()]);
        let tools = map_texts(tools, |[tool]| numbers.tools.number(tool.unwrap_or("(unknown)")));
        let clients = map_texts(clients, |[name]| numbers.clients.number(name.unwrap_or_default()));
        let [weights, durations] =
            ["weight", "duration_ms"].map(|it| batch[it].as_primitive::<Float64Type>());
        let [failures, visible, in_session] =
            ["has_failed", "errors_visible", "has_session"].map(|it| batch[it].as_boolean());
        for (row, (tool, client)) in tools.into_iter().zip(clients).enumerate() {
            let (cluster, nanos) =
                (sessions.is_valid(row).then(|| sessions.value(row)), times.value(row));
            let chance = cluster.unwrap_or_else(|| hash_of(&nanos.to_string()));
            if chance as f64 > share * u64::MAX as f64 {
                continue;
            }
            let next = numbers.strata.len() as u32;
            self.calls.push(ReleaseCall {
                side,
                session: match cluster {
                    Some(session) if in_session.value(row) => session,
                    Some(caller) => caller.wrapping_add_signed(nanos / HOUR_NANOS),
                    None => self.alone,
                },
                tool,
                stratum: *numbers.strata.entry((tool, client)).or_insert(next),
                client,
                weight: weights.value(row),
                has_failed: failures.value(row),
                duration_ms: durations.is_valid(row).then(|| durations.value(row) as f32),
            });
            self.by_caller += u64::from(cluster.is_some() && !in_session.value(row));
            self.alone += u64::from(cluster.is_none());
            self.sampled += u64::from(weights.value(row) > 1.0);
            self.with_hidden_errors += u64::from(!visible.value(row));
        }
    }

    /// The best verdict that these calls can give.
    pub fn best_verdict(&self) -> Verdict {
        if self.obstacles().is_empty() { Verdict::Pass } else { Verdict::Inconclusive }
    }

    /// What keeps these calls from showing that a release is no worse.
    pub fn obstacles(&self) -> Vec<Obstacle> {
        let of_all =
            |calls| format!("{} of {}", count(calls), plural(self.calls.len() as u64, "call"));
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
