//! Sets of users, tenants or sessions. A set is the ids' 64-bit hashes, in order, as bytes.
//! `count_ids(set)` counts the distinct ids in all of a group's sets, and `merge_ids(set)` joins them.
//! `count_sessions(set)` gives the same count, and is quicker for ids that seldom come twice.
//!
//! The hash has a secret key, so a caller cannot choose ids that collide. By chance, two of 25
//! million ids collide once in 59,000 such counts, and the count is then one too low.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, Int64Array, UInt64Array,
};
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{AggregateUDF, EmitTo};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::mergeable::{self, Gives, GroupOf, Mergeable};

/// The fewest hashes that a group gathers before it drops the repeated ones.
const MIN_UNSORTED: usize = 8192;
/// The most sessions that a group gathers before it first drops the repeated ones.
const MAX_GATHERED: usize = 4 << 20;
/// So many hashes make a hash set that stays in the processor's cache.
const IDS_IN_CACHE: usize = 8192;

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

/// Makes a set of each hash.
pub(super) fn sets_of_one(hashes: &ArrayRef) -> ArrayRef {
    let hashes = hashes.as_primitive::<UInt64Type>().iter();
    Arc::new(BinaryViewArray::from_iter(hashes.map(|hash| hash.map(u64::to_le_bytes))))
}

pub(super) fn count() -> AggregateUDF {
    mergeable::function::<IdSets<HashSet<u64>>>("count_ids", Gives::Answer)
}

pub(super) fn count_sessions() -> AggregateUDF {
    mergeable::function::<IdSets<SeldomRepeated>>("count_sessions", Gives::Answer)
}

pub(crate) fn merge() -> AggregateUDF {
    mergeable::function::<IdSets<SortedIds>>("merge_ids", Gives::State)
}

/// One group's ids.
trait IdSet: Debug + Default + Send + Sync + 'static {
    fn add(&mut self, set: &[u8]);
    /// The ids as a set, which [`Self::add`] can take.
    fn into_state(self) -> impl Iterator<Item = u64>;
    fn count(self) -> usize {
        self.into_state().count()
    }
    fn bytes(&self) -> usize;
}

/// Its ids come out in no order, so they must not be stored.
impl IdSet for HashSet<u64> {
    fn add(&mut self, set: &[u8]) {
        self.extend(ids_in(set));
    }

    fn into_state(self) -> impl Iterator<Item = u64> {
        self.into_iter()
    }

    fn bytes(&self) -> usize {
        // A slot has one more byte, and an eighth of them are always empty.
        self.capacity() * (size_of::<u64>() + 2)
    }
}

/// Ids that are only gathered until they are counted. They come out in no order, and with repeats.
#[derive(Debug, Default)]
struct SeldomRepeated {
    hashes: Vec<u64>,
    /// How many of the first hashes are known to be distinct.
    distinct: usize,
}

impl SeldomRepeated {
    /// Divides the hashes by some of their bits, so that each part's repeats can be found in the cache.
    fn drop_repeats(&mut self) {
        let parts = (self.hashes.len() / IDS_IN_CACHE).next_power_of_two();
        let room = self.hashes.len() / parts * 9 / 8;
        let mut by_part = Vec::from_iter((0..parts).map(|_| Vec::with_capacity(room)));
        // The first four bits say which rollups held a session, so they may all be alike.
        let shift = u64::BITS - 4 - parts.ilog2();
        for hash in self.hashes.drain(..) {
            by_part[(hash >> shift) as usize & (parts - 1)].push(hash);
        }
        let mut seen = HashSet::with_capacity_and_hasher(room, Default::default());
        for part in by_part {
            seen.clear();
            self.hashes.extend(part.into_iter().filter(|&hash| seen.insert(hash)));
        }
        self.distinct = self.hashes.len();
    }
}

impl IdSet for SeldomRepeated {
    fn add(&mut self, set: &[u8]) {
        if self.hashes.last().is_none_or(|last| last.to_le_bytes() != set) {
            self.hashes.extend(ids_in(set));
        }
        if self.hashes.len() > MAX_GATHERED + 2 * self.distinct {
            self.drop_repeats();
        }
    }

    fn into_state(self) -> impl Iterator<Item = u64> {
        self.hashes.into_iter()
    }

    fn count(mut self) -> usize {
        self.drop_repeats();
        self.distinct
    }

    fn bytes(&self) -> usize {
        self.hashes.capacity() * size_of::<u64>()
    }
}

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
}

impl IdSet for SortedIds {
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

    fn into_state(mut self) -> impl Iterator<Item = u64> {
        self.tidy();
        self.hashes.into_iter()
    }

    fn bytes(&self) -> usize {
        self.hashes.capacity() * size_of::<u64>()
    }
}

#[derive(Debug, Default)]
struct IdSets<S> {
    groups: Vec<S>,
    bytes_of_groups: usize,
}

impl<S: IdSet> IdSets<S> {
    fn take(&mut self, groups: EmitTo) -> Vec<S> {
        let taken = groups.take_needed(&mut self.groups);
        self.bytes_of_groups -= taken.iter().map(S::bytes).sum::<usize>();
        taken
    }
}

impl<S: IdSet> Mergeable for IdSets<S> {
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
        let mut sets = BinaryViewBuilder::new();
        for set in self.take(groups) {
            let bytes = Vec::from_iter(set.into_state().map(u64::to_le_bytes));
            sets.try_append_value(bytes.as_flattened())?;
        }
        Ok(Arc::new(sets.finish()))
    }

    fn take_answers(&mut self, groups: EmitTo) -> ArrayRef {
        let counts = self.take(groups).into_iter().map(|set| set.count() as i64);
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
    fn sessions_are_counted_once_across_the_parts_of_a_large_set() {
        let key = IdKey::new([7; 32]);
        let mut sessions = SeldomRepeated::default();
        for number in (0..40_000).chain(10_000..50_000) {
            sessions.add(&key.hash(&number.to_string()).to_le_bytes());
        }
        assert_eq!((sessions.count(), SeldomRepeated::default().count()), (50_000, 0));
    }
}
