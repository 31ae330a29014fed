//! `count_shared_ids(set)`: the same as [`count_ids`](super::gathered_ids), in far less memory where many
//! groups have the same ids. Each id gets a number, and a group holds only the numbers of its own.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewBuilder, Int64Array};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{AggregateUDF, EmitTo};
use foldhash::HashMap;

use super::ids::ids_in;
use super::members::MembersOfGroups;
use super::mergeable::{self, Gives, GroupOf, Mergeable};

pub(super) fn count() -> AggregateUDF {
    mergeable::function::<NumberedIds>("count_shared_ids", Gives::Answer)
}

#[derive(Debug, Default)]
struct NumberedIds {
    numbers: HashMap<u64, u32>,
    /// The ids, by number.
    ids: Vec<u64>,
    groups: MembersOfGroups,
}

impl NumberedIds {
    /// Frees the numbers once no group is left to use them.
    fn forget_if_unused(&mut self) {
        if self.groups.is_empty() {
            *self = Self::default();
        }
    }
}

impl Mergeable for NumberedIds {
    const ARGUMENT: DataType = DataType::BinaryView;

    fn answer_type() -> DataType {
        DataType::Int64
    }

    fn grow(&mut self, groups: usize) {
        self.groups.grow(groups);
    }

    fn add(&mut self, sets: &ArrayRef, group_of: impl GroupOf) {
        let Self { numbers, ids, groups } = self;
        let mut of_set = Vec::new();
        for (row, set) in sets.as_binary_view().iter().enumerate() {
            let Some((set, group)) = set.zip(group_of(row)) else { continue };
            of_set.clear();
            of_set.extend(ids_in(set).map(|id| {
                *numbers.entry(id).or_insert_with(|| {
                    ids.push(id);
                    ids.len() as u32 - 1
                })
            }));
            groups.extend(group, &of_set, ids.len());
        }
    }

    /// The ids of a state are in no order, so it must not be stored.
    fn take_states(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let (mut sets, mut set) = (BinaryViewBuilder::new(), Vec::new());
        for members in self.groups.take(groups) {
            set.clear();
            set.extend(members.iter().map(|number| self.ids[number as usize].to_le_bytes()));
            sets.try_append_value(set.as_flattened())?;
        }
        self.forget_if_unused();
        Ok(Arc::new(sets.finish()))
    }

    fn take_answers(&mut self, groups: EmitTo) -> ArrayRef {
        let taken = self.groups.take(groups);
        self.forget_if_unused();
        Arc::new(Int64Array::from_iter_values(taken.iter().map(|members| members.len() as i64)))
    }

    fn bytes(&self) -> usize {
        self.numbers.capacity() * size_of::<(u64, u32)>()
            + self.ids.capacity() * size_of::<u64>()
            + self.groups.bytes()
    }
}
