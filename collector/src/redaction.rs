//! A project's redaction, which follows its mapping and its plan while the collector runs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use uptake_otlp::{Redactor, StoredRedactor};
use uptake_schemas::{ExtraNames, Plan};
use uptake_store::{Project, StoreError};

use crate::{IngestError, Settings};

const REFRESH_EVERY: Duration = Duration::from_secs(1);

/// The stored settings that decide a project's redaction: its attribute mapping and its plan.
#[derive(Default, PartialEq)]
struct RedactionInputs {
    mapped: ExtraNames,
    plan_text: String,
}

impl RedactionInputs {
    pub async fn read(project: &Project) -> Result<Self, StoreError> {
        let (catalog, metadata) = tokio::try_join!(project.recent_catalog(), project.metadata())?;
        let plan_text = metadata.plan.as_ref().map(|plan| plan.text.clone()).unwrap_or_default();
        Ok(Self { mapped: catalog.rules.names.clone(), plan_text })
    }

    pub fn redactor(&self, hash_key: [u8; 32], settings: &Settings) -> Arc<Redactor> {
        let segments = Plan::parse(&self.plan_text).map(|plan| plan.segments).unwrap_or_default();
        let attributes = Vec::from_iter(segments.into_values().filter_map(|it| it.attribute));
        Arc::new(Redactor::new(hash_key, &settings.redaction(), &self.mapped, &attributes))
    }
}

struct Current {
    inputs: RedactionInputs,
    redactor: Arc<Redactor>,
    /// When the read of `inputs` began.
    read_at: Instant,
}

pub(crate) struct ProjectRedaction {
    hash_key: [u8; 32],
    settings: Settings,
    current: Mutex<Current>,
}

impl ProjectRedaction {
    pub async fn open(project: &Project, settings: &Settings) -> Result<Self, IngestError> {
        let read_at = Instant::now();
        let opened = async {
            if let Some(key) = &settings.pseudonyms {
                project.begin_pseudonyms(&key.check()).await?;
            }
            Ok::<_, StoreError>((project.hash_key().await?, RedactionInputs::read(project).await?))
        };
        let (hash_key, inputs) = opened.await.map_err(IngestError::unavailable)?;
        settings.check_key(project).await?;
        let current = Current { redactor: inputs.redactor(hash_key, settings), inputs, read_at };
        Ok(Self { hash_key, settings: settings.clone(), current: Mutex::new(current) })
    }

    fn lock(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn current(&self) -> Arc<Redactor> {
        self.lock().redactor.clone()
    }

    /// Reads the mapping and the plan again if they may be out of date. With pseudonyms it does so
    /// for every request, so that no user id is stored raw once `rebuild --map` has returned.
    pub async fn refresh(&self, project: &Project) -> Result<(), IngestError> {
        if self.settings.pseudonyms.is_none() && self.lock().read_at.elapsed() < REFRESH_EVERY {
            return Ok(());
        }
        let read_at = Instant::now();
        let inputs = match RedactionInputs::read(project).await {
            Ok(inputs) => inputs,
            // The inbox can take spans while a log is damaged, and nobody can change that log then.
            Err(StoreError::Damaged { .. }) => return Ok(()),
            Err(error) => return Err(IngestError::unavailable(error)),
        };
        let mut current = self.lock();
        if read_at > current.read_at {
            if inputs != current.inputs {
                current.redactor = inputs.redactor(self.hash_key, &self.settings);
            }
            (current.inputs, current.read_at) = (inputs, read_at);
        }
        Ok(())
    }
}

/// A redactor that applies the project's current rules to rows that are stored already.
pub async fn open_stored_redactor(
    project: &Project,
    settings: &Settings,
) -> Result<StoredRedactor, IngestError> {
    settings.check_key(project).await?;
    let read = tokio::try_join!(project.hash_key(), RedactionInputs::read(project));
    let (hash_key, inputs) = read.map_err(IngestError::unavailable)?;
    Ok(StoredRedactor::new(inputs.redactor(hash_key, settings)))
}
