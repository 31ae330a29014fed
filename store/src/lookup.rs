//! Finding the rows of one id without decoding every other.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use arrow::array::StringArray;
use arrow::compute::kernels::cmp::eq;
use futures::{StreamExt, TryStreamExt};
use parquet::bloom_filter::Sbbf;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use uptake_schemas::Table;

use crate::format::Projection;
use crate::{DataFile, FileId, StoreError, TableSnapshot};

const FILTER_BYTES: u64 = 64 << 20;

/// The bloom filter of trace ids for each of a file's row groups.
type Filters = Arc<[Option<Sbbf>]>;

#[derive(Clone)]
struct ByBytes;

impl Weighter<FileId, Filters> for ByBytes {
    fn weight(&self, _: &FileId, filters: &Filters) -> u64 {
        filters.iter().flatten().map(|it| 32 * it.num_blocks() as u64).sum::<u64>() + 64
    }
}

/// A process-wide cache of bloom filters. It is never stale: files are immutable and ids are
/// unique.
static FILTERS: LazyLock<Cache<FileId, Filters, ByBytes>> =
    LazyLock::new(|| Cache::with_weighter(256, FILTER_BYTES, ByBytes));

impl TableSnapshot {
    /// The files of spans whose bloom filters prove that they do not contain this trace.
    pub async fn files_without_trace(&self, id: &str) -> Result<HashSet<FileId>, StoreError> {
        let lacks = async |file: &DataFile| {
            let read = async { self.reader(file).bloom_filters("trace_id").await.map(Arc::from) };
            let filters = FILTERS.get_or_insert_async(&file.id, read).await?;
            let lacks = filters.iter().all(|it| it.as_ref().is_some_and(|it| !it.check(id)));
            Ok(lacks.then_some(file.id))
        };
        let looks = Vec::from_iter(self.files(Table::Spans).map(|file| lacks(file)));
        let found: Result<Vec<_>, StoreError> = futures::stream::iter(looks)
            .buffer_unordered(self.project.reads_at_once)
            .try_collect()
            .await;
        Ok(found?.into_iter().flatten().collect())
    }

    /// The numbers of the rows that have this text in the column.
    pub async fn rows_with(
        &self,
        file: &DataFile,
        column: &str,
        text: &str,
    ) -> Result<Vec<usize>, StoreError> {
        let part = Projection {
            columns: Some(&[column]),
            as_dictionary: Some(column),
            ..Projection::default()
        };
        let (mut batches, mut numbers, mut first) =
            (self.reader(file).read(file.table, part).await?, Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            let is_equal = eq(batch.column(0), &StringArray::new_scalar(text))
                .map_err(StoreError::encoding)?;
            let rows = is_equal
                .values()
                .set_indices()
                .filter(|&row| arrow::array::Array::is_valid(&is_equal, row));
            numbers.extend(rows.map(|row| first + row));
            first += batch.num_rows();
        }
        Ok(numbers)
    }
}
