//! The state that a project's main log holds: which files are live.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use object_store::path::Path;
use serde::{Deserialize, Serialize};
use uptake_schemas::{ExtraNames, Interval, Rank, Table, Timestamp};

use crate::Damage;
use crate::log::State;

pub type FileId = uuid::Uuid;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Catalog {
    /// Oldest first.
    pub files: Vec<Arc<DataFile>>,
    /// Inbox files that are refined but may not be deleted yet.
    pub consumed: BTreeSet<String>,
    pub rules: Rules,
    pub damaged: Vec<Damage>,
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
    pub past: Past,
}

/// What has been given up for good.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Past {
    /// A UTC midnight. Earlier calls no longer change, and earlier spans are refused.
    pub sealed: Option<Timestamp>,
    /// Earlier calls are deleted.
    pub expired: Option<Timestamp>,
    /// A keyed hash for each id that was erased.
    pub erased: Arc<BTreeSet<String>>,
    /// Raising it dooms every draft that is under way.
    pub fence: u64,
}

impl Past {
    pub fn is_sealed(&self, time: Timestamp) -> bool {
        self.sealed.is_some_and(|seal| time < seal)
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub coverage: Vec<Coverage>,
    /// By server, the session fields that the rows offer (`contexts`) or lack (`calls`).
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub session_fields: BTreeMap<Arc<str>, i32>,
    pub has_listing: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tallies: Option<Tallied>,
}

/// What a file of tallies sums up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tallied {
    /// A file of calls.
    pub of: FileId,
    /// Stands for all else that they depend on. A reader with another basis must pass them by.
    pub basis: String,
}

/// The time in which sources of one rank were reporting one method of a server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Coverage {
    pub server: Arc<str>,
    pub method: Arc<str>,
    pub rank: Rank,
    pub environment: Option<String>,
    pub intervals: Vec<Interval>,
}

impl Summary {
    pub(crate) fn absorb(&mut self, other: &Self) {
        for added in &other.coverage {
            let same_source = |known: &&mut Coverage| {
                (&known.server, &known.method, known.rank, &known.environment)
                    == (&added.server, &added.method, added.rank, &added.environment)
            };
            match self.coverage.iter_mut().find(same_source) {
                Some(known) => {
                    known.intervals =
                        Interval::union([&known.intervals[..], &added.intervals].concat());
                }
                None => self.coverage.push(added.clone()),
            }
        }
        for (server, fields) in &other.session_fields {
            *self.session_fields.entry(server.clone()).or_default() |= fields;
        }
        self.has_listing |= other.has_listing;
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
    pub damaged: Vec<Damage>,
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
