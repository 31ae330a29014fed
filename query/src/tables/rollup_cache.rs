//! A cache of decoded rollups. Their files are many and short, so opening them is most of a query's
//! time, and a page runs about twenty queries. The lists of ids and of latency buckets are large,
//! and are never cached.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::object_store::path::Path;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use uptake_schemas::Table;
use uptake_store::{DataFile, TableSnapshot};

use super::scan::files;

const HELD_BYTES: u64 = 96 << 20;
/// The most rollups that one scan reads through the cache. More would evict each other.
const MAX_ROWS: usize = 80_000;

#[derive(Clone)]
struct ByBytes;

impl Weighter<Path, Arc<[RecordBatch]>> for ByBytes {
    fn weight(&self, _: &Path, batches: &Arc<[RecordBatch]>) -> u64 {
        batches.iter().map(RecordBatch::get_array_memory_size).sum::<usize>() as u64 + 1
    }
}

/// The decoded flat columns of recently read rollup files. Files never change and no two share a
/// path, so an entry is never stale.
#[derive(Clone)]
pub(crate) struct RollupCache(Arc<Cache<Path, Arc<[RecordBatch]>, ByBytes>>);

impl Default for RollupCache {
    fn default() -> Self {
        Self(Arc::new(Cache::with_weighter(256, HELD_BYTES, ByBytes)))
    }
}

struct Rollups {
    cache: RollupCache,
    tables: Arc<TableSnapshot>,
    wanted: Vec<Arc<DataFile>>,
    stored: Arc<dyn TableProvider>,
}

impl std::fmt::Debug for Rollups {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.stored.fmt(formatter)
    }
}

impl RollupCache {
    /// Frees the entry of a file that has been replaced.
    pub fn forget(&self, file: &Path) {
        self.0.remove(file);
    }

    /// The wanted rollup files as a table that reads through this cache.
    pub fn scan(
        &self,
        context: &SessionContext,
        tables: &Arc<TableSnapshot>,
        is_wanted: impl Fn(&DataFile) -> bool,
    ) -> Result<DataFrame> {
        let stored = files(context, tables, Table::Rollups, &is_wanted)?;
        let wanted =
            Vec::from_iter(tables.files(Table::Rollups).filter(|it| is_wanted(it)).cloned());
        if wanted.iter().map(|file| file.rows).sum::<usize>() > MAX_ROWS {
            return context.read_table(stored);
        }
        context.read_table(Arc::new(Rollups {
            cache: self.clone(),
            tables: tables.clone(),
            wanted,
            stored,
        }))
    }
}

#[async_trait]
impl TableProvider for Rollups {
    fn schema(&self) -> SchemaRef {
        self.stored.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = self.schema();
        // The lists come last.
        let flat = schema.fields().iter().take_while(|field| !field.data_type().is_nested());
        let flat = Vec::from_iter(flat.map(|field| field.name().as_str()));
        let is_held = |it: &&Vec<usize>| !it.is_empty() && it.iter().all(|&it| it < flat.len());
        let Some(columns) = projection.filter(is_held) else {
            return self.stored.scan(state, projection, filters, limit).await;
        };
        let mut batches = Vec::new();
        for file in &self.wanted {
            let read = async { self.tables.read_columns(file, &flat, None).await.map(Arc::from) };
            let held = self.cache.0.get_or_insert_async(&self.tables.locate(file).1, read).await;
            for batch in held.map_err(|error| DataFusionError::External(error.into()))?.iter() {
                batches.push(batch.project(columns)?);
            }
        }
        let schema = Arc::new(schema.project(columns)?);
        let whole = concat_batches(&schema, &batches)?;
        Ok(MemorySourceConfig::try_new_exec(&[vec![whole]], schema, None)?)
    }
}
