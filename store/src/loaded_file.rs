//! A file that is held in memory, so that its columns can be decoded when they are needed.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use object_store::path::Path;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;

use crate::format::{typed_as, with_nulls};
use crate::{DataFile, StoreError, TableSnapshot};

/// The bytes and the footer of one Parquet file.
pub struct LoadedFile {
    path: Path,
    bytes: Bytes,
    footer: ArrowReaderMetadata,
    schema: SchemaRef,
}

impl TableSnapshot {
    /// Reads a whole file into memory. Its columns will have the types of `schema`.
    pub async fn load(&self, file: &DataFile, schema: SchemaRef) -> Result<LoadedFile, StoreError> {
        let mut reader = self.reader(file);
        let (explain, whole) = (reader.explain(), 0..file.bytes);
        let bytes = reader.get_byte_ranges(vec![whole]).await.map_err(&explain)?.remove(0);
        let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes).map_err(&explain)?;
        let footer = typed_as(&schema, footer.into()).map_err(&explain)?;
        Ok(LoadedFile { path: reader.path, bytes, footer, schema })
    }
}

impl LoadedFile {
    /// The columns at these places of the schema, which must be ascending, in batches of up to `rows`.
    /// A column that the file's format lacks is all null.
    pub fn decode(
        &self,
        places: &[usize],
        rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch, StoreError>>, StoreError> {
        let stored = self.footer.schema().fields().len();
        let (present, absent) = places.split_at(places.partition_point(|&place| place < stored));
        let added = Vec::from_iter(absent.iter().map(|&place| self.schema.fields()[place].clone()));
        let wanted = ProjectionMask::roots(self.footer.parquet_schema(), present.iter().copied());
        let (bytes, footer) = (self.bytes.clone(), self.footer.clone());
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, footer);
        let damaged = |error: ParquetError| StoreError::damaged(&self.path, error);
        let batches =
            reader.with_projection(wanted).with_batch_size(rows).build().map_err(damaged)?;
        Ok(batches.map(move |batch| with_nulls(batch?, &added)).map(move |it| it.map_err(damaged)))
    }
}
