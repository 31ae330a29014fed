//! A Parquet reader that keeps the type of an error in a file's footer. DataFusion's own reader
//! turns that error into text, and the type is what tells a damaged file from an outage.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::datasource::physical_plan::parquet::CachedParquetFileReaderFactory;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::execution::cache::cache_manager::FileMetadataCache;
use datafusion::object_store::{ObjectMeta, ObjectStore};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::future::BoxFuture;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaData;

#[derive(Clone, Debug)]
pub(crate) struct Readers {
    pub objects: Arc<dyn ObjectStore>,
    pub footers: Arc<FileMetadataCache>,
}

struct Reader {
    usual: Box<dyn AsyncFileReader + Send>,
    source: Readers,
    file: ObjectMeta,
    footer_bytes: Option<usize>,
}

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        footer_bytes: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> datafusion::error::Result<Box<dyn AsyncFileReader + Send>> {
        let usual = CachedParquetFileReaderFactory::new(self.objects.clone(), self.footers.clone());
        Ok(Box::new(Reader {
            file: file.object_meta.clone(),
            usual: usual.create_reader(partition, file, footer_bytes, metrics)?,
            source: self.clone(),
            footer_bytes,
        }))
    }
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        self.usual.get_bytes(range)
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        self.usual.get_byte_ranges(ranges)
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        let footer = DFParquetMetadata::new(&*self.source.objects, &self.file)
            .with_file_metadata_cache(Some(self.source.footers.clone()))
            .with_metadata_size_hint(self.footer_bytes)
            .with_page_index_policy(options.map(ArrowReaderOptions::column_index_policy));
        Box::pin(async move {
            footer.fetch_metadata().await.map_err(|error| ParquetError::External(error.into()))
        })
    }
}
