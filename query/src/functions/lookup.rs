//! A function from text columns to text, run once for each distinct input in a batch.

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array};
use arrow::compute::take;
use datafusion::error::Result;
use foldhash::HashMap;

pub(super) fn lookup<const N: usize>(
    arrays: &[ArrayRef],
    find: impl Fn([Option<&str>; N]) -> Option<String>,
) -> Result<ArrayRef> {
    let columns: [_; N] = std::array::from_fn(|index| arrays[index].as_string_view());
    // Texts out of one dictionary have equal views, which are quicker to compare.
    let mut by_view = HashMap::default();
    let mut by_text = HashMap::default();
    let mut results = Vec::new();
    let place = |row| {
        let views = columns.map(|it| if it.is_valid(row) { it.views()[row] } else { u128::MAX });
        *by_view.entry(views).or_insert_with(|| {
            let input = columns.map(|column| column.is_valid(row).then(|| column.value(row)));
            *by_text.entry(input).or_insert_with(|| {
                results.push(find(input));
                results.len() as u32 - 1
            })
        })
    };
    let places = UInt32Array::from_iter_values((0..columns[0].len()).map(place));
    Ok(take(&StringViewArray::from(results), &places, None)?)
}
