//! The set of one group's ids, by number. It is a hash set while it holds few of all ids, and a
//! bitmap after that.

use datafusion::logical_expr::EmitTo;
use fixedbitset::FixedBitSet;
use foldhash::HashSet;
use itertools::Either;

/// What a number takes in a set.
const BITS_IN_A_SET: usize = 64;
/// Below this, the share of all ids says little about what it will be.
const MIN_AS_BITS: usize = 256;

#[derive(Debug)]
pub(super) enum Members {
    Few(HashSet<u32>),
    Many(FixedBitSet),
}

impl Default for Members {
    fn default() -> Self {
        Self::Few(HashSet::default())
    }
}

impl Members {
    /// Every number so far is below `all`.
    pub fn extend(&mut self, numbers: &[u32], all: usize) {
        let is_due = match self {
            Self::Few(set) => set.len() + numbers.len() >= MIN_AS_BITS.max(all / BITS_IN_A_SET),
            Self::Many(bits) => bits.len() < all,
        };
        if is_due {
            self.reshape(self.len() + numbers.len(), all);
        }
        match self {
            Self::Few(set) => set.extend(numbers),
            Self::Many(bits) => numbers.iter().for_each(|&number| bits.insert(number as usize)),
        }
    }

    /// With room for as many ids again, so that this is seldom needed.
    fn reshape(&mut self, members: usize, all: usize) {
        *self = if members < all / BITS_IN_A_SET / 2 {
            Self::Few(self.iter().collect())
        } else {
            let mut bits = FixedBitSet::with_capacity(2 * all);
            bits.extend(self.iter().map(|number| number as usize));
            Self::Many(bits)
        };
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        match self {
            Self::Few(set) => Either::Left(set.iter().copied()),
            Self::Many(bits) => Either::Right(bits.ones().map(|it| it as u32)),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Few(set) => set.len(),
            Self::Many(bits) => bits.count_ones(..),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Few(set) => set.len() * BITS_IN_A_SET / 8,
            Self::Many(bits) => bits.len() / 8,
        }
    }
}

/// The members of each of an aggregate's groups.
#[derive(Debug, Default)]
pub(super) struct MembersOfGroups {
    groups: Vec<Members>,
    bytes_of_members: usize,
}

impl MembersOfGroups {
    pub fn grow(&mut self, groups: usize) {
        self.groups.resize_with(groups, Default::default);
    }

    /// Every number so far is below `all`.
    pub fn extend(&mut self, group: usize, numbers: &[u32], all: usize) {
        let members = &mut self.groups[group];
        self.bytes_of_members -= members.bytes();
        members.extend(numbers, all);
        self.bytes_of_members += members.bytes();
    }

    pub fn take(&mut self, groups: EmitTo) -> Vec<Members> {
        let taken = groups.take_needed(&mut self.groups);
        self.bytes_of_members -= taken.iter().map(Members::bytes).sum::<usize>();
        taken
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.groups[..]) + self.bytes_of_members
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn it_holds_each_number_once_as_a_set_and_as_bits() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let mut members = Members::default();
        let mut expected = BTreeSet::new();
        for all in (1..100).map(|round| round * 50) {
            let numbers = Vec::from_iter((0..20).map(|_| random.random_range(0..all)));
            members.extend(&numbers, all as usize);
            expected.extend(numbers);
            assert_eq!(
                (members.len(), members.iter().collect()),
                (expected.len(), expected.clone())
            );
        }
        assert!(matches!(members, Members::Many(_)));
        members.extend(&[u32::MAX - 1], u32::MAX as usize);
        assert!(members.bytes() < 1 << 20 && members.len() == expected.len() + 1);
    }
}
