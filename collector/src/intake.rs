//! From a request's credential to its project's collector.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::HeaderMap;
use tokio::sync::Mutex;
use uptake_schemas::{ProjectId, Scope};
use uptake_store::{Project, Store, TOKEN_PREFIX, bearer_token};

use crate::collector::Turns;
use crate::transport::header;
use crate::{Collector, Refusal, Settings};

#[derive(Clone)]
pub struct Intake {
    store: Store,
    settings: Arc<Settings>,
    /// Where spans with no token go. `None` refuses them.
    anonymous: Option<Project>,
    collectors: Arc<Mutex<BTreeMap<ProjectId, Collector>>>,
    /// Shared, so that memory does not grow with the number of projects.
    turns: Turns,
}

impl Intake {
    pub fn new(store: Store, settings: Settings, anonymous: Option<Project>) -> Self {
        let (settings, collectors) = (Arc::new(settings), Arc::default());
        Self { store, settings, anonymous, collectors, turns: Turns::default() }
    }

    /// It comes before the body is read.
    pub(crate) async fn admit(&self, headers: &HeaderMap) -> Result<Collector, Refusal> {
        let secret = header(headers, "authorization").and_then(bearer_token);
        // An exporter may still carry the token of the backend that it had before.
        let Some(secret) = secret.filter(|it| it.starts_with(TOKEN_PREFIX)) else {
            return self.collector(self.anonymous.as_ref().ok_or(Refusal::NoToken)?).await;
        };
        let found = self.store.authenticate(secret).await.map_err(Refusal::unavailable)?;
        let (project, token) = found.ok_or(Refusal::BadToken)?;
        if token.scope != Scope::Ingest {
            let reason = format!("this is a token for {}; spans need one for ingest", token.scope);
            return Err(Refusal::Forbidden(reason));
        }
        let mut collector = self.collector(&project).await?;
        collector.environment = token.environment;
        Ok(collector)
    }

    pub async fn collector(&self, project: &Project) -> Result<Collector, Refusal> {
        let mut collectors = self.collectors.lock().await;
        if !collectors.contains_key(project.id()) {
            let started = Collector::start(project, &self.settings).await;
            let mut collector = started.map_err(Refusal::unavailable)?;
            collector.turns = self.turns.clone();
            collectors.insert(project.id().clone(), collector);
        }
        Ok(collectors[project.id()].clone())
    }
}
