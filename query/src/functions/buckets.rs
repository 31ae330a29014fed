//! The buckets of a histogram of durations, and how they are stored.
//!
//! The buckets are stored in ascending order. Each starts with a varint, whose lowest bit says whether a
//! weight follows. Its other bits are the nanoseconds by which the bucket's largest value exceeds that of
//! the bucket before. A weight of 1 is left out. Another small whole weight takes one byte, and any other
//! is a zero byte and eight more.

use prost::encoding::{decode_varint, encode_varint};

/// A bucket is a value's exponent and the first eight bits after it, so it is 1/256 wide at most.
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 1 - 8;
const NANOS_IN_A_MILLISECOND: f64 = 1e6;

/// Durations that are nearly equal.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Bucket {
    /// The largest of them. It is never negative.
    pub nanos: i64,
    /// The sum of their weights.
    pub weight: f64,
}

impl Bucket {
    /// A bucket of one call. Its duration was measured in whole nanoseconds, and rounding gives
    /// those back exactly unless the call lasted for over ten days.
    pub fn of(milliseconds: f64, weight: f64) -> Self {
        Self { nanos: (milliseconds.max(0.0) * NANOS_IN_A_MILLISECOND + 0.5) as i64, weight }
    }

    pub fn milliseconds(self) -> f64 {
        self.nanos as f64 / NANOS_IN_A_MILLISECOND
    }

    /// Buckets with the same number belong together. Larger durations have larger numbers.
    pub fn number(self) -> u32 {
        (self.milliseconds().to_bits() >> DROPPED_BITS) as u32
    }

    pub fn plus(self, other: Self) -> Self {
        Self { nanos: self.nanos.max(other.nanos), weight: self.weight + other.weight }
    }
}

pub(super) fn write(ascending: impl IntoIterator<Item = Bucket>, bytes: &mut Vec<u8>) {
    let mut before = 0;
    for Bucket { nanos, weight } in ascending {
        let step = (nanos - std::mem::replace(&mut before, nanos)) as u64;
        encode_varint(step << 1 | u64::from(weight != 1.0), bytes);
        match weight as u8 {
            _ if weight == 1.0 => {}
            small @ 1.. if f64::from(small) == weight => bytes.push(small),
            _ => bytes.extend([0].into_iter().chain(weight.to_le_bytes())),
        }
    }
}

pub(super) fn read(mut bytes: &[u8]) -> impl Iterator<Item = Bucket> {
    let mut nanos = 0;
    std::iter::from_fn(move || {
        // Asking for a varint at the end would build an error, which is slow.
        bytes.first()?;
        let head = decode_varint(&mut bytes).ok()?;
        nanos += (head >> 1) as i64;
        let weight = if head & 1 == 0 { 1.0 } else { read_weight(&mut bytes)? };
        Some(Bucket { nanos, weight })
    })
}

fn read_weight(bytes: &mut &[u8]) -> Option<f64> {
    match *bytes.split_off_first()? {
        0 => Some(f64::from_le_bytes(*bytes.split_off(..8)?.as_array()?)),
        small => Some(small.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_duration_and_weight_is_read_back_as_it_was_written() {
        let all = [(0, 1.0), (0, 255.0), (1, 256.0), (12_345_678, 1.5), (i64::MAX, 4e9)];
        let buckets = all.map(|(nanos, weight)| Bucket { nanos, weight });
        let mut bytes = Vec::new();
        write(buckets, &mut bytes);
        assert_eq!(Vec::from_iter(read(&bytes)), buckets);
    }

    #[test]
    fn a_duration_of_up_to_ten_days_keeps_its_exact_milliseconds() {
        let steps = std::iter::successors(Some(0_i64), |nanos| Some(nanos + 1 + nanos / 997));
        for nanos in steps.take_while(|&nanos| nanos < 864_000_000_000_000) {
            let milliseconds = nanos as f64 / 1e6;
            assert_eq!(Bucket::of(milliseconds, 1.0).milliseconds(), milliseconds);
        }
    }
}
