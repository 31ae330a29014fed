//! `percentiles(value, weight, buckets)`: the weighted p50, p95 and p99, by nearest rank.
//! `buckets(value, weight, buckets)` lists each bucket's value and weight in turn.
//!
//! Values fall into buckets that are under 0.5% wide, and each bucket answers with the largest value
//! it saw. So the result is a real value, at most 0.5% over the true one, whatever the order of rows.
//! DataFusion's t-digest promises neither.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{AggregateUDF, EmitTo};
use itertools::Itertools;
use uptake_schemas::rollup::list_of;

use super::mergeable::{self, GroupOf, Mergeable};

const RANKS: [f64; 3] = [50.0, 95.0, 99.0];
/// A bucket is a value's exponent and the first eight bits after it, so it is 1/256 wide at most.
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 1 - 8;

pub(super) fn functions() -> [AggregateUDF; 2] {
    mergeable::functions::<Percentiles>(["percentiles", "buckets"])
}

/// By bucket number, the largest value and the sum of weights.
type Buckets = foldhash::HashMap<u32, (f64, f64)>;

#[derive(Debug, Default)]
struct Percentiles {
    groups: Vec<Buckets>,
    buckets: usize,
}

impl Percentiles {
    /// No value is negative.
    fn count(&mut self, group: usize, value: f64, weight: f64) {
        let bucket = self.groups[group].entry((value.to_bits() >> DROPPED_BITS) as u32);
        let bucket = bucket.or_insert_with(|| {
            self.buckets += 1;
            (value, 0.0)
        });
        *bucket = (bucket.0.max(value), bucket.1 + weight);
    }

    fn take(&mut self, groups: EmitTo, as_list: fn(&Buckets) -> Vec<f64>) -> ArrayRef {
        let taken = groups.take_needed(&mut self.groups);
        self.buckets -= taken.iter().map(Buckets::len).sum::<usize>();
        let lists = taken.iter().map(as_list).collect_vec();
        mergeable::lists(lists.iter().map(Vec::len), Arc::new(Float64Array::from(lists.concat())))
    }
}

fn ascending(buckets: &Buckets) -> impl Iterator<Item = (f64, f64)> {
    buckets.iter().sorted_unstable_by_key(|(number, _)| **number).map(|(_, bucket)| *bucket)
}

fn at_ranks(buckets: &Buckets) -> Vec<f64> {
    let mut total = 0.0;
    let running = |(value, weight)| {
        total += weight;
        (value, total)
    };
    let cumulative: Vec<_> = ascending(buckets).map(running).collect();
    let at = |rank: f64| cumulative.iter().find(|(_, sum)| sum * 100.0 >= rank * total);
    RANKS.into_iter().filter_map(at).map(|&(value, _)| value).collect()
}

impl Mergeable for Percentiles {
    const ARGUMENTS: &[DataType] = &[DataType::Float64, DataType::Float64];
    const ITEM: DataType = DataType::Float64;

    fn answer_type() -> DataType {
        list_of(DataType::Float64)
    }

    fn grow(&mut self, groups: usize) {
        self.groups.resize_with(groups, Default::default);
    }

    fn add(&mut self, arguments: &[ArrayRef], group_of: impl GroupOf) {
        let [values, weights] = [0, 1].map(|index| arguments[index].as_primitive::<Float64Type>());
        for (row, pair) in values.iter().zip(weights).enumerate() {
            if let (Some(group), (Some(value), Some(weight))) = (group_of(row), pair) {
                self.count(group, value, weight);
            }
        }
    }

    fn merge(&mut self, lists: &ListArray, group_of: impl GroupOf) {
        for (row, group) in (0..lists.len()).filter_map(|row| Some((row, group_of(row)?))) {
            for (&value, &weight) in
                lists.value(row).as_primitive::<Float64Type>().values().iter().tuples()
            {
                self.count(group, value, weight);
            }
        }
    }

    fn take_lists(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        Ok(self.take(groups, |buckets| ascending(buckets).flat_map(<[f64; 2]>::from).collect()))
    }

    fn take_answers(&mut self, groups: EmitTo) -> ArrayRef {
        self.take(groups, at_ranks)
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.groups[..]) + 2 * size_of::<(u32, f64, f64)>() * self.buckets
    }
}
