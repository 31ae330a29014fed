//! Verifying and quarantining damaged files. A quarantined file stays at its path, so that it can
//! be restored.

use std::sync::Arc;

use bytes::Bytes;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use uptake_schemas::{Table, Timestamp};

use crate::error::if_present;
use crate::{
    DataFile, InboxFile, Overlay, Project, StoreError, TableSnapshot, Transaction, checksum,
};

/// A file that is damaged or that crashed a refine pass, and is not used until it is repaired.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QuarantinedFile {
    pub path: String,
    pub reason: String,
    /// The file's catalog entry. An inbox file is described as a file of spans.
    pub file: Arc<DataFile>,
    pub is_in_inbox: bool,
}

impl PartialEq for QuarantinedFile {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl QuarantinedFile {
    pub const CRASHED: &str = "refining it crashed, which is a bug in Uptake";

    pub fn error(&self) -> StoreError {
        StoreError::Damaged { path: self.path.clone(), reason: self.reason.clone() }
    }

    /// Whether the damage affects this table. Calls are also affected by damaged spans and
    /// contexts.
    pub fn affects(&self, table: Table) -> bool {
        table == Table::Calls || table == self.file.table
    }
}

/// What `verify` found in one project.
#[derive(Default)]
pub struct VerifyReport {
    pub files: usize,
    pub bytes: u64,
    /// The problems found. Each is a [`StoreError::Damaged`].
    pub faults: Vec<StoreError>,
    /// The paths of quarantined files that are intact again.
    pub restored: Vec<String>,
    /// The paths in `faults` that are intact but crashed a pass. Another release may refine them.
    pub untried: Vec<String>,
}

impl Project {
    /// Reads a whole file and verifies its checksum. Returns `None` if there is no such file.
    pub(crate) async fn read_whole(&self, path: &Path) -> Result<Option<Bytes>, StoreError> {
        let Some(object) = if_present(self.objects.get(path).await)? else { return Ok(None) };
        let bytes = object.bytes().await?;
        checksum::check(path, checksum::of(&bytes)).map(|()| Some(bytes))
    }

    /// Quarantines a file if reading it again confirms the damage. Work then continues without the
    /// file, and queries that cover its time range fail. Returns false if the file is intact.
    pub async fn quarantine(
        &self,
        path: &str,
        reason: &str,
        now: Timestamp,
    ) -> Result<bool, StoreError> {
        // A file that crashes a pass has the right checksum.
        if reason != QuarantinedFile::CRASHED {
            match self.read_whole(&Path::from(path)).await {
                Ok(Some(_)) => return Ok(false),
                Ok(None) | Err(StoreError::Damaged { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        let (path, reason) = (path.to_owned(), reason.to_owned());
        Transaction::with_retries(self, async move |transaction: &mut Transaction| {
            if transaction.quarantine(&path, &reason) {
                tracing::error!(path, reason, "quarantining a damaged file");
                transaction.commit(now).await?;
            }
            Ok(true)
        })
        .await
    }

    /// Quarantines the files that this process's queries could not read, if they are really
    /// damaged.
    pub async fn quarantine_suspects(&self, now: Timestamp) -> Result<(), StoreError> {
        for (path, reason) in self.meters.take_suspects() {
            if !self.quarantine(&path, &reason, now).await? {
                tracing::warn!(
                    path,
                    reason,
                    "a query could not read a file whose checksum is right"
                );
            }
        }
        Ok(())
    }

    /// The paths of all files that the catalog and the metadata currently refer to.
    pub(crate) async fn referenced_files(&self) -> Result<Vec<Path>, StoreError> {
        let (catalog, metadata) = (self.catalog().await?, self.metadata().await?);
        let tables = self.layout.files_of(&catalog);
        let damaged = catalog.damaged.iter().map(|it| Path::from(&*it.path));
        Ok(tables
            .chain(damaged)
            .chain(metadata.correlations.values().flat_map(|run| self.files_of_run(run)))
            .collect())
    }

    /// Verifies every file that a commit log refers to, and the inbox. This writes nothing, and is
    /// safe while `serve` is running.
    pub async fn verify(&self, mut progress: impl FnMut(u64)) -> Result<VerifyReport, StoreError> {
        let (mut report, quarantined) =
            (VerifyReport::default(), self.catalog().await?.damaged.clone());
        let mut paths = self.referenced_files().await?;
        let waiting =
            self.inbox().list().await?.into_iter().map(|file| self.inbox().path(&file.name));
        paths.extend(waiting.filter(|path| quarantined.iter().all(|it| it.path != path.as_ref())));
        for path in paths {
            match self.read_whole(&path).await {
                Ok(Some(bytes)) => {
                    match quarantined.iter().find(|it| it.path == path.as_ref()) {
                        Some(damage) if damage.reason == QuarantinedFile::CRASHED => {
                            report.faults.push(damage.error());
                            report.untried.push(damage.path.clone());
                        }
                        Some(damage) => report.restored.push(damage.path.clone()),
                        None => {}
                    }
                    report.files += 1;
                    report.bytes += bytes.len() as u64;
                    progress(bytes.len() as u64);
                }
                // A missing file that is no longer referenced was refined or replaced meanwhile.
                Ok(None) if self.referenced_files().await?.contains(&path) => {
                    report.faults.push(StoreError::missing(&path))
                }
                Ok(None) => {}
                Err(fault @ StoreError::Damaged { .. }) => report.faults.push(fault),
                Err(error) => return Err(error),
            }
        }
        Ok(report)
    }
}

impl TableSnapshot {
    pub fn is_quarantined(&self, file: &InboxFile) -> bool {
        !self.damaged.is_empty()
            && self
                .damaged
                .iter()
                .any(|it| it.path == self.project.inbox().path(&file.name).as_ref())
    }
}

impl Overlay {
    /// Moves a file to quarantine. Returns false if the path is neither a live file nor an
    /// unrefined inbox file.
    pub fn quarantine(&mut self, path: &str, reason: &str) -> bool {
        let live =
            self.files.iter().position(|file| self.project.layout.data_file(file).as_ref() == path);
        let waiting = path.rsplit('/').next().and_then(InboxFile::parse);
        let waiting =
            waiting.filter(|it| !self.consumed.contains(&it.name) && !self.is_quarantined(it));
        let (file, is_in_inbox) = match (live, waiting) {
            // Rollups can be recomputed, so damaged ones are simply removed.
            (Some(place), _) if self.files[place].table == Table::Rollups => {
                let rollups = self.files.remove(place);
                self.retired.push(rollups);
                return true;
            }
            (Some(place), _) => (self.files.remove(place), false),
            (None, Some(file)) => (Arc::new(file.as_spans()), true),
            (None, None) => return false,
        };
        self.damaged.push(QuarantinedFile {
            path: path.into(),
            reason: reason.into(),
            file,
            is_in_inbox,
        });
        true
    }

    /// Restores a quarantined file. Calls must then be rebuilt, since passes ran without the file.
    pub fn restore(&mut self, path: &str) {
        let restored = Vec::from_iter(self.damaged.extract_if(.., |damage| damage.path == path));
        self.files.extend(
            restored.into_iter().filter(|damage| !damage.is_in_inbox).map(|damage| damage.file),
        );
    }

    /// Abandons the quarantined files that `is_lost` accepts. They are deleted later.
    pub fn abandon(&mut self, is_lost: impl Fn(&QuarantinedFile) -> bool) {
        for damage in Vec::from_iter(self.damaged.extract_if(.., |damage| is_lost(damage))) {
            match damage.path.rsplit('/').next().filter(|_| damage.is_in_inbox) {
                Some(name) => drop(self.consumed.insert(name.into())),
                None => self.retired.push(damage.file),
            }
        }
    }
}
