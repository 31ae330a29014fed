//! The table that every query of calls reads. It has all the [`Columns`], and computes only those
//! that a query names.
//!
//! A query that sums calls up can read the table as rollups. The table then picks the smallest kind
//! of rollups that has the query's columns. Where none has them, or none has been built, it gives
//! single calls, each of which is a rollup of one.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{TableProviderFilterPushDown as PushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::*;
use uptake_schemas::{ERASED, Interval, Timestamp};
use uptake_store::{DataFile, TableSnapshot};

use super::columns::Columns;
use super::reading::Reading;
use super::scan::{is_selective, looked_up_id, time_range};
use super::shared::SharedReads;
use crate::rollups::{Batch, Kind, Part, RollupBasis, RowSet, split};

/// The most rows and bytes of the files that a small query reads.
const SMALL_ROWS: usize = 200_000;
const SMALL_BYTES: u64 = 64 << 20;
/// The most bytes that it reads where a test could have skipped most of them.
const SKIPPABLE_BYTES: u64 = 1 << 20;

/// Some files of calls, and the rollups that they have.
#[derive(Clone)]
pub(crate) struct CallFiles {
    pub tables: Arc<TableSnapshot>,
    pub calls: Vec<Arc<DataFile>>,
    /// No two batches share a file of calls.
    pub batches: Vec<Batch>,
    pub basis: RollupBasis,
    /// Plans the reading of the files. The query's own optimiser then treats that plan as its own.
    pub planner: Arc<SessionState>,
    pub shared: Arc<SharedReads>,
}

impl CallFiles {
    /// Some of the files of calls, with no rollups.
    pub fn of_single_calls(&self, is_wanted: impl Fn(&DataFile) -> bool) -> Self {
        Self {
            tables: self.tables.clone(),
            calls: self.calls.iter().filter(|file| is_wanted(file)).cloned().collect(),
            batches: Vec::new(),
            basis: self.basis.clone(),
            planner: self.planner.clone(),
            shared: self.shared.clone(),
        }
    }
}

/// How a table's rows may be summed up.
#[derive(Clone)]
pub(crate) enum Detail {
    SingleCalls,
    /// No row may hold calls of two days, or from both sides of any of these times.
    Rollups {
        cuts: Vec<Timestamp>,
    },
    /// Like `Rollups`, and no row may hold calls of two quarters of an hour.
    QuarterHours {
        cuts: Vec<Timestamp>,
    },
}

#[derive(Clone)]
pub(crate) struct CallsTable {
    pub files: Arc<CallFiles>,
    pub columns: Arc<Columns>,
    pub rows: RowSet,
    pub detail: Detail,
}

impl std::fmt::Debug for CallsTable {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.rows.fmt(formatter)
    }
}

/// What one scan asks of the table.
pub(super) struct Wanted<'a> {
    /// The columns, as expressions over facts.
    pub columns: Vec<(&'a str, Expr)>,
    /// The tests that an id has one value. They give the same rows on stored calls as on facts.
    pub lookups: Vec<Expr>,
    /// The other tests, as expressions over facts. Rows are tested before their columns are computed.
    pub tests: Vec<Expr>,
    pub time: Interval,
}

impl Wanted<'_> {
    /// The facts that the tests name, apart from lookups.
    fn tested(&self) -> HashSet<&str> {
        self.tests.iter().flat_map(Expr::column_refs).map(|it| it.name.as_str()).collect()
    }
}

/// Whether a filter finds the same rows among stored ids as among those that queries see.
fn is_stored_lookup(filter: &Expr) -> bool {
    looked_up_id(filter).is_some_and(|id| id != ERASED)
}

impl CallsTable {
    pub fn read(self, context: &SessionContext) -> Result<DataFrame> {
        context.read_table(Arc::new(self))
    }

    /// Whether a scan reads little, even if it skips nothing in its files.
    pub fn reads_little(&self, projection: Option<&Vec<usize>>, filters: &[Expr]) -> Result<bool> {
        let wanted = self.wanted(projection, filters)?;
        let tested = wanted.tested();
        let can_skip = |part: &Part| {
            filters.iter().any(is_selective)
                || part.kind.is_some_and(|it| it.sorted_by.iter().any(|it| tested.contains(it)))
        };
        let parts = self.parts_for(&wanted);
        let files = Vec::from_iter(parts.iter().flat_map(|part| &part.files));
        let most_bytes = if parts.iter().any(can_skip) { SKIPPABLE_BYTES } else { SMALL_BYTES };
        Ok(files.iter().map(|file| file.rows).sum::<usize>() <= SMALL_ROWS
            && files.iter().map(|file| file.bytes).sum::<u64>() <= most_bytes)
    }

    fn wanted(&self, projection: Option<&Vec<usize>>, filters: &[Expr]) -> Result<Wanted<'_>> {
        let fields = self.columns.schema.fields();
        let places = projection.cloned().unwrap_or_else(|| (0..fields.len()).collect());
        let column = |place: usize| {
            let name = fields[place].name().as_str();
            Ok((name, self.columns.over_facts(ident(name))?))
        };
        let narrow = |time: Interval, range: Interval| Interval {
            first: time.first.max(range.first),
            last: time.last.min(range.last),
        };
        let (lookups, tests): (Vec<_>, Vec<_>) =
            filters.iter().cloned().partition(is_stored_lookup);
        let over_facts = |test| self.columns.over_facts(test);
        Ok(Wanted {
            columns: places.into_iter().map(column).collect::<Result<_>>()?,
            lookups,
            tests: tests.into_iter().map(over_facts).collect::<Result<_>>()?,
            time: filters.iter().filter_map(time_range).fold(Interval::ALL, narrow),
        })
    }

    fn parts_for(&self, wanted: &Wanted) -> Vec<Part> {
        let cuts = match &self.detail {
            Detail::Rollups { cuts } | Detail::QuarterHours { cuts } => &cuts[..],
            Detail::SingleCalls => &[],
        };
        split(&self.files, &self.kinds_for(wanted), cuts, |file| self.needs(file, wanted.time))
    }

    /// The kinds of rollups that can answer, smallest first.
    fn kinds_for(&self, wanted: &Wanted) -> Vec<&'static Kind> {
        let test = self.rows.test();
        let used = wanted
            .columns
            .iter()
            .map(|(_, value)| value)
            .chain(&wanted.lookups)
            .chain(&wanted.tests)
            .chain([&test]);
        let facts: HashSet<&str> =
            used.flat_map(Expr::column_refs).map(|it| it.name.as_str()).collect();
        let is_detailed_enough = |kind: &Kind| match self.detail {
            Detail::SingleCalls => false,
            Detail::Rollups { .. } => true,
            Detail::QuarterHours { .. } => kind.is_by_quarter,
        };
        let tested = wanted.tested();
        let can_answer = |kind: &&Kind| {
            is_detailed_enough(kind)
                && kind.rows.includes(self.rows)
                && facts.iter().all(|fact| kind.has(fact))
                // Calls are sorted by tenant, so one id is quicker to find there than under every tool.
                && (wanted.lookups.is_empty() || kind.keeps_tenants_together(&tested))
        };
        Kind::ALL.iter().filter(can_answer).collect()
    }

    /// Whether a file of calls may hold any of the table's rows of this time.
    pub(super) fn needs(&self, file: &DataFile, time: Interval) -> bool {
        file.time.overlaps(time) && (self.rows != RowSet::Listings || file.summary.has_listing)
    }
}

#[async_trait]
impl TableProvider for CallsTable {
    fn schema(&self) -> SchemaRef {
        self.columns.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<PushDown>> {
        // A subquery's value is known only to the plan of the whole query.
        let is_subquery = |it: &Expr| {
            Ok(matches!(it, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_)))
        };
        let support = |filter: &Expr| {
            Ok(if filter.exists(is_subquery)? { PushDown::Unsupported } else { PushDown::Exact })
        };
        filters.iter().copied().map(support).collect()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let wanted = self.wanted(projection, filters)?;
        let schema = datafusion::common::project_schema(&self.columns.schema, projection)?;
        let reading = Reading { table: self, wanted: &wanted, schema };
        reading.plan(self.parts_for(&wanted), state.config().target_partitions()).await
    }
}
