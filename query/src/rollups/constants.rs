//! The keys of rollups that are the same for all of a batch's calls. A kind has up to 45 keys, of which
//! few vary in any one file. Grouping by only those is several times as quick.

use arrow::array::{RecordBatch, Scalar};
use arrow::compute::kernels::cmp::distinct;
use datafusion::common::ScalarValue;
use datafusion::prelude::*;
use foldhash::HashMap;

use crate::QueryError;

/// The value of each key that is known not to vary.
#[derive(Default)]
pub(super) struct Constants(HashMap<String, ScalarValue>);

/// The value that all the rows have in a column, if they agree.
fn only_value(batches: &[RecordBatch], column: &str) -> Result<Option<ScalarValue>, QueryError> {
    let Some(first) = batches.iter().find(|batch| batch.num_rows() > 0) else { return Ok(None) };
    let value = Scalar::new(first[column].slice(0, 1));
    for batch in batches {
        if distinct(&batch[column], &value)?.true_count() > 0 {
            return Ok(None);
        }
    }
    Ok(Some(ScalarValue::try_from_array(&first[column], 0)?))
}

impl Constants {
    /// Finds which of these keys are constant. The calls must fit in memory.
    pub async fn among(calls: DataFrame, keys: Vec<String>) -> Result<Self, QueryError> {
        let batches = calls.select(keys.iter().map(ident))?.collect().await?;
        let mut values = HashMap::default();
        for key in keys {
            values.extend(only_value(&batches, &key)?.map(|value| (key, value)));
        }
        Ok(Self(values))
    }

    pub fn varies(&self, key: &str) -> bool {
        !self.0.contains_key(key)
    }

    /// The column of this key, for rows that were grouped by the keys that vary.
    pub fn column(&self, name: &str) -> Expr {
        self.0.get(name).map_or_else(|| ident(name), |value| lit(value.clone()).alias(name))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, StringViewArray};

    use super::*;

    #[test]
    fn a_null_is_a_value_like_any_other() {
        let only = |batches: [&[Option<&str>]; 2]| {
            let batches = batches.map(|texts| {
                let texts: ArrayRef = Arc::new(StringViewArray::from(texts.to_vec()));
                RecordBatch::try_from_iter([("key", texts)]).unwrap()
            });
            only_value(&batches, "key").unwrap()
        };
        assert_eq!(only([&[], &[Some("a"); 2]]), Some(ScalarValue::Utf8View(Some("a".into()))));
        assert_eq!(only([&[None], &[None]]), Some(ScalarValue::Utf8View(None)));
        assert_eq!(only([&[Some("a")], &[Some("a"), None]]), None);
        assert_eq!(only([&[None], &[Some("")]]), None);
    }
}
