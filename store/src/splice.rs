//! Making a file from the row groups of others, without decoding them.

use bytes::Bytes;
use parquet::bloom_filter::Sbbf;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::writer::SerializedFileWriter;
use uptake_schemas::Table;

use crate::StoreError;
use crate::format::FileWriter;

/// A whole file whose checksum is right.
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

    /// The number of rows in each.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = usize> {
        self.metadata.row_groups().iter().map(|group| group.num_rows() as usize)
    }
}

pub(crate) struct Splicer(SerializedFileWriter<Vec<u8>>);

impl Splicer {
    pub fn new(table: Table) -> Result<Self, StoreError> {
        FileWriter::new(table)?.into_parts().map(Self)
    }

    pub fn copy_file(&mut self, bytes: Bytes) -> Result<(), StoreError> {
        let source = Source::new(bytes)?;
        (0..source.groups().len()).try_for_each(|group| self.copy_group(&source, group))
    }

    pub fn copy_group(&mut self, source: &Source, group: usize) -> Result<(), StoreError> {
        let mut copy = || {
            let (from, mut to) = (source.metadata.row_group(group), self.0.next_row_group()?);
            let offsets = source.metadata.offset_index().and_then(|all| all.get(group));
            for (number, column) in from.columns().iter().enumerate() {
                let closed = ColumnCloseResult {
                    bytes_written: column.compressed_size() as u64,
                    rows_written: from.num_rows() as u64,
                    metadata: column.clone(),
                    bloom_filter: Sbbf::read_from_column_chunk(column, &source.bytes)?,
                    column_index: None,
                    offset_index: offsets.and_then(|all| all.get(number)).cloned(),
                };
                to.append_column(&source.bytes, closed)?;
            }
            to.close().map(drop)
        };
        copy().map_err(|error: ParquetError| StoreError::encoding(error))
    }

    pub fn finish(self) -> Result<Bytes, StoreError> {
        self.0.into_inner().map(Bytes::from).map_err(StoreError::encoding)
    }
}
