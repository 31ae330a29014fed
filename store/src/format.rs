//! How rows are written to Parquet and read back.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection};
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, ArrowWriterOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ArrowWriter, ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::basic::{Compression, Encoding};
use parquet::bloom_filter::Sbbf;
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use uptake_schemas::Table;

use crate::StoreError;

/// Rows in one Arrow batch, and in one page, which is the least that a lookup decodes.
pub(crate) const BATCH_ROWS: usize = 4096;
/// Rows in one row group. This bounds how much is re-encoded to change or remove one row.
pub(crate) const ROW_GROUP_ROWS: usize = 32 * 1024;
const FOOTER_GUESS: usize = 64 * 1024;

/// The columns that, along with the nested ones, make up most of a file's size.
const WIDE: [&str; 16] = [
    "trace_id",
    "span_id",
    "parent_span_id",
    "session_id",
    "request_id",
    "user_id",
    "tenant_id",
    "token_id",
    "arguments_hash",
    "duration_ns",
    "duration_ms",
    "downstream_ms",
    "result_bytes",
    "resource",
    "events",
    "links",
];

/// The columns whose values repeat rarely, or only in nearby rows, which compression handles. The
/// encoding for ids stores all their lengths first, so that each hex digit compresses to half a byte.
const WITHOUT_DICTIONARY: [(&str, Encoding); 11] = [
    ("time", Encoding::DELTA_BINARY_PACKED),
    ("last_time", Encoding::DELTA_BINARY_PACKED),
    ("trace_id", Encoding::DELTA_LENGTH_BYTE_ARRAY),
    ("span_id", Encoding::DELTA_LENGTH_BYTE_ARRAY),
    ("parent_span_id", Encoding::DELTA_LENGTH_BYTE_ARRAY),
    ("request_id", Encoding::DELTA_LENGTH_BYTE_ARRAY),
    ("arguments_hash", Encoding::DELTA_LENGTH_BYTE_ARRAY),
    ("duration_ns", Encoding::PLAIN),
    ("duration_ms", Encoding::PLAIN),
    ("downstream_ms", Encoding::PLAIN),
    ("result_bytes", Encoding::PLAIN),
];

/// Writer properties for long-lived files: zstd for wide columns, and LZ4 for narrow ones, where
/// setting up zstd takes longer than reading the column.
fn compact_properties(schema: &SchemaRef) -> WriterPropertiesBuilder {
    let narrow = (schema.fields().iter())
        .filter(|it| !it.data_type().is_nested() && !WIDE.contains(&it.name().as_str()));
    narrow.fold(properties(zstd()), |all, it| {
        all.set_column_compression(it.name().as_str().into(), Compression::LZ4_RAW)
    })
}

pub(crate) fn zstd() -> Compression {
    Compression::ZSTD(Default::default())
}

pub(crate) fn properties(codec: Compression) -> WriterPropertiesBuilder {
    let mut properties = WriterProperties::builder()
        .set_compression(codec)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_data_page_row_count_limit(BATCH_ROWS)
        .set_statistics_enabled(EnabledStatistics::None);
    for column in ["time", "server", "service", "tenant_id"] {
        properties =
            properties.set_column_statistics_enabled(column.into(), EnabledStatistics::Chunk);
    }
    for (column, encoding) in WITHOUT_DICTIONARY {
        properties = properties
            .set_column_dictionary_enabled(column.into(), false)
            .set_column_encoding(column.into(), encoding);
    }
    properties
}

pub(crate) struct FileWriter(ArrowWriter<Vec<u8>>);

impl FileWriter {
    pub fn new(table: Table) -> Result<Self, StoreError> {
        let schema = table.schema();
        let properties = match table {
            // The bloom filter is the only way to tell which files hold a trace.
            Table::Spans => compact_properties(&schema)
                .set_column_bloom_filter_fpp("trace_id".into(), 0.01)
                .set_column_bloom_filter_max_ndv("trace_id".into(), ROW_GROUP_ROWS as u64),
            _ => compact_properties(&schema),
        };
        Self::with_properties(schema, properties)
    }

    pub fn with_schema(schema: SchemaRef) -> Result<Self, StoreError> {
        Self::with_properties(schema, properties(zstd()))
    }

    pub fn of_one_group(schema: SchemaRef) -> Result<Self, StoreError> {
        let properties = compact_properties(&schema).set_max_row_group_row_count(None);
        Self::with_properties(schema, properties)
    }

    pub fn with_properties(
        schema: SchemaRef,
        properties: WriterPropertiesBuilder,
    ) -> Result<Self, StoreError> {
        // Omit the Arrow schema, which would outweigh a small file's rows, unless there are lists:
        // a query has no other source for the type of a list's items.
        let has_lists =
            schema.fields().iter().any(|it| matches!(it.data_type(), DataType::List(_)));
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(!has_lists);
        ArrowWriter::try_new_with_options(Vec::new(), schema, options)
            .map(Self)
            .map_err(StoreError::encoding)
    }

    /// The file, and what makes the writers of its columns.
    pub fn into_parts(
        self,
    ) -> Result<(SerializedFileWriter<Vec<u8>>, ArrowRowGroupWriterFactory), StoreError> {
        self.0.into_serialized_writer().map_err(StoreError::encoding)
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), StoreError> {
        self.0.write(batch).map_err(StoreError::encoding)
    }

    /// Ends the current row group if it has reached this size.
    pub fn end_group_at(&mut self, bytes: usize) -> Result<(), StoreError> {
        if self.0.in_progress_size() >= bytes {
            self.0.flush().map_err(StoreError::encoding)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Bytes, StoreError> {
        self.0.into_inner().map(Bytes::from).map_err(StoreError::encoding)
    }
}

/// The part of a file to read. The default is the whole file.
#[derive(Clone, Copy, Default)]
pub(crate) struct Projection<'a> {
    /// Row numbers, in ascending order.
    pub rows: Option<&'a [usize]>,
    pub group: Option<usize>,
    pub columns: Option<&'a [&'a str]>,
}

#[derive(Clone)]
pub(crate) struct FileReader {
    pub objects: Arc<dyn ObjectStore>,
    pub path: Path,
    pub bytes: u64,
}

impl FileReader {
    pub fn explain(&self) -> impl Fn(ParquetError) -> StoreError + use<> {
        let path = self.path.clone();
        move |error| match error {
            ParquetError::External(source) => match source.downcast().map(|it| *it) {
                Ok(object_store::Error::NotFound { .. }) => StoreError::missing(&path),
                Ok(error) => error.into(),
                Err(other) => StoreError::damaged(&path, other),
            },
            other => StoreError::damaged(&path, other),
        }
    }

    /// Reads the column's bloom filter in each row group, or `None` where a group has none.
    pub async fn bloom_filters(self, column: &str) -> Result<Vec<Option<Sbbf>>, StoreError> {
        let explain = self.explain();
        let mut file = ParquetRecordBatchStreamBuilder::new(self).await.map_err(&explain)?;
        let place =
            file.parquet_schema().columns().iter().position(|it| it.path().string() == column);
        let mut filters = Vec::new();
        for group in 0..file.metadata().num_row_groups() {
            filters.push(match place {
                Some(place) => {
                    file.get_row_group_column_bloom_filter(group, place).await.map_err(&explain)?
                }
                None => None,
            });
        }
        Ok(filters)
    }

    pub async fn read(
        mut self,
        table: Table,
        part: Projection<'_>,
    ) -> Result<BoxStream<'static, Result<RecordBatch, StoreError>>, StoreError> {
        let (explain, schema) = (self.explain(), table.schema());
        let metadata = self.get_metadata(None).await.map_err(&explain)?;
        let metadata = typed_as(&schema, metadata).map_err(&explain)?;
        let added = &schema.fields()[metadata.schema().fields().len()..];
        let is_wanted =
            |field: &&FieldRef| part.columns.is_none_or(|it| it.contains(&&**field.name()));
        let added = Vec::from_iter(added.iter().filter(is_wanted).cloned());
        let mut builder = ParquetRecordBatchStreamBuilder::new_with_metadata(self, metadata)
            .with_batch_size(BATCH_ROWS);
        if let Some(rows) = part.rows {
            let total = builder.metadata().file_metadata().num_rows() as usize;
            let ranges = rows.iter().map(|&row| row..row + 1);
            let selection = RowSelection::from_consecutive_ranges(ranges, total);
            builder = builder.with_row_selection(selection);
        }
        if let Some(group) = part.group {
            builder = builder.with_row_groups(vec![group]);
        }
        if let Some(names) = part.columns {
            let columns = ProjectionMask::columns(builder.parquet_schema(), names.iter().copied());
            builder = builder.with_projection(columns);
        }
        let batches = builder.build().map_err(&explain)?;
        Ok(batches.map(move |batch| with_nulls(batch?, &added)).map_err(explain).boxed())
    }
}

/// A footer, with the types of `schema` for the columns that its file has. Columns are only ever added
/// at the end, so a file of an earlier format has the first few.
pub(crate) fn typed_as(
    schema: &Schema,
    footer: Arc<ParquetMetaData>,
) -> Result<ArrowReaderMetadata, ParquetError> {
    let stored = footer.file_metadata().schema().get_fields().len();
    let present = Schema::new(&schema.fields()[..stored.min(schema.fields().len())]);
    ArrowReaderMetadata::try_new(footer, ArrowReaderOptions::new().with_schema(present.into()))
}

/// The batch, with these columns added at its end and left null.
pub(crate) fn with_nulls(
    batch: RecordBatch,
    added: &[FieldRef],
) -> Result<RecordBatch, ParquetError> {
    if added.is_empty() {
        return Ok(batch);
    }
    let (schema, mut columns, rows) = batch.into_parts();
    columns.extend(added.iter().map(|field| new_null_array(field.data_type(), rows)));
    let fields = Vec::from_iter(schema.fields().iter().chain(added).cloned());
    Ok(RecordBatch::try_new(Schema::new(fields).into(), columns)?)
}

fn external(error: object_store::Error) -> ParquetError {
    ParquetError::External(error.into())
}

impl AsyncFileReader for FileReader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        self.objects.get_range(&self.path, range).map_err(external).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        async move { self.objects.get_ranges(&self.path, &ranges).await.map_err(external) }.boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        let bytes = self.bytes;
        ParquetMetaDataReader::new()
            .with_offset_index_policy(PageIndexPolicy::Optional)
            .with_prefetch_hint(Some(FOOTER_GUESS))
            .load_and_finish(self, bytes)
            .map_ok(Arc::new)
            .boxed()
    }
}
