//! Builds the rollups of a batch. Each kind is a query of the same table that pages read, so it is
//! made from earlier rollups where there are some, and from single calls elsewhere.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::prelude::*;
use foldhash::HashSet;
use futures::TryStreamExt;
use itertools::Itertools;
use uptake_schemas::Table;
use uptake_store::{DataFile, RollupSource, RollupWriter, TableSnapshot, Transaction};

use super::constants::Constants;
use super::daily::DailyTable;
use super::kinds::summed;
use super::slices::slices;
use super::split::QUARTER;
use super::{Batch, Kind, RowSet};
use crate::tables::calls::{CallFiles, CallsTable, Detail};
use crate::tables::columns::Columns;
use crate::tables::shared::SharedReads;
use crate::{QueryError, Snapshot};

/// Adds the rollups of these files of calls to the transaction, in place of any that they had.
pub(super) async fn build(
    snapshot: &Snapshot,
    transaction: &mut Transaction,
    calls: Vec<Arc<DataFile>>,
) -> Result<(), QueryError> {
    let ids = HashSet::from_iter(calls.iter().map(|file| file.id));
    let is_inside = |it: &&Batch| it.calls.iter().all(|file| ids.contains(&file.id));
    let earlier = snapshot.files.batches.iter().filter(is_inside).cloned().collect_vec();
    complete(snapshot, transaction, Batch::of(calls), &earlier).await?;

    let is_replaced = |file: &&Arc<DataFile>| {
        let source = file.summary.rollups.as_ref();
        source.is_some_and(|it| {
            !DailyTable::is_name(&it.kind) && it.of.iter().any(|id| ids.contains(id))
        })
    };
    for file in snapshot.tables.files(Table::Rollups).filter(is_replaced) {
        transaction.remove(file).await?;
    }
    Ok(())
}

/// Adds the kinds of rollups that a batch lacks to the transaction. `earlier` are the batches that it
/// merges.
pub(super) async fn complete(
    snapshot: &Snapshot,
    transaction: &mut Transaction,
    mut batch: Batch,
    earlier: &[Batch],
) -> Result<(), QueryError> {
    let ids = batch.calls.iter().map(|file| file.id).sorted().collect_vec();
    let missing = Kind::ALL.iter().filter(|kind| batch.file_of(kind).is_none()).collect_vec();
    let basis = &snapshot.files.basis;
    let columns = Arc::new(Columns::facts(basis));
    // Every kind reads the same single calls, unless it merges earlier rollups.
    let shared = SharedReads::of_all(&batch.calls).filter(|_| earlier.is_empty());
    let table_of = |batch: &Batch, tables: &TableSnapshot, rows, detail| {
        let files = CallFiles {
            tables: Arc::new(tables.clone()),
            calls: batch.calls.clone(),
            batches: if earlier.is_empty() { vec![batch.clone()] } else { earlier.to_vec() },
            basis: basis.clone(),
            planner: snapshot.files.planner.clone(),
            shared: shared.clone().unwrap_or_default(),
        };
        CallsTable { files: files.into(), columns: columns.clone(), rows, detail }
    };
    let mut constants = Constants::default();
    if shared.is_some() {
        let calls = table_of(&batch, transaction, RowSet::All, Detail::SingleCalls);
        let keys = missing.iter().filter(|kind| kind.rows != RowSet::Dependencies);
        let keys = keys.flat_map(|kind| kind.keys(basis)).unique().collect_vec();
        constants = Constants::among(calls.read(&snapshot.context())?, keys).await?;
    }
    // The largest kinds go first, so that smaller ones can be made from them.
    for kind in missing.into_iter().rev() {
        let detail = match kind.is_by_quarter {
            true => Detail::QuarterHours { cuts: Vec::new() },
            false => Detail::Rollups { cuts: Vec::new() },
        };
        let table = table_of(&batch, transaction, kind.rows, detail);
        let merged = earlier.iter().filter_map(|it| it.file_of(kind)).cloned().collect_vec();
        let writer = write(snapshot, kind, table, &merged, &constants).await?;
        let source = RollupSource {
            of: ids.clone(),
            kind: kind.name.into(),
            basis: basis.hash.clone(),
            pins_files: ids.len() > 1,
        };
        let file = transaction.add_rollups(writer, batch.time, source).await?;
        batch.rollups.insert(kind.name.into(), file);
        transaction.flush().await?;
    }

    Ok(())
}

/// Writes one kind of rollups of `table`. `merged` are the earlier files of that kind among its input.
async fn write(
    snapshot: &Snapshot,
    kind: &Kind,
    table: CallsTable,
    merged: &[Arc<DataFile>],
    constants: &Constants,
) -> Result<RollupWriter, QueryError> {
    let basis = &snapshot.files.basis;
    let schema = kind.schema(basis, &table.columns);
    let rows = table.read(&snapshot.context())?;
    let day = snapshot.functions.local_day.call(vec![col("time")]).alias("day");
    let quarter =
        (cast(col("time"), DataType::Int64) / lit(QUARTER.as_nanos() as i64)).alias("quarter");
    let keys = kind.keys(basis).filter(|key| constants.varies(key)).map(ident);
    let keys = keys.chain([day]).chain(kind.is_by_quarter.then_some(quarter));
    let order = kind.order().into_iter().filter(|key| constants.varies(key)).map(col).collect_vec();
    let (keys, values) =
        (keys.collect_vec(), kind.values().map(|it| summed(it).alias(it)).collect_vec());

    let mut writer = RollupWriter::new(schema.clone(), kind.sorted_by)?;
    for slice in slices(snapshot, kind, schema.clone(), merged).await? {
        let mut rollups = rows.clone().filter(slice)?.aggregate(keys.clone(), values.clone())?;
        if !order.is_empty() {
            rollups = rollups.sort_by(order.clone())?;
        }
        let columns =
            kind.keys(basis).map(|key| constants.column(&key)).chain(kind.values().map(ident));
        let mut batches = rollups.select(columns)?.execute_stream().await?;
        while let Some(batch) = batches.try_next().await? {
            writer.write(&RecordBatch::try_new(schema.clone(), batch.columns().into())?)?;
        }
    }
    Ok(writer)
}
