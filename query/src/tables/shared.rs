//! Reads that several queries share. A page runs up to 20 queries of the same few small files, and the
//! rollup job runs one for each kind. Each column of such files is decoded once, and each test or computed
//! column is evaluated once. Nothing here outlives the request or the batch that it was read for.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};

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
use uptake_store::{DataFile, FileId, LoadedFile, StoreError, TableSnapshot};

/// How many files are fetched at once, which matters in a bucket.
const LOADS_AT_ONCE: usize = 16;
/// A map, such as the attributes of calls, may be hundreds of times as large as it is on disk. It is decoded so
/// many rows at a time, and only what is computed from it is kept.
const ROWS_OF_MAPS: usize = 4096;

/// The size of some files.
#[derive(Clone, Copy, Default)]
struct Size {
    rows: usize,
    bytes: u64,
}

impl Size {
    fn of(files: &[Arc<DataFile>]) -> Self {
        Self {
            rows: files.iter().map(|file| file.rows).sum(),
            bytes: files.iter().map(|file| file.bytes).sum(),
        }
    }

    /// What is left of it without `other`, or `None` if that is larger.
    fn less(self, other: Self) -> Option<Self> {
        Some(Self {
            rows: self.rows.checked_sub(other.rows)?,
            bytes: self.bytes.checked_sub(other.bytes)?,
        })
    }
}

/// The files that some queries share. By default they share none.
#[derive(Default)]
pub(crate) struct SharedReads {
    largest_file: Size,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    by_ids: HashMap<Vec<FileId>, Arc<SharedFiles>>,
    /// How much more may be shared.
    room: Size,
}

impl SharedReads {
    fn new(largest_file: Size, room: Size) -> Arc<Self> {
        Arc::new(Self { largest_file, held: Held { room, ..Held::default() }.into() })
    }

    /// For the queries of one request.
    pub fn of_small_files() -> Arc<Self> {
        Self::new(Size { rows: 32_768, bytes: 2 << 20 }, Size { rows: 200_000, bytes: 32 << 20 })
    }

    /// For queries of these very files, or `None` if they are too large to hold.
    pub fn of_all(files: &[Arc<DataFile>]) -> Option<Arc<Self>> {
        /// Enough for the largest file of calls that compaction makes.
        const MOST: Size = Size { rows: 1 << 18, bytes: 64 << 20 };
        let size = Size::of(files);
        MOST.less(size).map(|_| Self::new(size, size))
    }

    /// Takes the small ones out of `files`, if there is room for them. They must all have this schema.
    pub fn take_from(
        &self,
        files: &mut Vec<Arc<DataFile>>,
        schema: impl FnOnce() -> SchemaRef,
    ) -> Option<Arc<SharedFiles>> {
        let is_small = |file: &Arc<DataFile>| {
            file.rows <= self.largest_file.rows && file.bytes <= self.largest_file.bytes
        };
        let small = files.iter().filter(|file| is_small(file) && file.rows > 0).cloned();
        let small = Some(small.collect_vec()).filter(|it| !it.is_empty())?;
        let Held { by_ids, room } = &mut *self.held.lock().expect("no holder panics");
        let shared = match by_ids.entry(small.iter().map(|file| file.id).collect()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => {
                *room = room.less(Size::of(&small))?;
                let shared = SharedFiles { files: small, schema: schema(), known: <_>::default() };
                place.insert(shared.into()).clone()
            }
        };
        files.retain(|file| !is_small(file));
        Some(shared)
    }
}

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

impl SharedFiles {
    pub fn rows(&self) -> usize {
        Size::of(&self.files).rows
    }

    /// The value of each expression, for every row.
    pub async fn evaluate(
        &self,
        tables: &TableSnapshot,
        planner: &SessionState,
        exprs: &[Expr],
    ) -> Result<Vec<ArrayRef>> {
        let known = &mut *self.known.lock().await;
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
    use arrow::array::AsArray;
    use datafusion::prelude::*;
    use uptake_schemas::{Context, Interval, Table, Timestamp};
    use uptake_store::{Project, Transaction};

    use super::*;

    /// A table of contexts with a file of each size. A row's session is its file's size.
    async fn tables_with(sizes: &[usize]) -> (Transaction, Vec<Arc<DataFile>>) {
        let mut tables = Transaction::begin(&Project::in_memory()).await.unwrap();
        for &rows in sizes {
            let row = Context {
                server: "a".into(),
                session_id: rows.to_string(),
                client_name: None,
                client_version: None,
                user_id: None,
                tenant_id: None,
                time: Timestamp(0),
                last_time: Timestamp(0),
            };
            tables.add(&vec![&row; rows], Interval::at(row.time), <_>::default()).await.unwrap();
        }
        let files = tables.files(Table::Contexts).cloned().collect();
        (tables, files)
    }

    #[tokio::test]
    async fn small_files_are_evaluated_once_and_only_while_there_is_room() {
        let (tables, files) = tables_with(&[2, 9, 1, 3]).await;
        let size = |rows| Size { rows, bytes: u64::MAX };
        let reads = SharedReads::new(size(3), size(4));
        let take = |files: &[Arc<DataFile>]| {
            let mut left = files.to_vec();
            let shared = reads.take_from(&mut left, || Table::Contexts.schema());
            (shared, left.iter().map(|file| file.rows).collect_vec())
        };
        let planner = SessionContext::new().state();
        let name = [coalesce(vec![col("user_id"), col("session_id")])];
        let mut values = Vec::new();
        for _ in 0..2 {
            let (shared, left) = take(&files[..3]);
            assert_eq!(left, [9]);
            values.extend(shared.unwrap().evaluate(&tables, &planner, &name).await.unwrap());
        }
        assert!(Arc::ptr_eq(&values[0], &values[1]));
        assert_eq!(values[0].as_string::<i32>().iter().flatten().collect_vec(), ["2", "2", "1"]);

        let (shared, left) = take(&files[3..]);
        assert!(shared.is_none() && left == [3]);
    }
}
