//! The state that a project's main log holds: which files are live.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use object_store::path::Path;
use serde::{Deserialize, Serialize};
use uptake_schemas::{ExtraNames, Interval, Table, Timestamp};

use crate::QuarantinedFile;
use crate::log::State;

pub type FileId = uuid::Uuid;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Catalog {
    /// Oldest first.
    pub files: Vec<Arc<DataFile>>,
    /// Inbox files that are refined but may not be deleted yet.
    pub consumed: BTreeSet<String>,
    pub rules: Rules,
    pub damaged: Vec<QuarantinedFile>,
    /// Spans that were acknowledged just as their time was sealed, and so were dropped.
    pub late_spans: u64,
    pub committed_at: Option<Timestamp>,
    pub(crate) retired: Vec<Retired>,
}

impl Catalog {
    /// The files that were replaced of late.
    pub fn replaced(&self) -> impl Iterator<Item = Path> {
        self.retired.iter().map(|file| Path::from(&*file.path))
    }
}

/// What the derived tables were computed with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub version: u32,
    pub names: ExtraNames,
    /// The UTC days that still have tables made by other rules, while a rebuild goes range by range.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub outdated: BTreeSet<chrono::NaiveDate>,
    #[serde(rename = "past")]
    pub retention_state: RetentionState,
}

/// What has been given up for good.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RetentionState {
    /// A UTC midnight. Earlier calls no longer change, and earlier spans are refused.
    pub sealed: Option<Timestamp>,
    /// Earlier calls are deleted.
    pub expired: Option<Timestamp>,
    /// No call was old enough to be deleted, so the stored calls are all that there ever were.
    #[serde(default)]
    pub nothing_expired: bool,
    /// A keyed hash for each id that was erased.
    pub erased: Arc<BTreeSet<String>>,
    /// Raising it dooms every transaction that is under way.
    #[serde(rename = "fence")]
    pub epoch: u64,
}

impl RetentionState {
    pub fn is_sealed(&self, time: Timestamp) -> bool {
        self.sealed.is_some_and(|seal| time < seal)
    }

    /// The time before which calls have been deleted, if any have.
    pub fn calls_lost_before(&self) -> Option<Timestamp> {
        self.expired.filter(|_| !self.nothing_expired)
    }

    /// It cannot be made again from the spans that are left.
    pub fn is_frozen(&self, file: &DataFile) -> bool {
        matches!(file.table, Table::Calls | Table::Contexts) && self.is_sealed(file.time.first)
    }
}

/// A Parquet file whose rows all start on one UTC day.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DataFile {
    pub id: FileId,
    pub table: Table,
    pub rows: usize,
    pub bytes: u64,
    pub(crate) checksum: u32,
    /// From the earliest start of a row to the latest end.
    pub time: Interval,
    pub summary: Summary,
}

impl DataFile {
    pub fn written(&self) -> Timestamp {
        let (seconds, nanos) = self.id.get_timestamp().map_or((0, 0), |time| time.to_unix());
        Timestamp(seconds as i64 * 1_000_000_000 + i64::from(nanos))
    }
}

/// What a refine pass needs to know of a file to avoid opening it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub coverage: BTreeSet<Coverage>,
    /// When the last of its calls ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_end: Option<Timestamp>,
    /// It was written with rows that are [`Twin`](uptake_schemas::Twin)s. Each twin has a pooled row,
    /// so where no file says this, no file has any.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_twins: bool,
    /// By server, the session fields that the rows offer (`contexts`) or lack (`calls`).
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub session_fields: BTreeMap<Arc<str>, i32>,
    pub has_listing: bool,
    /// In a file of spans, some of the attributes whose values were taken for payloads by their looks.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub suspected_payloads: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none", rename = "tallies")]
    pub rollups: Option<RollupSource>,
}

/// What a file of tallies sums up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RollupSource {
    /// A file of calls.
    pub of: FileId,
    /// Stands for all else that they depend on. A reader with another basis must pass them by.
    pub basis: String,
}

/// Who reported some of the requests in a file of calls.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Coverage {
    pub server: Arc<str>,
    /// `tools/call`, or any other text for the other requests.
    pub method: Arc<str>,
    /// As in [`Call::sources`](uptake_schemas::Call::sources). Format 1 has none.
    #[serde(default)]
    pub sources: Arc<str>,
}

impl Summary {
    /// A sender can make up any number of attribute names, and the catalog must stay small.
    pub fn add_suspected_payload(&mut self, name: &str) {
        const MAX_NAMES: usize = 20;
        const MAX_NAME_BYTES: usize = 128;
        let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        if self.suspected_payloads.len() < MAX_NAMES && !self.suspected_payloads.contains(name) {
            self.suspected_payloads.insert(name.into());
        }
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        self.coverage.extend(other.coverage.iter().cloned());
        self.last_end = self.last_end.max(other.last_end);
        self.has_twins |= other.has_twins;
        for (server, fields) in &other.session_fields {
            *self.session_fields.entry(server.clone()).or_default() |= fields;
        }
        self.has_listing |= other.has_listing;
        other.suspected_payloads.iter().for_each(|name| self.add_suspected_payload(name));
    }
}

/// A replaced file that a running query may still read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Retired {
    pub path: Arc<str>,
    pub since: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Commit {
    pub time: Timestamp,
    pub added: Vec<Arc<DataFile>>,
    pub removed: HashSet<FileId>,
    pub retired: Vec<Arc<str>>,
    /// Files retired before this time have been deleted.
    pub swept_until: Option<Timestamp>,
    pub consumed: BTreeSet<String>,
    /// Where they have changed.
    pub rules: Option<Rules>,
    pub damaged: Vec<QuarantinedFile>,
    pub late_spans: u64,
}

impl State for Catalog {
    type Change = Commit;

    fn apply(&mut self, commit: Commit) {
        self.files.retain(|file| !commit.removed.contains(&file.id));
        self.files.extend(commit.added);
        self.retired.retain(|file| Some(file.since) >= commit.swept_until);
        let since = commit.time;
        self.retired.extend(commit.retired.into_iter().map(|path| Retired { path, since }));
        self.consumed = commit.consumed;
        if let Some(rules) = commit.rules {
            self.rules = rules;
        }
        self.damaged = commit.damaged;
        self.late_spans += commit.late_spans;
        self.committed_at = Some(commit.time);
    }
}
