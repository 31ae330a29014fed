//! What a handler knows of a request that has passed the access check.

use std::sync::Arc;

use tokio::sync::OnceCell;
use uptake_query::{QueryError, Snapshot, Turn};
use uptake_schemas::{Plan, Role};
use uptake_store::Project;

use crate::AppState;
use crate::auth::caller::Caller;
use crate::view::frame::Frame;

/// A request that may use its project.
#[derive(Clone)]
pub(crate) struct ProjectAccess {
    pub app: Arc<AppState>,
    pub caller: Caller,
    pub project: Project,
    pub role: Role,
    pub frame: Frame,
    /// Where the caller reaches the site.
    pub site_url: Option<String>,
    /// Taken with the first snapshot, and held until the request is answered.
    pub turn: Arc<OnceCell<Turn>>,
}

impl ProjectAccess {
    pub async fn plan(&self) -> Result<Option<Plan>, QueryError> {
        self.app.plan_source(self.project.id()).load(&self.project).await
    }

    /// [`Snapshot::acknowledged`], once it is this request's turn.
    pub async fn acknowledged(&self, plan: Option<Plan>) -> Result<Snapshot, QueryError> {
        self.in_turn(Snapshot::acknowledged(&self.app.engine, &self.project, plan)).await
    }

    /// [`Snapshot::committed`], once it is this request's turn.
    pub async fn committed(&self, plan: Option<Plan>) -> Result<Snapshot, QueryError> {
        self.in_turn(Snapshot::committed(&self.app.engine, &self.project, plan)).await
    }

    async fn in_turn(
        &self,
        opening: impl Future<Output = Result<Snapshot, QueryError>>,
    ) -> Result<Snapshot, QueryError> {
        self.turn.get_or_try_init(|| self.app.engine.turn(&self.project)).await?;
        let mut snapshot = opening.await?;
        snapshot.site_url = self.site_url.clone();
        Ok(snapshot)
    }
}
