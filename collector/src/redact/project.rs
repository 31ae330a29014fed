//! A project's redaction, which follows its mapping and its plan while the collector runs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use uptake_schemas::{ExtraNames, Plan};
use uptake_store::{Project, StoreError};

use super::Redactor;
use crate::{Refusal, Settings};

const REFRESH_EVERY: Duration = Duration::from_secs(1);

/// What a project has stored that decides its redaction.
#[derive(Default, PartialEq)]
pub(super) struct Choices {
    mapped: ExtraNames,
    plan_text: String,
}

impl Choices {
    pub async fn read(project: &Project) -> Result<Self, StoreError> {
        let (catalog, records) = tokio::try_join!(project.catalog(), project.records())?;
        let plan_text = records.plan.as_ref().map(|plan| plan.text.clone()).unwrap_or_default();
        Ok(Self { mapped: catalog.rules.names.clone(), plan_text })
    }

    pub fn redactor(&self, hash_key: [u8; 32], settings: &Settings) -> Arc<Redactor> {
        let segments = Plan::parse(&self.plan_text).map(|plan| plan.segments).unwrap_or_default();
        let attributes = Vec::from_iter(segments.into_values().filter_map(|it| it.attribute));
        Arc::new(Redactor::new(hash_key, settings, &self.mapped, &attributes))
    }
}

struct Current {
    choices: Choices,
    redactor: Arc<Redactor>,
    /// When the reading of `choices` began.
    read_at: Instant,
}

pub(crate) struct ProjectRedaction {
    hash_key: [u8; 32],
    settings: Settings,
    current: Mutex<Current>,
}

impl ProjectRedaction {
    pub async fn open(project: &Project, settings: &Settings) -> Result<Self, Refusal> {
        let read_at = Instant::now();
        let opened = async {
            if let Some(key) = &settings.pseudonyms {
                project.begin_pseudonyms(&key.check()).await?;
            }
            Ok::<_, StoreError>((project.hash_key().await?, Choices::read(project).await?))
        };
        let (hash_key, choices) = opened.await.map_err(Refusal::unavailable)?;
        settings.check_key(project).await?;
        let current = Current { redactor: choices.redactor(hash_key, settings), choices, read_at };
        Ok(Self { hash_key, settings: settings.clone(), current: Mutex::new(current) })
    }

    fn lock(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn current(&self) -> Arc<Redactor> {
        self.lock().redactor.clone()
    }

    /// With pseudonyms this reads the mapping for each request, so that no id is stored raw once
    /// `rebuild --map` has returned.
    pub async fn refresh(&self, project: &Project) -> Result<(), Refusal> {
        if self.settings.pseudonyms.is_none() && self.lock().read_at.elapsed() < REFRESH_EVERY {
            return Ok(());
        }
        let read_at = Instant::now();
        let choices = match Choices::read(project).await {
            Ok(choices) => choices,
            // The inbox can take spans while a log is damaged, and nobody can change that log then.
            Err(StoreError::Damaged { .. }) => return Ok(()),
            Err(error) => return Err(Refusal::unavailable(error)),
        };
        let mut current = self.lock();
        if read_at > current.read_at {
            if choices != current.choices {
                current.redactor = choices.redactor(self.hash_key, &self.settings);
            }
            (current.choices, current.read_at) = (choices, read_at);
        }
        Ok(())
    }
}
