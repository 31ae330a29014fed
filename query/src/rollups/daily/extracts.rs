//! Extracts: narrow copies of the few calls of a day that one question needs. They hold single calls,
//! so a query can filter them, and gets the same answer as from all calls.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, TimestampNanosecondArray};
use arrow::datatypes::{Schema, SchemaRef, TimestampNanosecondType, UInt64Type};
use datafusion::prelude::*;
use foldhash::{HashMap, HashSet, HashSetExt};
use uptake_schemas::{Interval, Timestamp};
use uptake_store::RollupWriter;

use super::{DailyTable, Day, days_of_calls, fingerprint, runs_of};
use crate::expr::is_within;
use crate::functions::UdfSpec;
use crate::tables::scan::{Files, is_id};
use crate::{
    Condition, Dimension, Filter, QueryError, Selection, Snapshot, for_each_batch, is_among_hashes,
};

/// The facts that every extract has, which let it be filtered.
const FILTERABLE: [&str; 11] = [
    "time",
    "server",
    "environment",
    "vantage",
    "tool",
    "client_name",
    "client_agent",
    "client_header",
    "is_test_caller",
    "tenant_id",
    "user_id",
];
/// The plan's columns that follow from those.
const OF_PLAN: [&str; 3] = ["plan_tool", "client", "audience"];
/// Two times that enclose a call. Those of all a session's rows together enclose its calls of that day.
const SESSION_TIMES: [&str; 2] = ["session_from", "session_until"];

#[derive(Clone, Copy, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Extract {
    /// The calls of sessions, less some that neither repeat a call nor are repeated.
    ///
    /// The columns are `time`, `session_hash`, `session_from`, `session_until` and `request_hash`. The
    /// last is the same for a call and its repeats, and is null if the arguments are unknown.
    Repeats,
    /// The writes that are not dry runs. The columns are `time`, `caller` and `weight`.
    Writes,
}

/// The rows of an [`Extract`] on some whole days.
pub struct ExtractPart {
    pub time: Interval,
    pub rows: DataFrame,
}

fn request_hash(snapshot: &Snapshot) -> Expr {
    let day = snapshot.functions.local_day.call(vec![col("time")]);
    let alike = [col("session_hash"), day, col("server"), col("plan_tool"), col("arguments_hash")];
    UdfSpec::RequestHash.named("request_hash").call(alike.into())
}

impl Extract {
    pub(super) fn basis(self, snapshot: &Snapshot) -> String {
        let (name, basis): (&str, _) = (self.into(), &snapshot.files.basis.hash);
        match self {
            Self::Repeats => fingerprint((name, basis, snapshot.tools.aliases())),
            Self::Writes => fingerprint((name, basis, snapshot.tools.writing())),
        }
    }

    fn facts(self) -> impl Iterator<Item = &'static str> {
        FILTERABLE.into_iter().chain(match self {
            Self::Repeats => ["session_hash", "arguments_hash"],
            Self::Writes => ["lone_token_id", "weight"],
        })
    }

    fn session_times(self) -> &'static [&'static str] {
        if matches!(self, Self::Repeats) { &SESSION_TIMES } else { &[] }
    }

    fn schema(self, snapshot: &Snapshot) -> SchemaRef {
        let field = |name| snapshot.columns.schema.field_with_name(name).expect("a fact").clone();
        let times = self.session_times().iter().map(|name| field("time").with_name(*name));
        Schema::new(Vec::from_iter(self.facts().map(field).chain(times))).into()
    }

    /// The test for the calls that it is about.
    fn test(self) -> Expr {
        match self {
            Self::Repeats => col("has_session"),
            Self::Writes => col("is_write").and(not(col("dry_run"))),
        }
    }

    /// The columns that a query gets, given the values of [`SESSION_TIMES`].
    fn columns(self, snapshot: &Snapshot, [from, until]: [&str; 2]) -> Vec<Expr> {
        match self {
            Self::Repeats => vec![
                col("time"),
                col("session_hash"),
                col(from).alias(SESSION_TIMES[0]),
                col(until).alias(SESSION_TIMES[1]),
                request_hash(snapshot).alias("request_hash"),
            ],
            Self::Writes => {
                let caller = coalesce(vec![col("user_id"), col("lone_token_id")]);
                vec![col("time"), caller.alias("caller"), col("weight")]
            }
        }
    }

    pub(super) async fn write(
        self,
        snapshot: &Snapshot,
        day: &Day,
    ) -> Result<RollupWriter, QueryError> {
        let all = snapshot.select(Filter { include_client_side: true, ..Filter::default() })?;
        let mut calls = all.calls()?.filter(is_within(day.time).and(self.test()))?;
        let mut sessions = HashMap::default();
        if matches!(self, Self::Repeats) {
            let repeated;
            (repeated, sessions) = find_repeated(snapshot, calls.clone(), day).await?;
            let is_repeated = is_among_hashes(request_hash(snapshot), repeated);
            calls = calls.filter(is_repeated)?;
        }

        let schema = self.schema(snapshot);
        let mut writer = RollupWriter::new(schema.clone(), &[])?;
        for_each_batch(calls.select(self.facts().map(col))?, |batch| {
            let mut columns = batch.columns().to_vec();
            if matches!(self, Self::Repeats) {
                columns.extend(session_times(batch, &sessions));
            }
            Ok(writer.write(&RecordBatch::try_new(schema.clone(), columns)?)?)
        })
        .await?;
        Ok(writer)
    }
}

/// The values of `request_hash` that several of a day's calls have, and the time of each session's calls.
async fn find_repeated(
    snapshot: &Snapshot,
    calls: DataFrame,
    day: &Day,
) -> Result<(HashSet<u64>, HashMap<u64, Interval>), QueryError> {
    /// Roughly what a call takes in the three collections.
    const BYTES_OF_A_CALL: usize = 32;
    let memory = snapshot.reservation("the calls of a day's sessions");
    memory.try_resize(BYTES_OF_A_CALL * day.rows_of_calls())?;
    let (mut seen, mut repeated) = (HashSet::with_capacity(day.rows_of_calls()), HashSet::new());
    let mut sessions = HashMap::<u64, Interval>::default();
    let columns = [col("time"), col("session_hash"), request_hash(snapshot).alias("request_hash")];
    for_each_batch(calls.select(columns)?, |batch| {
        let requests = batch["request_hash"].as_primitive::<UInt64Type>();
        repeated.extend(requests.iter().flatten().filter(|&request| !seen.insert(request)));
        let times = batch["time"].as_primitive::<TimestampNanosecondType>().values();
        let hashes = batch["session_hash"].as_primitive::<UInt64Type>().values();
        for (&session, &time) in hashes.iter().zip(times) {
            let time = Interval::at(Timestamp(time));
            sessions
                .entry(session)
                .and_modify(|so_far| *so_far = so_far.hull(time))
                .or_insert(time);
        }
        Ok(())
    })
    .await?;
    Ok((repeated, sessions))
}

/// The columns [`SESSION_TIMES`] of these calls.
fn session_times(calls: &RecordBatch, sessions: &HashMap<u64, Interval>) -> [ArrayRef; 2] {
    let hashes = calls["session_hash"].as_primitive::<UInt64Type>().values();
    let column = |end: fn(&Interval) -> Timestamp| -> ArrayRef {
        let times = hashes.iter().map(|session| end(&sessions[session]).0);
        Arc::new(TimestampNanosecondArray::from_iter_values(times).with_timezone("UTC"))
    };
    [column(|time| time.first), column(|time| time.last)]
}

impl Selection<'_> {
    /// The days of the range, with their stored extracts if those have the columns for the filter.
    fn days_of_extract(&self, extract: Extract) -> (Interval, Vec<Day>) {
        use Dimension::*;
        let is_filterable = |condition: &Condition| {
            matches!(
                condition,
                Condition::Is(
                    Tool | Client
                        | ClientName
                        | Audience
                        | Server
                        | Environment
                        | Tenant
                        | User
                        | Day
                        | Week,
                    _
                )
            )
        };
        let mut time = self.filter.time();
        time.last = Timestamp(time.last.0 - 1);
        match self.filter.conditions.iter().all(is_filterable) {
            true => (time, DailyTable::Extract(extract).days_in(self.snapshot, time)),
            false => (time, days_of_calls(self.snapshot, time)),
        }
    }

    /// Roughly how many single calls must be read for want of a stored extract, where `matching` calls
    /// pass the filter. Only the range and the lookup of an id let a scan skip any.
    pub fn calls_scanned_for(&self, extract: Extract, matching: u64) -> u64 {
        let is_lookup =
            |it: &Condition| matches!(it, Condition::Is(key, Some(_)) if is_id(&key.sql()));
        let (_, days) = self.days_of_extract(extract);
        let missing = days.iter().filter(|day| day.stored.is_none()).flat_map(|day| &day.calls);
        let files = HashMap::from_iter(missing.map(|file| (file.id, file.rows as u64)));
        let rows = files.values().sum();
        if self.filter.conditions.iter().any(is_lookup) { matching.min(rows) } else { rows }
    }

    /// The selection's rows of an extract, in parts that each fit in memory, in order of time.
    pub fn extract(&self, extract: Extract) -> Result<Vec<ExtractPart>, QueryError> {
        let snapshot = self.snapshot;
        let (time, days) = self.days_of_extract(extract);
        let mut parts = Vec::new();
        for run in runs_of(snapshot, time, days) {
            let mut sources = Vec::new();
            if !run.stored.is_empty() {
                let (context, schema) = (snapshot.context(), extract.schema(snapshot));
                let stored = Vec::from_iter(schema.fields().iter().map(|it| ident(it.name())));
                let files =
                    Files::new(&context.runtime_env(), &snapshot.tables, schema, &run.stored)?;
                let of_plan = |name| Ok(snapshot.columns.over_facts(col(name))?.alias(name));
                let of_plan: Result<Vec<_>, QueryError> =
                    OF_PLAN.into_iter().map(of_plan).collect();
                let rows =
                    context.read_table(Arc::new(files))?.select([stored, of_plan?].concat())?;
                sources.push(self.narrow(rows)?.select(extract.columns(snapshot, SESSION_TIMES))?);
            }
            for time in run.missing {
                let calls = self.calls()?.filter(is_within(time).and(extract.test()))?;
                sources.push(calls.select(extract.columns(snapshot, ["time"; 2]))?);
            }
            let first = sources.pop().expect("a run has a day");
            let rows = sources.into_iter().try_fold(first, DataFrame::union)?;
            parts.push(ExtractPart { time: run.time, rows });
        }
        Ok(parts)
    }
}
