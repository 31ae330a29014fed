//! Which files of calls have rollups that can be used.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use uptake_schemas::{Interval, Table};
use uptake_store::{DataFile, FileId, TableSnapshot};

use super::{Kind, RollupBasis};

/// Some files of calls, and the rollups that sum them up. It starts as one file. Later it is a whole
/// day, or several quiet ones.
#[derive(Clone)]
pub(crate) struct Batch {
    pub calls: Vec<Arc<DataFile>>,
    pub time: Interval,
    /// The file of each kind, by the kind's name.
    pub rollups: HashMap<String, Arc<DataFile>>,
}

impl Batch {
    /// A batch that has no rollups yet. There must be a file.
    pub fn of(calls: Vec<Arc<DataFile>>) -> Self {
        Self { time: Self::time_of(&calls), calls, rollups: HashMap::default() }
    }

    /// From the first call of these files to their last. There must be a file.
    pub fn time_of(calls: &[Arc<DataFile>]) -> Interval {
        calls.iter().map(|file| file.time).fold(calls[0].time, Interval::hull)
    }

    /// The batches that have every kind of rollups under this basis, and whose calls are unchanged.
    /// If two writers have made batches that share a file, the larger one is taken.
    pub fn all_in(tables: &TableSnapshot, basis: &RollupBasis) -> Vec<Self> {
        let mut by_calls = HashMap::<&[FileId], HashMap<_, _>>::default();
        for file in tables.files(Table::Rollups) {
            if let Some(source) = file.summary.rollups.as_ref().filter(|it| it.basis == basis.hash)
            {
                by_calls.entry(&source.of).or_default().insert(source.kind.clone(), file.clone());
            }
        }
        let mut free: HashMap<_, _> =
            tables.files(Table::Calls).map(|file| (file.id, file)).collect();
        let mut batches = Vec::new();
        for (ids, rollups) in
            by_calls.into_iter().sorted_by_key(|(ids, _)| (Reverse(ids.len()), *ids))
        {
            // A batch lacks a kind that is new, or whose file was damaged.
            let is_complete = Kind::ALL.iter().all(|kind| rollups.contains_key(kind.name));
            if is_complete && ids.iter().all(|id| free.contains_key(id)) {
                let calls = ids.iter().filter_map(|id| free.remove(id)).cloned().collect();
                batches.push(Self { rollups, ..Self::of(calls) });
            }
        }
        batches.sort_by_key(|batch| batch.time);
        batches
    }

    pub fn rows(&self) -> usize {
        self.calls.iter().map(|file| file.rows).sum()
    }

    pub fn file_of(&self, kind: &Kind) -> Option<&Arc<DataFile>> {
        self.rollups.get(kind.name)
    }
}
