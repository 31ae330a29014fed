//! Sets of users, tenants or sessions. A set is the ids' 64-bit hashes, in order, as bytes.
//! `merge_ids(set)` joins all of a group's sets.
//!
//! The hash has a secret key, so a caller cannot choose ids that collide. By chance, two of 25
//! million ids collide once in 59,000 such counts, and the count is then one too low.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, Int64Array, UInt64Array};
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{AggregateUDF, EmitTo};
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::mergeable::{self, Gives, GroupOf, Mergeable};

/// The fewest hashes that a group gathers before it drops the repeated ones.
const MIN_UNSORTED: usize = 8192;

/// The key of a project's hashes of ids.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct IdKey([u8; 16]);

impl IdKey {
    /// Derives the key from the project's own, which thus never goes to a worker.
    pub(crate) fn new(project_key: [u8; 32]) -> Self {
        let derived = blake3::derive_key("Uptake hashes of ids in rollups", &project_key);
        Self(std::array::from_fn(|index| derived[index]))
    }

    pub fn hash(self, id: &str) -> u64 {
        SipHasher13::new_with_key(&self.0).hash(id.as_bytes())
    }

    pub(super) fn hash_each(self, ids: &ArrayRef) -> ArrayRef {
        let ids = ids.as_string_view();
        // A caller's rows are often next to each other, and then have equal views.
        let mut previous = (u128::MAX, 0);
        let hashes = ids.views().iter().enumerate().map(|(row, &view)| {
            if view != previous.0 && ids.is_valid(row) {
                previous = (view, self.hash(ids.value(row)));
            }
            previous.1
        });
        Arc::new(UInt64Array::new(hashes.collect(), ids.nulls().cloned()))
    }
}

/// The hashes in a set.
pub(crate) fn ids_in(set: &[u8]) -> impl ExactSizeIterator<Item = u64> {
    set.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

/// The hashes that are both in a set and among `wanted`, which must be in order.
pub(crate) fn ids_among(set: &[u8], wanted: &[u64]) -> impl Iterator<Item = u64> {
    const STRIDE: usize = 32;
    let (mut set, hash) = (set.as_chunks().0, |bytes: &[u8; 8]| u64::from_le_bytes(*bytes));
    let (first, last) = (set.first().map(hash), set.last().map(hash));
    let between = wanted[wanted.partition_point(|&id| Some(id) < first)..].iter().copied();
    let between = between.take_while(move |&id| Some(id) <= last);
    between.filter(move |id| {
        // Striding through the set reads memory in order, which is quicker than one search of all of it.
        while set.get(STRIDE).is_some_and(|later| hash(later) <= *id) {
            set = &set[STRIDE..];
        }
        set[..STRIDE.min(set.len())].binary_search_by_key(id, hash).is_ok()
    })
}

/// Makes a set of each hash.
pub(super) fn sets_of_one(hashes: &ArrayRef) -> ArrayRef {
    let hashes = hashes.as_primitive::<UInt64Type>().iter();
    Arc::new(BinaryViewArray::from_iter(hashes.map(|hash| hash.map(u64::to_le_bytes))))
}

pub(crate) fn merge() -> AggregateUDF {
    mergeable::function::<IdSets>("merge_ids", Gives::State)
}

/// Makes a function that writes the union of some sets.
pub(crate) fn union_writer() -> impl FnMut(&[&[u8]], &mut Vec<u8>) {
    let mut ids = SortedIds::default();
    move |sets, bytes| {
        sets.iter().for_each(|set| ids.add(set));
        ids.write_and_clear(bytes);
    }
}

/// One group's ids.
#[derive(Debug, Default)]
struct SortedIds {
    hashes: Vec<u64>,
    /// How many of the first hashes are known to be distinct and in order.
    sorted: usize,
}

impl SortedIds {
    fn tidy(&mut self) {
        if self.sorted < self.hashes.len() {
            self.hashes[self.sorted..].sort_unstable();
            // The stable sort sees that there are two runs, and merges them.
            self.hashes.sort();
            self.hashes.dedup();
            self.sorted = self.hashes.len();
        }
    }

    fn add(&mut self, set: &[u8]) {
        if self.hashes.last().is_some_and(|last| last.to_le_bytes() == set) {
            return;
        }
        self.hashes.extend(ids_in(set));
        if self.hashes.len() == set.len() / size_of::<u64>() {
            // One set alone is in order already.
            self.sorted = self.hashes.len();
        } else if self.hashes.len() > MIN_UNSORTED + 3 * self.sorted {
            self.tidy();
        }
    }

    /// Adds the set's bytes to `bytes`, and leaves the set empty.
    fn write_and_clear(&mut self, bytes: &mut Vec<u8>) {
        self.tidy();
        bytes.extend(self.hashes.drain(..).flat_map(u64::to_le_bytes));
        self.sorted = 0;
    }

    fn into_sorted(mut self) -> Vec<u64> {
        self.tidy();
        self.hashes
    }

    fn bytes(&self) -> usize {
        self.hashes.capacity() * size_of::<u64>()
    }
}

#[derive(Debug, Default)]
struct IdSets {
    groups: Vec<SortedIds>,
    bytes_of_groups: usize,
}

impl IdSets {
    fn take(&mut self, groups: EmitTo) -> Vec<SortedIds> {
        let taken = groups.take_needed(&mut self.groups);
        self.bytes_of_groups -= taken.iter().map(SortedIds::bytes).sum::<usize>();
        taken
    }
}

impl Mergeable for IdSets {
    const ARGUMENT: DataType = DataType::BinaryView;

    fn answer_type() -> DataType {
        DataType::Int64
    }

    fn grow(&mut self, groups: usize) {
        self.groups.resize_with(groups, Default::default);
    }

    fn add(&mut self, sets: &ArrayRef, group_of: impl GroupOf) {
        for (row, set) in sets.as_binary_view().iter().enumerate() {
            if let Some((set, group)) = set.zip(group_of(row)) {
                let group = &mut self.groups[group];
                self.bytes_of_groups -= group.bytes();
                group.add(set);
                self.bytes_of_groups += group.bytes();
            }
        }
    }

    fn take_states(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        mergeable::states(self.take(groups), |mut set, bytes| set.write_and_clear(bytes))
    }

    fn take_answers(&mut self, groups: EmitTo) -> ArrayRef {
        let counts = self.take(groups).into_iter().map(|set| set.into_sorted().len() as i64);
        Arc::new(Int64Array::from_iter_values(counts))
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.groups[..]) + self.bytes_of_groups
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_hash_means_the_same_in_every_release() {
        assert_eq!(IdKey::new([7; 32]).hash("user-1"), 3_842_263_931_007_992_173);
    }

    #[test]
    fn the_wanted_ids_are_found_at_both_ends_of_a_set() {
        let set = [2, 300, 70_000, u64::MAX].map(u64::to_le_bytes).concat();
        let found = |set| Vec::from_iter(ids_among(set, &[1, 2, 3, 70_000, u64::MAX]));
        assert_eq!(
            [found(&set), found(&set[8..16]), found(&[])],
            [vec![2, 70_000, u64::MAX], vec![], vec![]]
        );
        let even = Vec::from_iter((0..100_u64).flat_map(|half| (2 * half).to_le_bytes()));
        assert!(ids_among(&even, &Vec::from_iter(0..300)).eq((0..200).step_by(2)));
    }
}
