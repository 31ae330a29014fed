//! `count_ids(set)`: the number of distinct [ids](super::ids) in all of a group's sets.
//!
//! A hash set of millions of ids would miss the processor's cache at each insert. So the ids are only
//! gathered, and their repeats are dropped in bulk, a small part at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewBuilder, Int64Array};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{AggregateUDF, EmitTo};

use super::ids::ids_in;
use super::mergeable::{self, Gives, GroupOf, Mergeable};

/// How many ids all the groups may gather, beyond twice the distinct ones, before they drop repeats.
const MAX_GATHERED: usize = 4 << 20;
/// So many ids make a table that stays in the processor's cache.
const IDS_IN_CACHE: usize = 8192;

pub(super) fn count() -> AggregateUDF {
    mergeable::function::<GatheredIds>("count_ids", Gives::Answer)
}

/// Appends each of these hashes to `distinct` once. `slots` is only space to work in.
fn add_distinct(hashes: &[u64], slots: &mut Vec<u32>, distinct: &mut Vec<u64>) {
    // The hashes are random already, so their last bits pick a slot. A slot is 0, or the length that
    // `distinct` had once it got the slot's hash. With few slots in use, a hash seldom needs a second one.
    slots.clear();
    slots.resize((4 * hashes.len()).next_power_of_two(), 0);
    let last_slot = slots.len() - 1;
    for &hash in hashes {
        let mut slot = hash as usize & last_slot;
        while slots[slot] != 0 && distinct[slots[slot] as usize - 1] != hash {
            slot = (slot + 1) & last_slot;
        }
        if slots[slot] == 0 {
            distinct.push(hash);
            slots[slot] = distinct.len() as u32;
        }
    }
}

/// Divides the hashes by some of their bits, so that each part's repeats can be found in the cache.
fn drop_repeats(hashes: &mut Vec<u64>) {
    let parts = (hashes.len() / IDS_IN_CACHE).next_power_of_two();
    let room = hashes.len() / parts * 9 / 8;
    let mut by_part = Vec::from_iter((0..parts).map(|_| Vec::with_capacity(room)));
    // The first four bits say which rollups held a session, so they may all be alike.
    let shift = u64::BITS - 4 - parts.ilog2();
    for hash in hashes.drain(..) {
        by_part[(hash >> shift) as usize & (parts - 1)].push(hash);
    }
    let mut slots = Vec::new();
    by_part.iter().for_each(|part| add_distinct(part, &mut slots, hashes));
}

#[derive(Debug, Default)]
struct GatheredIds {
    /// Each group's hashes, in no order and with repeats.
    groups: Vec<Vec<u64>>,
    /// How many hashes there are in all.
    gathered: usize,
    /// How many were left when repeats were last dropped.
    distinct: usize,
    /// How many there is room for.
    capacity: usize,
}

impl GatheredIds {
    fn drop_repeats_if_many(&mut self) {
        if self.gathered > MAX_GATHERED + 2 * self.distinct {
            self.groups.iter_mut().for_each(drop_repeats);
            self.groups.iter_mut().for_each(|hashes| hashes.shrink_to(2 * hashes.len()));
            self.distinct = self.groups.iter().map(Vec::len).sum();
            self.gathered = self.distinct;
            self.capacity = self.groups.iter().map(Vec::capacity).sum();
        }
    }

    fn take(&mut self, groups: EmitTo) -> Vec<Vec<u64>> {
        let taken = groups.take_needed(&mut self.groups);
        self.gathered -= taken.iter().map(Vec::len).sum::<usize>();
        self.capacity -= taken.iter().map(Vec::capacity).sum::<usize>();
        self.distinct = self.distinct.min(self.gathered);
        taken
    }
}

impl Mergeable for GatheredIds {
    const ARGUMENT: DataType = DataType::BinaryView;

    fn answer_type() -> DataType {
        DataType::Int64
    }

    fn grow(&mut self, groups: usize) {
        self.groups.resize_with(groups, Vec::new);
    }

    fn add(&mut self, sets: &ArrayRef, group_of: impl GroupOf) {
        for (row, set) in sets.as_binary_view().iter().enumerate() {
            let Some((set, group)) = set.zip(group_of(row)) else { continue };
            let hashes = &mut self.groups[group];
            // A caller's single calls are often next to each other.
            if hashes.last().is_none_or(|last| last.to_le_bytes() != set) {
                self.capacity -= hashes.capacity();
                hashes.extend(ids_in(set));
                self.capacity += hashes.capacity();
                self.gathered += ids_in(set).len();
                self.drop_repeats_if_many();
            }
        }
    }

    /// The ids of a state are in no order, so it must not be stored.
    fn take_states(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let mut sets = BinaryViewBuilder::new();
        for hashes in self.take(groups) {
            let bytes = Vec::from_iter(hashes.into_iter().map(u64::to_le_bytes));
            sets.try_append_value(bytes.as_flattened())?;
        }
        Ok(Arc::new(sets.finish()))
    }

    fn take_answers(&mut self, groups: EmitTo) -> ArrayRef {
        let count = |mut hashes: Vec<u64>| {
            drop_repeats(&mut hashes);
            hashes.len() as i64
        };
        Arc::new(Int64Array::from_iter_values(self.take(groups).into_iter().map(count)))
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.groups[..]) + self.capacity * size_of::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::BinaryViewArray;
    use arrow::datatypes::Int64Type;

    use super::*;
    use crate::IdKey;

    #[test]
    fn ids_are_counted_once_across_the_parts_of_a_large_set_and_after_repeats_are_dropped() {
        let key = IdKey::new([7; 32]);
        let set = |ids: std::ops::Range<u32>| {
            Vec::from_iter(ids.flat_map(|id| key.hash(&id.to_string()).to_le_bytes()))
        };
        let sets = [set(0..40_000), set(10_000..50_000), set(5..8)];
        let sets: ArrayRef = Arc::new(BinaryViewArray::from_iter_values(sets));
        let mut ids = GatheredIds::default();
        ids.grow(3);
        ids.add(&sets, |row| Some(row / 2));
        // As if it had gathered all that it may.
        ids.gathered += MAX_GATHERED;
        ids.add(&sets, |row| Some(row / 2));
        assert_eq!(ids.distinct, 50_003);
        let counts = ids.take_answers(EmitTo::All);
        assert_eq!(counts.as_primitive::<Int64Type>().values(), &[50_000, 3, 0]);
        assert_eq!(ids.bytes(), 0);
    }
}
