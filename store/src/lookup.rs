//! Finding the files that may hold a trace, without decoding their rows.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use futures::{StreamExt, TryStreamExt};
use parquet::bloom_filter::Sbbf;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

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
    /// Those of these files of spans whose bloom filters do not rule out this trace.
    pub async fn files_with_trace(
        &self,
        files: &[Arc<DataFile>],
        id: &str,
    ) -> Result<HashSet<FileId>, StoreError> {
        let look = async |file: &DataFile| {
            let read = async { self.reader(file).bloom_filters("trace_id").await.map(Arc::from) };
            let filters = FILTERS.get_or_insert_async(&file.id, read).await?;
            let lacks = filters.iter().all(|it| it.as_ref().is_some_and(|it| !it.check(id)));
            Ok((!lacks).then_some(file.id))
        };
        let looks = Vec::from_iter(files.iter().map(|file| look(file)));
        let found: Result<Vec<_>, StoreError> = futures::stream::iter(looks)
            .buffer_unordered(self.project.reads_at_once)
            .try_collect()
            .await;
        Ok(found?.into_iter().flatten().collect())
    }
}
