//! A span's resource is stored as JSON and shown as a map, like its attributes.

use arrow::array::{ArrayRef, AsArray};
use datafusion::error::Result;
use uptake_schemas::Attributes;

pub(super) fn as_map(resources: &ArrayRef) -> Result<ArrayRef> {
    let texts = || resources.as_string::<i32>().iter().map(Option::unwrap_or_default);
    let mut parsed = foldhash::HashMap::<&str, Attributes>::default();
    for text in texts() {
        parsed.entry(text).or_insert_with(|| serde_json::from_str(text).unwrap_or_default());
    }
    Ok(Attributes::to_array(texts().map(|text| &parsed[text]))?)
}
