//! Earlier versions of the plan, as the settings page lists them.

use std::time::Duration;

use chrono::{DateTime, Utc};
use similar::TextDiff;
use uptake_store::ProjectMetadata;

/// After this a diff is still right, but may be longer than it has to be.
const LONGEST_DIFF: Duration = Duration::from_millis(50);

pub(super) struct EarlierVersion {
    pub id: String,
    pub replaced_at: DateTime<Utc>,
    pub replaced_by: String,
    /// What restoring it would change in the stored text.
    pub diff: String,
    pub has_other_files: bool,
}

/// Lines that go start with `-`, and lines that come with `+`.
pub(super) fn diff(old: &str, new: &str) -> String {
    let [old, new] =
        [old, new].map(|text| super::form::with_plain_line_breaks(text.trim_end()) + "\n");
    TextDiff::configure().timeout(LONGEST_DIFF).diff_lines(&old, &new).unified_diff().to_string()
}

/// Newest first.
pub(super) fn earlier_versions(metadata: &ProjectMetadata) -> Vec<EarlierVersion> {
    let Some(stored) = &metadata.plan else { return Vec::new() };
    let versions = metadata.earlier_plans.iter().rev().map(|earlier| EarlierVersion {
        id: earlier.id(),
        replaced_at: earlier.replaced_at,
        replaced_by: earlier.replaced_by.clone(),
        diff: diff(&stored.text, &earlier.plan.text),
        has_other_files: earlier.plan.files != stored.files,
    });
    versions.collect()
}
