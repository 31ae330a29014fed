//! Reads a selection from rollups where they can answer, and from single calls elsewhere.

use datafusion::prelude::*;
use uptake_schemas::{CallKind, Timestamp};

use super::Selection;
use crate::expr::is_kept;
use crate::rollups::columns;
use crate::{CallPredicate, Condition, QueryError};

impl Condition {
    /// Whether the condition can be tested on a rollup, because all of its calls agree on it.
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
    /// The selected calls, each as a rollup of one call that also keeps its own columns.
    pub fn as_single_rollups(&self) -> Result<DataFrame, QueryError> {
        columns::of_calls(self.rows.clone(), &self.snapshot.basis)
    }

    /// The selected rows of every kind, as rollups with the plan's columns.
    pub fn rollups(&self) -> Result<DataFrame, QueryError> {
        self.rollups_cut_at(&[])
    }

    /// Like [`Self::rollups`], for only the rows that count as calls.
    pub fn call_rollups(&self) -> Result<DataFrame, QueryError> {
        Ok(self.rollups()?.filter(is_kept(CallKind::Call))?)
    }

    /// Like [`Self::rollups`], where no rollup holds calls from both sides of any of these times.
    pub fn rollups_cut_at(&self, cuts: &[Timestamp]) -> Result<DataFrame, QueryError> {
        let snapshot = self.snapshot;
        let filter = &self.filter;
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
        let stored = snapshot
            .engine
            .rollup_cache()
            .scan(&context, &snapshot.tables, |file| split.has(file))?;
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
