//! Aggregates whose state is a list that can be stored in a rollup. The last argument is such a
//! list, and the others are the values of a single call, so one query reads rollups and calls
//! alike.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use uptake_schemas::rollup::list_of;

/// A row's group, unless the row is filtered out.
pub(super) trait GroupOf: Fn(usize) -> Option<usize> {}
impl<F: Fn(usize) -> Option<usize>> GroupOf for F {}

/// The state of all groups.
pub(super) trait Mergeable: Default + Debug + Send + Sync + 'static {
    const ARGUMENTS: &[DataType];
    const ITEM: DataType;

    fn answer_type() -> DataType;
    fn grow(&mut self, groups: usize);
    fn add(&mut self, arguments: &[ArrayRef], group_of: impl GroupOf);
    fn merge(&mut self, lists: &ListArray, group_of: impl GroupOf);
    fn take_lists(&mut self, groups: EmitTo) -> Result<ArrayRef>;
    fn take_answers(&mut self, groups: EmitTo) -> ArrayRef;
    fn bytes(&self) -> usize;
}

pub(super) fn lists(lengths: impl IntoIterator<Item = usize>, items: ArrayRef) -> ArrayRef {
    let field = Field::new_list_field(items.data_type().clone(), true);
    Arc::new(ListArray::new(field.into(), OffsetBuffer::from_lengths(lengths), items, None))
}

/// The function that answers, and the one that gives the list to store.
pub(super) fn functions<M: Mergeable>(names: [&'static str; 2]) -> [AggregateUDF; 2] {
    let arguments = M::ARGUMENTS.iter().cloned().chain([list_of(M::ITEM)]);
    let signature = Signature::exact(arguments.collect(), Volatility::Immutable);
    [(names[0], false), (names[1], true)].map(|(name, gives_list)| {
        let signature = signature.clone();
        let kind = Kind::<M>::default();
        AggregateUDF::new_from_impl(Function { name, signature, gives_list, kind })
    })
}

type Kind<M> = std::marker::PhantomData<M>;

#[derive(Debug)]
struct Function<M> {
    name: &'static str,
    signature: Signature,
    gives_list: bool,
    kind: Kind<M>,
}

impl<M> PartialEq for Function<M> {
    fn eq(&self, other: &Self) -> bool {
        (self.name, self.kind) == (other.name, other.kind)
    }
}

impl<M> Eq for Function<M> {}

impl<M> std::hash::Hash for Function<M> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state)
    }
}

impl<M: Mergeable> AggregateUDFImpl for Function<M> {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if self.gives_list { list_of(M::ITEM) } else { M::answer_type() })
    }

    fn is_nullable(&self) -> bool {
        false
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Field::new(format!("{}[list]", arguments.name), list_of(M::ITEM), true).into()])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let mut one = Running::<M>::new(self.gives_list);
        one.state.grow(1);
        Ok(Box::new(one))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Running::<M>::new(self.gives_list)))
    }
}

#[derive(Debug)]
struct Running<M> {
    state: M,
    gives_list: bool,
}

impl<M: Mergeable> Running<M> {
    fn new(gives_list: bool) -> Self {
        Self { state: M::default(), gives_list }
    }

    /// Adds a batch. It holds either calls or rollups, so one half of this is skipped.
    fn update(&mut self, arguments: &[ArrayRef], group_of: impl GroupOf) {
        let has_values = |array: &ArrayRef| array.null_count() < array.len();
        let (single, lists) = arguments.split_at(M::ARGUMENTS.len());
        if has_values(&single[0]) {
            self.state.add(single, &group_of);
        }
        if has_values(&lists[0]) {
            self.state
                .merge(lists[0].as_list(), |row| group_of(row).filter(|_| lists[0].is_valid(row)));
        }
    }
}

impl<M: Mergeable> GroupsAccumulator for Running<M> {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        all_groups: usize,
    ) -> Result<()> {
        self.state.grow(all_groups);
        let passes = |row| filter.is_none_or(|it| it.is_valid(row) && it.value(row));
        self.update(arguments, |row| passes(row).then(|| groups[row]));
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        all_groups: usize,
    ) -> Result<()> {
        self.state.grow(all_groups);
        self.state.merge(states[0].as_list(), |row| Some(groups[row]));
        Ok(())
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.state.take_lists(groups)?])
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        if self.gives_list {
            self.state.take_lists(groups)
        } else {
            Ok(self.state.take_answers(groups))
        }
    }

    fn convert_to_state(
        &self,
        arguments: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut apart = Self::new(true);
        let rows = Vec::from_iter(0..arguments[0].len());
        GroupsAccumulator::update_batch(&mut apart, arguments, &rows, filter, rows.len())?;
        GroupsAccumulator::state(&mut apart, EmitTo::All)
    }

    fn size(&self) -> usize {
        self.state.bytes()
    }
}

/// Without `GROUP BY`.
impl<M: Mergeable> Accumulator for Running<M> {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.update(arguments, |_| Some(0));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.state.merge(states[0].as_list(), |_| Some(0));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&self.state.take_lists(EmitTo::All)?, 0)?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&GroupsAccumulator::evaluate(self, EmitTo::All)?, 0)
    }

    fn size(&self) -> usize {
        self.state.bytes()
    }
}
