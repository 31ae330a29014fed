//! Functions of text columns, run once for each distinct input in a batch.

use std::borrow::Cow;
use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array};
use arrow::compute::take;
use datafusion::error::Result;
use foldhash::HashMap;
use foldhash::fast::FixedState;

/// The most inputs whose views are remembered.
const REMEMBERED: usize = 2048;
/// Stands in for the view of a null. No text has this view, since none is that long.
const NULL: u128 = u128::MAX;

/// One number that depends on all of the views.
fn mixed<const N: usize>(views: [u128; N]) -> u128 {
    views.into_iter().fold(0, |all, view| all.rotate_left(7) ^ view)
}

/// The Arrow view of each row's text. A null gets [`NULL`]. If all rows are null, there are no views.
fn views_of(texts: &StringViewArray) -> Cow<'_, [u128]> {
    if texts.null_count() == texts.len() {
        return Cow::Borrowed(&[]);
    }
    let Some(nulls) = texts.nulls().filter(|it| it.null_count() > 0) else {
        return Cow::Borrowed(texts.views());
    };
    let mut views = vec![NULL; texts.len()];
    nulls.valid_indices().for_each(|row| views[row] = texts.views()[row]);
    views.into()
}

/// What `find` gives for the texts of each row. It runs once for each distinct input, in order.
pub fn map_texts<T: Copy, const N: usize>(
    columns: [&StringViewArray; N],
    mut find: impl FnMut([Option<&str>; N]) -> T,
) -> Vec<T> {
    let rows = columns[0].len();
    let mut by_text = HashMap::default();
    // Texts out of one dictionary have equal views, which are quicker to compare. Each slot
    // remembers the latest views that hashed to it.
    let slots = rows.min(REMEMBERED).next_power_of_two();
    let mut by_view: Vec<Option<([u128; N], T)>> = vec![None; slots];
    let views = columns.map(views_of);
    let mut of_row = |row: usize| {
        let views: [u128; N] = views.each_ref().map(|it| it.get(row).copied().unwrap_or(NULL));
        let slot =
            &mut by_view[FixedState::default().hash_one(mixed(views)) as usize & (slots - 1)];
        match slot {
            Some((known, result)) if (0..N).all(|it| known[it] == views[it]) => *result,
            _ => {
                let input = columns.map(|column| column.is_valid(row).then(|| column.value(row)));
                slot.insert((views, *by_text.entry(input).or_insert_with(|| find(input)))).1
            }
        }
    };
    // A caller's rows are often next to each other, and then only the first needs a lookup.
    let mut is_new = vec![false; rows];
    for column in &views {
        let pairs = is_new.iter_mut().skip(1).zip(column.windows(2));
        pairs.for_each(|(is_new, pair)| *is_new |= pair[0] != pair[1]);
    }
    let mut latest = None;
    let result = |(row, is_new): (usize, bool)| match latest {
        Some(result) if !is_new => result,
        _ => *latest.insert(of_row(row)),
    };
    is_new.into_iter().enumerate().map(result).collect()
}

/// Like [`map_texts`], for a function that gives text.
pub(super) fn lookup<const N: usize>(
    arrays: &[ArrayRef],
    find: impl Fn([Option<&str>; N]) -> Option<String>,
) -> Result<ArrayRef> {
    let mut results = Vec::new();
    let places = map_texts(std::array::from_fn(|index| arrays[index].as_string_view()), |input| {
        results.push(find(input));
        results.len() as u32 - 1
    });
    Ok(take(&StringViewArray::from(results), &UInt32Array::from(places), None)?)
}
