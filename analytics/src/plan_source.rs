//! Where the plan comes from. It is read anew for each question, so an edit shows at once.

use std::path::{Path, PathBuf};

use uptake_schemas::Plan;
use uptake_store::Project;

use crate::QueryError;

const DEFAULT_FILE: &str = "rollout.toml";

#[derive(Clone, Debug)]
pub enum PlanSource {
    File(PathBuf),
    /// `./rollout.toml` if it is there, else the stored plan.
    Default,
    Stored,
}

impl PlanSource {
    pub async fn load(&self, project: &Project) -> Result<Option<Plan>, QueryError> {
        match self {
            Self::File(path) => from_file(path).await.map(Some),
            Self::Default if Path::new(DEFAULT_FILE).exists() => {
                from_file(DEFAULT_FILE.as_ref()).await.map(Some)
            }
            Self::Default | Self::Stored => {
                let records = project.records().await.map_err(uptake_refine::RefineError::from)?;
                let plan = records.plan.as_deref().map(Plan::parse).transpose();
                plan.map_err(|error| QueryError::Unanswerable(format!("the stored plan: {error}")))
            }
        }
    }
}

async fn from_file(path: &Path) -> Result<Plan, QueryError> {
    let explain = |error: String| {
        QueryError::Unanswerable(format!("the plan {}: {}", path.display(), error.trim_end()))
    };
    let text = tokio::fs::read_to_string(path).await.map_err(|error| explain(error.to_string()))?;
    let mut plan = Plan::parse(&text).map_err(|error| explain(error.to_string()))?;
    for segment in plan.segments.values_mut() {
        let Some(name) = &segment.csv else { continue };
        let text = tokio::fs::read_to_string(path.with_file_name("").join(name))
            .await
            .map_err(|error| error.to_string());
        segment.labels = text
            .and_then(|text| crate::labels::parse(&text))
            .map_err(|error| explain(format!("{name}: {error}")))?;
    }
    Ok(plan)
}
