//! Files that several queries share. Each of their columns is decoded once, and each test or computed
//! column is evaluated once.

use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::concat;
use arrow::datatypes::SchemaRef;
use datafusion::common::DFSchema;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::prelude::Expr;
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use uptake_store::{DataFile, LoadedFile, StoreError, TableSnapshot};

/// How many files are fetched at once, which matters in a bucket.
const LOADS_AT_ONCE: usize = 16;
/// A map, such as the attributes of calls, may be hundreds of times as large as it is on disk. It is decoded so
/// many rows at a time, and only what is computed from it is kept.
const ROWS_OF_MAPS: usize = 4096;

/// The rows of some files, as one table whose columns are decoded when a query first names them.
pub(crate) struct SharedFiles {
    files: Vec<Arc<DataFile>>,
    schema: SchemaRef,
    known: tokio::sync::Mutex<Known>,
}

#[derive(Default)]
struct Known {
    loaded: Vec<LoadedFile>,
    /// The decoded columns, by their places in the schema.
    columns: HashMap<usize, ArrayRef>,
    computed: HashMap<Expr, ArrayRef>,
}

fn external(error: StoreError) -> DataFusionError {
    DataFusionError::External(error.into())
}

/// The columns at these places of all the files, in batches of up to `rows`.
fn decoded(
    files: &[LoadedFile],
    places: &[usize],
    rows: usize,
) -> impl Iterator<Item = Result<RecordBatch>> {
    let batches = files.iter().map(move |file| file.decode(places, rows)).flatten_ok();
    batches.map(|batch| batch.flatten().map_err(external))
}

/// Tokio runs the task that was woken last on the thread that woke it, once that thread's own task pauses. No
/// idle thread can take it meanwhile. This pauses, and queues the current task where an idle thread can take
/// it, which `tokio::task::yield_now` does not.
async fn let_woken_task_run() {
    let mut has_paused = false;
    let pause = |context: &mut Context| {
        if std::mem::replace(&mut has_paused, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    };
    std::future::poll_fn(pause).await
}

impl SharedFiles {
    pub fn new(files: Vec<Arc<DataFile>>, schema: SchemaRef) -> Self {
        Self { files, schema, known: <_>::default() }
    }

    pub fn rows(&self) -> usize {
        self.files.iter().map(|file| file.rows).sum()
    }

    /// The value of each expression, for every row.
    pub async fn evaluate(
        &self,
        tables: &TableSnapshot,
        planner: &SessionState,
        exprs: &[Expr],
    ) -> Result<Vec<ArrayRef>> {
        let values =
            self.evaluate_with(&mut *self.known.lock().await, tables, planner, exprs).await;
        // The lock has passed to a waiting query, and all the others wait for that one.
        let_woken_task_run().await;
        values
    }

    async fn evaluate_with(
        &self,
        known: &mut Known,
        tables: &TableSnapshot,
        planner: &SessionState,
        exprs: &[Expr],
    ) -> Result<Vec<ArrayRef>> {
        if known.loaded.is_empty() {
            let loads = self.files.iter().map(|file| tables.load(file, self.schema.clone()));
            let loaded = futures::stream::iter(loads.collect_vec()).buffered(LOADS_AT_ONCE);
            known.loaded = loaded.try_collect().await.map_err(external)?;
        }
        let new = exprs.iter().filter(|expr| !known.computed.contains_key(expr)).unique();
        let (of_maps, others): (Vec<_>, Vec<_>) = new.partition(|expr| self.names_a_map(expr));
        if !others.is_empty() {
            let places = self.places_of(&others)?;
            let whole = self.columns_at(known, &places)?;
            let values = self.compute(planner, &others, &places, [Ok(whole)])?;
            known.computed.extend(others.into_iter().cloned().zip(values));
        }
        if !of_maps.is_empty() {
            let places = self.places_of(&of_maps)?;
            let batches = decoded(&known.loaded, &places, ROWS_OF_MAPS);
            let values = self.compute(planner, &of_maps, &places, batches)?;
            known.computed.extend(of_maps.into_iter().cloned().zip(values));
        }
        Ok(exprs.iter().map(|expr| known.computed[expr].clone()).collect())
    }

    /// The places of the columns that the expressions name, in order.
    fn places_of(&self, exprs: &[&Expr]) -> Result<Vec<usize>> {
        let names = exprs.iter().flat_map(|expr| expr.column_refs());
        let places: Vec<_> = names.map(|it| self.schema.index_of(&it.name)).try_collect()?;
        Ok(places.into_iter().sorted().dedup().collect())
    }

    fn names_a_map(&self, expr: &Expr) -> bool {
        let columns = expr.column_refs().into_iter();
        let mut fields =
            columns.filter_map(|column| self.schema.field_with_name(&column.name).ok());
        fields.any(|field| field.data_type().is_nested())
    }

    /// All the rows of these columns. Those that are not known yet are decoded, and kept.
    fn columns_at(&self, known: &mut Known, places: &[usize]) -> Result<RecordBatch> {
        let new = places.iter().copied().filter(|it| !known.columns.contains_key(it)).collect_vec();
        if !new.is_empty() {
            let batches: Vec<_> = decoded(&known.loaded, &new, self.rows()).try_collect()?;
            for (number, place) in new.into_iter().enumerate() {
                let parts = batches.iter().map(|batch| &**batch.column(number)).collect_vec();
                known.columns.insert(place, concat(&parts)?);
            }
        }
        let columns = places.iter().map(|place| known.columns[place].clone()).collect();
        let size = RecordBatchOptions::new().with_row_count(Some(self.rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.project(places)?.into(), columns, &size)?)
    }

    /// The value of each expression over all the batches, which have the columns at `places`.
    fn compute(
        &self,
        planner: &SessionState,
        exprs: &[&Expr],
        places: &[usize],
        batches: impl IntoIterator<Item = Result<RecordBatch>>,
    ) -> Result<Vec<ArrayRef>> {
        let schema = Arc::new(DFSchema::try_from(self.schema.project(places)?)?);
        let context = SimplifyContext::builder().with_schema(schema.clone()).build();
        let simplifier = ExprSimplifier::new(context).with_max_cycles(1);
        let prepare = |&expr: &&Expr| {
            // Some functions, such as `coalesce`, run only in their simplified form.
            let simplified = match expr.clone() {
                column @ Expr::Column(_) => column,
                other => simplifier.simplify(simplifier.coerce(other, &schema)?)?,
            };
            planner.create_physical_expr(simplified, &schema)
        };
        let prepared: Vec<_> = exprs.iter().map(prepare).try_collect()?;
        let mut parts = vec![Vec::new(); exprs.len()];
        for batch in batches {
            let batch = batch?;
            for (expr, parts) in prepared.iter().zip(&mut parts) {
                parts.push(expr.evaluate(&batch)?.into_array(batch.num_rows())?);
            }
        }
        let joined =
            |parts: &Vec<ArrayRef>| Ok(concat(&parts.iter().map(AsRef::as_ref).collect_vec())?);
        parts.iter().map(joined).collect()
    }
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::Schema;
    use datafusion::prelude::{SessionContext, lit};
    use uptake_store::Project;

    use super::*;

    #[tokio::test]
    async fn a_waiting_query_gets_its_turn_before_the_one_ahead_of_it_goes_on() {
        let tables = TableSnapshot::open(&Project::in_memory()).await.unwrap();
        let files = Arc::new(SharedFiles::new(Vec::new(), Schema::empty().into()));
        let held = files.known.lock().await;
        // Each query gives the number of expressions that are known when it goes on.
        let [first, second] = [1, 2].map(|number| {
            let (files, tables) = (files.clone(), tables.clone());
            tokio::spawn(async move {
                let planner = SessionContext::new().state();
                files.evaluate(&tables, &planner, &[lit(number)]).await.unwrap();
                files.known.try_lock().map(|known| known.computed.len()).ok()
            })
        });
        tokio::task::yield_now().await;
        drop(held);
        assert_eq!([first.await.unwrap(), second.await.unwrap()], [Some(2); 2]);
    }
}
