//! A table as a plain Parquet scan over the files that the log names.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::datasource::file_format::parquet::transform_schema_to_view;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileScanConfigBuilder, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::{
    Expr, Operator, TableProviderFilterPushDown as PushDown, TableType,
};
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::Path;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::prelude::{DataFrame, SessionContext};
use uptake_schemas::{Interval, Table, Timestamp};
use uptake_store::{DataFile, QuarantinedFile, TableSnapshot};

use super::parquet_reader::Readers;
use crate::functions::UdfSpec;

pub(crate) const STORED: &str = "uptake://stored";

/// Whether a scan reads stored files, and not unrefined ones in this process's memory.
pub(crate) fn is_stored(scan: &FileScanConfig) -> bool {
    scan.object_store_url.as_str().starts_with(STORED)
}

#[derive(Debug)]
pub(crate) struct Files {
    schema: SchemaRef,
    /// The files on storage, and those in this process's memory.
    groups: Vec<(ObjectStoreUrl, Vec<(PartitionedFile, Interval)>)>,
    /// The quarantined files. Only a query that reads the table at their time fails.
    damaged: Vec<QuarantinedFile>,
    /// Whether the files may have bloom filters or statistics of pages. Looking for those takes time.
    has_indexes: bool,
    /// A scan has this many partitions, or as many as its session asks for if that is fewer.
    pub most_partitions: usize,
}

/// Scans one of the snapshot's tables, skipping the files for which `is_wanted` is false.
pub fn scan(
    context: &SessionContext,
    tables: &TableSnapshot,
    table: Table,
    is_wanted: impl Fn(&DataFile) -> bool,
) -> Result<DataFrame> {
    let wanted = Vec::from_iter(tables.files(table).filter(|file| is_wanted(file)).cloned());
    let mut files = Files::new(&context.runtime_env(), tables, schema_of(table), &wanted)?;
    files.fail_if_damaged(tables, table, is_wanted);
    context.read_table(Arc::new(files))
}

/// The columns of a stored table, as a scan gives them.
pub(crate) fn schema_of(table: Table) -> SchemaRef {
    // Text as views is much cheaper to read, and to pass over.
    static CALLS: LazyLock<SchemaRef> =
        LazyLock::new(|| transform_schema_to_view(&Table::Calls.schema()).into());
    if table == Table::Calls { CALLS.clone() } else { table.schema() }
}

impl Files {
    pub fn new(
        runtime: &RuntimeEnv,
        tables: &TableSnapshot,
        schema: SchemaRef,
        wanted: &[Arc<DataFile>],
    ) -> Result<Self> {
        let mut groups = Vec::new();
        for (in_memory, url) in [(false, STORED), (true, "uptake://unrefined")] {
            let url = ObjectStoreUrl::parse(url)?;
            let mut files = Vec::new();
            for file in
                wanted.iter().filter(|it| it.rows > 0 && tables.is_in_memory(it) == in_memory)
            {
                let (objects, path) = tables.locate(file);
                if files.is_empty() {
                    runtime.register_object_store(url.as_ref(), objects);
                }
                files.push((PartitionedFile::new(path, file.bytes), file.start_times()));
            }
            if !files.is_empty() {
                groups.push((url, files));
            }
        }
        let has_indexes = wanted.iter().any(|file| file.table != Table::Rollups);
        Ok(Self { schema, groups, damaged: Vec::new(), has_indexes, most_partitions: usize::MAX })
    }

    /// Makes a scan fail if it needs one of the wanted files that are in quarantine.
    pub fn fail_if_damaged(
        &mut self,
        tables: &TableSnapshot,
        table: Table,
        is_wanted: impl Fn(&DataFile) -> bool,
    ) {
        let damaged = tables.damaged.iter().filter(|it| it.affects(table) && is_wanted(&it.file));
        self.damaged.extend(damaged.cloned());
    }
}

/// Scans one Parquet file that belongs to no table, such as a saved correlation.
pub(crate) fn scan_one(
    context: &SessionContext,
    schema: SchemaRef,
    (objects, path): (Arc<dyn ObjectStore>, Path),
    bytes: u64,
) -> Result<DataFrame> {
    let url = ObjectStoreUrl::parse(STORED)?;
    context.register_object_store(url.as_ref(), objects);
    context.read_table(Arc::new(Files {
        schema,
        groups: vec![(url, vec![(PartitionedFile::new(path, bytes), Interval::ALL)])],
        damaged: Vec::new(),
        has_indexes: true,
        most_partitions: usize::MAX,
    }))
}

pub(crate) fn is_id(column: &str) -> bool {
    ["trace_id", "session_id", "request_id", "user_id", "tenant_id"].contains(&column)
}

/// Whether so few rows pass a filter that the other columns are best decoded afterwards, for those
/// rows alone.
pub(crate) fn is_selective(filter: &Expr) -> bool {
    let spec = match filter {
        Expr::ScalarFunction(call) => UdfSpec::of(&call.func),
        _ => None,
    };
    looked_up_id(filter).is_some() || spec.is_some_and(|it| matches!(**it, UdfSpec::AmongHashes(_)))
}

/// The id, if a filter looks up one.
pub(crate) fn looked_up_id(filter: &Expr) -> Option<&str> {
    let Expr::BinaryExpr(test) = filter else { return None };
    test.left.try_as_col().filter(|column| test.op == Operator::Eq && is_id(&column.name))?;
    test.right.as_literal()?.try_as_str()?
}

/// If the filter compares `time` with a constant, a range that holds all the rows which pass it.
pub(crate) fn time_range(filter: &Expr) -> Option<Interval> {
    let Expr::BinaryExpr(test) = filter else { return None };
    test.left.try_as_col().filter(|column| column.name == "time")?;
    let &ScalarValue::TimestampNanosecond(Some(nanos), _) = test.right.as_literal()? else {
        return None;
    };
    match test.op {
        Operator::Gt | Operator::GtEq => {
            Some(Interval { first: Timestamp(nanos), ..Interval::ALL })
        }
        Operator::Lt => {
            Some(Interval { last: Timestamp(nanos.saturating_sub(1)), ..Interval::ALL })
        }
        Operator::LtEq => Some(Interval { last: Timestamp(nanos), ..Interval::ALL }),
        Operator::Eq => Some(Interval::at(Timestamp(nanos))),
        _ => None,
    }
}

/// Whether a filter compares `time` with a constant, and every time in this interval passes it.
pub(crate) fn always_holds_in(filter: &Expr, time: Interval) -> bool {
    // The range of `>` includes the constant itself.
    let is_exact = !matches!(filter, Expr::BinaryExpr(test) if test.op == Operator::Gt);
    let holds = |range: Interval| range.contains(time.first) && range.contains(time.last);
    is_exact && time_range(filter).is_some_and(holds)
}

#[async_trait]
impl TableProvider for Files {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<PushDown>> {
        let support = |filter| {
            if is_selective(filter) || time_range(filter).is_some() {
                PushDown::Inexact
            } else {
                PushDown::Unsupported
            }
        };
        Ok(filters.iter().copied().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let ranges = Vec::from_iter(filters.iter().filter_map(time_range));
        let is_needed = |time: Interval| ranges.iter().all(|range| time.overlaps(*range));
        if let Some(damage) = self.damaged.iter().find(|damage| is_needed(damage.file.time)) {
            return Err(DataFusionError::External(damage.error().into()));
        }
        let mut scans: Vec<Arc<dyn ExecutionPlan>> = Vec::new();
        for (url, files) in &self.groups {
            let needed = files.iter().filter(|(_, time)| is_needed(*time));
            let files = Vec::from_iter(needed.map(|(file, _)| file.clone()));
            if files.is_empty() {
                continue;
            }
            let runtime = state.runtime_env();
            let footers = runtime.cache_manager.get_file_metadata_cache();
            let readers = Readers { objects: runtime.object_store(url)?, footers };
            let wants_few_rows = filters.iter().any(is_selective);
            let source = ParquetSource::new(self.schema())
                .with_parquet_file_reader_factory(Arc::new(readers))
                .with_bloom_filter_on_read(self.has_indexes)
                .with_enable_page_index(self.has_indexes || wants_few_rows)
                .with_pushdown_filters(wants_few_rows);
            let partitions = state.config().target_partitions().min(self.most_partitions);
            let config = FileScanConfigBuilder::new(url.clone(), Arc::new(source))
                .with_file_groups(FileGroup::new(files).split_files(partitions))
                .with_projection_indices(projection.cloned())?
                .with_limit(limit);
            scans.push(DataSourceExec::from_data_source(config.build()));
        }
        if scans.is_empty() {
            let schema = datafusion::common::project_schema(&self.schema, projection)?;
            return Ok(Arc::new(EmptyExec::new(schema)));
        }
        UnionExec::try_new(scans)
    }
}

#[cfg(test)]
mod tests {
    use datafusion::prelude::col;

    use super::*;
    use crate::expr::time_literal;

    #[test]
    fn a_test_of_time_is_needless_only_if_both_ends_of_the_interval_pass_it() {
        let time = Interval { first: Timestamp(5), last: Timestamp(9) };
        let passed = |compare: fn(Expr, Expr) -> Expr| {
            let test = |nanos| compare(col("time"), time_literal(Timestamp(nanos)));
            Vec::from_iter((4..=10).filter(|&nanos| always_holds_in(&test(nanos), time)))
        };
        let all = [Expr::gt_eq, Expr::lt, Expr::lt_eq, Expr::eq, Expr::gt].map(passed);
        assert_eq!(all, [vec![4, 5], vec![10], vec![9, 10], vec![], vec![]]);
    }
}
