//! `percentiles(value, weight)`: the weighted p50, p95 and p99, by nearest rank.
//!
//! Values fall into buckets that are 0.5% wide, and each bucket answers with the largest value it
//! saw. So the result is a real value, at most 0.5% over the true one, whatever the order of rows.
//! DataFusion's t-digest promises neither.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use itertools::Itertools;

const RANKS: [f64; 3] = [50.0, 95.0, 99.0];
const BUCKET_RATIO: f64 = 1.005;

pub(super) fn function() -> AggregateUDF {
    let list = DataType::new_list(DataType::Float64, true);
    create_udaf(
        "percentiles",
        vec![DataType::Float64; 2],
        Arc::new(list.clone()),
        Volatility::Immutable,
        Arc::new(|_| Ok(Box::new(Buckets::default()))),
        Arc::new(vec![list]),
    )
}

/// By bucket number, the largest value and the sum of weights.
#[derive(Debug, Default)]
struct Buckets(foldhash::HashMap<i32, (f64, f64)>);

impl Buckets {
    fn add(&mut self, value: f64, weight: f64) {
        // Zero has no logarithm, and saturates into the lowest bucket.
        let number = (value.ln() / BUCKET_RATIO.ln()).ceil() as i32;
        let bucket = self.0.entry(number).or_insert((value, 0.0));
        *bucket = (bucket.0.max(value), bucket.1 + weight);
    }
}

fn list(values: impl Iterator<Item = f64>) -> ScalarValue {
    let values: Vec<_> = values.map(ScalarValue::from).collect();
    ScalarValue::List(ScalarValue::new_list_nullable(&values, &DataType::Float64))
}

impl Accumulator for Buckets {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let [values, weights] = [0, 1].map(|index| columns[index].as_primitive::<Float64Type>());
        for (value, weight) in
            values.iter().zip(weights).filter_map(|(value, weight)| value.zip(weight))
        {
            self.add(value, weight);
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![list(self.0.values().flat_map(|&(value, weight)| [value, weight]))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for state in states[0].as_list::<i32>().iter().flatten() {
            for (&value, &weight) in state.as_primitive::<Float64Type>().values().iter().tuples() {
                self.add(value, weight);
            }
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let buckets = self.0.iter().sorted_by_key(|(number, _)| **number);
        let mut total = 0.0;
        let running = |(_, &(value, weight)): (_, &(f64, f64))| {
            total += weight;
            (value, total)
        };
        let cumulative: Vec<_> = buckets.map(running).collect();
        let at = |rank: f64| cumulative.iter().find(|(_, sum)| sum * 100.0 >= rank * total);
        Ok(list(RANKS.into_iter().filter_map(at).map(|&(value, _)| value)))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.capacity() * size_of::<(i32, f64, f64)>()
    }
}
