//! Sorts a finished file of calls by server, tenant, user and time. One tenant's calls are then in a
//! page or two, which a query finds by the row groups' bounds.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef, Schema, TimestampNanosecondType};
use bytes::Bytes;
use foldhash::HashMap;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::errors::ParquetError;
use uptake_schemas::Table;

use crate::format::{FileWriter, ROW_GROUP_ROWS};
use crate::{DataFile, FileId, LoadedFile, Overlay, StoreError, Summary};

/// A file of calls that is decoded one column at a time, to save memory.
struct Calls {
    file: LoadedFile,
    rows: usize,
}

/// A row group of the sorted file.
struct RowGroup {
    /// The numbers that its rows have in the unsorted file.
    rows: UInt32Array,
    /// The writers of the columns that are still to come.
    writers: std::vec::IntoIter<ArrowColumnWriter>,
    written: Vec<ArrowColumnChunk>,
}

impl Calls {
    fn column(&self, name: &str) -> Result<ArrayRef, StoreError> {
        let place = Table::Calls.schema().index_of(name).map_err(StoreError::encoding)?;
        let batch = self.file.decode(&[place], self.rows)?.next().expect("no file is empty")?;
        assert_eq!(batch.num_rows(), self.rows, "one batch holds the whole file");
        Ok(batch.column(0).clone())
    }

    /// The numbers of all the rows, in their new order.
    fn order(&self) -> Result<Vec<u32>, StoreError> {
        let names = [self.column("server")?, self.column("tenant_id")?, self.column("user_id")?];
        let names = names.each_ref().map(|column| column.as_string_view());
        let times = self.column("time")?;
        // There are far fewer callers than calls, so their names are sorted on their own.
        let mut by_caller = HashMap::<_, Vec<(i64, u32)>>::default();
        for (row, &time) in
            times.as_primitive::<TimestampNanosecondType>().values().iter().enumerate()
        {
            let caller = names.map(|column| column.is_valid(row).then(|| column.value(row)));
            by_caller.entry(caller).or_default().push((time, row as u32));
        }
        let mut callers = Vec::from_iter(by_caller);
        callers.sort_unstable_by_key(|(caller, _)| *caller);
        callers.iter_mut().for_each(|(_, calls)| calls.sort_unstable());
        Ok(callers.into_iter().flat_map(|(_, calls)| calls).map(|(_, row)| row).collect())
    }

    fn sorted(&self) -> Result<Bytes, StoreError> {
        let order = self.order()?;
        let (mut file, factory) = FileWriter::new(Table::Calls)?.into_parts()?;
        let mut groups = Vec::new();
        for (number, rows) in order.chunks(ROW_GROUP_ROWS).enumerate() {
            let writers = factory.create_column_writers(number).map_err(StoreError::encoding)?;
            let (rows, writers) = (rows.to_vec().into(), writers.into_iter());
            groups.push(RowGroup { rows, writers, written: Vec::new() });
        }
        for field in Table::Calls.schema().fields() {
            let column = self.column(field.name())?;
            let mut write = || {
                for RowGroup { rows, writers, written } in &mut groups {
                    // A map is two columns in Parquet.
                    let leaves = compute_leaves(&with_views(field), &take(&column, &*rows, None)?)?;
                    for (leaf, mut writer) in leaves.iter().zip(writers) {
                        writer.write(leaf)?;
                        written.push(writer.close()?);
                    }
                }
                Ok::<_, ParquetError>(())
            };
            write().map_err(StoreError::encoding)?;
        }
        let finish = || {
            for RowGroup { written, .. } in groups {
                let mut group = file.next_row_group()?;
                written
                    .into_iter()
                    .try_for_each(|column| column.append_to_row_group(&mut group))?;
                group.close()?;
            }
            file.into_inner()
        };
        finish().map(Bytes::from).map_err(StoreError::encoding)
    }
}

/// Text is decoded as views, also inside maps. A repeated value is then held once, and none is copied to
/// be reordered.
fn with_views(field: &FieldRef) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Utf8 => DataType::Utf8View,
        DataType::Map(entries, is_sorted) => DataType::Map(with_views(entries), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_views).collect()),
        other => other.clone(),
    };
    field.as_ref().clone().with_data_type(kind).into()
}

impl Overlay {
    /// Replaces a file of calls with a sorted one, and returns that.
    pub async fn sort_calls(&mut self, file: &Arc<DataFile>) -> Result<Arc<DataFile>, StoreError> {
        let fields = Vec::from_iter(Table::Calls.schema().fields().iter().map(with_views));
        let loaded = self.load(file, Schema::new(fields).into()).await?;
        let bytes = Calls { file: loaded, rows: file.rows }.sorted()?;
        let summary = Summary { is_sorted: true, ..file.summary.clone() };
        let sorted = DataFile { id: FileId::now_v7(), summary, ..DataFile::clone(file) };
        self.remove(file).await?;
        self.keep(bytes, sorted).await
    }
}
