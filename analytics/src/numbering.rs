//! Small numbers that stand for names, where many rows each hold one.

use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::HashMap;
use itertools::Itertools;

/// Gives each key a number from 0, in order of arrival.
pub(crate) struct Numbering<K>(HashMap<K, u32>);

impl<K> Default for Numbering<K> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Eq + Hash> Numbering<K> {
    pub fn number<Q: Eq + Hash + ToOwned<Owned = K> + ?Sized>(&mut self, key: &Q) -> u32
    where
        K: Borrow<Q>,
    {
        let next = self.0.len() as u32;
        self.0.get(key).copied().unwrap_or_else(|| *self.0.entry(key.to_owned()).or_insert(next))
    }

    /// Forgets every key.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// The keys, by number.
    pub fn into_keys(self) -> Vec<K> {
        self.0.into_iter().sorted_by_key(|(_, number)| *number).map(|(key, _)| key).collect()
    }
}
