//! The refine job: from the inbox to a commit, again and again.

use std::cmp::Ordering;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use uptake_schemas::Timestamp;
use uptake_store::{Draft, InboxFile, Project, StoreError};

use crate::compact::{Pace, compact};
use crate::index::Indexes;
use crate::{PASS_SPANS, RULES_VERSION, RefineError, pass};

/// Passes start no more often, so that steady traffic makes files of some size.
const INTERVAL: Duration = Duration::from_millis(500);
const QUIET_AFTER: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(5);
const ORPHANS_EVERY: Duration = Duration::from_hours(6);

pub struct Refiner {
    pub(crate) project: Project,
    pub(crate) indexes: Indexes,
    pub(crate) clock: fn() -> Timestamp,
}

/// Whether the tables must be rebuilt before anything is added to them or read from them.
pub(crate) fn is_outdated(draft: &Draft) -> Result<bool, StoreError> {
    match draft.rules.version.cmp(&RULES_VERSION) {
        Ordering::Greater => {
            Err(StoreError::TooNew(format!("rules version {}", draft.rules.version)))
        }
        order => Ok(order.is_lt() && !draft.base().files.is_empty()),
    }
}

impl Refiner {
    pub fn new(project: Project, clock: fn() -> Timestamp) -> Self {
        Self { project, indexes: Indexes::default(), clock }
    }

    /// Refines until stopped. After a fault the spans stay in the inbox, and it tries again.
    pub async fn run(mut self, stop: CancellationToken) {
        let mut last_arrival = Instant::now();
        let mut last_sweep: Option<Instant> = None;
        while !stop.is_cancelled() {
            let started = Instant::now();
            let result = async {
                let spans = self.pass().await?;
                if spans > 0 {
                    last_arrival = Instant::now();
                } else if last_arrival.elapsed() > QUIET_AFTER {
                    last_arrival = Instant::now();
                    self.settle().await?;
                }
                if last_sweep.is_none_or(|last| last.elapsed() > ORPHANS_EVERY) {
                    last_sweep = Some(Instant::now());
                    self.project.sweep_orphans((self.clock)()).await?;
                }
                Ok::<_, RefineError>(())
            };
            let pause = result.await.map_or_else(
                |error| {
                    self.project.meters.refine_failures.fetch_add(1, Relaxed);
                    tracing::error!(project = %self.project.id(), %error, "a refine pass failed");
                    RETRY_AFTER
                },
                |()| INTERVAL.saturating_sub(started.elapsed()),
            );
            stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
    }

    /// Refines all that is in the inbox now, and tells `progress` how many spans each pass took.
    pub async fn drain(&mut self, mut progress: impl FnMut(usize)) -> Result<(), RefineError> {
        let waiting = self.project.inbox().list().await?;
        loop {
            let mut listed = self.project.inbox().list().await?;
            listed.retain(|file| waiting.binary_search(file).is_ok());
            progress(self.pass_over(&listed).await?);
            if listed.is_empty() {
                return Ok(());
            }
        }
    }

    /// One pass over the oldest files of the inbox. Returns how many spans they held.
    pub async fn pass(&mut self) -> Result<usize, RefineError> {
        let listed = self.project.inbox().list().await?;
        self.pass_over(&listed).await
    }

    /// Merges the small files that passes leave behind.
    pub async fn settle(&mut self) -> Result<(), RefineError> {
        let mut draft = self.open().await?;
        compact(&mut draft, Pace::Quiet).await?;
        draft.sweep_retired((self.clock)()).await?;
        match self.commit(&mut draft).await {
            // The other writer will tidy up in its turn.
            Err(StoreError::Conflict | StoreError::Overtaken) => Ok(()),
            result => Ok(result?),
        }
    }

    async fn open(&mut self) -> Result<Draft, RefineError> {
        let mut draft = Draft::open(&self.project).await?;
        if is_outdated(&draft)? {
            tracing::info!("rebuilding, because this release counts calls by newer rules");
            self.rebuild(draft.rules.names.clone(), |_| {}).await?;
            draft = Draft::open(&self.project).await?;
        }
        Ok(draft)
    }

    async fn pass_over(&mut self, listed: &[InboxFile]) -> Result<usize, RefineError> {
        loop {
            let draft = self.open().await?;
            match self.attempt(draft, listed).await {
                Err(StoreError::Conflict | StoreError::Overtaken) => continue,
                result => return Ok(result?),
            }
        }
    }

    async fn attempt(
        &mut self,
        mut draft: Draft,
        listed: &[InboxFile],
    ) -> Result<usize, StoreError> {
        let started = Instant::now();
        let project = self.project.clone();
        let (mut spans, mut consumed) = (Vec::new(), Vec::new());
        for file in listed {
            if !draft.consumed.contains(&file.name) {
                if !spans.is_empty() && spans.len() + file.spans > PASS_SPANS {
                    continue;
                }
                let Some(fetched) = project.inbox().fetch(file).await? else { continue };
                spans.extend(fetched.spans()?);
            }
            consumed.push(file.name.clone());
        }
        let count = spans.len();
        if count > 0 {
            // Names of deleted files drop out here. Forgetting one early only costs a repeat.
            draft.consumed = consumed.iter().cloned().collect();
            draft.rules.version = RULES_VERSION;
            pass::refine(&mut draft, &mut self.indexes, spans).await?;
            compact(&mut draft, Pace::Busy).await?;
            draft.sweep_retired((self.clock)()).await?;
            self.commit(&mut draft).await?;
            tracing::debug!(spans = count, ms = started.elapsed().as_millis(), "refined");
        }
        for name in &consumed {
            project.inbox().delete(name).await?;
        }
        Ok(count)
    }

    pub(crate) async fn commit(&mut self, draft: &mut Draft) -> Result<(), StoreError> {
        if draft.has_changes() {
            draft.commit((self.clock)()).await?;
            self.indexes.keep_only(&draft.base().files);
        }
        Ok(())
    }
}
