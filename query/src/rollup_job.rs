//! The background job that builds missing rollups.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use itertools::Itertools;
use uptake_schemas::{Plan, Table, Timestamp, rollup};
use uptake_store::{DataFile, Project, TableSnapshot, Transaction};

use crate::functions::{local_day, with_aggregates};
use crate::rollups::{RollupBasis, columns};
use crate::tables::calls::stored_rows;
use crate::{PlanSource, QueryEngine, QueryError};

/// The fewest calls in a file that gets rollups. A smaller file is as quick to read as its rollups
/// would be.
const MIN_ROWS: usize = 4096;
/// How old a file must be to get rollups. A newer one is likely to be merged, or changed by a late
/// span.
const SETTLED: Duration = Duration::from_secs(10);
/// How long the job works before it lets the refine job run again.
const ONE_TURN: Duration = Duration::from_millis(200);
const LOOK_EVERY: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_mins(1);

const SUMS: &str = "
    min(time), max(time), count(*), sum(weight), sum(total_ms), sum(total_downstream_ms),
    sum(total_bytes), max(trace_id), ids(one_user, user_ids), ids(one_tenant, tenant_ids),
    ids(one_session, session_ids), buckets(one_duration, weight, durations)";

async fn rollups_of(
    engine: &QueryEngine,
    tables: &TableSnapshot,
    file: &DataFile,
    basis: &RollupBasis,
) -> Result<Vec<RecordBatch>, QueryError> {
    let context =
        with_aggregates(engine.runtime_for(&tables.project().meters)?.on_one_core().context());
    context.register_udf(local_day(basis.calendar));
    let calls = stored_rows(&context, tables, |it| it.id == file.id, [])?;
    context.register_table("selected", columns::of_calls(calls, basis)?.into_view())?;
    let alike = rollup::AS_STORED.into_iter().chain(rollup::DERIVED.map(|it| it.0)).join(", ");
    let sql = format!("SELECT {alike}, {SUMS} FROM selected GROUP BY {alike}, local_day(time)");
    let stored = |batch: RecordBatch| {
        Ok(RecordBatch::try_new(Table::Rollups.schema(), batch.columns().into())?)
    };
    context.sql(&sql).await?.collect().await?.into_iter().map(stored).collect()
}

/// Builds one commit's worth of rollups, newest first. Returns whether there was anything to do.
async fn turn(
    engine: &QueryEngine,
    project: &Project,
    plan: Option<&Plan>,
    age: Duration,
) -> Result<bool, QueryError> {
    let started = Instant::now();
    let mut transaction = Transaction::begin(project).await?;
    uptake_refine::require_current_rules(&transaction)?;
    let basis = RollupBasis::new(plan, &transaction);
    let settled = Timestamp::now() - age;
    let done = basis.rollups(&transaction);
    let is_due = |file: &&Arc<DataFile>| {
        file.rows >= MIN_ROWS
            && !done.contains_key(&file.id)
            && (age.is_zero() || file.written() <= settled)
    };
    let due = transaction
        .files(Table::Calls)
        .filter(is_due)
        .cloned()
        .sorted_by_key(|file| file.time)
        .rev();
    for file in due {
        let batches = rollups_of(engine, &transaction, &file, &basis).await?;
        transaction.add_rollups(&file, basis.hash.clone(), &batches).await?;
        if started.elapsed() > ONE_TURN {
            break;
        }
    }
    if !transaction.has_changes() {
        return Ok(false);
    }
    let committed = transaction.commit(Timestamp::now()).await;
    transaction.discard().await;
    match committed {
        Err(error) if !error.is_lost_race() => Err(error.into()),
        _ => Ok(true),
    }
}

/// Builds every missing rollup. A command calls this after it has added calls.
pub async fn build_all_rollups(
    engine: &QueryEngine,
    project: &Project,
    plan: Option<&Plan>,
) -> Result<(), QueryError> {
    // A turn does a file at least, unless it loses a race, or `serve` undoes it under another plan.
    for _ in 0..project.catalog().await?.files.len() {
        if !turn(engine, project, plan, Duration::ZERO).await? {
            break;
        }
    }
    Ok(())
}

/// Keeps a project's rollups up to date, a little at a time. It shares a thread with the refine
/// job, so that neither makes the other's commit fail.
pub struct RollupJob {
    engine: QueryEngine,
    project: Project,
    plan: PlanSource,
    next: Instant,
}

impl RollupJob {
    pub fn new(engine: QueryEngine, project: Project, plan: PlanSource) -> Self {
        Self { engine, project, plan, next: Instant::now() }
    }

    /// Works for a short while, and returns whether there may be more to do. A failure only makes
    /// figures slower.
    pub async fn take_turn(&mut self) -> Result<bool, QueryError> {
        if Instant::now() < self.next {
            return Ok(false);
        }
        self.next = Instant::now() + RETRY_AFTER;
        let plan = self.plan.load(&self.project).await?;
        let worked = turn(&self.engine, &self.project, plan.as_ref(), SETTLED).await;
        let has_worked = worked.inspect_err(|error| self.project.meters.suspect(error.damage()))?;
        self.next = Instant::now() + if has_worked { Duration::ZERO } else { LOOK_EVERY };
        Ok(has_worked)
    }
}
