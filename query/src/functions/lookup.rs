//! A function from text columns to text, run once for each distinct input in a batch.

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array};
use arrow::compute::take;
use datafusion::error::Result;
use foldhash::HashMap;
use foldhash::fast::FixedState;
use std::hash::BuildHasher;

const REMEMBERED: usize = 512;

/// One number that depends on all of the views.
fn mixed<const N: usize>(views: [u128; N]) -> u128 {
    views.into_iter().fold(0, |all, view| all.rotate_left(7) ^ view)
}

pub(super) fn lookup<const N: usize>(
    arrays: &[ArrayRef],
    find: impl Fn([Option<&str>; N]) -> Option<String>,
) -> Result<ArrayRef> {
    let columns: [_; N] = std::array::from_fn(|index| arrays[index].as_string_view());
    let mut by_text = HashMap::default();
    let mut results = Vec::new();
    // Texts out of one dictionary have equal views, which are quicker to compare. Each slot
    // remembers the latest views that hashed to it.
    let mut by_view = [None; REMEMBERED];
    let place = |row| {
        let views = columns.map(|it| if it.is_valid(row) { it.views()[row] } else { u128::MAX });
        let slot = &mut by_view[FixedState::default().hash_one(mixed(views)) as usize % REMEMBERED];
        if let Some((_, place)) = slot.filter(|(known, _)| *known == views) {
            return place;
        }
        let input = columns.map(|column| column.is_valid(row).then(|| column.value(row)));
        let place = *by_text.entry(input).or_insert_with(|| {
            results.push(find(input));
            results.len() as u32 - 1
        });
        *slot = Some((views, place));
        place
    };
    let places = UInt32Array::from_iter_values((0..columns[0].len()).map(place));
    Ok(take(&StringViewArray::from(results), &places, None)?)
}
