//! The masking of error text and payloads, and the reading of tool listings.

#![no_main]

use uptake_schemas::{ListedTool, mask};

libfuzzer_sys::fuzz_target!(|text: &str| {
    mask::text(text);
    if let Ok(value) = serde_json::from_str::<serde_json::Value>(text) {
        mask::shape(&value);
        mask::error_code(&value);
        ListedTool::all_in(&[value]);
    }
});
