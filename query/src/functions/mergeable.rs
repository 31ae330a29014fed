//! Aggregates of one argument, whose states can be merged. For ids and durations, the argument is
//! itself a state: a rollup stores one, and a single call is a state of one. So the same query reads
//! rollups and calls alike.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryViewBuilder, BooleanArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};

/// A row's group, unless the row is filtered out.
pub(super) trait GroupOf: Fn(usize) -> Option<usize> {}
impl<F: Fn(usize) -> Option<usize>> GroupOf for F {}

/// The state of all groups.
pub(super) trait Mergeable: Default + Debug + Send + Sync + 'static {
    const ARGUMENT: DataType;

    fn state_type() -> DataType {
        Self::ARGUMENT
    }
    fn answer_type() -> DataType;
    fn grow(&mut self, groups: usize);
    fn add(&mut self, values: &ArrayRef, group_of: impl GroupOf);
    fn merge(&mut self, states: &ArrayRef, group_of: impl GroupOf) {
        self.add(states, group_of)
    }
    fn take_states(&mut self, groups: EmitTo) -> Result<ArrayRef>;
    fn take_answers(&mut self, groups: EmitTo) -> ArrayRef;
    fn bytes(&self) -> usize;
}

/// A column with one state for each item. `write` adds an item's bytes to an empty vector.
pub(crate) fn states<T>(
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) -> Result<ArrayRef> {
    let items = items.into_iter();
    let (mut states, mut bytes) =
        (BinaryViewBuilder::with_capacity(items.size_hint().0), Vec::new());
    for item in items {
        bytes.clear();
        write(item, &mut bytes);
        states.try_append_value(&bytes)?;
    }
    Ok(Arc::new(states.finish()))
}

/// What a function returns for each group.
#[derive(Clone, Copy, Debug)]
pub(super) enum Gives {
    Answer,
    /// The state, to store in a rollup.
    State,
}

pub(super) fn function<M: Mergeable>(name: &'static str, gives: Gives) -> AggregateUDF {
    let signature = Signature::exact(vec![M::ARGUMENT], Volatility::Immutable);
    AggregateUDF::new_from_impl(Function::<M> { name, signature, gives, state: PhantomData })
}

#[derive(Debug)]
struct Function<M> {
    name: &'static str,
    signature: Signature,
    gives: Gives,
    state: PhantomData<M>,
}

impl<M> PartialEq for Function<M> {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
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
        Ok(match self.gives {
            Gives::Answer => M::answer_type(),
            Gives::State => M::state_type(),
        })
    }

    fn is_nullable(&self) -> bool {
        false
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Field::new(format!("{}[state]", arguments.name), M::state_type(), true).into()])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let mut one = Running::<M>::new(self.gives);
        one.state.grow(1);
        Ok(Box::new(one))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Running::<M>::new(self.gives)))
    }
}

#[derive(Debug)]
struct Running<M> {
    state: M,
    gives: Gives,
}

impl<M: Mergeable> Running<M> {
    fn new(gives: Gives) -> Self {
        Self { state: M::default(), gives }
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
        self.state.add(&arguments[0], |row| passes(row).then(|| groups[row]));
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        all_groups: usize,
    ) -> Result<()> {
        self.state.grow(all_groups);
        self.state.merge(&states[0], |row| Some(groups[row]));
        Ok(())
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.state.take_states(groups)?])
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        match self.gives {
            Gives::Answer => Ok(self.state.take_answers(groups)),
            Gives::State => self.state.take_states(groups),
        }
    }

    fn convert_to_state(
        &self,
        arguments: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        if filter.is_none() && M::state_type() == M::ARGUMENT {
            return Ok(arguments.to_vec());
        }
        let mut apart = Self::new(Gives::State);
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
        self.state.add(&arguments[0], |_| Some(0));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.state.merge(&states[0], |_| Some(0));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&self.state.take_states(EmitTo::All)?, 0)?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&GroupsAccumulator::evaluate(self, EmitTo::All)?, 0)
    }

    fn size(&self) -> usize {
        self.state.bytes()
    }
}
