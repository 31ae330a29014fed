//! A span with its attributes sorted into [`Field`]s.

use std::sync::Arc;

use by_address::ByAddress;
use foldhash::HashMap;
use strum::VariantArray;
use uptake_schemas::{
    Attributes, ExtraNames, Field, KEPT_PREFIX, Keys, STATELESS, Span, is_placeholder,
};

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

/// Extracts fields from spans, using the project's attribute names. It works out what each resource and
/// each list of keys of a pass means only once. Many spans share each of those, so it finds them by their
/// addresses.
pub(crate) struct Observer {
    names: HashMap<String, Name>,
    resources: HashMap<ByAddress<Arc<str>>, Arc<ByField<String>>>,
    key_lists: HashMap<ByAddress<Keys>, KeyMeanings>,
}

/// What an attribute's name means.
#[derive(Default)]
struct Name {
    /// Each field that it can fill, and its rank among that field's names. Rank 0 is preferred.
    fields: Vec<(Field, usize)>,
    /// Whether it is a built-in name whose value goes to a column. A project's own names stay attributes too.
    fills_column: bool,
}

/// What a list of keys means. An attribute is given by its place in the list.
struct KeyMeanings {
    /// The attributes that can fill a field. Of two for one field, the preferred one comes first.
    sources: Vec<(Field, usize)>,
    /// The attributes that hold kept arguments.
    kept_arguments: Vec<usize>,
    /// The other attributes that no column holds, and their keys.
    leftovers: Vec<usize>,
    leftover_keys: Keys,
}

impl KeyMeanings {
    fn fields<'a>(&self, attributes: &'a Attributes) -> ByField<&'a str> {
        let mut fields = ByField::default();
        for &(field, place) in &self.sources {
            let value = attributes.value(place);
            if fields[field as usize].is_none() && !is_placeholder(field, value) {
                fields[field as usize] = Some(value);
            }
        }
        fields
    }
}

impl Observer {
    pub fn new<'a>(extra: &ExtraNames, spans: impl Iterator<Item = &'a Span>) -> Self {
        let mut observer = Self {
            names: meanings_of_names(extra),
            resources: HashMap::default(),
            key_lists: HashMap::default(),
        };
        let mut by_text = HashMap::<&str, Arc<ByField<String>>>::default();
        for Span { resource, attributes, .. } in spans {
            if !observer.resources.contains_key(ByAddress::from_ref(resource)) {
                let read = || observer.resource_fields(resource).into();
                let fields = by_text.entry(resource).or_insert_with(read).clone();
                observer.resources.insert(ByAddress(resource.clone()), fields);
            }
            let keys = attributes.keys();
            if !observer.key_lists.contains_key(ByAddress::from_ref(keys)) {
                observer.key_lists.insert(ByAddress(keys.clone()), observer.meanings(keys));
            }
        }
        observer
    }

    fn meanings(&self, keys: &Keys) -> KeyMeanings {
        let (mut sources, mut leftovers) = (Vec::new(), Vec::new());
        for (place, key) in keys.iter().enumerate() {
            let name = self.names.get(&**key);
            let fields = name.iter().flat_map(|name| &name.fields);
            sources.extend(fields.map(|&(field, rank)| (rank, (field, place))));
            leftovers.extend(name.is_none_or(|name| !name.fills_column).then_some(place));
        }
        sources.sort_by_key(|&(rank, _)| rank);
        let (kept_arguments, leftovers): (Vec<_>, Vec<_>) =
            leftovers.into_iter().partition(|&place| keys[place].starts_with(KEPT_PREFIX));
        KeyMeanings {
            sources: sources.into_iter().map(|(_, source)| source).collect(),
            kept_arguments,
            leftover_keys: leftovers.iter().map(|&place| keys[place].clone()).collect(),
            leftovers,
        }
    }

    fn resource_fields(&self, json: &str) -> ByField<String> {
        let attributes: Attributes = serde_json::from_str(json).unwrap_or_default();
        let found = self.meanings(attributes.keys()).fields(&attributes);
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

    /// Extracts a span's fields. The span must be one of those that the observer was created with.
    pub fn observe<'a>(&'a self, span: &'a Span) -> Observed<'a> {
        let meanings = &self.key_lists[ByAddress::from_ref(span.attributes.keys())];
        let mut fields = meanings.fields(&span.attributes);
        // Where the protocol has no sessions, FastMCP makes one up for each request.
        if &*span.scope == "fastmcp" && fields[Field::ProtocolVersion as usize] >= Some(STATELESS) {
            fields[Field::SessionId as usize] = None;
        }
        let resource = &self.resources[ByAddress::from_ref(&span.resource)];
        Observed { span, fields, resource, meanings }
    }
}

fn meanings_of_names(extra: &ExtraNames) -> HashMap<String, Name> {
    let mut names = HashMap::<String, Name>::default();
    for &field in Field::VARIANTS {
        let own = extra.get(&field).into_iter().flatten().map(String::as_str);
        let has_column =
            !matches!(field, Field::RpcCode | Field::ResultType | Field::Approval | Field::DryRun);
        for (rank, key) in own.chain(field.attribute_names().iter().copied()).enumerate() {
            let name = names.entry(key.to_owned()).or_default();
            name.fields.push((field, rank));
            name.fills_column |= has_column && field.attribute_names().contains(&key);
        }
    }
    names
}

pub(crate) struct Observed<'a> {
    pub span: &'a Span,
    fields: ByField<&'a str>,
    resource: &'a ByField<String>,
    meanings: &'a KeyMeanings,
}

impl<'a> Observed<'a> {
    pub fn get(&self, field: Field) -> Option<&'a str> {
        self.fields[field as usize].or(self.resource[field as usize].as_deref())
    }

    pub fn attributes(&self) -> &'a Attributes {
        &self.span.attributes
    }

    /// The attributes that no column of a call holds. Kept arguments have a column.
    pub fn leftovers(&self) -> Attributes {
        let values = self.meanings.leftovers.iter().map(|&place| self.attributes().value(place));
        Attributes::new(self.meanings.leftover_keys.clone(), values)
    }

    /// The path and the value of each kept argument.
    pub fn kept_arguments(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let attributes = self.attributes();
        let path = |place: usize| &attributes.keys()[place][KEPT_PREFIX.len()..];
        self.meanings
            .kept_arguments
            .iter()
            .map(move |&place| (path(place), attributes.value(place)))
    }
}
