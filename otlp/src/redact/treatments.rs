//! Remembers what the rules say of a request's attribute keys, since its spans repeat a few.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use uptake_schemas::{ByKeys, Keys};

use super::Redactor;
use super::keys::Treatment;
use crate::decode::span::Attribute;

/// How to turn a list of attributes, as it was sent, into the stored one.
pub(super) struct Layout {
    pub keys: Keys,
    /// For each of `keys`, the place of its value in the list that was sent, and that value's treatment. If
    /// a key was repeated, its first value wins.
    pub values: Vec<(usize, Treatment)>,
}

#[derive(Default)]
pub(super) struct Treatments {
    of_keys: HashMap<String, Treatment>,
    of_lists: ByKeys<Arc<Layout>>,
}

impl Treatments {
    pub fn of_key(&mut self, key: &str, rules: &Redactor) -> Treatment {
        remembered(&mut self.of_keys, key, rules)
    }

    pub fn of_list(&mut self, attributes: &[Attribute], rules: &Redactor) -> Arc<Layout> {
        let keys = || attributes.iter().map(Attribute::key);
        self.of_lists.get(keys(), || {
            let firsts =
                keys().zip(0..).sorted().dedup_by(|one, next| one.0 == next.0).collect_vec();
            let value = |&(key, place)| (place, remembered(&mut self.of_keys, key, rules));
            Arc::new(Layout {
                keys: firsts.iter().map(|&(key, _)| key.into()).collect(),
                values: firsts.iter().map(value).collect(),
            })
        })
    }
}

fn remembered(known: &mut HashMap<String, Treatment>, key: &str, rules: &Redactor) -> Treatment {
    known
        .get(key)
        .copied()
        .unwrap_or_else(|| *known.entry(key.into()).or_insert(rules.treatment(key)))
}
