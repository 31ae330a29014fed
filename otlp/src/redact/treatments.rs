//! Remembers what the rules say of a request's attribute keys, since its spans repeat a few.

use std::sync::Arc;

use foldhash::HashMap;
use uptake_schemas::{Attributes, ByKeys, Keys};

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
    of_keys: TreatmentsOfKeys,
    of_lists: ByKeys<Arc<Layout>>,
}

impl Treatments {
    pub fn of_key(&mut self, key: &str, rules: &Redactor) -> Treatment {
        self.of_keys.get(key, rules)
    }

    pub fn of_list(&mut self, attributes: &[Attribute], rules: &Redactor) -> Arc<Layout> {
        let sent_keys = || attributes.iter().map(Attribute::key);
        self.of_lists.get(sent_keys(), || {
            let (keys, places) = Attributes::sort_keys(sent_keys());
            let treatments = keys.iter().map(|key| self.of_keys.get(key, rules));
            let values = places.into_iter().zip(treatments).collect();
            Arc::new(Layout { keys, values })
        })
    }
}

#[derive(Default)]
struct TreatmentsOfKeys(HashMap<String, Treatment>);

impl TreatmentsOfKeys {
    fn get(&mut self, key: &str, rules: &Redactor) -> Treatment {
        if let Some(&known) = self.0.get(key) {
            return known;
        }
        let treatment = rules.treatment(key);
        self.0.insert(key.into(), treatment);
        treatment
    }
}
