//! Bounds the memory of merging a busy day's rollups, by taking a few tools, tenants or sessions at a time.

use std::sync::Arc;

use datafusion::functions_aggregate::expr_fn::count;
use datafusion::prelude::*;
use serde::Deserialize;
use uptake_store::DataFile;

use super::{Kind, SESSION_PARTS};
use crate::{QueryError, collect};

/// The most values in a slice, as rows times columns.
const MOST_VALUES: usize = 14_000_000;
/// The most bytes of files in a slice. Sets of ids make some rows very long.
const MOST_BYTES: u64 = 48 << 20;

/// How many rollups one tool or tenant has.
#[derive(Deserialize)]
struct Name {
    name: String,
    rows: usize,
}

/// Tests that divide all possible rollups of a kind into slices, in the kind's order. The sizes are
/// judged by `stored`, which are the rows of `files`.
pub(super) async fn slices(
    kind: &Kind,
    stored: DataFrame,
    files: &[Arc<DataFile>],
) -> Result<Vec<Expr>, QueryError> {
    let rows: usize = files.iter().map(|file| file.rows).sum();
    let bytes_of_a_row = files.iter().map(|file| file.bytes).sum::<u64>() / rows.max(1) as u64;
    let most_rows = (MOST_VALUES / stored.schema().fields().len())
        .min((MOST_BYTES / bytes_of_a_row.max(1)) as usize);
    let column = match kind.sorted_by.first().filter(|_| rows > most_rows) {
        Some(&column @ ("tool" | "tenant_id")) => col(column),
        Some(&column @ "session_part") => return Ok(session_parts(col(column))),
        _ => return Ok(vec![lit(true)]),
    };
    let names = (stored.filter(column.clone().is_not_null())?)
        .aggregate(vec![column.clone().alias("name")], vec![count(lit(1)).alias("rows")])?
        .sort_by(vec![col("name")])?;
    Ok(ranges(column, collect(names).await?, most_rows))
}

/// A test for each part of the sessions, and one for the calls that have no session.
fn session_parts(column: Expr) -> Vec<Expr> {
    let parts = (0..SESSION_PARTS as i32).map(|part| column.clone().eq(lit(part)));
    parts.chain([column.clone().is_null()]).collect()
}

/// Ranges of a column that leave out no value, and each hold up to `most_rows` of these sorted names.
fn ranges(column: Expr, names: Vec<Name>, most_rows: usize) -> Vec<Expr> {
    let (mut ranges, mut start, mut so_far) = (Vec::new(), column.clone().is_not_null(), 0);
    for Name { name, rows } in names {
        if so_far > 0 && so_far + rows > most_rows {
            ranges.push(start.and(column.clone().lt(lit(&name))));
            (start, so_far) = (column.clone().gt_eq(lit(name)), 0);
        }
        so_far += rows;
    }
    ranges.extend([start, column.is_null()]);
    ranges
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringViewArray};

    use super::*;

    /// How many of the keys pass each test.
    async fn sizes(keys: ArrayRef, tests: Vec<Expr>) -> Vec<usize> {
        let batch = RecordBatch::try_from_iter([("key", keys)]).unwrap();
        let rows = SessionContext::new().read_batch(batch).unwrap();
        let mut sizes = Vec::new();
        for test in tests {
            sizes.push(rows.clone().filter(test).unwrap().count().await.unwrap());
        }
        sizes
    }

    #[tokio::test]
    async fn every_value_is_in_one_range_even_if_no_file_had_it() {
        let known = [("b", 9), ("d", 2), ("f", 3), ("h", 1)];
        let known = known.map(|(name, rows)| Name { name: name.into(), rows }).into();
        let values = ["", "b", "c", "d", "f", "g", "h", "z"].map(Some).into_iter().chain([None]);
        let values = Arc::new(StringViewArray::from_iter(values));
        assert_eq!(sizes(values, ranges(col("key"), known, 5)).await, [3, 3, 2, 1]);
    }

    #[tokio::test]
    async fn every_part_of_the_sessions_is_in_one_slice_and_so_are_calls_without_one() {
        let parts = Int32Array::from_iter((0..SESSION_PARTS as i32).map(Some).chain([None]));
        assert_eq!(sizes(Arc::new(parts), session_parts(col("key"))).await, [1; SESSION_PARTS + 1]);
    }
}
