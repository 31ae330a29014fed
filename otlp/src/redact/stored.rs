//! Today's redaction for rows that an earlier release, or another configuration, has stored.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use uptake_schemas::{
    Attributes, Call, CompactString, Context, ERASED, Event, Link, Payload, Span,
};

use super::keys::Treatment;
use super::{ErrorText, Pseudonyms, REDACTED, Redactor, RequestRedactor, VERSION};
use crate::batch::to_json;

/// Redacts stored rows in place. Each method returns whether it changed the row. A value that is
/// redacted already stays as it is.
pub struct StoredRedactor {
    redactor: RequestRedactor,
    /// The names of the attributes whose values have been changed so far.
    pub changed: BTreeSet<String>,
}

impl StoredRedactor {
    pub fn new(redactor: Arc<Redactor>) -> Self {
        Self { redactor: RequestRedactor::new(redactor), changed: BTreeSet::new() }
    }

    pub fn span(&mut self, span: &mut Span) -> bool {
        let mut resource: Attributes = serde_json::from_str(&span.resource).unwrap_or_default();
        let has_resource_changed = self.attributes(&mut resource);
        if has_resource_changed {
            span.resource = to_json(&resource).into();
        }
        let has_changed = has_resource_changed
            | self.attributes(&mut span.attributes)
            | self.list(&mut span.events, |event: &mut Event| &mut event.attributes)
            | self.list(&mut span.links, |link: &mut Link| &mut link.attributes)
            | self.error_text(&mut span.status_message);
        if has_changed {
            span.redaction_version = VERSION;
        }
        has_changed
    }

    pub fn call(&mut self, call: &mut Call) -> bool {
        self.attributes(&mut call.attributes)
            | self.user_id(&mut call.user_id)
            | self.error_text(&mut call.error_message)
    }

    pub fn context(&mut self, context: &mut Context) -> bool {
        self.user_id(&mut context.user_id)
    }

    /// The redacted form of a stored value, or `None` if it needs no change.
    fn value(&mut self, key: &str, stored: &str) -> Option<String> {
        let treatment = self.redactor.treatment(key);
        let is_final = match treatment {
            Treatment::Digest | Treatment::Verbatim | Treatment::KeptArgument => true,
            Treatment::User => Pseudonyms::is_pseudonym(stored),
            // Masking JSON again would hash the hashes inside it.
            Treatment::Plain => true,
            _ => stored.starts_with('{') && serde_json::from_str::<Payload>(stored).is_ok(),
        };
        if is_final || ["", REDACTED, ERASED].contains(&stored) {
            return None;
        }
        Some(self.redactor.value(key, treatment, stored.into()))
            .filter(|redacted| redacted != stored)
    }

    fn attributes(&mut self, attributes: &mut Attributes) -> bool {
        let changes = attributes.iter().filter_map(|(key, it)| Some((key, self.value(key, it)?)));
        let changes = Vec::from_iter(changes);
        if changes.is_empty() {
            return false;
        }
        self.changed.extend(changes.iter().map(|(key, _)| (*key).to_owned()));
        let changed = changes.iter().map(|(key, value)| (*key, value.as_str()));
        *attributes = changed.chain(attributes.iter()).collect();
        true
    }

    /// Redacts the attributes of a span's events or links, which are stored as JSON.
    fn list<T: Serialize + DeserializeOwned>(
        &mut self,
        json: &mut Option<CompactString>,
        attributes_of: fn(&mut T) -> &mut Attributes,
    ) -> bool {
        let parsed = json.as_deref().and_then(|json| serde_json::from_str(json).ok());
        let mut items: Vec<T> = parsed.unwrap_or_default();
        let has_changed = items
            .iter_mut()
            .fold(false, |so_far, item| self.attributes(attributes_of(item)) | so_far);
        if has_changed {
            *json = Some(to_json(&items).into());
        }
        has_changed
    }

    fn user_id(&mut self, id: &mut Option<CompactString>) -> bool {
        let has_pseudonyms = self.redactor.redactor.pseudonyms.is_some();
        let stored = id.as_deref().filter(|_| has_pseudonyms);
        stored.and_then(|id| self.value("user.id", id)).map(|new| *id = Some(new.into())).is_some()
    }

    fn error_text(&self, message: &mut Option<CompactString>) -> bool {
        self.redactor.redactor.error_text == ErrorText::Drop && message.take().is_some()
    }
}
