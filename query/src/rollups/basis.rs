//! The few settings that stored rollups depend on.

use itertools::Itertools;
use uptake_schemas::{Calendar, Plan};
use uptake_store::{ProjectMetadata, TableSnapshot};

use crate::functions::IdKey;

/// The version of the rollups' definition. Raise it whenever the same calls would give other
/// rollups.
const VERSION: u32 = 5;
/// What the name of a column that holds a segment's attribute starts with.
pub(super) const LABEL_PREFIX: &str = "segment_label_";

/// The settings that stored rollups depend on. Rollups made under another basis are not used. The
/// rest of the plan is joined at query time.
#[derive(Clone)]
pub(crate) struct RollupBasis {
    pub calendar: Calendar,
    /// The users and tenants that the plan lists as test traffic, by column.
    pub test_ids: Vec<(&'static str, Vec<String>)>,
    pub has_erasures: bool,
    pub id_key: IdKey,
    /// The attributes that the plan's segments take their labels from.
    attributes: Vec<String>,
    pub hash: String,
}

impl RollupBasis {
    pub fn new(plan: Option<&Plan>, tables: &TableSnapshot, metadata: &ProjectMetadata) -> Self {
        let calendar = Calendar(plan.map(|plan| plan.timezone).unwrap_or_default());
        let test_ids = plan
            .iter()
            .flat_map(|it| [("user_id", &it.test.users), ("tenant_id", &it.test.tenants)]);
        let test_ids = test_ids
            .filter(|(_, ids)| !ids.is_empty())
            .map(|(name, ids)| (name, ids.clone()))
            .collect();
        let segments = plan.iter().flat_map(|plan| plan.segments.values());
        let attributes = segments.filter_map(|it| it.attribute.clone()).sorted().dedup().collect();
        // A project gets its key before its first rollups.
        let id_key = IdKey::new(metadata.existing_hash_key().unwrap_or_default());
        let has_erasures = !tables.retention_state().erased.is_empty();
        let all =
            serde_json::json!([VERSION, calendar.0, test_ids, has_erasures, id_key, attributes]);
        let hash = blake3::hash(all.to_string().as_bytes()).to_hex()[..16].into();
        Self { calendar, test_ids, has_erasures, id_key, attributes, hash }
    }

    /// The name of each column that holds a segment's attribute, with that attribute.
    pub fn label_columns(&self) -> impl Iterator<Item = (String, &str)> {
        let attributes = self.attributes.iter().enumerate();
        attributes
            .map(|(number, attribute)| (format!("{LABEL_PREFIX}{number}"), attribute.as_str()))
    }
}
