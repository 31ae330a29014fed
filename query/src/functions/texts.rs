//! `count_texts(text)`: the number of distinct texts, with each text held once for all groups.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use datafusion::error::Result;
use datafusion::logical_expr::{AggregateUDF, EmitTo};
use datafusion::physical_expr_common::binary_map::OutputType;
use datafusion::physical_expr_common::binary_view_map::ArrowBytesViewMap;

use super::members::{Members, MembersOfGroups};
use super::mergeable::{self, Gives, GroupOf, Mergeable};

pub(super) fn function() -> AggregateUDF {
    mergeable::function::<Texts>("count_texts", Gives::Answer)
}

/// Each text is held once, and a group holds the numbers of its own.
#[derive(Debug)]
struct Texts {
    numbers: ArrowBytesViewMap<u32>,
    /// The texts by number. While groups are being given out, they are here and not in `numbers`.
    texts: Option<ArrayRef>,
    groups: MembersOfGroups,
}

impl Default for Texts {
    fn default() -> Self {
        let numbers = ArrowBytesViewMap::new(OutputType::Utf8View);
        Self { numbers, texts: None, groups: MembersOfGroups::default() }
    }
}

impl Texts {
    fn numbers_of(&mut self, ids: &ArrayRef) -> Vec<u32> {
        if let Some(texts) = self.texts.take() {
            self.numbers_of(&texts);
        }
        let mut next = self.numbers.len() as u32..;
        let mut numbers = Vec::with_capacity(ids.len());
        self.numbers.insert_if_new(ids, |_| next.next().unwrap_or_default(), |it| numbers.push(it));
        numbers
    }
}

impl Mergeable for Texts {
    const ARGUMENT: DataType = DataType::Utf8View;

    fn state_type() -> DataType {
        DataType::new_list(DataType::Utf8View, true)
    }

    fn answer_type() -> DataType {
        DataType::Int64
    }

    fn grow(&mut self, groups: usize) {
        self.groups.grow(groups);
    }

    fn add(&mut self, texts: &ArrayRef, group_of: impl GroupOf) {
        let nulls = texts.nulls();
        for (row, number) in self.numbers_of(texts).into_iter().enumerate() {
            if let Some(group) = group_of(row).filter(|_| nulls.is_none_or(|it| it.is_valid(row))) {
                self.groups.extend(group, &[number], self.numbers.len());
            }
        }
    }

    fn merge(&mut self, lists: &ArrayRef, group_of: impl GroupOf) {
        let lists = lists.as_list::<i32>();
        for (row, group) in (0..lists.len()).filter_map(|row| Some((row, group_of(row)?))) {
            let numbers = self.numbers_of(&lists.value(row));
            self.groups.extend(group, &numbers, self.numbers.len());
        }
    }

    fn take_states(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let taken = self.groups.take(groups);
        let texts = self.texts.take().unwrap_or_else(|| self.numbers.take().into_state());
        let numbers = UInt32Array::from_iter_values(taken.iter().flat_map(Members::iter));
        let items = arrow::compute::take(&texts, &numbers, None)?;
        self.texts = Some(texts).filter(|_| !self.groups.is_empty());
        let offsets = OffsetBuffer::from_lengths(taken.iter().map(Members::len));
        let field = Field::new_list_field(DataType::Utf8View, true);
        Ok(Arc::new(ListArray::new(field.into(), offsets, items, None)))
    }

    fn take_answers(&mut self, groups: EmitTo) -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(
            self.groups.take(groups).iter().map(|it| it.len() as i64),
        ))
    }

    fn bytes(&self) -> usize {
        let texts = self.texts.as_ref().map_or(0, |it| it.get_array_memory_size());
        self.numbers.size() + texts + self.groups.bytes()
    }
}
