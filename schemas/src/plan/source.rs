//! A plan as it is stored and sent.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Plan, PlanError, labels};

/// A plan's text, with the files that it names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanFiles {
    /// The text of `rollout.toml`.
    pub text: String,
    /// The text of each segment's CSV file, by its name in the plan.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
}

impl PlanFiles {
    /// The plan's own text, and then each file's.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        [&self.text].into_iter().chain(self.files.values()).map(String::as_str)
    }

    /// Parses the plan and the CSV file of each of its segments.
    pub fn parse(&self) -> Result<Plan, PlanError> {
        let mut plan = Plan::parse(&self.text)?;
        for segment in plan.segments.values_mut() {
            let Some(name) = &segment.csv else { continue };
            let text =
                self.files.get(name).ok_or("it is missing; `uptake plan push` sends it".into());
            segment.labels = (text.and_then(|text| labels::parse(text)))
                .map_err(|error| PlanError(format!("{name}: {error}")))?;
        }
        Ok(plan)
    }
}
