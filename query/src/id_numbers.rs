//! Gives each of many users, tenants or callers a small number, for code that keeps something of each.

use std::hash::BuildHasher;

use arrow::array::StringViewArray;
use foldhash::HashMap;
use foldhash::quality::RandomState;

/// Ids, numbered from 1 in order of arrival. The number 0 stands for a row with no id.
///
/// Like the sets in rollups, it tells ids apart by a 64-bit hash with a secret key. Comparing the texts too
/// would take several times as long, since each is somewhere else in memory.
#[derive(Default)]
pub struct IdNumbers {
    hasher: RandomState,
    by_hash: HashMap<u64, u32>,
    /// All the ids, one after the other.
    texts: String,
    /// Where each one ends.
    ends: Vec<usize>,
}

impl IdNumbers {
    /// How many numbers are in use, with 0.
    pub fn count(&self) -> usize {
        self.ends.len() + 1
    }

    pub fn id_of(&self, number: usize) -> Option<&str> {
        let start = number.checked_sub(2).map_or(0, |before| self.ends[before]);
        Some(&self.texts[start..self.ends[number.checked_sub(1)?]])
    }

    /// The number of each row's id.
    pub fn numbers_of(&mut self, ids: &StringViewArray) -> Vec<usize> {
        // Lookups wait for memory. In a loop of their own, several of them wait at once.
        let hashes = Vec::from_iter(ids.iter().map(|id| id.map(|id| self.hasher.hash_one(id))));
        let known = |hash: &Option<u64>| hash.map_or(Some(0), |it| self.by_hash.get(&it).copied());
        let known = Vec::from_iter(hashes.iter().map(known));
        let number = |(row, (hash, known)): (usize, (Option<u64>, Option<u32>))| {
            known.unwrap_or_else(|| self.add(hash.unwrap_or_default(), ids.value(row))) as usize
        };
        hashes.into_iter().zip(known).enumerate().map(number).collect()
    }

    fn add(&mut self, hash: u64, id: &str) -> u32 {
        *self.by_hash.entry(hash).or_insert_with(|| {
            self.texts.push_str(id);
            self.ends.push(self.texts.len());
            self.ends.len() as u32
        })
    }

    pub fn bytes(&self) -> usize {
        self.by_hash.capacity() * size_of::<(u64, u32)>()
            + self.texts.capacity()
            + self.ends.capacity() * size_of::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_keeps_its_number_and_an_empty_one_is_not_a_missing_one() {
        let mut numbers = IdNumbers::default();
        let first = numbers.numbers_of(&vec![Some("ab"), None, Some(""), Some("ab")].into());
        let second = numbers.numbers_of(&vec![Some("c"), Some("")].into());
        assert_eq!([first, second].concat(), [1, 0, 2, 1, 3, 2]);
        let ids = Vec::from_iter((0..numbers.count()).map(|number| numbers.id_of(number)));
        assert_eq!(ids, [None, Some("ab"), Some(""), Some("c")]);
    }
}
