//! A file that is held in memory, so that its columns can be decoded when they are needed.

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use object_store::path::Path;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;

use crate::format::typed_as;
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
    /// The columns at these places of the schema, which must be ascending. A column that the file's
    /// format lacks is all null.
    pub fn columns(&self, places: &[usize]) -> Result<Vec<ArrayRef>, StoreError> {
        let rows = self.footer.metadata().file_metadata().num_rows() as usize;
        let stored = self.footer.schema().fields().len();
        let (present, absent) = places.split_at(places.partition_point(|&place| place < stored));
        let mut columns =
            self.decode(present, rows).map_err(|error| StoreError::damaged(&self.path, error))?;
        let nulls = |&place: &usize| new_null_array(self.schema.field(place).data_type(), rows);
        columns.extend(absent.iter().map(nulls));
        Ok(columns)
    }

    fn decode(&self, places: &[usize], rows: usize) -> Result<Vec<ArrayRef>, ParquetError> {
        let wanted = ProjectionMask::roots(self.footer.parquet_schema(), places.iter().copied());
        let (bytes, footer) = (self.bytes.clone(), self.footer.clone());
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, footer);
        match reader.with_projection(wanted).with_batch_size(rows).build()?.next().transpose()? {
            Some(batch) if batch.num_rows() == rows => Ok(batch.columns().into()),
            _ => Err(ParquetError::General("it has fewer rows than its footer says".into())),
        }
    }
}
