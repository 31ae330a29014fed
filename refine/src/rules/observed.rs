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
    names: HashMap<String, Name>,
    /// The fields of each resource, by the address of its text. Neighbouring spans share one text, which
    /// is kept here so that no other gets its address.
    resources: HashMap<usize, (Arc<str>, Arc<ByField<String>>)>,
}

/// What an attribute's name means.
#[derive(Default)]
struct Name {
    /// Each field that it can fill, and its place in that field's list.
    fields: Vec<(Field, usize)>,
    fills_column: bool,
}

fn address(resource: &Arc<str>) -> usize {
    resource.as_ptr().addr()
}

impl Observer {
    pub fn new<'a>(extra: &ExtraNames, spans: impl Iterator<Item = &'a Span>) -> Self {
        let mut observer = Self { names: HashMap::default(), resources: HashMap::default() };
        for &field in Field::VARIANTS {
            let own = extra.get(&field).into_iter().flatten().map(String::as_str);
            let has_column = !matches!(
                field,
                Field::RpcCode | Field::ResultType | Field::Approval | Field::DryRun
            );
            for (place, key) in own.chain(field.attribute_names().iter().copied()).enumerate() {
                let name = observer.names.entry(key.to_owned()).or_default();
                name.fields.push((field, place));
                name.fills_column |= has_column && field.attribute_names().contains(&key);
            }
        }
        let mut by_text = HashMap::<&str, Arc<ByField<String>>>::default();
        for Span { resource, .. } in spans {
            if !observer.resources.contains_key(&address(resource)) {
                let read = || observer.resource_fields(resource).into();
                let fields = by_text.entry(resource).or_insert_with(read).clone();
                observer.resources.insert(address(resource), (resource.clone(), fields));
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
            for &(field, place) in self.names.get(key).map_or(&[][..], |name| &name.fields) {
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
        Observed { span, fields, resource: &self.resources[&address(&span.resource)].1 }
    }

    /// Whether a built-in name's value goes to a column. A project's own names stay attributes too.
    pub fn fills_column(&self, key: &str) -> bool {
        self.names.get(key).is_some_and(|name| name.fills_column)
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
