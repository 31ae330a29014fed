//! A span's resource is stored as JSON and shown as a map, like its attributes.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use uptake_schemas::Attributes;

pub(super) fn function() -> ScalarUDF {
    let run = |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let texts = || arrays[0].as_string::<i32>().iter().map(Option::unwrap_or_default);
        let mut parsed = foldhash::HashMap::<&str, Attributes>::default();
        for text in texts() {
            parsed.entry(text).or_insert_with(|| serde_json::from_str(text).unwrap_or_default());
        }
        Ok(ColumnarValue::Array(Attributes::to_array(texts().map(|text| &parsed[text]))?))
    };
    let map = Attributes::data_type();
    create_udf("resource_map", vec![DataType::Utf8], map, Volatility::Immutable, Arc::new(run))
}
