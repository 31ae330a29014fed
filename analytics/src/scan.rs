//! A table as a plain Parquet scan over the files that the log names.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::Path;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::prelude::{DataFrame, SessionContext};
use uptake_schemas::Table;
use uptake_store::{Damage, DataFile, Draft};

const STORED: &str = "uptake://stored";

#[derive(Debug)]
struct Files {
    schema: SchemaRef,
    /// On storage, and in the reader's own memory.
    groups: Vec<(ObjectStoreUrl, Vec<PartitionedFile>)>,
    /// A file that it needs is set aside. Only a query that reads the table fails.
    damage: Option<Damage>,
}

pub(crate) fn scan(
    context: &SessionContext,
    draft: &Draft,
    table: Table,
    is_wanted: impl Fn(&DataFile) -> bool,
) -> Result<DataFrame> {
    scan_as(context, draft, (table, table.schema()), is_wanted)
}

/// Text as views is much cheaper to read, and to pass over.
pub(crate) fn with_views(schema: &Schema) -> SchemaRef {
    datafusion::datasource::file_format::parquet::transform_schema_to_view(schema).into()
}

pub(crate) fn scan_as(
    context: &SessionContext,
    draft: &Draft,
    (table, schema): (Table, SchemaRef),
    is_wanted: impl Fn(&DataFile) -> bool,
) -> Result<DataFrame> {
    let mut groups = Vec::new();
    for (in_memory, url) in [(false, STORED), (true, "uptake://unrefined")] {
        let url = ObjectStoreUrl::parse(url)?;
        let mut files = Vec::new();
        for file in
            draft.files(table).filter(|it| draft.is_in_memory(it) == in_memory && is_wanted(it))
        {
            let (objects, path) = draft.locate(file);
            if files.is_empty() {
                context.register_object_store(url.as_ref(), objects);
            }
            files.push(PartitionedFile::new(path, file.bytes));
        }
        if !files.is_empty() {
            groups.push((url, files));
        }
    }
    let damage = draft.damaged.iter().find(|it| it.affects(table) && is_wanted(&it.file)).cloned();
    context.read_table(Arc::new(Files { schema, groups, damage }))
}

/// A file of the project's that belongs to no table.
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
        groups: vec![(url, vec![PartitionedFile::new(path, bytes)])],
        damage: None,
    }))
}

#[async_trait]
impl TableProvider for Files {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if let Some(damage) = &self.damage {
            return Err(DataFusionError::External(damage.error().into()));
        }
        let mut scans: Vec<Arc<dyn ExecutionPlan>> = Vec::new();
        for (url, files) in &self.groups {
            let source = Arc::new(ParquetSource::new(self.schema()));
            let partitions = state.config().target_partitions();
            let config = FileScanConfigBuilder::new(url.clone(), source)
                .with_file_groups(FileGroup::new(files.clone()).split_files(partitions))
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
