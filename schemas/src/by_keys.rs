//! A cache of what has been worked out for a list of attribute keys.

use foldhash::HashMap;

/// The most lists that are remembered. A sender could give each span keys of its own.
const MAX_LISTS: usize = 1024;
/// A byte that is in no UTF-8 text.
const SEPARATOR: u8 = 0xFF;

pub struct ByKeys<T> {
    known: HashMap<Box<[u8]>, T>,
    /// The keys of the latest lookup, joined. The buffer is kept to be used again.
    joined: Vec<u8>,
}

impl<T> Default for ByKeys<T> {
    fn default() -> Self {
        Self { known: HashMap::default(), joined: Vec::new() }
    }
}

impl<T: Clone> ByKeys<T> {
    /// What `work_out` gave for these keys in this order. It runs only if they are new.
    pub fn get<'a>(
        &mut self,
        keys: impl Iterator<Item = &'a str>,
        work_out: impl FnOnce() -> T,
    ) -> T {
        self.joined.clear();
        for key in keys {
            self.joined.extend_from_slice(key.as_bytes());
            self.joined.push(SEPARATOR);
        }
        if let Some(known) = self.known.get(&*self.joined) {
            return known.clone();
        }
        if self.known.len() == MAX_LISTS {
            self.known.clear();
        }
        self.known.entry(self.joined[..].into()).or_insert_with(work_out).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_differ_by_their_order_and_by_where_each_key_ends() {
        let lists: [&[&str]; 7] =
            [&["a", "b"], &["b", "a"], &["ab"], &["ab", ""], &[""], &[], &["a", "b"]];
        let mut cache = ByKeys::default();
        let found =
            (0..).zip(lists).map(|(number, keys)| cache.get(keys.iter().copied(), || number));
        assert_eq!(Vec::from_iter(found), [0, 1, 2, 3, 4, 5, 0]);
    }
}
