//! A membership test for up to millions of values, which is too many for an `IN` list.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::UInt64Type;
use datafusion::prelude::{Expr, col};
use foldhash::quality::FixedState;
use foldhash::{HashSet, HashSetExt};

use super::UdfSpec;

pub fn hash_of(text: &str) -> u64 {
    FixedState::default().hash_one(text)
}

/// Tests whether a text is one of the values, or gives `None` if there are no values. It compares
/// hashes, so very rarely it passes another text.
pub fn is_among<'a>(
    column: &str,
    values: impl Iterator<Item = &'a str>,
    most: usize,
) -> Option<Expr> {
    let mut values = values.peekable();
    values.peek()?;
    let mut hashes = HashSet::with_capacity(most);
    hashes.extend(values.map(hash_of));
    Some(UdfSpec::Among(hashes).named(&format!("is_wanted_{column}")).call(vec![col(column)]))
}

pub(super) fn test(texts: &ArrayRef, hashes: &HashSet<u64>) -> ArrayRef {
    Arc::new(BooleanArray::from_unary(texts.as_string_view(), |text| {
        hashes.contains(&hash_of(text))
    }))
}

/// Tests whether a 64-bit hash is one of these.
pub fn is_among_hashes(hash: Expr, hashes: HashSet<u64>) -> Expr {
    UdfSpec::AmongHashes(hashes).named("is_wanted_hash").call(vec![hash])
}

pub(super) fn test_hashes(values: &ArrayRef, hashes: &HashSet<u64>) -> ArrayRef {
    let values = values.as_primitive::<UInt64Type>();
    Arc::new(BooleanArray::from_unary(values, |hash| hashes.contains(&hash)))
}
