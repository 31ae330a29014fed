//! The server's side of a correlation. All calls in the time range are scanned, but only those that
//! may match a record are held in memory.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray, UInt32Array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Float64Type, TimestampNanosecondType, UInt32Type};
use datafusion::prelude::*;
use foldhash::HashMap;
use foldhash::quality::FixedState;
use futures::TryStreamExt;
use uptake_gateway_logs::Outcome;
use uptake_query::expr::is_kept;
use uptake_query::{Filter, QueryError, Snapshot};
use uptake_schemas::{CallKind, Interval, Timestamp, count};

use crate::fit::Point;
use crate::names::{Names, REQUEST};
use crate::request::Scope;

const MAX_HELD: usize = 5_000_000;
const OF_POINT: [&str; 6] = ["time", "tool", "duration_ms", "status", "server_outcome", "kind"];
const OF_ROW: [&str; 10] = [
    "cause",
    "error_type",
    "downstream_ms",
    "trace_id",
    "span_id",
    "request_id",
    "session_id",
    "jsonrpc_id",
    "tenant_id",
    "user_id",
];

pub(crate) struct Held {
    pub point: Point,
    /// Its batch, and its row there.
    pub place: (u32, u32),
    pub is_in_scope: bool,
    /// The call is known to belong to another customer.
    pub is_foreign: bool,
    pub is_sampled: bool,
}

pub(crate) struct ServerCalls<'a> {
    snapshot: Snapshot,
    filter: Filter,
    pub scope: &'a Scope,
    /// Gateways that send spans. They appear as servers too, and their calls must be excluded.
    gateways: &'a [String],
    /// Some records may be of other MCP methods.
    pub with_requests: bool,
    /// Match on end times, because the log has only the times at which requests ended.
    pub by_end: bool,
    pub batches: Vec<RecordBatch>,
    pub held: Vec<Held>,
    /// The time for which every call in scope is held.
    pub whole: Option<Interval>,
    by_identity: HashMap<u64, u32>,
}

fn column<'b>(batch: &'b RecordBatch, name: &str) -> &'b ArrayRef {
    batch.column_by_name(name).expect("a selected column")
}

pub(crate) fn texts<'b>(batch: &'b RecordBatch, name: &str) -> &'b StringArray {
    column(batch, name).as_string()
}

/// Selects a column, casting `Utf8View` to `Utf8`.
fn selected(calls: &DataFrame, name: &str) -> Expr {
    match calls.schema().field_with_unqualified_name(name).map(|it| it.data_type()) {
        Ok(DataType::Utf8View) => cast(col(name), DataType::Utf8).alias(name),
        _ => col(name),
    }
}

fn points<'b>(batch: &'b RecordBatch, by_end: bool) -> impl Fn(usize, &mut Names) -> Point + 'b {
    let times = column(batch, "time").as_primitive::<TimestampNanosecondType>();
    let lengths = column(batch, "duration_ms").as_primitive::<Float64Type>();
    let [tools, statuses, outcomes, kinds] =
        ["tool", "status", "server_outcome", "kind"].map(|it| texts(batch, it));
    move |row, names| {
        let ms = lengths.is_valid(row).then(|| lengths.value(row));
        // The status may be that of a gateway's span above the call.
        let has_failed = statuses.value(row) != "ok" && outcomes.value(row) != "succeeded";
        Point {
            at: times
                .value(row)
                .saturating_add(ms.filter(|_| by_end).map_or(0, |ms| (ms * 1e6) as i64)),
            ms: ms.map(|it| it as f32),
            tool: match kinds.value(row) == CallKind::Call.as_str() {
                true => names.of(tools.is_valid(row).then(|| tools.value(row)), true),
                false => REQUEST,
            },
            outcome: if has_failed { Outcome::Failed } else { Outcome::Ok },
        }
    }
}

impl<'a> ServerCalls<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        filter: Filter,
        scope: &'a Scope,
        gateways: &'a [String],
    ) -> Self {
        let (batches, held, by_identity, with_requests, by_end, whole) = Default::default();
        let snapshot = snapshot.clone();
        Self {
            snapshot,
            filter,
            scope,
            gateways,
            with_requests,
            by_end,
            batches,
            held,
            by_identity,
            whole,
        }
    }

    /// The rows in this time range, of every kind and regardless of scope.
    pub fn rows(&self, time: Interval) -> Result<DataFrame, QueryError> {
        let filter = Filter {
            from: Some(time.first),
            to: Some(Timestamp(time.last.0.saturating_add(1))),
            ..self.filter.clone()
        };
        let mut rows = self.snapshot.select(filter)?.rows()?;
        for gateway in self.gateways.iter().filter(|_| self.filter.server.is_none()) {
            rows = rows.filter(col("server").not_eq(lit(gateway)))?;
        }
        Ok(rows)
    }

    pub fn calls(&self, time: Interval) -> Result<DataFrame, QueryError> {
        // The gateway sees each round of a call that asks for input.
        let others = [CallKind::Request, CallKind::Interim]
            .into_iter()
            .filter(|&it| it == CallKind::Interim || self.with_requests);
        Ok(self.rows(time)?.filter(others.map(is_kept).fold(is_kept(CallKind::Call), Expr::or))?)
    }

    /// The calls for which `on` equals a row of `keys`, each with that row's number as `key`.
    pub fn joined(
        &self,
        calls: DataFrame,
        keys: Vec<ArrayRef>,
        on: Vec<Expr>,
    ) -> Result<DataFrame, QueryError> {
        let numbers: ArrayRef = Arc::new(UInt32Array::from_iter_values(0..keys[0].len() as u32));
        let named =
            keys.into_iter().enumerate().map(|(place, values)| (format!("key_{place}"), values));
        let keys = RecordBatch::try_from_iter(named.chain([("key".into(), numbers)]))?;
        let equalities =
            on.into_iter().enumerate().map(|(place, value)| col(format!("key_{place}")).eq(value));
        let (mut state, plan) = self
            .snapshot
            .context()
            .read_batch(keys)?
            .join_on(calls, JoinType::Inner, equalities)?
            .into_parts();
        // Always build one hash table of the keys and stream the calls past it, whatever their
        // sizes.
        let options = &mut state.config_mut().options_mut().optimizer;
        (
            options.hash_join_single_partition_threshold,
            options.hash_join_single_partition_threshold_rows,
        ) = (usize::MAX, usize::MAX);
        Ok(DataFrame::new(state, plan))
    }

    /// Joins the held calls with `keys` on `columns`. Returns pairs of key row and call index.
    pub async fn held_with(
        &self,
        keys: Vec<ArrayRef>,
        columns: &[&str],
    ) -> Result<Vec<(u32, u32)>, QueryError> {
        let mut next = 0;
        let narrow = |batch: &RecordBatch| {
            let first = next;
            next = first + batch.num_rows() as u32;
            let numbers: ArrayRef = Arc::new(UInt32Array::from_iter_values(first..next));
            let values = columns.iter().map(|&name| (name, column(batch, name).clone(), true));
            RecordBatch::try_from_iter_with_nullable(values.chain([("call", numbers, false)]))
        };
        let held = self.batches.iter().map(narrow).collect::<Result<Vec<_>, _>>()?;
        if held.is_empty() {
            return Ok(Vec::new());
        }
        let joined = self.joined(
            self.snapshot.context().read_batches(held)?,
            keys,
            columns.iter().map(|&it| col(it)).collect(),
        )?;
        let pairs = joined.select_columns(&["key", "call"])?.collect().await?;
        let numbers = |batch: &RecordBatch, name| {
            column(batch, name).as_primitive::<UInt32Type>().values().to_vec()
        };
        Ok(pairs
            .iter()
            .flat_map(|it| numbers(it, "key").into_iter().zip(numbers(it, "call")))
            .collect())
    }

    pub async fn each(
        &self,
        calls: DataFrame,
        names: &mut Names,
        mut visit: impl FnMut(&Point, &Names),
    ) -> Result<(), QueryError> {
        let mut batches =
            calls.clone().select(OF_POINT.map(|it| selected(&calls, it)))?.execute_stream().await?;
        while let Some(batch) = batches.try_next().await? {
            let point = points(&batch, self.by_end);
            (0..batch.num_rows()).for_each(|row| visit(&point(row, names), names));
        }
        Ok(())
    }

    /// Loads the wanted calls into `held`, each only once, and returns their indexes.
    pub async fn hold(
        &mut self,
        calls: DataFrame,
        names: &mut Names,
        is_wanted: impl Fn(&Point, &Names) -> bool,
    ) -> Result<Vec<u32>, QueryError> {
        let marks = [
            self.scope.holds().alias("is_in_scope"),
            self.scope.may_hold().alias("may_be_in_scope"),
            col("weight").gt(lit(1.0)).alias("is_sampled"),
        ];
        let columns = OF_POINT
            .into_iter()
            .chain(OF_ROW)
            .map(|it| selected(&calls, it))
            .chain(marks)
            .collect::<Vec<_>>();
        let (mut batches, mut found) = (calls.select(columns)?.execute_stream().await?, Vec::new());
        while let Some(batch) = batches.try_next().await? {
            let point = points(&batch, self.by_end);
            let [traces, spans] = ["trace_id", "span_id"].map(|it| texts(&batch, it));
            let [is_in, may_be_in, is_sampled] = ["is_in_scope", "may_be_in_scope", "is_sampled"]
                .map(|it| column(&batch, it).as_boolean());
            let (mut is_new, before) = (vec![false; batch.num_rows()], self.held.len());
            for (row, is_new) in is_new.iter_mut().enumerate() {
                let (point, next) = (point(row, names), self.held.len() as u32);
                if !is_wanted(&point, names) {
                    continue;
                }
                let identity =
                    FixedState::default().hash_one((point.at, traces.value(row), spans.value(row)));
                let index = *self.by_identity.entry(identity).or_insert(next);
                found.push(index);
                *is_new = index == next;
                self.held.extend(is_new.then(|| Held {
                    point,
                    place: (self.batches.len() as u32, next - before as u32),
                    is_in_scope: is_in.is_valid(row) && is_in.value(row),
                    is_foreign: !may_be_in.value(row),
                    is_sampled: is_sampled.value(row),
                }));
            }
            if self.held.len() > MAX_HELD {
                let most = count(MAX_HELD as u64);
                return Err(QueryError::InvalidRequest(format!(
                    "over {most} calls could match the log; give --tenant, or a log of a shorter time"
                )));
            } else if self.held.len() > before {
                self.batches.push(filter_record_batch(&batch, &BooleanArray::from(is_new))?);
            }
        }
        names.resolve();
        Ok(found)
    }

    pub fn text(&self, call: u32, name: &str) -> Option<&str> {
        let (batch, row) = self.held[call as usize].place;
        let values = texts(&self.batches[batch as usize], name);
        values.is_valid(row as usize).then(|| values.value(row as usize))
    }

    pub fn have_one_caller(&self, one: u32, other: u32) -> bool {
        ["tenant_id", "user_id"].iter().all(|it| {
            self.text(one, it).zip(self.text(other, it)).is_none_or(|(one, other)| one == other)
        })
    }

    pub fn number(&self, call: u32, name: &str) -> Option<f64> {
        let (batch, row) = self.held[call as usize].place;
        let values = column(&self.batches[batch as usize], name).as_primitive::<Float64Type>();
        values.is_valid(row as usize).then(|| values.value(row as usize))
    }
}
