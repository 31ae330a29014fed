//! Where the plan comes from. The plan is read again for each request, so an edit shows at once.

use std::path::{Path, PathBuf};

use uptake_schemas::{Plan, PlanFiles};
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
    /// The file that overrides the stored plan, if there is one.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Default => Some(Path::new(DEFAULT_FILE)).filter(|path| path.exists()),
            Self::Stored => None,
        }
    }

    pub async fn read_file(&self) -> Result<Option<(PlanFiles, Plan)>, QueryError> {
        let Some(path) = self.path() else { return Ok(None) };
        let explain = |error: String| {
            QueryError::InvalidRequest(format!("the plan {}: {}", path.display(), error.trim_end()))
        };
        let text = tokio::fs::read_to_string(path).await.map_err(|it| explain(it.to_string()))?;
        let segments = Plan::parse(&text).map_err(|it| explain(it.to_string()))?.segments;
        let mut source = PlanFiles { text, ..PlanFiles::default() };
        for name in segments.into_values().filter_map(|segment| segment.csv) {
            let text = tokio::fs::read_to_string(path.with_file_name("").join(&name)).await;
            let text = text.map_err(|error| explain(format!("{name}: {error}")))?;
            source.files.insert(name, text);
        }
        let plan = source.parse().map_err(|it| explain(it.to_string()))?;
        Ok(Some((source, plan)))
    }

    pub async fn load(&self, project: &Project) -> Result<Option<Plan>, QueryError> {
        if let Some((_, plan)) = self.read_file().await? {
            return Ok(Some(plan));
        }
        let plan = project.metadata().await?.plan.as_ref().map(PlanFiles::parse).transpose();
        plan.map_err(|error| QueryError::InvalidRequest(format!("the stored plan: {error}")))
    }
}
