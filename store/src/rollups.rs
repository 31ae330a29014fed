//! Writing files of rollups. `uptake-query` decides what their columns are.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::EnabledStatistics;
use uptake_schemas::{Interval, Table};

use crate::format::{FileWriter, properties, zstd};
use crate::{DataFile, FileId, Overlay, RollupSource, StoreError, Summary};

/// The size of a row group, which is the least that a filter can skip.
const GROUP_BYTES: usize = 1 << 20;

/// The sums of durations. Their values never repeat, so a dictionary would only add to them.
const MEASURED: [&str; 5] =
    ["total_ms", "total_downstream_ms", "total_log_ms", "total_log_ms_squared", "dependency_ms"];

/// A file of rollups that is being written.
pub struct RollupWriter {
    file: FileWriter,
    rows: usize,
}

impl RollupWriter {
    /// The rows will come in order of the columns `sorted_by`.
    pub fn new(schema: SchemaRef, sorted_by: &[&str]) -> Result<Self, StoreError> {
        // A page reads rollups many times, so they get the faster codec.
        let mut all = properties(Compression::LZ4_RAW);
        for field in schema.fields() {
            let column = || field.name().as_str().into();
            if *field.data_type() == DataType::BinaryView {
                // Hashes and measured values do not compress. But where a rollup is of one tenant, its set
                // of tenants repeats that of the one before.
                let repeats = field.name() == "tenant_ids" && sorted_by.contains(&"tenant_id");
                all = all
                    .set_column_compression(column(), Compression::UNCOMPRESSED)
                    .set_column_dictionary_enabled(column(), repeats)
                    .set_column_encoding(column(), Encoding::DELTA_LENGTH_BYTE_ARRAY);
            } else if MEASURED.contains(&field.name().as_str()) {
                all = all.set_column_dictionary_enabled(column(), false);
            } else if field.name() == "user_id" && sorted_by.contains(&"tool") {
                // Each user comes once for each tool, so their ids are most of such a file.
                all = all.set_column_compression(column(), zstd());
            }
            if sorted_by.contains(&field.name().as_str()) {
                all = all.set_column_statistics_enabled(column(), EnabledStatistics::Chunk);
            }
        }
        Ok(Self { file: FileWriter::with_properties(schema, all)?, rows: 0 })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), StoreError> {
        // One row may hold a hundred thousand ids, so a batch can be many times a row group's size.
        let sets = batch.columns().iter().filter_map(|column| column.as_binary_view_opt());
        let bytes: usize = sets.map(|column| column.total_buffer_bytes_used()).sum();
        let rows = batch.num_rows();
        let step = (rows / (1 + 8 * bytes / GROUP_BYTES)).max(1);
        for first in (0..rows).step_by(step) {
            self.file.write(&batch.slice(first, step.min(rows - first)))?;
            self.file.end_group_at(GROUP_BYTES)?;
        }
        self.rows += rows;
        Ok(())
    }
}

impl Overlay {
    /// Adds a file of rollups of the calls in `time`.
    pub async fn add_rollups(
        &mut self,
        RollupWriter { file, rows }: RollupWriter,
        time: Interval,
        source: RollupSource,
    ) -> Result<(), StoreError> {
        let summary = Summary { rollups: Some(source), ..Summary::default() };
        let (id, table) = (FileId::now_v7(), Table::Rollups);
        let entry = DataFile { id, table, rows, bytes: 0, checksum: 0, time, summary };
        self.keep(file.finish()?, entry).await.map(drop)
    }
}
