//! Calls or rollups that are held in memory to be summed up. They are read once, however many kinds of
//! rollups are made from them.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{concat, prep_null_mask_filter};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::prelude::*;
use foldhash::HashMap;
use futures::TryStreamExt;
use itertools::Itertools;

use super::keys::{BATCH_ROWS, Groups, Key, KeyBuilder};
use super::kinds::{DAY_KEY, QUARTER_KEY};
use super::values::summed;
use super::{Kind, QUARTER, RollupBasis, RowSet};
use crate::{QueryError, Snapshot};

/// What a row takes in one column of values, apart from a long set or histogram.
const BYTES_OF_A_VALUE: usize = 16;

pub(super) struct Summands {
    rows: usize,
    keys: HashMap<String, Key>,
    /// The columns of values, and for each [`RowSet`] a column that says which rows are in it. See [`test_name`].
    columns: HashMap<String, ArrayRef>,
    basis: RollupBasis,
    _memory: MemoryReservation,
}

impl Summands {
    /// Reads what these kinds need of single calls. Each kind then takes its own rows among them.
    pub async fn of_calls(
        snapshot: &Snapshot,
        calls: DataFrame,
        kinds: &[&Kind],
    ) -> Result<Self, QueryError> {
        let sets = kinds.iter().map(|kind| kind.rows).unique();
        let tests = sets.map(|rows| rows.test().alias(test_name(rows)));
        Self::read(snapshot, calls, kinds, tests.collect()).await
    }

    /// Reads rollups of one kind.
    pub async fn of_rollups(
        snapshot: &Snapshot,
        rollups: DataFrame,
        kind: &Kind,
    ) -> Result<Self, QueryError> {
        Self::read(snapshot, rollups, &[kind], vec![lit(true).alias(test_name(kind.rows))]).await
    }

    async fn read(
        snapshot: &Snapshot,
        source: DataFrame,
        kinds: &[&Kind],
        tests: Vec<Expr>,
    ) -> Result<Self, QueryError> {
        let basis = snapshot.files.basis.clone();
        let key = |name: String| match name.as_str() {
            DAY_KEY => snapshot.functions.local_day.call(vec![col("time")]).alias(name),
            QUARTER_KEY => {
                (cast(col("time"), DataType::Int64) / lit(QUARTER.as_nanos() as i64)).alias(name)
            }
            _ => ident(name),
        };
        let keys = kinds.iter().flat_map(|kind| kind.order(&basis)).unique().map(key).collect_vec();
        let values = kinds.iter().flat_map(|kind| kind.values()).unique().map(ident);
        let key_count = keys.len();
        let query = source.select(keys.into_iter().chain(values).chain(tests))?;
        let mut batches = query.execute_stream().await?;
        let schema = batches.schema();
        let (key_fields, other_fields) = schema.fields().split_at(key_count);

        let memory = snapshot.reservation("the calls or rollups that are being summed up");
        let mut builders: Vec<_> = key_fields.iter().map(KeyBuilder::new).try_collect()?;
        let mut parts = vec![Vec::new(); other_fields.len()];
        let (mut rows, mut bytes_of_values) = (0, 0);
        while let Some(batch) = batches.try_next().await? {
            let (keys, others) = batch.columns().split_at(key_count);
            builders.iter_mut().zip(keys).try_for_each(|(builder, key)| builder.add(key))?;
            parts.iter_mut().zip(others).for_each(|(parts, part)| parts.push(part.clone()));
            rows += batch.num_rows();
            bytes_of_values += others.iter().map(bytes_of).sum::<usize>();
            let bytes_of_keys: usize = builders.iter().map(KeyBuilder::bytes).sum();
            memory.try_resize(bytes_of_keys + bytes_of_values)?;
        }

        let (mut keys, mut columns) = (HashMap::default(), HashMap::default());
        if rows > 0 {
            for (field, builder) in key_fields.iter().zip(builders) {
                keys.insert(field.name().clone(), builder.finish()?);
            }
            for (field, parts) in other_fields.iter().zip(parts) {
                let whole = concat(&parts.iter().map(AsRef::as_ref).collect_vec())?;
                columns.insert(field.name().clone(), whole);
            }
        }
        Ok(Self { rows, keys, columns, basis, _memory: memory })
    }

    /// Shows `visit` the rollups of one kind, in the kind's order. They have this schema.
    pub fn sum_up(
        &self,
        kind: &Kind,
        schema: &SchemaRef,
        mut visit: impl FnMut(RecordBatch) -> Result<(), QueryError>,
    ) -> Result<(), QueryError> {
        if self.rows == 0 {
            return Ok(());
        }
        let test = self.columns[&test_name(kind.rows)].as_boolean();
        let test = if test.nulls().is_some() { &prep_null_mask_filter(test) } else { test };
        let order = kind.order(&self.basis).map(|name| &self.keys[&name]);
        let groups = Groups::new(test.values().set_indices_u32(), order);
        for groups in &groups.iter().chunks(BATCH_ROWS) {
            let groups = groups.collect_vec();
            let firsts = groups.iter().map(|rows| rows[0]).collect_vec();
            let keys = kind.keys(&self.basis).map(|name| self.keys[&name].of(&firsts));
            let values = kind.values().map(|name| summed(name, &self.columns[name], &groups));
            visit(RecordBatch::try_new(schema.clone(), keys.chain(values).try_collect()?)?)?;
        }
        Ok(())
    }
}

/// The name of the column that is true for the rows in this set.
fn test_name(rows: RowSet) -> String {
    format!("is_in_{rows:?}")
}

fn bytes_of(column: &ArrayRef) -> usize {
    match column.as_binary_view_opt() {
        Some(sets) => BYTES_OF_A_VALUE * sets.len() + sets.total_buffer_bytes_used(),
        None if column.as_boolean_opt().is_some() => column.len() / 8,
        None => column.data_type().primitive_width().unwrap_or(BYTES_OF_A_VALUE) * column.len(),
    }
}
