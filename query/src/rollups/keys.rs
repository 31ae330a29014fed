//! The key columns of rollups, with each value replaced by a number. A kind has up to 45 keys, and the kinds
//! share most of them. Each is therefore hashed once, and rows are then grouped by sorting plain numbers.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::{SortOptions, partition, sort_to_indices, take};
use arrow::datatypes::{FieldRef, Schema};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use crate::QueryError;

/// The most rollups in one Arrow batch.
pub(super) const BATCH_ROWS: usize = 8192;

/// A key column that is being read. Its values are numbered as they first appear.
pub(super) struct KeyBuilder {
    values: Box<dyn GroupValues>,
    /// Each row's number. It stays empty while all rows have one value, as they do in most columns.
    numbers: Vec<u32>,
    rows: usize,
}

impl KeyBuilder {
    pub fn new(field: &FieldRef) -> Result<Self, QueryError> {
        let schema = Arc::new(Schema::new([field.clone()]));
        let values = new_group_values(schema, &GroupOrdering::None)?;
        Ok(Self { values, numbers: Vec::new(), rows: 0 })
    }

    pub fn add(&mut self, column: &ArrayRef) -> Result<(), QueryError> {
        // Neighbouring rows often have one value, which is then looked up once.
        let runs = partition(std::slice::from_ref(column))?.ranges();
        let firsts = UInt32Array::from_iter_values(runs.iter().map(|run| run.start as u32));
        let mut numbers = Vec::new();
        self.values.intern(&[take(column, &firsts, None)?], &mut numbers)?;
        if self.values.len() > 1 {
            self.numbers.resize(self.rows, 0);
            for (run, number) in runs.iter().zip(numbers) {
                self.numbers.resize(self.rows + run.end, number as u32);
            }
        }
        self.rows += column.len();
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.values.size() + self.numbers.capacity() * size_of::<u32>()
    }

    pub fn finish(mut self) -> Result<Key, QueryError> {
        let values = self.values.emit(EmitTo::All)?.remove(0);
        if values.len() == 1 {
            let zeros = UInt32Array::from_value(0, self.rows.min(BATCH_ROWS));
            return Ok(Key::Constant(take(&values, &zeros, None)?));
        }
        let nulls_last = SortOptions { descending: false, nulls_first: false };
        let order = sort_to_indices(&values, Some(nulls_last), None)?;
        let mut ranks = vec![0; order.len()];
        for (rank, &number) in order.values().iter().enumerate() {
            ranks[number as usize] = rank as u32;
        }
        self.numbers.iter_mut().for_each(|number| *number = ranks[*number as usize]);
        Ok(Key::Varying { values: take(&values, &order, None)?, ranks: self.numbers })
    }
}

/// A key column.
pub(super) enum Key {
    /// All rows have one value. The array repeats it often enough for any batch of rollups.
    Constant(ArrayRef),
    Varying {
        /// The distinct values in ascending order, with null last.
        values: ArrayRef,
        /// The place of each row's value in `values`.
        ranks: Vec<u32>,
    },
}

impl Key {
    /// The values that these rows have. The rows must be distinct, and at most [`BATCH_ROWS`].
    pub fn of(&self, rows: &[u32]) -> Result<ArrayRef, QueryError> {
        match self {
            Self::Constant(repeated) => Ok(repeated.slice(0, rows.len())),
            Self::Varying { values, ranks } => {
                let places = rows.iter().map(|&row| ranks[row as usize]);
                Ok(take(values, &UInt32Array::from_iter_values(places), None)?)
            }
        }
    }
}

/// How many bits it takes to number so many things.
fn bits_for(count: usize) -> u32 {
    count.next_power_of_two().ilog2()
}

/// Some rows, divided into groups that agree in some keys. The groups are in the order of those keys.
pub(super) struct Groups {
    rows: Vec<u32>,
    sizes: Vec<u32>,
}

impl Groups {
    pub fn new<'a>(rows: impl Iterator<Item = u32>, keys: impl Iterator<Item = &'a Key>) -> Self {
        // A row's code holds its ranks in all the keys so far, the first key's in the highest bits.
        let mut coded = Vec::from_iter(rows.map(|row| (0_u64, row)));
        let mut code_bits = 0;
        for key in keys {
            let Key::Varying { values, ranks } = key else { continue };
            let key_bits = bits_for(values.len());
            if code_bits + key_bits > u64::BITS {
                code_bits = bits_for(renumber(&mut coded));
            }
            for (code, row) in &mut coded {
                *code = *code << key_bits | u64::from(ranks[*row as usize]);
            }
            code_bits += key_bits;
        }
        coded.sort_unstable_by_key(|&(code, _)| code);
        let groups = coded.chunk_by(|one, next| one.0 == next.0);
        let sizes = groups.map(|group| group.len() as u32).collect();
        Self { rows: coded.iter().map(|&(_, row)| row).collect(), sizes }
    }

    /// The rows of each group.
    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        let mut rest = &self.rows[..];
        self.sizes.iter().filter_map(move |&size| rest.split_off(..size as usize))
    }
}

/// Replaces the codes with 0, 1, 2 and so on, in the same order. Gives how many distinct ones there are.
fn renumber(coded: &mut [(u64, u32)]) -> usize {
    coded.sort_unstable_by_key(|&(code, _)| code);
    let mut count = 0;
    for group in coded.chunk_by_mut(|one, next| one.0 == next.0) {
        group.iter_mut().for_each(|(code, _)| *code = count as u64);
        count += 1;
    }
    count
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, StringViewArray};
    use arrow::datatypes::{DataType, Field};
    use itertools::Itertools;

    use super::*;

    fn key(batches: &[&[Option<&str>]]) -> Key {
        let mut key = KeyBuilder::new(&Field::new("key", DataType::Utf8View, true).into()).unwrap();
        for texts in batches {
            key.add(&(Arc::new(StringViewArray::from(texts.to_vec())) as ArrayRef)).unwrap();
        }
        key.finish().unwrap()
    }

    #[test]
    fn a_null_is_the_last_value_and_a_column_may_start_to_vary_late() {
        let key = key(&[&[None, None], &[], &[Some("b"), Some(""), None, Some("b")]]);
        let groups = Groups::new(0..6, [&key].into_iter());
        let sorted = groups.iter().map(|rows| rows.iter().copied().sorted().collect_vec());
        assert_eq!(sorted.collect_vec(), [vec![3], vec![2, 5], vec![0, 1, 4]]);
        let values = key.of(&[3, 2, 0]).unwrap();
        assert_eq!(values.as_string_view().iter().collect_vec(), [Some(""), Some("b"), None]);
    }

    #[test]
    fn keys_that_take_over_64_bits_together_still_order_the_groups() {
        let text = |row: usize, key: usize| format!("{:03}", (row % 400) * (key + 1) % 401 / 2);
        let column = |number| {
            let texts = (0..1000).map(|row| text(row, number)).collect_vec();
            key(&[&texts.iter().map(|it| Some(it.as_str())).collect_vec()])
        };
        let keys = (0..20).map(column).collect_vec();
        let all_keys = |&row: &u32| (0..20).map(|key| text(row as usize, key)).collect_vec();
        let groups = Groups::new(0..1000, keys.iter());
        let found = groups.iter().map(|rows| rows.iter().map(all_keys).dedup().collect_vec());
        let expected = (0..1000).map(|row| all_keys(&row)).sorted().dedup();
        assert_eq!(found.collect_vec(), expected.map(|keys| vec![keys]).collect_vec());
    }
}
