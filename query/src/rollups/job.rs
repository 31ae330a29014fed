//! The background job that sorts finished files of calls, and keeps rollups up to date.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use uptake_refine::Cadence;
use uptake_schemas::{Plan, Timestamp};
use uptake_store::{Project, TableSnapshot, Transaction};

use super::build::build;
use super::work::{Work, WorkId, next_work};
use crate::{PlanSource, QueryEngine, QueryError, Snapshot};

/// How old a file must be before the job works on it.
const SETTLED: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_mins(1);

async fn run_work(
    snapshot: &Snapshot,
    transaction: &mut Transaction,
    work: Work,
) -> Result<(), QueryError> {
    match work {
        Work::Sort(file) => {
            let sorted = transaction.sort_calls(&file).await?;
            build(snapshot, transaction, vec![sorted]).await?
        }
        Work::Build(calls) => build(snapshot, transaction, calls).await?,
        Work::Daily(tables, day) => {
            let snapshot = snapshot.sharing(&day.calls);
            for table in tables {
                table.store(&snapshot, transaction, &day).await?;
            }
        }
    }
    transaction.flush().await?;
    let _turn = snapshot.handle.turn_to_commit.lock().await;
    match transaction.commit_over_others(Timestamp::now()).await {
        Err(error) if !error.is_lost_race() => Err(error.into()),
        _ => Ok(()),
    }
}

/// A series of steps, which remembers those that needed too much memory. It skips them, so that they do not
/// hold back the others. The next round tries them again.
struct Round<'a> {
    engine: &'a QueryEngine,
    project: &'a Project,
    /// How old a file must be to be worked on.
    age: Duration,
    started: Instant,
    skipped: Vec<WorkId>,
}

impl<'a> Round<'a> {
    fn new(engine: &'a QueryEngine, project: &'a Project, age: Duration) -> Self {
        Self { engine, project, age, started: Instant::now(), skipped: Vec::new() }
    }

    /// Does one commit's worth of work. Returns whether there was any. `now` says which days are over.
    async fn step(&mut self, plan: Option<&Plan>, now: Timestamp) -> Result<bool, QueryError> {
        let snapshot = Snapshot::for_a_job(self.engine, self.project, plan.cloned()).await?;
        let settled = Timestamp::now() - self.age;
        let Some(work) = next_work(&snapshot, now, settled, &self.skipped) else {
            return Ok(false);
        };
        if snapshot.metadata.existing_hash_key().is_none() {
            self.project.hash_key().await?;
            return Ok(true);
        }
        let id = work.id();
        let mut transaction = Transaction::on(TableSnapshot::clone(&snapshot.tables));
        let result = run_work(&snapshot, &mut transaction, work).await;
        transaction.discard().await;
        match result {
            Err(QueryError::OverLimit(_)) => self.skip(id),
            other => other?,
        }
        Ok(true)
    }

    fn skip(&mut self, id: WorkId) {
        if self.skipped.is_empty() {
            tracing::warn!(
                project = %self.project.id(),
                day = %id.time.first.utc_day(),
                "some rollups need more memory than queries.max_memory_mib allows; figures stay exact, but \
                 are slower until `serve` or `import` has built them with a higher limit"
            );
        }
        self.skipped.push(id);
    }
}

/// Builds every rollup that is due at `now`. A command calls this after it has added calls.
pub async fn build_all_rollups(
    engine: &QueryEngine,
    project: &Project,
    plan: Option<&Plan>,
    now: Timestamp,
) -> Result<(), QueryError> {
    /// A file is sorted and merged twice. It has calls of two days at most, and a day's tables are one step.
    const STEPS_FOR_A_FILE: usize = 6;
    let mut round = Round::new(engine, project, Duration::ZERO);
    // Without a bound, this could go on undoing the work of a `serve` that has another plan.
    for _ in 0..STEPS_FOR_A_FILE * project.catalog().await?.files.len() {
        if !round.step(plan, now).await? {
            break;
        }
    }
    Ok(())
}

/// Keeps one project's rollups up to date. If it fails or falls behind, figures are only slower.
#[derive(Clone)]
pub struct RollupJob {
    engine: QueryEngine,
    project: Project,
    plan: PlanSource,
}

impl RollupJob {
    pub fn new(engine: QueryEngine, project: Project, plan: PlanSource) -> Self {
        Self { engine, project, plan }
    }

    /// Works until the future is dropped. An idle project is looked at as rarely as `cadence` says.
    pub async fn run(self, cadence: Cadence) {
        let new_round = || Round::new(&self.engine, &self.project, SETTLED);
        let (mut round, mut last_look) = (new_round(), Instant::now());
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if self.project.meters.is_idle.load(Relaxed)
                && last_look.elapsed() < cadence.idle_upkeep()
            {
                continue;
            }
            if round.started.elapsed() > RETRY_AFTER {
                round = new_round();
            }
            if let Err(error) = self.catch_up(&mut round).await {
                tracing::warn!(project = %self.project.id(), %error, "cannot build rollups, so figures are slower");
                self.project.meters.suspect(error.damage());
                tokio::time::sleep(RETRY_AFTER).await;
            }
            last_look = Instant::now();
        }
    }

    async fn catch_up(&self, round: &mut Round<'_>) -> Result<(), QueryError> {
        loop {
            let plan = self.plan.load(&self.project).await?;
            match round.step(plan.as_ref(), Timestamp::now()).await {
                Ok(true) => {}
                // The refine job is rebuilding the tables.
                Ok(false) | Err(QueryError::Refine(uptake_refine::RefineError::Outdated)) => {
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
    }
}
