//! Making a file from the row groups of others, without decoding them.

use std::ops::Range;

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

pub(crate) struct Splicer(SerializedFileWriter<Vec<u8>>);

impl Splicer {
    pub fn new(table: Table) -> Result<Self, StoreError> {
        FileWriter::new(table)?.into_parts().map(Self)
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
        let mut copy = || {
            let mut to = self.0.next_row_group()?;
            for (number, column) in source.metadata.row_group(group).columns().iter().enumerate() {
                let new = changed.and_then(|it| Some((it, 0, it.position(column.column_path())?)));
                let (from, group, number) = new.unwrap_or((source, group, number));
                to.append_column(&from.bytes, from.chunk(group, number)?)?;
            }
            to.close().map(drop)
        };
        copy().map_err(|error: ParquetError| StoreError::encoding(error))
    }

    pub fn finish(self) -> Result<Bytes, StoreError> {
        self.0.into_inner().map(Bytes::from).map_err(StoreError::encoding)
    }
}
