//! What a report records of itself, so that it can be made again or compared with a later one.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use uptake_schemas::{Plan, Stage, Thresholds, plural};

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
    /// Tiers, safeguards, thresholds and exclusions, by their keys in the plan.
    pub settings: BTreeMap<String, String>,
    pub since: Option<Since>,
    /// Where the dashboard was, for links where the plan has no `dashboard_url`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site_url: Option<String>,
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

/// Every setting in the plan that can loosen a check, by key. Unset and empty ones are left out.
pub(super) fn settings(plan: &Plan) -> BTreeMap<String, String> {
    fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
        items.into_iter().map(|it| it.to_string()).sorted().join(", ")
    }
    let flag = |is_set: bool| list(is_set.then_some("true"));
    // Ids stay out of a report.
    let number = |ids: &[String]| list((!ids.is_empty()).then(|| plural(ids.len() as u64, "id")));
    let general = [
        ("environments", list(plan.environments.iter().map(|it| format!("{it:?}")))),
        ("hosting.transport", list(plan.hosting.transport)),
        ("hosting.sessions", list(plan.hosting.sessions)),
        ("error_rate.exclude_causes", list(&plan.error_rate.exclude_causes)),
        ("error_rate.exclude_codes", list(&plan.error_rate.exclude_codes)),
        ("telemetry.excused_days", list(plan.telemetry.excused_days.iter().map(|it| it.0))),
        ("audit_trail.waived", list(plan.audit_trail.waived.keys())),
        ("causes", list(plan.causes.iter().map(|(code, cause)| format!("{code} = {cause}")))),
        ("waivers", list(plan.waivers.iter().map(|it| it.check))),
        ("test.clients", list(&plan.test.clients)),
        ("test.users", number(&plan.test.users)),
        ("test.tenants", number(&plan.test.tenants)),
        ("procurement", list(plan.procurement.iter().map(|it| &it.requirement))),
    ];
    let tools = plan.tools.iter().flat_map(|(name, it)| {
        let keys = [
            ("tier", list(it.tier)),
            ("safeguards", list(&it.safeguards)),
            ("irreversible", flag(it.irreversible)),
            ("off_by_default", flag(it.off_by_default)),
            ("pilot_from", list(it.pilot_from.map(|it| it.0))),
        ];
        keys.map(|(key, value)| (format!("tools.{name}.{key}"), value))
    });
    let own = plan.checks.iter().map(|it| (format!("checks.{}.limit", it.id), list([it.limit])));
    let all =
        general.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(tools).chain(own);
    all.filter(|it| !it.1.is_empty()).chain(of_thresholds(&plan.thresholds)).collect()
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
