//! A compact, sorted map of text attributes.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The keys of some attributes, in ascending order and each once. Spans of one kind have the same keys and
/// share one list, so that what the keys mean need be worked out only once.
pub type Keys = Arc<[Box<str>]>;

/// Attributes as text, sorted by key. The values share one buffer, since a pass holds a million of them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Attributes {
    keys: Keys,
    values: Box<str>,
    /// The offset in `values` at which each one ends.
    ends: Box<[u32]>,
}

impl Attributes {
    /// There must be one value for each key.
    pub fn new<'a>(keys: Keys, values: impl Iterator<Item = &'a str> + Clone) -> Self {
        let mut text = String::with_capacity(values.clone().map(str::len).sum());
        let push = |value| {
            text.push_str(value);
            u32::try_from(text.len()).expect("a span is far smaller than 4 GiB")
        };
        let ends: Box<[u32]> = values.map(push).collect();
        assert_eq!(keys.len(), ends.len());
        debug_assert!(keys.is_sorted_by(|one, next| one < next));
        Self { keys, values: text.into(), ends }
    }

    /// The keys, the buffer of values, and where each value ends in it.
    pub(crate) fn into_parts(self) -> (Keys, Box<str>, Box<[u32]>) {
        (self.keys, self.values, self.ends)
    }

    /// The reverse of [`Self::into_parts`]. Gives `None` unless the ends divide the values.
    pub(crate) fn from_parts(keys: Keys, values: Box<str>, ends: Box<[u32]>) -> Option<Self> {
        let divide =
            ends.is_sorted() && ends.iter().all(|&it| values.is_char_boundary(it as usize));
        (divide && keys.len() == ends.len()).then_some(Self { keys, values, ends })
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The key and the value at this place among the keys.
    #[inline]
    pub fn entry(&self, place: usize) -> (&str, &str) {
        let start = place.checked_sub(1).map_or(0, |before| self.ends[before]);
        (&self.keys[place], &self.values[start as usize..self.ends[place] as usize])
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&str> {
        self.keys.iter().position(|own| **own == *key).map(|place| self.entry(place).1)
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
        (0..self.keys.len()).map(|place| self.entry(place))
    }
}

/// If a key is repeated, its first value wins.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by(|left, right| left.0.as_ref().cmp(right.0.as_ref()));
        entries.dedup_by(|later, earlier| later.0.as_ref() == earlier.0.as_ref());
        if entries.is_empty() {
            return Self::default();
        }
        let keys = entries.iter().map(|(key, _)| key.as_ref().into()).collect();
        Self::new(keys, entries.iter().map(|(_, value)| value.as_ref()))
    }
}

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
