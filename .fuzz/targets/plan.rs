//! The plan, a segment's CSV file, and the dates and names that users type.

#![no_main]

use uptake_schemas::{Moment, PlanFiles, Principal};

const WITH_SEGMENT: &str = "server = 'a'\nstage = 1\nsegments.size.csv = 'sizes.csv'";

libfuzzer_sys::fuzz_target!(|text: &str| {
    let as_plan = PlanFiles { text: text.into(), ..PlanFiles::default() };
    let as_labels =
        PlanFiles { text: WITH_SEGMENT.into(), files: [("sizes.csv".into(), text.into())].into() };
    for plan in [as_plan, as_labels] {
        _ = plan.parse().map_err(|mistake| mistake.to_string());
    }
    _ = text.parse::<Moment>();
    _ = text.parse::<Principal>();
});
