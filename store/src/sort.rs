//! Sorts a finished file of calls by server, tenant, user and time. One tenant's calls are then in a
//! page or two, which a query finds by the row groups' bounds.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::TimestampNanosecondType;
use arrow::error::ArrowError;
use foldhash::HashMap;
use futures::TryStreamExt;

use crate::format::{BATCH_ROWS, FileWriter, Projection};
use crate::{DataFile, FileId, Overlay, StoreError, Summary};

/// The number of a batch, and of a row in it.
type Place = (usize, usize);

/// The places of all the calls, in their new order.
fn sorted_places(batches: &[RecordBatch]) -> Vec<Place> {
    // There are far fewer callers than calls, so their names are sorted on their own.
    let mut by_caller = HashMap::<_, Vec<(i64, Place)>>::default();
    for (number, batch) in batches.iter().enumerate() {
        let names = ["server", "tenant_id", "user_id"].map(|name| batch[name].as_string::<i32>());
        let times = batch["time"].as_primitive::<TimestampNanosecondType>().values();
        for (row, &time) in times.iter().enumerate() {
            let caller = names.map(|column| column.value(row));
            by_caller.entry(caller).or_default().push((time, (number, row)));
        }
    }
    let mut callers = Vec::from_iter(by_caller);
    callers.sort_unstable_by_key(|(caller, _)| *caller);
    callers.iter_mut().for_each(|(_, calls)| calls.sort_unstable());
    callers.into_iter().flat_map(|(_, calls)| calls).map(|(_, place)| place).collect()
}

/// One column in the order of `places`, as an array for each new batch.
fn reordered(column: Vec<ArrayRef>, places: &[Place]) -> Result<Vec<ArrayRef>, ArrowError> {
    let parts = Vec::from_iter(column.iter().map(AsRef::as_ref));
    let is_all_null = parts.iter().all(|part| part.null_count() == part.len());
    let of_batch = |places: &[Place]| match is_all_null {
        true => Ok(new_null_array(parts[0].data_type(), places.len())),
        false => interleave(&parts, places),
    };
    places.chunks(BATCH_ROWS).map(of_batch).collect()
}

/// The calls in order. They are moved a column at a time, since one column fits in the processor's cache.
fn sorted(batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, ArrowError> {
    let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(batches) };
    let places = sorted_places(&batches);
    let column = |place| Vec::from_iter(batches.iter().map(|batch| batch.column(place).clone()));
    let columns = Vec::from_iter((0..schema.fields().len()).map(column));
    // Each old column is then freed as soon as its new one is made.
    drop(batches);
    let columns = columns.into_iter().map(|column| reordered(column, &places));
    let columns: Vec<_> = columns.collect::<Result<_, _>>()?;
    let batch = |number: usize| {
        RecordBatch::try_new(schema.clone(), columns.iter().map(|it| it[number].clone()).collect())
    };
    (0..places.len().div_ceil(BATCH_ROWS)).map(batch).collect()
}

impl Overlay {
    /// Replaces a file of calls with a sorted one, and returns that.
    pub async fn sort_calls(&mut self, file: &Arc<DataFile>) -> Result<Arc<DataFile>, StoreError> {
        let batches = self.reader(file).read(file.table, Projection::default()).await?;
        let batches = batches.try_collect().await?;
        let mut writer = FileWriter::new(file.table)?;
        for batch in sorted(batches).map_err(StoreError::encoding)? {
            writer.write(&batch)?;
        }
        let summary = Summary { is_sorted: true, ..file.summary.clone() };
        let sorted = DataFile { id: FileId::now_v7(), summary, ..DataFile::clone(file) };
        self.remove(file).await?;
        self.keep(writer.finish()?, sorted).await
    }
}
