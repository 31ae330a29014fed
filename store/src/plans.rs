//! The stored plan, and the plans before it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uptake_schemas::PlanFiles;

use crate::metadata::Edit;
use crate::{LogEntry, Project, ProjectMetadata, StoreError};

const MAX_EARLIER_PLANS: usize = 20;
/// The size limit of all earlier plans and their files. The newest is kept whatever its size.
const MAX_EARLIER_BYTES: usize = 16 << 20;

/// A plan that has been replaced, with when and by whom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierPlan {
    pub plan: PlanFiles,
    pub replaced_at: DateTime<Utc>,
    pub replaced_by: String,
}

/// A hash that identifies a version of the plan by its text and the text of its files.
pub fn plan_id(plan: &PlanFiles) -> String {
    let mut hasher = blake3::Hasher::new();
    for text in plan.texts() {
        hasher.update(&(text.len() as u64).to_le_bytes()).update(text.as_bytes());
    }
    hasher.finalize().to_hex()[..16].into()
}

impl EarlierPlan {
    pub fn id(&self) -> String {
        plan_id(&self.plan)
    }
}

impl ProjectMetadata {
    pub(crate) fn replace_plan(&mut self, plan: PlanFiles, entry: &LogEntry) {
        if let Some(old) = self.plan.take() {
            self.unused_plan_files.extend(old.files.clone());
            let (replaced_at, replaced_by) = (entry.time, entry.author.clone());
            self.earlier_plans.push(EarlierPlan { plan: old, replaced_at, replaced_by });
        }
        self.unused_plan_files.retain(|name, _| !plan.files.contains_key(name));
        self.plan = Some(plan);

        let bytes = |plans: &[EarlierPlan]| -> usize {
            plans.iter().flat_map(|earlier| earlier.plan.texts()).map(str::len).sum()
        };
        while self.earlier_plans.len() > MAX_EARLIER_PLANS
            || (self.earlier_plans.len() > 1 && bytes(&self.earlier_plans) > MAX_EARLIER_BYTES)
        {
            self.earlier_plans.remove(0);
        }
    }

    pub(crate) fn forget_plans(&mut self, ids: &[String], files: &[String]) {
        self.earlier_plans.retain(|earlier| !ids.contains(&earlier.id()));
        self.unused_plan_files.retain(|name, _| !files.contains(name));
    }
}

impl Project {
    /// Stores the plan. The plan must be valid, and `hash` must be its hash.
    pub async fn store_plan(
        &self,
        plan: &PlanFiles,
        hash: &str,
        author: &str,
    ) -> Result<(), StoreError> {
        self.store_plan_if(plan, hash, author, |_| true).await
    }

    /// Stores the plan only if `may_replace` accepts the current one. The check and the write are
    /// atomic, so a plan that is pushed meanwhile is never overwritten.
    pub async fn store_plan_if(
        &self,
        plan: &PlanFiles,
        hash: &str,
        author: &str,
        may_replace: impl Fn(Option<&PlanFiles>) -> bool,
    ) -> Result<(), StoreError> {
        let (change, edit) = (format!("pushed the plan {hash}"), Edit::Plan(plan.clone()));
        let is_needed = |metadata: &ProjectMetadata| {
            metadata.plan.as_ref() != Some(plan) && may_replace(metadata.plan.as_ref())
        };
        self.edit(author, &change, edit, is_needed).await
    }

    /// Deletes the earlier plans and unused files whose text `must_go` matches. Returns how many.
    pub async fn forget_earlier_plans(
        &self,
        must_go: impl Fn(&str) -> bool,
        author: &str,
    ) -> Result<usize, StoreError> {
        let metadata = self.metadata().await?;
        let plans = metadata.earlier_plans.iter().filter(|it| it.plan.texts().any(&must_go));
        let plans = Vec::from_iter(plans.map(EarlierPlan::id));
        let files = metadata.unused_plan_files.iter().filter(|(_, text)| must_go(text));
        let files = Vec::from_iter(files.map(|(name, _)| name.clone()));
        let count = plans.len() + files.len();
        let edit = Edit::ForgetPlans { plans, files };
        self.edit(author, "deleted earlier plans that named an erased id", edit, |_| count > 0)
            .await?;
        Ok(count)
    }
}
