//! Histograms of durations. `percentiles(histogram)` gives the weighted p50, p95 and p99 of all of a
//! group's histograms, by nearest rank.
//!
//! Values fall into buckets that are under 0.5% wide, and each bucket answers with the largest value
//! it saw. So the result is a real value, at most 0.5% over the true one, whatever the order of rows.
//! DataFusion's t-digest promises neither.
//!
//! [`super::buckets`] says how a histogram is stored.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{AggregateUDF, EmitTo};
use itertools::Itertools;

use super::buckets::{self, Bucket};
use super::mergeable::{self, Gives, GroupOf, Mergeable};

const RANKS: [f64; 3] = [50.0, 95.0, 99.0];
/// The most buckets of a group before it gets an array of them.
const MOST_SPARSE: usize = 768;
/// The buckets in that array. They reach from a 64th of the middle value to 64 times it.
const DENSE: usize = 12 << 8;

pub(super) fn percentiles() -> AggregateUDF {
    mergeable::function::<Histograms>("percentiles", Gives::Answer)
}

/// Makes a histogram of each call's duration and weight.
pub(super) fn histograms_of_one(durations: &ArrayRef, weights: &ArrayRef) -> Result<ArrayRef> {
    let [durations, weights] = [durations, weights].map(|it| it.as_primitive::<Float64Type>());
    mergeable::states(durations.iter().zip(weights), |(duration, weight), bytes| {
        buckets::write(duration.zip(weight).map(|(ms, weight)| Bucket::of(ms, weight)), bytes)
    })
}

/// Makes a function that writes the sum of some histograms.
pub(crate) fn sum_writer() -> impl FnMut(&[&[u8]], &mut Vec<u8>) {
    let mut all = Vec::new();
    move |histograms, bytes| {
        all.clear();
        all.extend(histograms.iter().flat_map(|histogram| buckets::read(histogram)));
        all.sort_unstable_by_key(|bucket| bucket.nanos);
        let alike = all.chunk_by(|one, next| one.number() == next.number());
        buckets::write(alike.filter_map(|it| it.iter().copied().reduce(Bucket::plus)), bytes);
    }
}

/// One group's buckets. A bucket with no weight is empty.
#[derive(Debug, Default)]
struct Histogram {
    /// The buckets from the number `first` on. It is empty until the group has many.
    dense: Box<[Bucket]>,
    first: u32,
    /// All other buckets, by number.
    sparse: foldhash::HashMap<u32, Bucket>,
}

impl Histogram {
    fn add(&mut self, other: Bucket) {
        let number = other.number();
        let bucket = match self.dense.get_mut(number.wrapping_sub(self.first) as usize) {
            Some(bucket) => bucket,
            None => self.sparse.entry(number).or_default(),
        };
        *bucket = bucket.plus(other);
    }

    /// Once there are many buckets, moves those around the middle one to where they need no lookup.
    fn make_dense_if_large(&mut self) {
        if self.dense.is_empty() && self.sparse.len() > MOST_SPARSE {
            let middle = self.sparse.keys().sorted_unstable().nth(MOST_SPARSE / 2);
            self.first = middle.map_or(0, |number| number.saturating_sub(DENSE as u32 / 2));
            self.dense = vec![Bucket::default(); DENSE].into();
            std::mem::take(&mut self.sparse).into_values().for_each(|bucket| self.add(bucket));
        }
    }

    fn ascending(&self) -> impl Iterator<Item = Bucket> {
        let sparse = self.sparse.iter().sorted_unstable_by_key(|(number, _)| **number);
        let dense = self.dense.iter().filter(|bucket| bucket.weight > 0.0);
        sparse
            .map(|(_, bucket)| bucket)
            .merge_by(dense, |one, other| one.nanos <= other.nanos)
            .copied()
    }

    fn bytes(&self) -> usize {
        size_of_val(&*self.dense) + 2 * size_of::<(u32, Bucket)>() * self.sparse.len()
    }
}

#[derive(Debug, Default)]
struct Histograms {
    groups: Vec<Histogram>,
    bytes_of_groups: usize,
}

impl Histograms {
    fn take(&mut self, groups: EmitTo) -> Vec<Histogram> {
        let taken = groups.take_needed(&mut self.groups);
        self.bytes_of_groups -= taken.iter().map(Histogram::bytes).sum::<usize>();
        taken
    }
}

fn at_ranks(histogram: &Histogram) -> Vec<Option<f64>> {
    let mut total = 0.0;
    let running = |bucket: Bucket| {
        total += bucket.weight;
        (bucket.milliseconds(), total)
    };
    let cumulative: Vec<_> = histogram.ascending().map(running).collect();
    let at = |rank: f64| cumulative.iter().find(|(_, sum)| sum * 100.0 >= rank * total);
    RANKS.into_iter().filter_map(at).map(|&(value, _)| Some(value)).collect()
}

impl Mergeable for Histograms {
    const ARGUMENT: DataType = DataType::BinaryView;

    fn answer_type() -> DataType {
        DataType::new_list(DataType::Float64, true)
    }

    fn grow(&mut self, groups: usize) {
        self.groups.resize_with(groups, Default::default);
    }

    fn add(&mut self, histograms: &ArrayRef, group_of: impl GroupOf) {
        for (row, bytes) in histograms.as_binary_view().iter().enumerate() {
            let Some((bytes, group)) = bytes.zip(group_of(row)) else { continue };
            let histogram = &mut self.groups[group];
            self.bytes_of_groups -= histogram.bytes();
            buckets::read(bytes).for_each(|bucket| histogram.add(bucket));
            histogram.make_dense_if_large();
            self.bytes_of_groups += histogram.bytes();
        }
    }

    fn take_states(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        mergeable::states(self.take(groups), |it, bytes| buckets::write(it.ascending(), bytes))
    }

    fn take_answers(&mut self, groups: EmitTo) -> ArrayRef {
        let answers = self.take(groups).into_iter().map(|histogram| Some(at_ranks(&histogram)));
        Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(answers))
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.groups[..]) + self.bytes_of_groups
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dense_histogram_keeps_the_values_beyond_its_array_in_order() {
        let usual = (0..2000).map(|step| 1.003_f64.powi(step));
        let values = Vec::from_iter([0.0, 1e-6].into_iter().chain(usual).chain([1e9]));
        let [mut sparse, mut dense] = [(); 2].map(|()| Histogram::default());
        for &value in values.iter().rev().chain(&values) {
            sparse.add(Bucket::of(value, 1.5));
            dense.add(Bucket::of(value, 1.5));
            dense.make_dense_if_large();
        }
        assert!(!dense.dense.is_empty() && !dense.sparse.is_empty());
        assert_eq!(dense.ascending().collect_vec(), sparse.ascending().collect_vec());
    }
}
