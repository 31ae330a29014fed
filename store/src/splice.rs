//! Making a file from the row groups of others, without decoding them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::Schema;
use bytes::Bytes;
use parquet::bloom_filter::Sbbf;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;
use uptake_schemas::Table;

use crate::StoreError;
use crate::format::FileWriter;

/// A whole file in memory, whose checksum has been verified.
pub(crate) struct Source {
    bytes: Bytes,
    metadata: ParquetMetaData,
}

impl Source {
    pub fn new(bytes: Bytes) -> Result<Self, StoreError> {
        let reader =
            ParquetMetaDataReader::new().with_offset_index_policy(PageIndexPolicy::Optional);
        let metadata = reader.parse_and_finish(&bytes).map_err(StoreError::encoding)?;
        Ok(Self { bytes, metadata })
    }

    /// The range of row numbers in each row group.
    pub fn groups(&self) -> impl Iterator<Item = Range<usize>> {
        self.metadata.row_groups().iter().scan(0, |next, group| {
            let first = std::mem::replace(next, *next + group.num_rows() as usize);
            Some(first..*next)
        })
    }

    /// For a file that is older than the table's last columns, one row group's nulls in those.
    fn added_columns(&self, table: Table, group: usize) -> Result<Option<Self>, StoreError> {
        let (schema, stored) =
            (table.schema(), self.metadata.file_metadata().schema().get_fields());
        let added = schema.fields().get(stored.len()..).unwrap_or_default();
        if added.is_empty() {
            return Ok(None);
        }
        let rows = self.metadata.row_group(group).num_rows() as usize;
        let nulls = added.iter().map(|field| new_null_array(field.data_type(), rows)).collect();
        let schema = Arc::new(Schema::new(added));
        let mut writer = FileWriter::of_one_group(schema.clone())?;
        writer.write(&RecordBatch::try_new(schema, nulls).map_err(StoreError::encoding)?)?;
        Self::new(writer.finish()?).map(Some)
    }

    fn position(&self, path: &ColumnPath) -> Option<usize> {
        let columns = self.metadata.file_metadata().schema_descr().columns();
        columns.iter().position(|column| column.path() == path)
    }

    fn chunk(&self, group: usize, number: usize) -> Result<ColumnCloseResult, ParquetError> {
        let offsets = self.metadata.offset_index().and_then(|all| all.get(group)?.get(number));
        let group = self.metadata.row_group(group);
        let column = group.column(number);
        Ok(ColumnCloseResult {
            bytes_written: column.compressed_size() as u64,
            rows_written: group.num_rows() as u64,
            metadata: column.clone(),
            bloom_filter: Sbbf::read_from_column_chunk(column, &self.bytes)?,
            column_index: None,
            offset_index: offsets.cloned(),
        })
    }
}

pub(crate) struct Splicer {
    table: Table,
    writer: SerializedFileWriter<Vec<u8>>,
}

impl Splicer {
    pub fn new(table: Table) -> Result<Self, StoreError> {
        Ok(Self { table, writer: FileWriter::new(table)?.into_parts()?.0 })
    }

    pub fn copy_file(&mut self, bytes: Bytes) -> Result<(), StoreError> {
        let source = Source::new(bytes)?;
        (0..source.metadata.num_row_groups()).try_for_each(|group| self.copy_group(&source, group))
    }

    pub fn copy_group(&mut self, source: &Source, group: usize) -> Result<(), StoreError> {
        self.mix_group(source, group, None)
    }

    /// Copies a row group, taking any column that `changed` has from there instead. `changed` must
    /// have one row group with the same number of rows.
    pub fn mix_group(
        &mut self,
        source: &Source,
        group: usize,
        changed: Option<&Source>,
    ) -> Result<(), StoreError> {
        let added = source.added_columns(self.table, group)?;
        let mut copy = || {
            let mut to = self.writer.next_row_group()?;
            let parts = [(source, group)].into_iter().chain(added.iter().map(|it| (it, 0)));
            for (part, group) in parts {
                for (number, column) in part.metadata.row_group(group).columns().iter().enumerate()
                {
                    let new =
                        changed.and_then(|it| Some((it, 0, it.position(column.column_path())?)));
                    let (from, group, number) = new.unwrap_or((part, group, number));
                    to.append_column(&from.bytes, from.chunk(group, number)?)?;
                }
            }
            to.close().map(drop)
        };
        copy().map_err(|error: ParquetError| StoreError::encoding(error))
    }

    pub fn finish(self) -> Result<Bytes, StoreError> {
        self.writer.into_inner().map(Bytes::from).map_err(StoreError::encoding)
    }
}

#[cfg(test)]
mod tests {
    use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

    use super::*;

    #[test]
    fn a_file_that_lacks_the_last_column_gets_nulls_there() {
        let schema = Table::Calls.schema();
        let zeros_or_nulls = |field: &arrow::datatypes::FieldRef| {
            let nulls = new_null_array(field.data_type(), 3);
            let zeros = || nulls.to_data().into_builder().nulls(None).build().unwrap();
            if field.is_nullable() { nulls.clone() } else { arrow::array::make_array(zeros()) }
        };
        let columns = schema.fields().iter().map(zeros_or_nulls).collect();
        let whole = RecordBatch::try_new(schema, columns).unwrap();
        let mut batch = whole.clone();
        batch.remove_column(batch.num_columns() - 1);
        let mut older = FileWriter::with_schema(batch.schema()).unwrap();
        older.write(&batch).unwrap();

        let mut splicer = Splicer::new(Table::Calls).unwrap();
        splicer.copy_file(older.finish().unwrap()).unwrap();
        let mut read = ParquetRecordBatchReader::try_new(splicer.finish().unwrap(), 10).unwrap();
        let read = read.next().unwrap().unwrap();
        assert_eq!(
            (read.num_columns(), read.columns().last()),
            (whole.num_columns(), whole.columns().last())
        );
    }
}
