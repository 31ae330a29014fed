//! The catalog: the state of a project's main commit log, which says which files are live.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use object_store::path::Path;
use serde::{Deserialize, Serialize};
use uptake_schemas::{DAY, ExtraNames, Interval, Table, Timestamp};

use crate::QuarantinedFile;
use crate::log::State;
use crate::manifest::Manifest;

/// A data file's id: a version 7 UUID, which includes the time of its creation.
pub type FileId = uuid::Uuid;

/// A project's live files and related state, as of one commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Catalog {
    /// The live files, oldest first. In the log, this leaves out those that `manifests` list.
    pub files: Vec<Arc<DataFile>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) manifests: Vec<Manifest>,
    /// Inbox files that have been refined, but might still be in the inbox.
    pub consumed: BTreeSet<String>,
    pub rules: Rules,
    pub damaged: Vec<QuarantinedFile>,
    /// The number of spans dropped because their day was sealed just after they were acknowledged.
    pub late_spans: u64,
    pub committed_at: Option<Timestamp>,
    pub(crate) retired: Vec<Retired>,
}

impl Catalog {
    pub fn has_files(&self) -> bool {
        !self.files.is_empty() || !self.manifests.is_empty()
    }

    /// The paths of replaced files that have not been garbage-collected yet.
    pub fn replaced(&self) -> impl Iterator<Item = Path> {
        self.retired.iter().map(|file| Path::from(&*file.path))
    }
}

/// The rules and settings that the derived tables were computed with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub version: u32,
    pub names: ExtraNames,
    /// The UTC days whose tables still follow other rules, while a rebuild proceeds range by range.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub outdated: BTreeSet<chrono::NaiveDate>,
    #[serde(rename = "past")]
    pub retention_state: RetentionState,
}

/// Records the data that has been permanently sealed, expired or erased.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RetentionState {
    /// The UTC midnight before which days are sealed: calls no longer change, and spans are
    /// refused.
    pub sealed: Option<Timestamp>,
    /// The time before which calls are deleted.
    pub expired: Option<Timestamp>,
    /// True if no call has been old enough to delete, so the stored history is complete.
    #[serde(default)]
    pub nothing_expired: bool,
    /// The counts of the calls that were deleted, so that Prometheus's counters go on rising.
    #[serde(default)]
    pub expired_calls: Arc<uptake_schemas::CallCounters>,
    /// A keyed hash for each id that was erased.
    pub erased: Arc<BTreeSet<String>>,
    /// The catalog's epoch. A transaction that began in an earlier epoch cannot commit.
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

    /// Whether the file holds calls or contexts of a sealed day. Such a file cannot be rebuilt from
    /// the remaining spans.
    pub fn is_frozen(&self, file: &DataFile) -> bool {
        matches!(file.table, Table::Calls | Table::Contexts) && self.is_sealed(file.time.first)
    }
}

/// A Parquet file. Its rows all start on one UTC day, unless they are rollups.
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
    /// The time in which its rows start. A span may end on a later day, which `time` reaches into.
    /// This is for a file of a table. One that stands for a damaged file of the inbox may cover many days.
    pub fn start_times(&self) -> Interval {
        let end_of_day = self.time.first.utc_midnight() + (DAY - Duration::from_nanos(1));
        match self.table {
            Table::Spans => Interval { last: self.time.last.min(end_of_day), ..self.time },
            _ => self.time,
        }
    }

    /// When the file was written, according to its id.
    pub fn written(&self) -> Timestamp {
        let (seconds, nanos) = self.id.get_timestamp().map_or((0, 0), |time| time.to_unix());
        Timestamp(seconds as i64 * 1_000_000_000 + i64::from(nanos))
    }
}

/// Facts about a file that let a refine pass skip it without opening it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub coverage: BTreeSet<Coverage>,
    /// When the last of its calls ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_end: Option<Timestamp>,
    /// Whether the file was written with [`Twin`](uptake_schemas::Twin) rows. Each twin has a
    /// pooled row, so if no file has this flag, no file has twins.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_twins: bool,
    /// By server, the session fields that the rows offer (`contexts`) or lack (`calls`).
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub session_fields: BTreeMap<Arc<str>, i32>,
    pub has_listing: bool,
    /// In a file of spans, some of the attributes whose values were redacted because they looked
    /// like payloads.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub suspected_payloads: BTreeSet<String>,
    /// In a file of spans, whether no tap is known to have dropped any. Format 1 did not say.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_no_drops: bool,
    /// In a file of calls, whether the rows have been sorted by server, tenant, user and time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_sorted: bool,
    /// A file of rollups without this is of format 1. It is never read, and the next commit drops it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollups: Option<RollupSource>,
}

/// What a file of rollups was computed from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RollupSource {
    /// The files of calls that the rollups summarise, in order of id. The rollups are dropped when
    /// any of them is.
    pub of: Vec<FileId>,
    /// The name of the kind of rollups.
    pub kind: String,
    /// A fingerprint of all other inputs. A reader with a different basis must ignore the rollups.
    pub basis: String,
    /// Whether the rollups take so long to make again that compaction should leave `of` alone.
    pub pins_files: bool,
}

/// The sources that reported some of the requests in a file of calls.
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
    /// Records an attribute that held a suspected payload. The number and length of names are
    /// capped, because a sender can invent any number of them and the catalog must stay small.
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
        self.has_no_drops &= other.has_no_drops;
        self.is_sorted = false;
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
    /// All the manifests, if they changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifests: Option<Vec<Manifest>>,
    pub retired: Vec<Arc<str>>,
    /// Files retired before this time have been deleted.
    pub swept_until: Option<Timestamp>,
    pub consumed: BTreeSet<String>,
    /// The new rules, if they changed.
    pub rules: Option<Rules>,
    pub damaged: Vec<QuarantinedFile>,
    pub late_spans: u64,
}

impl State for Catalog {
    type Change = Commit;

    fn apply(&mut self, commit: Commit) {
        self.files.retain(|file| !commit.removed.contains(&file.id));
        self.files.extend(commit.added);
        if let Some(manifests) = commit.manifests {
            self.manifests = manifests;
        }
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
