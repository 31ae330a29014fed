//! A compact, sorted map of text attributes.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::joined_texts::JoinedTexts;

/// The keys of some attributes, in ascending order and each once. Spans of one kind have the same keys and
/// share one list, so that what the keys mean need be worked out only once.
pub type Keys = Arc<[Box<str>]>;

/// Attributes as text, sorted by key.
#[derive(Clone)]
pub struct Attributes {
    keys: Keys,
    /// Holds one value for each key, from the place `first` on. It may hold those of the rows that were
    /// read with this one too, and keeps all of them in memory.
    values: Arc<JoinedTexts>,
    first: usize,
}

impl Attributes {
    /// There must be one value for each key.
    pub fn new<'a>(keys: Keys, values: impl Iterator<Item = &'a str> + Clone) -> Self {
        debug_assert!(keys.is_sorted_by(|one, next| one < next));
        if keys.is_empty() {
            return Self::default();
        }
        let values = JoinedTexts::new(values);
        assert_eq!(keys.len(), values.len());
        Self { keys, values: values.into(), first: 0 }
    }

    /// Attributes whose values are among `values`, from the place `first` on. Gives `None` if there are
    /// too few.
    pub(crate) fn within(values: &Arc<JoinedTexts>, first: usize, keys: Keys) -> Option<Self> {
        (first + keys.len() <= values.len()).then(|| Self { keys, values: values.clone(), first })
    }

    /// The keys of a list in ascending order, each with its place in the list. If a key is repeated, its
    /// first place wins.
    pub fn sort_keys<'a>(keys: impl Iterator<Item = &'a str>) -> (Keys, Vec<usize>) {
        let mut firsts = Vec::from_iter(keys.zip(0..));
        firsts.sort_unstable();
        firsts.dedup_by_key(|&mut (key, _)| key);
        let keys = firsts.iter().map(|&(key, _)| key.into()).collect();
        (keys, firsts.into_iter().map(|(_, place)| place).collect())
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The value of the key at this place among the keys.
    #[inline]
    pub fn value(&self, place: usize) -> &str {
        assert!(place < self.keys.len(), "the values after these are another row's");
        self.values.get(self.first + place)
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&str> {
        self.keys.iter().position(|own| **own == *key).map(|place| self.value(place))
    }

    /// The total length of the values.
    pub(crate) fn bytes_of_values(&self) -> usize {
        self.values.bytes_of(self.first..self.first + self.keys.len())
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Whether the attribute spells this boolean, in any letter case.
    #[inline]
    pub fn is(&self, key: &str, expected: bool) -> bool {
        let word = if expected { "true" } else { "false" };
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case(word))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.keys.iter().enumerate().map(|(place, key)| (&**key, self.value(place)))
    }
}

/// If a key is repeated, its first value wins.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let entries = Vec::from_iter(entries);
        let (keys, places) = Self::sort_keys(entries.iter().map(|(key, _)| key.as_ref()));
        Self::new(keys, places.iter().map(|&place| entries[place].1.as_ref()))
    }
}

impl Default for Attributes {
    fn default() -> Self {
        static NO_VALUES: LazyLock<Arc<JoinedTexts>> = LazyLock::new(Arc::default);
        Self { keys: Keys::default(), values: NO_VALUES.clone(), first: 0 }
    }
}

impl PartialEq for Attributes {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Attributes {}

impl Ord for Attributes {
    fn cmp(&self, other: &Self) -> Ordering {
        self.iter().cmp(other.iter())
    }
}

impl PartialOrd for Attributes {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for Attributes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Attributes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Attributes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(BTreeMap::<String, String>::deserialize(deserializer)?.into_iter().collect())
    }
}
