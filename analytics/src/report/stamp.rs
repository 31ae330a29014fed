//! What a report records of itself, so that it can be made again or compared with a later one.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use uptake_schemas::{Plan, Stage, Thresholds};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stamp {
    pub uptake_version: String,
    pub generated_at: DateTime<Utc>,
    pub as_of: NaiveDate,
    /// The report sees the calls that started before this.
    pub until: DateTime<Utc>,
    pub stage: Stage,
    pub server: String,
    pub environment: Option<String>,
    /// The number of the store's last commit.
    pub data_version: u64,
    pub plan_hash: String,
    /// Tiers and thresholds, by their keys in the plan.
    pub settings: BTreeMap<String, String>,
    pub since: Option<Since>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Since {
    pub as_of: NaiveDate,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub setting: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

pub(super) fn of_thresholds(thresholds: &Thresholds) -> BTreeMap<String, String> {
    let values = serde_json::to_value(thresholds).unwrap_or_default();
    values
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, it)| (format!("thresholds.{name}"), it.to_string()))
        .collect()
}

pub(super) fn settings(plan: &Plan) -> BTreeMap<String, String> {
    let tiers = plan
        .tools
        .iter()
        .filter_map(|(name, it)| Some((format!("tools.{name}.tier"), it.tier?.to_string())));
    tiers.chain(of_thresholds(&plan.thresholds)).collect()
}

pub(super) fn changes(
    before: &BTreeMap<String, String>,
    after: &BTreeMap<String, String>,
) -> Vec<Change> {
    let changed =
        before.keys().merge(after.keys()).dedup().filter(|&it| before.get(it) != after.get(it));
    changed
        .map(|it| Change {
            setting: it.clone(),
            before: before.get(it).cloned(),
            after: after.get(it).cloned(),
        })
        .collect()
}
