//! `count_ids(set)`: the number of distinct [ids](super::ids) in all of a group's sets.
//!
//! A hash set of millions of ids would miss the processor's cache at each insert. So the ids are only
//! gathered, and their repeats are dropped in bulk, a small part at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewBuilder, Int64Array};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{AggregateUDF, EmitTo};
use itertools::Itertools;

use super::ids::ids_in;
use super::mergeable::{self, Gives, GroupOf, Mergeable};

/// How many ids all the groups may gather, beyond twice the distinct ones, before they drop repeats.
const MAX_GATHERED: usize = 4 << 20;
/// So many ids make a table that stays in the processor's cache.
const IDS_IN_CACHE: usize = 8192;
/// A set of this many ids is kept apart, since its order saves dividing it.
const LARGE_SET: usize = 1024;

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

/// One group's hashes, with repeats.
#[derive(Debug, Default)]
struct Gathered {
    /// The large sets, each of which is in order.
    sets: Vec<Vec<u64>>,
    /// All other hashes, in no order.
    loose: Vec<u64>,
}

impl Gathered {
    fn len(&self) -> usize {
        self.loose.len() + self.sets.iter().map(Vec::len).sum::<usize>()
    }

    /// How many hashes there is room for.
    fn capacity(&self) -> usize {
        self.loose.capacity() + self.sets.iter().map(Vec::capacity).sum::<usize>()
    }

    /// Shows `visit` each distinct hash once. It takes one range of values at a time, so that the repeats in
    /// each can be found in the cache.
    fn for_each_distinct(self, mut visit: impl FnMut(&[u64])) {
        let parts = (self.len() / IDS_IN_CACHE).next_power_of_two();
        // Each set is looked at for each range, which is worth it only if it has several hashes there.
        let (long, short): (Vec<_>, Vec<_>) =
            self.sets.into_iter().partition(|set| set.len() >= 8 * parts);
        let ends = long.iter().flat_map(|set| [set[0], set[set.len() - 1]]);
        let others = || self.loose.iter().chain(short.iter().flatten()).copied();
        let Some((lowest, highest)) = others().chain(ends).minmax().into_option() else { return };
        let bits_of_span = u64::BITS - (highest - lowest).leading_zeros();
        let shift = bits_of_span.saturating_sub(parts.ilog2());
        let part_of = |hash: u64| (hash - lowest).unbounded_shr(shift) as usize;

        let room = others().size_hint().0 / parts * 9 / 8;
        let mut by_part = Vec::from_iter((0..parts).map(|_| Vec::with_capacity(room)));
        others().for_each(|hash| by_part[part_of(hash)].push(hash));
        let mut unread = Vec::from_iter(long.iter().map(Vec::as_slice));
        let (mut hashes, mut slots, mut distinct) = (Vec::new(), Vec::new(), Vec::new());
        for (part, others) in by_part.into_iter().enumerate() {
            hashes.extend(others);
            for set in &mut unread {
                let inside = set.iter().take_while(|&&hash| part_of(hash) == part).count();
                hashes.extend(&set[..inside]);
                *set = &set[inside..];
            }
            add_distinct(&hashes, &mut slots, &mut distinct);
            visit(&distinct);
            hashes.clear();
            distinct.clear();
        }
    }

    fn drop_repeats(&mut self) {
        std::mem::take(self).for_each_distinct(|hashes| self.loose.extend(hashes));
    }
}

#[derive(Debug, Default)]
struct GatheredIds {
    groups: Vec<Gathered>,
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
            self.groups.iter_mut().for_each(Gathered::drop_repeats);
            self.distinct = self.groups.iter().map(Gathered::len).sum();
            self.gathered = self.distinct;
            self.capacity = self.groups.iter().map(Gathered::capacity).sum();
        }
    }

    fn take(&mut self, groups: EmitTo) -> Vec<Gathered> {
        let taken = groups.take_needed(&mut self.groups);
        self.gathered -= taken.iter().map(Gathered::len).sum::<usize>();
        self.capacity -= taken.iter().map(Gathered::capacity).sum::<usize>();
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
        self.groups.resize_with(groups, Gathered::default);
    }

    fn add(&mut self, sets: &ArrayRef, group_of: impl GroupOf) {
        for (row, set) in sets.as_binary_view().iter().enumerate() {
            let Some((set, group)) = set.zip(group_of(row)) else { continue };
            let (Gathered { sets, loose }, count) = (&mut self.groups[group], ids_in(set).len());
            // A caller's single calls are often next to each other.
            if loose.last().is_some_and(|last| last.to_le_bytes() == set) {
                continue;
            }
            if count >= LARGE_SET && ids_in(set).is_sorted() {
                let hashes = Vec::from_iter(ids_in(set));
                self.capacity += hashes.capacity();
                sets.push(hashes);
            } else {
                self.capacity -= loose.capacity();
                loose.extend(ids_in(set));
                self.capacity += loose.capacity();
            }
            self.gathered += count;
            self.drop_repeats_if_many();
        }
    }

    /// The ids of a state are in no order, so it must not be stored.
    fn take_states(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let mut states = BinaryViewBuilder::new();
        for mut group in self.take(groups) {
            // One core combines the states of all cores, so dropping repeats here leaves it less to do.
            if group.len() > IDS_IN_CACHE {
                group.drop_repeats();
            }
            let mut bytes = Vec::with_capacity(group.len());
            for hashes in group.sets.into_iter().chain([group.loose]) {
                bytes.extend(hashes.into_iter().map(u64::to_le_bytes));
            }
            states.try_append_value(bytes.as_flattened())?;
        }
        Ok(Arc::new(states.finish()))
    }

    fn take_answers(&mut self, groups: EmitTo) -> ArrayRef {
        let count = |group: Gathered| {
            let mut count = 0;
            group.for_each_distinct(|hashes| count += hashes.len());
            count as i64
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

    #[test]
    fn sets_in_order_and_loose_ids_count_together_however_wide_their_range_is() {
        let key = IdKey::new([7; 32]);
        // Hashes may have any value, start with the bits of one part of the sessions, or be few.
        let ranges: [fn(u64) -> u64; 3] = [|it| it, |it| it >> 4 | 15 << 60, |it| it % 5000];
        for into_range in ranges {
            let hashes = |ids: std::ops::Range<u32>| {
                ids.map(|id| into_range(key.hash(&id.to_string()))).unique()
            };
            let in_order = [0..90_000, 80_000..200_000, 199_000..201_000, 7..9];
            let in_order = in_order.map(|ids| hashes(ids).sorted().collect_vec());
            let sets = in_order.into_iter().chain([hashes(150_000..210_000).collect()]);
            let sets = sets.map(|set| set.into_iter().flat_map(u64::to_le_bytes).collect_vec());
            let mut ids = GatheredIds::default();
            ids.grow(1);
            ids.add(&(Arc::new(BinaryViewArray::from_iter_values(sets)) as ArrayRef), |_| Some(0));
            assert!(ids.groups[0].sets.len() == 3 && !ids.groups[0].loose.is_empty());
            let count = ids.take_answers(EmitTo::All).as_primitive::<Int64Type>().value(0);
            assert_eq!((count as usize, ids.bytes()), (hashes(0..210_000).count(), 0));
        }
    }
}
