//! Histograms of durations. `percentiles(histogram)` gives the weighted p50, p95 and p99 of all of a
//! group's histograms, by nearest rank.
//!
//! Values fall into buckets that are under 0.5% wide, and each bucket answers with the largest value
//! it saw. So the result is a real value, at most 0.5% over the true one, whatever the order of rows.
//! DataFusion's t-digest promises neither.
//!
//! As bytes, a bucket is its largest value and then its weight. A small whole weight takes one byte,
//! and any other is a zero byte and eight more.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewBuilder, ListArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{AggregateUDF, EmitTo};
use itertools::Itertools;

use super::mergeable::{self, Gives, GroupOf, Mergeable};

const RANKS: [f64; 3] = [50.0, 95.0, 99.0];
/// A bucket is a value's exponent and the first eight bits after it, so it is 1/256 wide at most.
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 1 - 8;
/// The most buckets of a group before it gets an array of them.
const MOST_SPARSE: usize = 768;
/// The buckets in that array. They reach from a 64th of the middle value to 64 times it.
const DENSE: usize = 12 << 8;

pub(super) fn percentiles() -> AggregateUDF {
    mergeable::function::<Histograms>("percentiles", Gives::Answer)
}

/// The largest value in a bucket, and the sum of its weights.
type Bucket = (f64, f64);

fn write_bucket(bytes: &mut Vec<u8>, (value, weight): Bucket) {
    bytes.extend(value.to_le_bytes());
    match weight as u8 {
        small @ 1.. if f64::from(small) == weight => bytes.push(small),
        _ => bytes.extend([0].into_iter().chain(weight.to_le_bytes())),
    }
}

fn read_bucket(bytes: &mut &[u8]) -> Option<Bucket> {
    let number = |bytes: &mut &[u8]| Some(f64::from_le_bytes(*bytes.split_off(..8)?.as_array()?));
    let value = number(bytes)?;
    match *bytes.split_off_first()? {
        0 => Some((value, number(bytes)?)),
        small => Some((value, small.into())),
    }
}

/// Makes a histogram of each call's duration and weight.
pub(super) fn histograms_of_one(durations: &ArrayRef, weights: &ArrayRef) -> ArrayRef {
    let [durations, weights] = [durations, weights].map(|it| it.as_primitive::<Float64Type>());
    let (mut histograms, mut bytes) =
        (BinaryViewBuilder::with_capacity(durations.len()), Vec::new());
    for (duration, weight) in durations.iter().zip(weights) {
        bytes.clear();
        duration.zip(weight).into_iter().for_each(|bucket| write_bucket(&mut bytes, bucket));
        histograms.append_value(&bytes);
    }
    Arc::new(histograms.finish())
}

fn bucket_number(value: f64) -> u32 {
    (value.to_bits() >> DROPPED_BITS) as u32
}

/// The sum of the histograms in each group of rows.
pub(crate) fn merged(histograms: &ArrayRef, groups: &[&[u32]]) -> Result<ArrayRef> {
    let histograms = histograms.as_binary_view();
    let mut sums = BinaryViewBuilder::with_capacity(groups.len());
    let (mut buckets, mut bytes) = (Vec::new(), Vec::new());
    for rows in groups {
        buckets.clear();
        for row in rows.iter().map(|&row| row as usize).filter(|&row| histograms.is_valid(row)) {
            let mut rest = histograms.value(row);
            buckets.extend(std::iter::from_fn(|| read_bucket(&mut rest)));
        }
        buckets.sort_unstable_by_key(|(value, _)| value.to_bits());
        bytes.clear();
        for alike in buckets.chunk_by(|one, next| bucket_number(one.0) == bucket_number(next.0)) {
            let weight = alike.iter().map(|(_, weight)| weight).sum();
            write_bucket(&mut bytes, (alike[alike.len() - 1].0, weight));
        }
        sums.try_append_value(&bytes)?;
    }
    Ok(Arc::new(sums.finish()))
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
    /// No value is negative.
    fn add(&mut self, (value, weight): Bucket) {
        let number = bucket_number(value);
        let bucket = match self.dense.get_mut(number.wrapping_sub(self.first) as usize) {
            Some(bucket) => bucket,
            None => self.sparse.entry(number).or_default(),
        };
        *bucket = (bucket.0.max(value), bucket.1 + weight);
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
        let dense = self.dense.iter().filter(|(_, weight)| *weight > 0.0);
        sparse.map(|(_, bucket)| bucket).merge_by(dense, |one, other| one.0 <= other.0).copied()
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
    let running = |(value, weight)| {
        total += weight;
        (value, total)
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
            let Some((mut bytes, group)) = bytes.zip(group_of(row)) else { continue };
            let histogram = &mut self.groups[group];
            self.bytes_of_groups -= histogram.bytes();
            while let Some(bucket) = read_bucket(&mut bytes) {
                histogram.add(bucket);
            }
            histogram.make_dense_if_large();
            self.bytes_of_groups += histogram.bytes();
        }
    }

    fn take_states(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let (mut states, mut bytes) = (BinaryViewBuilder::new(), Vec::new());
        for histogram in self.take(groups) {
            bytes.clear();
            histogram.ascending().for_each(|bucket| write_bucket(&mut bytes, bucket));
            states.try_append_value(&bytes)?;
        }
        Ok(Arc::new(states.finish()))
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
    fn every_weight_is_read_back_as_it_was_written() {
        let buckets = [1.0, 255.0, 256.0, 1.5, 4e9].map(|weight| (12.3, weight));
        let mut bytes = Vec::new();
        buckets.iter().for_each(|&bucket| write_bucket(&mut bytes, bucket));
        let mut rest = &bytes[..];
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| read_bucket(&mut rest))), buckets);
    }

    #[test]
    fn a_dense_histogram_keeps_the_values_beyond_its_array_in_order() {
        let usual = (0..2000).map(|step| 1.003_f64.powi(step));
        let values = Vec::from_iter([0.0, 1e-9].into_iter().chain(usual).chain([1e9]));
        let [mut sparse, mut dense] = [(); 2].map(|()| Histogram::default());
        for &value in values.iter().rev().chain(&values) {
            sparse.add((value, 1.5));
            dense.add((value, 1.5));
            dense.make_dense_if_large();
        }
        assert!(!dense.dense.is_empty() && !dense.sparse.is_empty());
        assert_eq!(dense.ascending().collect_vec(), sparse.ascending().collect_vec());
    }
}
