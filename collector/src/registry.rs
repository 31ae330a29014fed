//! Finds the collector of a request's project by its token.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use uptake_schemas::{ProjectId, Scope};
use uptake_store::{Project, Store, TOKEN_PREFIX, Token, bearer_token, project_of_token};

use crate::collector::{LOOKUP_TIMEOUT, with_storage_timeout};
use crate::permits::SharedPermits;
use crate::transport::header;
use crate::{Collector, IngestError, Settings};

const WARN_EVERY: Duration = Duration::from_secs(10);

/// A project's collector, once it has started. Only that project's requests wait for its lock.
type Slot = Arc<tokio::sync::Mutex<Option<Collector>>>;

/// The collectors of all projects. Each starts with its project's first request.
#[derive(Clone)]
pub struct CollectorRegistry {
    store: Store,
    settings: Arc<Settings>,
    /// The project for spans that come with no token. With `None` they are refused.
    anonymous: Option<Project>,
    collectors: Arc<Mutex<BTreeMap<ProjectId, Slot>>>,
    permits: SharedPermits,
    warned: Arc<Mutex<Option<Instant>>>,
}

impl CollectorRegistry {
    pub fn new(store: Store, settings: Settings, anonymous: Option<Project>) -> Self {
        Self {
            store,
            settings: Arc::new(settings),
            anonymous,
            collectors: Arc::default(),
            permits: SharedPermits::default(),
            warned: Arc::default(),
        }
    }

    /// The collector for a request's token. Call it before reading the body. A refusal is logged,
    /// since the sender may ignore it.
    pub(crate) async fn admit(&self, headers: &HeaderMap) -> Result<Collector, IngestError> {
        let secret = header(headers, "authorization").and_then(bearer_token);
        // An exporter may still carry the token of the backend that it had before.
        let secret = secret.filter(|it| it.starts_with(TOKEN_PREFIX));
        let admitted = with_storage_timeout(LOOKUP_TIMEOUT, self.collector_for(secret)).await;
        if let Err(error) = &admitted {
            if let Some(id) = secret.and_then(project_of_token) {
                self.store.project(&id).meters.exports_refused.fetch_add(1, Relaxed);
            }
            let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
            if warned.is_none_or(|time| time.elapsed() >= WARN_EVERY) {
                *warned = Some(Instant::now());
                tracing::warn!(token = secret.map(Token::id_of), "refused an export: {error}");
            }
        }
        admitted
    }

    async fn collector_for(&self, secret: Option<&str>) -> Result<Collector, IngestError> {
        let Some(secret) = secret else {
            return self.collector(self.anonymous.as_ref().ok_or(IngestError::NoToken)?).await;
        };
        let found = self.store.authenticate(secret).await.map_err(IngestError::unavailable)?;
        let (project, token) = found.ok_or(IngestError::BadToken)?;
        if token.scope != Scope::Ingest {
            let reason = format!("this is a token for {}; spans need one for ingest", token.scope);
            return Err(IngestError::Forbidden(reason));
        }
        let mut collector = self.collector(&project).await?;
        collector.environment = token.environment;
        Ok(collector)
    }

    async fn collector(&self, project: &Project) -> Result<Collector, IngestError> {
        let slot = {
            let mut slots = self.collectors.lock().unwrap_or_else(PoisonError::into_inner);
            slots.entry(project.id().clone()).or_default().clone()
        };
        let mut slot = slot.lock_owned().await;
        if let Some(collector) = &*slot {
            return Ok(collector.clone());
        }
        // On slow storage the start takes longer than a request waits, so it goes on by itself.
        let registry = self.clone();
        let project = project.clone();
        let starting = tokio::spawn(async move {
            let started =
                Collector::start_among_others(&project, &registry.settings, &registry.permits);
            Ok(slot.insert(started.await?).clone())
        });
        starting.await.map_err(IngestError::unavailable)?
    }
}
