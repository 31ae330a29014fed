//! A cache of one user's or tenant's calls, which rollups cannot provide. A page runs about ten
//! queries on them, so a snapshot finds their rows once and reads each column once.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown as PushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use futures::StreamExt;
use tokio::sync::Mutex;
use uptake_schemas::Table;
use uptake_store::{DataFile, FileId, StoreError, TableSnapshot};

use crate::tables::scan::files;
use crate::{Condition, Dimension};

/// The most rows that are cached. With more, each query scans for them again.
const MAX_ROWS: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct OneCaller {
    column: String,
    id: String,
}

impl OneCaller {
    pub fn of(conditions: &[Condition]) -> Option<Self> {
        // A ranking is of the calls that the conditions before it leave, whoever made them.
        let ranks = |it: &Condition| matches!(it, Condition::Top(..) | Condition::Labelled(..));
        conditions.iter().take_while(|it| !ranks(it)).find_map(|condition| match condition {
            Condition::Is(key @ (Dimension::User | Dimension::Tenant), Some(id)) => {
                Some(Self { column: key.sql(), id: id.clone() })
            }
            _ => None,
        })
    }
}

/// A caller's rows in one file.
#[derive(Clone)]
struct Rows {
    numbers: Arc<[usize]>,
    columns: HashMap<String, ArrayRef>,
}

/// The rows and columns that a snapshot has read so far, by caller and file.
#[derive(Clone, Default)]
pub(crate) struct CallerCache(Arc<Mutex<HashMap<(OneCaller, FileId), Rows>>>);

#[derive(Clone)]
struct Calls {
    caller: OneCaller,
    known: CallerCache,
    tables: Arc<TableSnapshot>,
    wanted: Arc<[Arc<DataFile>]>,
    stored: Arc<dyn TableProvider>,
}

impl std::fmt::Debug for Calls {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.stored.fmt(formatter)
    }
}

impl CallerCache {
    /// The stored `calls` table. The rows of other callers may be left out.
    pub fn scan(
        &self,
        context: &SessionContext,
        tables: &Arc<TableSnapshot>,
        caller: OneCaller,
        is_wanted: impl Fn(&DataFile) -> bool,
    ) -> Result<DataFrame> {
        let stored = files(context, tables, Table::Calls, &is_wanted)?;
        // Only the plain scan reports a quarantined file.
        if !tables.damaged.is_empty() {
            return context.read_table(stored);
        }
        let wanted = tables.files(Table::Calls).filter(|it| is_wanted(it)).cloned().collect();
        let known = self.clone();
        let tables = tables.clone();
        context.read_table(Arc::new(Calls { caller, known, tables, wanted, stored }))
    }
}

fn external(error: StoreError) -> DataFusionError {
    DataFusionError::External(error.into())
}

impl Calls {
    async fn find(&self, file: &DataFile) -> Result<Rows> {
        let OneCaller { column, id } = &self.caller;
        let numbers = self.tables.rows_with(file, column, id).await.map_err(external)?.into();
        Ok(Rows { numbers, columns: HashMap::new() })
    }

    /// Adds the columns that the rows lack, unless there are too many rows.
    async fn fill(
        self,
        file: Arc<DataFile>,
        rows: Option<Rows>,
        schema: SchemaRef,
    ) -> Result<Rows> {
        let mut rows = match rows {
            Some(rows) => rows,
            None => self.find(&file).await?,
        };
        let names = schema.fields().iter().map(|field| field.name().as_str());
        let lacking = Vec::from_iter(names.filter(|&name| !rows.columns.contains_key(name)));
        if !lacking.is_empty() && (1..=MAX_ROWS).contains(&rows.numbers.len()) {
            let read = self.tables.read_columns(&file, &lacking, Some(&rows.numbers));
            let chunks = read.await.map_err(external)?;
            let whole = concat_batches(chunks[0].schema_ref(), &chunks)?;
            for name in lacking {
                let kind = schema.field_with_name(name)?.data_type();
                rows.columns.insert(name.into(), cast(&whole[name], kind)?);
            }
        }
        Ok(rows)
    }

    /// The caller's rows, or `None` if they are too many to hold.
    async fn read(&self, schema: &SchemaRef, at_once: usize) -> Result<Option<RecordBatch>> {
        let mut known = self.known.0.lock().await;
        let key = |file: &DataFile| (self.caller.clone(), file.id);
        let so_far = Vec::from_iter(self.wanted.iter().map(|it| known.get(&key(it)).cloned()));
        if so_far.iter().flatten().map(|rows| rows.numbers.len()).sum::<usize>() > MAX_ROWS {
            return Ok(None);
        }
        // An export asks for one day after another.
        if known.values().map(|rows| rows.numbers.len()).sum::<usize>() > MAX_ROWS {
            known.clear();
        }
        let fill = |(file, rows)| self.clone().fill(file, rows, schema.clone());
        let work = Vec::from_iter(self.wanted.iter().cloned().zip(so_far).map(fill));
        let mut filled =
            futures::stream::iter(work).map(SpawnedTask::spawn).buffered(at_once).boxed();
        let mut batches = Vec::new();
        let mut count = 0;
        while let Some(rows) = filled.next().await {
            let rows = rows.map_err(|it| DataFusionError::ExecutionJoin(it.into()))??;
            let options = RecordBatchOptions::new().with_row_count(Some(rows.numbers.len()));
            known.insert(key(&self.wanted[batches.len()]), rows.clone());
            count += rows.numbers.len();
            if count > MAX_ROWS {
                return Ok(None);
            }
            batches.push(if rows.numbers.is_empty() {
                RecordBatch::new_empty(schema.clone())
            } else {
                let columns = schema.fields().iter().map(|it| rows.columns[it.name()].clone());
                RecordBatch::try_new_with_options(schema.clone(), columns.collect(), &options)?
            });
        }
        Ok(Some(concat_batches(schema, &batches)?))
    }
}

#[async_trait]
impl TableProvider for Calls {
    fn schema(&self) -> SchemaRef {
        self.stored.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<PushDown>> {
        self.stored.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = datafusion::common::project_schema(&self.schema(), projection)?;
        match self.read(&schema, state.config().target_partitions()).await? {
            Some(rows) => Ok(MemorySourceConfig::try_new_exec(&[vec![rows]], schema, None)?),
            None => self.stored.scan(state, projection, filters, limit).await,
        }
    }
}
