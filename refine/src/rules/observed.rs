//! A span with its attributes sorted into [`Field`]s.

use std::sync::Arc;

use foldhash::HashMap;
use strum::VariantArray;
use uptake_schemas::{Attributes, ExtraNames, Field, STATELESS, Span, is_placeholder};

type ByField<T> = [Option<T>; Field::VARIANTS.len()];

/// The fields that can apply to a whole process, and so may be read from a resource.
const RESOURCE_FIELDS: [Field; 8] = [
    Field::Environment,
    Field::ServerVersion,
    Field::Transport,
    Field::SessionId,
    Field::ClientName,
    Field::ClientVersion,
    Field::UserId,
    Field::TenantId,
];

/// Extracts fields from spans, using the project's attribute names and one pass's resources.
pub(crate) struct Observer {
    /// By attribute name, each field that it can fill and its place in that field's list.
    names: HashMap<String, Vec<(Field, usize)>>,
    resources: HashMap<Arc<str>, ByField<String>>,
}

impl Observer {
    pub fn new<'a>(extra: &ExtraNames, spans: impl Iterator<Item = &'a Span>) -> Self {
        let mut observer = Self { names: HashMap::default(), resources: HashMap::default() };
        for &field in Field::VARIANTS {
            let own = extra.get(&field).into_iter().flatten().map(String::as_str);
            for (place, name) in own.chain(field.attribute_names().iter().copied()).enumerate() {
                observer.names.entry(name.to_owned()).or_default().push((field, place));
            }
        }
        for span in spans {
            if !observer.resources.contains_key(&span.resource) {
                let fields = observer.resource_fields(&span.resource);
                observer.resources.insert(span.resource.clone(), fields);
            }
        }
        observer
    }

    fn resource_fields(&self, json: &str) -> ByField<String> {
        let attributes: Attributes = serde_json::from_str(json).unwrap_or_default();
        let found = self.fields(&attributes);
        let mut fields = ByField::default();
        for field in RESOURCE_FIELDS {
            fields[field as usize] = found[field as usize].map(str::to_owned);
        }
        if attributes.get("service.namespace") == Some("sentry") {
            // Sentry puts its own version there.
            fields[Field::ServerVersion as usize] = None;
        }
        fields
    }

    fn fields<'a>(&self, attributes: &'a Attributes) -> ByField<&'a str> {
        let mut best = ByField::<(usize, &str)>::default();
        for (key, value) in attributes.iter() {
            for &(field, place) in self.names.get(key).into_iter().flatten() {
                let slot = &mut best[field as usize];
                if slot.is_none_or(|(held, _)| place < held) && !is_placeholder(field, value) {
                    *slot = Some((place, value));
                }
            }
        }
        best.map(|slot| slot.map(|(_, value)| value))
    }

    /// Extracts a span's fields. The span must be one of those that the observer was created with.
    pub fn observe<'a>(&'a self, span: &'a Span) -> Observed<'a> {
        let mut fields = self.fields(&span.attributes);
        // Where the protocol has no sessions, FastMCP makes one up for each request.
        if &*span.scope == "fastmcp" && fields[Field::ProtocolVersion as usize] >= Some(STATELESS) {
            fields[Field::SessionId as usize] = None;
        }
        Observed { span, fields, resource: &self.resources[&span.resource] }
    }

    /// Whether a built-in name's value goes to a column. A project's own names stay attributes too.
    pub fn fills_column(&self, key: &str) -> bool {
        self.names.get(key).into_iter().flatten().any(|(field, _)| {
            !matches!(field, Field::RpcCode | Field::ResultType | Field::Approval | Field::DryRun)
                && field.attribute_names().contains(&key)
        })
    }
}

pub(crate) struct Observed<'a> {
    pub span: &'a Span,
    fields: ByField<&'a str>,
    resource: &'a ByField<String>,
}

impl<'a> Observed<'a> {
    pub fn get(&self, field: Field) -> Option<&'a str> {
        self.fields[field as usize].or(self.resource[field as usize].as_deref())
    }

    pub fn attributes(&self) -> &'a Attributes {
        &self.span.attributes
    }
}
