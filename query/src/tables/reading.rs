//! Reads the parts of a scan of calls. Small files come from the request's shared reads, and all others
//! from a Parquet scan.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{and, cast, filter_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::common::UnnestOptions;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, UNNAMED_TABLE, Union};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::union::UnionExec;
use datafusion::prelude::*;
use itertools::Itertools;
use uptake_schemas::{Table, Twin};

use super::calls::{CallFiles, CallsTable, Wanted};
use super::scan::{Files, always_holds_in, is_selective, schema_of};
use crate::expr::is_value;
use crate::rollups::{Kind, Part, RowSet};

/// One scan of the table of calls.
pub(super) struct Reading<'a> {
    pub table: &'a CallsTable,
    pub wanted: &'a Wanted<'a>,
    /// The wanted columns.
    pub schema: SchemaRef,
}

impl Reading<'_> {
    /// The plan that gives the wanted rows of these parts.
    pub async fn plan(
        &self,
        parts: Vec<Part>,
        partitions: usize,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let CallFiles { tables, planner, .. } = &*self.table.files;
        let (mut in_memory, mut scans) = (Vec::new(), Vec::new());
        for mut part in parts {
            let tests = self.tests_of(&part)?;
            // Only a Parquet scan of calls reports a damaged file, and lists a call's dependencies.
            let needs_scan = part.kind.is_none()
                && (!tables.damaged.is_empty() || self.table.rows == RowSet::Dependencies);
            if !needs_scan {
                in_memory.extend(self.take_shared_rows(&mut part, &tests).await?);
            }
            if needs_scan || !part.files.is_empty() {
                scans.push(Arc::new(self.scan(&part, tests, partitions)?));
            }
        }

        let mut plans: Vec<Arc<dyn ExecutionPlan>> = Vec::new();
        if !scans.is_empty() {
            let all = match &scans[..] {
                [only] => LogicalPlan::clone(only),
                _ => LogicalPlan::Union(Union::try_new_with_loose_types(scans)?),
            };
            plans.push(planner.create_physical_plan(&all).await?);
        }
        in_memory.retain(|batch| batch.num_rows() > 0);
        if plans.is_empty() || !in_memory.is_empty() {
            plans.push(MemorySourceConfig::try_new_exec(&[in_memory], self.schema.clone(), None)?);
        }
        UnionExec::try_new(plans)
    }

    /// The columns of files of this kind of rollups, or of calls.
    fn stored_schema(&self, kind: Option<&Kind>) -> SchemaRef {
        let CallsTable { files, columns, .. } = self.table;
        kind.map_or_else(|| schema_of(Table::Calls), |kind| kind.schema(&files.basis, columns))
    }

    /// Turns an expression over facts into one over a part's own columns.
    fn over(&self, part: &Part, over_facts: &Expr) -> Result<Expr> {
        match part.kind {
            Some(_) => Ok(over_facts.clone()),
            None => self.table.columns.over_stored(over_facts.clone()),
        }
    }

    /// The tests that a part's rows must pass. Those that leave the fewest rows go first.
    fn tests_of(&self, part: &Part) -> Result<Vec<Expr>> {
        let (Wanted { lookups, tests, .. }, rows) = (self.wanted, self.table.rows);
        let is_needed =
            |test: &&Expr| !part.files.iter().all(|file| always_holds_in(test, file.time));
        let others = tests.iter().filter(is_needed).map(|test| self.over(part, test));
        let others: Vec<_> = others.try_collect()?;
        // The first report of a pair of twins is stored only so that they can be paired again.
        let has_twins = part.files.iter().any(|file| file.summary.has_twins);
        let is_shown = has_twins.then(|| is_value(col("twin"), Twin::Lead.as_str()).is_not_true());
        let is_in_set = part.kind.is_none_or(|kind| kind.rows != rows).then(|| rows.test());
        let first = lookups.iter().chain(&part.time).cloned();
        Ok(first.chain(others).chain(is_shown).chain(is_in_set).collect())
    }

    /// Takes the files that are shared out of a part, and gives their wanted rows.
    async fn take_shared_rows(
        &self,
        part: &mut Part,
        tests: &[Expr],
    ) -> Result<Option<RecordBatch>> {
        let CallFiles { tables, planner, shared, .. } = &*self.table.files;
        let Some(files) = shared.take_from(&mut part.files, || self.stored_schema(part.kind))
        else {
            return Ok(None);
        };
        let values = self.wanted.columns.iter().map(|(_, value)| self.over(part, value));
        let exprs: Vec<_> = tests.iter().cloned().map(Ok).chain(values).try_collect()?;
        let arrays = files.evaluate(tables, planner, &exprs).await?;
        let (results, values) = arrays.split_at(tests.len());

        let typed = values.iter().zip(self.schema.fields()).map(|(value, field)| {
            let kind = field.data_type();
            if value.data_type() == kind { Ok(value.clone()) } else { cast(value, kind) }
        });
        let size = RecordBatchOptions::new().with_row_count(Some(files.rows()));
        let all =
            RecordBatch::try_new_with_options(self.schema.clone(), typed.try_collect()?, &size)?;
        let mut results = results.iter().map(|result| result.as_boolean());
        let Some(first) = results.next() else { return Ok(Some(all)) };
        let passes = results.try_fold(first.clone(), |passes, next| and(&passes, next))?;
        Ok(Some(filter_record_batch(&all, &passes)?))
    }

    /// The Parquet scan of a part's files.
    fn scan(&self, part: &Part, mut tests: Vec<Expr>, partitions: usize) -> Result<LogicalPlan> {
        let CallFiles { tables, planner, .. } = &*self.table.files;
        let schema = self.stored_schema(part.kind);
        let mut source = Files::new(planner.runtime_env(), tables, schema, &part.files)?;
        source.most_partitions = partitions;
        if part.kind.is_none() {
            let is_needed = |file: &_| self.table.needs(file, self.wanted.time);
            source.fail_if_damaged(tables, Table::Calls, is_needed);
        }
        let mut rows =
            LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(Arc::new(source)), None)?;
        if part.kind.is_some() || tests.iter().any(is_selective) {
            tests = selective_first(tests, part.kind.map_or(&[], |kind| kind.sorted_by));
        }
        if let Some(test) = tests.into_iter().reduce(Expr::and) {
            rows = rows.filter(test)?;
        }
        if part.kind.is_none() && self.table.rows == RowSet::Dependencies {
            rows = by_dependency(rows)?;
        }
        let column = |(name, value): &(&str, Expr)| Ok(self.over(part, value)?.alias(*name));
        rows.project(self.wanted.columns.iter().map(column).collect::<Result<Vec<_>>>()?)?.build()
    }
}

/// Orders the tests of a scan of files that are sorted by these columns. A scan that wants few rows runs
/// one test at a time, on the rows that are left, so those that leave the fewest go first. Each test also
/// has a fixed cost in each file, so the ones that let no rows be skipped are joined into one. `IS TRUE`
/// keeps DataFusion from dividing that.
fn selective_first(tests: Vec<Expr>, sorted_by: &[&str]) -> Vec<Expr> {
    let is_in_order =
        |column: &&Column| column.name == "time" || sorted_by.contains(&column.name());
    let can_skip = |test: &Expr| is_selective(test) || test.column_refs().iter().any(is_in_order);
    let (mut steps, others): (Vec<_>, Vec<_>) = tests.into_iter().partition(can_skip);
    steps.sort_by_key(|test| !is_selective(test));
    steps.extend(others.into_iter().reduce(Expr::and).map(Expr::is_true));
    steps
}

/// A row for each dependency of each stored call, with its name in `used` and its time in `spent`.
fn by_dependency(calls: LogicalPlanBuilder) -> Result<LogicalPlanBuilder> {
    let entries = [
        map_keys(col("dependencies")).alias("used"),
        map_values(col("dependencies")).alias("spent"),
    ];
    let stored = calls.schema().columns().into_iter().map(Expr::Column);
    let options = UnnestOptions::new().with_preserve_nulls(false);
    calls
        .project(stored.chain(entries))?
        .unnest_columns_with_options(vec!["used".into(), "spent".into()], options)
}
