//! A test for a million values, which an `IN` list cannot be.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use foldhash::quality::FixedState;
use foldhash::{HashSet, HashSetExt};

/// `None` if there are no values. It compares hashes, so once in a great while it passes another.
pub(crate) fn is_among<'a>(
    values: impl Iterator<Item = &'a str>,
    most: usize,
) -> Option<ScalarUDF> {
    let (hash, mut values) = (|text: &str| FixedState::default().hash_one(text), values.peekable());
    values.peek()?;
    let mut hashes = HashSet::with_capacity(most);
    hashes.extend(values.map(hash));
    let test = move |arguments: &[ColumnarValue]| {
        let texts = ColumnarValue::values_to_arrays(arguments)?;
        let found = BooleanArray::from_unary(texts[0].as_string_view(), |text| {
            hashes.contains(&hash(text))
        });
        Ok(ColumnarValue::Array(Arc::new(found)))
    };
    Some(create_udf(
        "is_among",
        vec![DataType::Utf8View],
        DataType::Boolean,
        Volatility::Immutable,
        Arc::new(test),
    ))
}
