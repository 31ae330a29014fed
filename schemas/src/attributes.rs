//! A compact, sorted map of text attributes.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Attributes as text, sorted by key, with unique keys. All the text shares one buffer, since a
/// pass holds a million attributes.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Attributes {
    text: Box<str>,
    /// For each entry, the offsets in `text` at which its key and its value end.
    ends: Box<[[u32; 2]]>,
}

impl Attributes {
    /// Builds attributes from entries in ascending key order. `bytes` is their total length.
    pub(crate) fn from_sorted<'a>(
        entries: impl ExactSizeIterator<Item = (&'a str, &'a str)>,
        bytes: usize,
    ) -> Self {
        let mut text = String::with_capacity(bytes);
        let mut push = |part| {
            text.push_str(part);
            u32::try_from(text.len()).expect("a span is far smaller than 4 GiB")
        };
        let ends = entries.map(|(key, value)| [push(key), push(value)]).collect();
        Self { text: text.into(), ends }
    }

    /// The buffer of text, and where each entry's key and value end in it.
    pub(crate) fn into_parts(self) -> (Box<str>, Box<[[u32; 2]]>) {
        (self.text, self.ends)
    }

    /// The reverse of [`Self::into_parts`]. Gives `None` unless the ends divide the text.
    pub(crate) fn from_parts(text: Box<str>, ends: Box<[[u32; 2]]>) -> Option<Self> {
        let all = ends.as_flattened();
        let divide = all.is_sorted() && all.iter().all(|&end| text.is_char_boundary(end as usize));
        divide.then_some(Self { text, ends })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let mut start = 0;
        for &[middle, end] in &self.ends {
            if self.text.as_bytes()[start..middle as usize] == *key.as_bytes() {
                return Some(&self.text[middle as usize..end as usize]);
            }
            start = end as usize;
        }
        None
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Whether the attribute spells this boolean, in any letter case.
    pub fn is(&self, key: &str, expected: bool) -> bool {
        let word = if expected { "true" } else { "false" };
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case(word))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        let mut start = 0;
        self.ends.iter().map(move |&[middle, end]| {
            let key = &self.text[std::mem::replace(&mut start, end as usize)..middle as usize];
            (key, &self.text[middle as usize..end as usize])
        })
    }
}

/// If a key is repeated, its first value wins.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by(|left, right| left.0.as_ref().cmp(right.0.as_ref()));
        entries.dedup_by(|later, earlier| later.0.as_ref() == earlier.0.as_ref());
        let texts = || entries.iter().map(|(key, value)| (key.as_ref(), value.as_ref()));
        Self::from_sorted(texts(), texts().map(|(key, value)| key.len() + value.len()).sum())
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
