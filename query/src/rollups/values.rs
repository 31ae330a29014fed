//! How the values of several calls or rollups become those of one rollup.

use std::ops::Add;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, StringViewArray};
use arrow::datatypes::{Float64Type, Int64Type, TimestampNanosecondType};

use crate::QueryError;
use crate::functions::{ids, mergeable, percentiles};

/// The value of each group of rows, in the column with this name.
pub(super) fn summed(
    name: &str,
    column: &ArrayRef,
    groups: &[&[u32]],
) -> Result<ArrayRef, QueryError> {
    Ok(match name {
        "time" => reduced::<TimestampNanosecondType>(column, groups, i64::min),
        "last_time" => reduced::<TimestampNanosecondType>(column, groups, i64::max),
        // The greatest trace id is kept as an example.
        "trace_id" => {
            let ids = column.as_string_view();
            let greatest = |rows: &&[u32]| rows.iter().map(|&row| ids.value(row as usize)).max();
            Arc::new(StringViewArray::from_iter(groups.iter().map(greatest)))
        }
        "user_ids" | "tenant_ids" | "session_ids" => merged(column, groups, ids::union_writer())?,
        "durations" => merged(column, groups, percentiles::sum_writer())?,
        "seen" | "merged_spans" => reduced::<Int64Type>(column, groups, Add::add),
        _ => reduced::<Float64Type>(column, groups, Add::add),
    })
}

/// Merges the sets or histograms of each group. A null counts as an empty one.
fn merged(
    column: &ArrayRef,
    groups: &[&[u32]],
    mut write_merged: impl FnMut(&[&[u8]], &mut Vec<u8>),
) -> Result<ArrayRef, QueryError> {
    let (column, mut states) = (column.as_binary_view(), Vec::new());
    let state = |&row: &u32| column.is_valid(row as usize).then(|| column.value(row as usize));
    Ok(mergeable::states(groups, |rows, bytes| {
        states.clear();
        states.extend(rows.iter().filter_map(state));
        match states[..] {
            // A state is already sorted and has no repeats. Most groups of a merge have only one, since
            // rollups of different days never join.
            [only] => bytes.extend(only),
            _ => write_merged(&states, bytes),
        }
    })?)
}

/// As in SQL, nulls are skipped, and a group of only nulls gives null.
fn reduced<T: ArrowPrimitiveType>(
    column: &ArrayRef,
    groups: &[&[u32]],
    reduce: impl Fn(T::Native, T::Native) -> T::Native,
) -> ArrayRef {
    let column = column.as_primitive::<T>();
    let value = |&row: &u32| column.is_valid(row as usize).then(|| column.value(row as usize));
    let values = groups.iter().map(|rows| rows.iter().filter_map(value).reduce(&reduce));
    Arc::new(PrimitiveArray::<T>::from_iter(values).with_data_type(column.data_type().clone()))
}
