//! Figures without a pass over every call.
//!
//! Each large file of calls gets a file of tallies, with the columns in [`uptake_schemas::tally`]. A
//! query over [`Selection::rollups`] reads those where they can answer it, and takes every other call
//! as a tally of one. So it is the same SQL either way, and its answer is the same.

mod batches;
mod columns;
mod held;
mod job;

use std::collections::{HashMap, HashSet};

use datafusion::prelude::*;
use uptake_schemas::{Calendar, CallKind, Plan, Table, Timestamp};
use uptake_store::{DataFile, FileId, TableSnapshot};

use crate::snapshot::is_kept;
use crate::{CallPredicate, Condition, QueryError, Selection};
pub(crate) use batches::ShortBatches;
pub(crate) use columns::of_rollups;
pub(crate) use held::{forget, scan_rollups};
pub use job::{RollupJob, build_all_rollups};

/// Rises whenever the same calls would give other tallies.
const VERSION: u32 = 2;

/// What tallies take from the plan and the store. All else in the plan joins at query time.
#[derive(Clone)]
pub(crate) struct RollupBasis {
    pub calendar: Calendar,
    /// Of a call: the plan lists its user or its tenant as a test.
    pub is_test_caller: Option<Expr>,
    hash: String,
}

impl RollupBasis {
    pub fn new(plan: Option<&Plan>, tables: &TableSnapshot) -> Self {
        let calendar = Calendar(plan.map(|plan| plan.timezone).unwrap_or_default());
        let test_ids = plan
            .into_iter()
            .flat_map(|it| [("user_id", &it.test.users), ("tenant_id", &it.test.tenants)]);
        let test_ids = Vec::from_iter(test_ids.filter(|(_, ids)| !ids.is_empty()));
        let is_marked = test_ids
            .iter()
            .map(|(column, ids)| col(*column).in_list(ids.iter().map(lit).collect(), false));
        let all = serde_json::json!([
            VERSION,
            calendar.0,
            test_ids,
            tables.retention_state().erased.is_empty()
        ]);
        let hash = blake3::hash(all.to_string().as_bytes()).to_hex()[..32].into();
        Self { calendar, is_test_caller: is_marked.reduce(Expr::or), hash }
    }

    /// By file of calls, its file of tallies.
    fn rollups(&self, tables: &TableSnapshot) -> HashMap<FileId, FileId> {
        let pair = |file: &DataFile| {
            file.summary
                .rollups
                .as_ref()
                .filter(|it| it.basis == self.hash)
                .map(|it| (it.of, file.id))
        };
        tables.files(Table::Rollups).filter_map(|file| pair(file)).collect()
    }

    /// Which of the wanted files of calls can be read as tallies, by a query that tells the times on
    /// either side of each cut apart.
    pub fn split(
        &self,
        tables: &TableSnapshot,
        cuts: &[Timestamp],
        is_wanted: impl Fn(&DataFile) -> bool,
    ) -> Split {
        let is_whole = |file: &DataFile| {
            let mut inside =
                cuts.iter().filter(|&&cut| file.time.first < cut && cut <= file.time.last);
            inside.all(|&cut| self.calendar.start_of(self.calendar.day_of(cut)) == cut)
        };
        let (known, mut split) = (self.rollups(tables), Split::default());
        // It is the scan of calls that refuses to do without a damaged file.
        split.has_rest = !tables.damaged.is_empty();
        for file in tables.files(Table::Calls).filter(|file| is_wanted(file)) {
            match known.get(&file.id).filter(|_| is_whole(file)) {
                Some(&rollups) => split.files.extend([file.id, rollups]),
                None => split.has_rest = true,
            }
        }
        split
    }
}

#[derive(Default)]
pub(crate) struct Split {
    /// The tallies to read, and the calls that they stand for.
    files: HashSet<FileId>,
    has_rest: bool,
}

impl Split {
    pub fn has(&self, file: &DataFile) -> bool {
        self.files.contains(&file.id)
    }
}

impl Condition {
    /// All the calls of a tally meet it, or none does.
    fn is_in_rollups(&self) -> bool {
        use CallPredicate::*;
        match self {
            Self::Is(key, _) => key.is_in_rollups(),
            Self::Matches(predicate) => {
                matches!(predicate, Failed | Succeeded | Write | DryRun | Live | App | FromView)
            }
            _ => false,
        }
    }
}

impl Selection<'_> {
    /// The rows as tallies of one, beside all their own columns.
    pub(crate) fn as_single_rollups(&self) -> Result<DataFrame, QueryError> {
        columns::of_calls(self.rows.clone(), &self.snapshot.basis)
    }

    /// The rows of every kind, as tallies with the plan's columns.
    pub(crate) fn rollups(&self) -> Result<DataFrame, QueryError> {
        self.rollups_cut_at(&[])
    }

    pub(crate) fn call_rollups(&self) -> Result<DataFrame, QueryError> {
        Ok(self.rollups()?.filter(is_kept(CallKind::Call))?)
    }

    /// No tally holds calls from both sides of a cut.
    pub(crate) fn rollups_cut_at(&self, cuts: &[Timestamp]) -> Result<DataFrame, QueryError> {
        let (snapshot, filter) = (self.snapshot, &self.filter);
        let ends = [filter.from, filter.to, snapshot.end].into_iter().flatten();
        let cuts = Vec::from_iter(ends.chain(cuts.iter().copied()));
        let split = snapshot.basis.split(&snapshot.tables, &cuts, |file| self.reads(file));
        if split.files.is_empty()
            || snapshot.is_loaded()
            || !filter.conditions.iter().all(Condition::is_in_rollups)
        {
            return columns::shared(self.as_single_rollups()?);
        }
        let context = snapshot.context();
        let stored = scan_rollups(&context, &snapshot.tables, |file| split.has(file))?;
        let plan_columns = snapshot.plan_columns(Some(col("is_test_caller")))?;
        let stored = snapshot.with_planned_causes(columns::of_rollups(stored, plan_columns)?)?;
        let stored = self.among(stored)?.rows;
        if !split.has_rest {
            return Ok(stored);
        }
        let rest =
            self.among(snapshot.rows(&context, |file| self.reads(file) && !split.has(file))?)?;
        Ok(stored.union(columns::shared(rest.as_single_rollups()?)?)?)
    }
}
