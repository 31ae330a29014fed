//! Removes erased ids from rows, given only the keyed hashes of those ids.
//!
//! An id is removed from every attribute whose name refers to a person or an account. A distinctive
//! id is also removed from any other text. A common one, such as `admin` or `42`, is removed from
//! other text only on that subject's own spans, and never from the values that figures are grouped
//! by. The subject's spans also lose all other personal attributes, and their kept
//! arguments.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use strum::VariantArray;
use uptake_schemas::{
    Attributes, Call, CompactString, Context, ERASED, Event, ExtraNames, Field, KEPT_PREFIX, Link,
    Span, TraceId,
};
use uptake_store::{StoreError, TableSnapshot};

use crate::RowEditor;

const PERSONAL: [&str; 8] =
    ["user", "email", "owner", "principal", "caller", "subject", "jwt", "client.address"];
const OF_ACCOUNTS: [&str; 5] = ["tenant", "org", "account", "customer", "workspace"];
const MEASURES: [&str; 7] = ["status", "code", "count", "size", "port", "version", "_ms"];

#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
pub(crate) enum Kind {
    User,
    Tenant,
    Token,
    /// A name or an address that only the person's calls have.
    Detail,
}

/// Builds the stored record of an erased id: its length and a keyed hash. The length lets the
/// scrubber skip hashing most text.
pub(crate) fn tombstone(key: &[u8; 32], kind: Kind, id: &str) -> String {
    let hash = blake3::keyed_hash(key, format!("erased {kind} {id}").as_bytes());
    format!("{}:{}", id.len(), &hash.to_hex()[..32])
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Id(Kind),
    Personal,
    OfAccount,
    /// A value that figures are grouped or counted by.
    Structural,
    /// The value of an argument that the operator chose to keep.
    KeptArgument,
    /// An id that links spans, so it must change on all of those spans or on none.
    Link,
    Other,
}

fn role(key: &str, names: &ExtraNames) -> Role {
    let is_name = |field: &&Field| {
        field.attribute_names().contains(&key)
            || names.get(field).is_some_and(|it| it.iter().any(|it| it == key))
    };
    let lower = key.to_lowercase();
    match Field::VARIANTS.iter().find(is_name) {
        Some(Field::UserId) => Role::Id(Kind::User),
        Some(Field::TenantId) => Role::Id(Kind::Tenant),
        Some(Field::TokenId) => Role::Id(Kind::Token),
        Some(Field::SessionId | Field::RequestId) => Role::Link,
        Some(_) => Role::Structural,
        None if key.starts_with(KEPT_PREFIX) => Role::KeptArgument,
        None if ["service.", "mcp.", "uptake.", "user_agent."]
            .iter()
            .any(|it| key.starts_with(it))
            && !lower.contains("user.")
            || MEASURES.iter().any(|it| lower.ends_with(it)) =>
        {
            Role::Structural
        }
        None if PERSONAL.iter().any(|it| lower.contains(it)) => Role::Personal,
        None if OF_ACCOUNTS.iter().any(|it| lower.contains(it)) => Role::OfAccount,
        None => Role::Other,
    }
}

/// Whether the attribute identifies a person, as a name or an address does and a role does not.
pub(crate) fn is_detail(key: &str) -> bool {
    let lower = key.to_lowercase();
    PERSONAL.iter().any(|it| lower.contains(it))
        && ["name", "email", "address", "phone"].iter().any(|it| lower.ends_with(it))
}

/// Whether the id is unlikely to match an ordinary word, number or version by chance.
fn is_distinctive(id: &str) -> bool {
    let has = |test: fn(char) -> bool| id.contains(test);
    id.len() >= 12
        || (id.len() >= 6 && has(char::is_alphabetic) && has(|it| it.is_ascii_digit() || it == '@'))
}

pub(crate) struct Scrubber {
    key: [u8; 32],
    tombstones: Arc<BTreeSet<String>>,
    lengths: BTreeSet<usize>,
    names: ExtraNames,
    roles: HashMap<String, Role>,
    /// A cache from a resource's JSON to its scrubbed JSON and the erased ids that it contained.
    resources: HashMap<Arc<str>, (Arc<str>, Named)>,
    /// The traces of the subject's calls that have kept arguments. A span with such an argument need
    /// not name its caller.
    pub traces: HashSet<TraceId>,
}

/// The erased ids that a row is about.
type Named = Vec<(Kind, String)>;

impl Scrubber {
    /// Creates a scrubber for the project's tombstones. Returns `None` if nobody has been erased.
    pub async fn of(tables: &TableSnapshot) -> Result<Option<Self>, StoreError> {
        let tombstones = tables.retention_state().erased.clone();
        if tombstones.is_empty() {
            return Ok(None);
        }
        let lengths =
            tombstones.iter().filter_map(|it| it.split_once(':')?.0.parse().ok()).collect();
        let (key, names, (roles, resources, traces)) =
            (tables.project().hash_key().await?, tables.rules.names.clone(), Default::default());
        Ok(Some(Self { key, tombstones, lengths, names, roles, resources, traces }))
    }

    fn is_erased(&self, kind: Kind, id: &str) -> bool {
        self.lengths.contains(&id.len())
            && self.tombstones.contains(&tombstone(&self.key, kind, id))
    }

    fn role(&mut self, key: &str) -> Role {
        self.roles
            .get(key)
            .copied()
            .unwrap_or_else(|| *self.roles.entry(key.into()).or_insert(role(key, &self.names)))
    }

    fn named_in(&mut self, attributes: &Attributes) -> Named {
        let named = |(key, value): (&str, &str)| match self.role(key) {
            Role::Id(kind) if self.is_erased(kind, value) => Some((kind, value.to_owned())),
            _ => None,
        };
        attributes.iter().filter_map(named).collect()
    }

    /// Replaces each part of `text` that `is_gone` accepts, or returns `None` if nothing changes. A
    /// part may not start or end inside a word.
    fn text(&self, text: &str, is_gone: impl Fn(&str) -> bool) -> Option<String> {
        let is_word =
            |place: usize| text.as_bytes().get(place).is_some_and(u8::is_ascii_alphanumeric);
        let is_edge = |place: usize| place == 0 || !(is_word(place - 1) && is_word(place));
        let (mut left, mut copied) = (String::new(), 0);
        for start in (0..text.len()).filter(|&it| is_edge(it)) {
            let ends = self
                .lengths
                .iter()
                .rev()
                .map(|length| start + length)
                .filter(|&end| start >= copied && end <= text.len() && is_edge(end));
            if let Some(end) =
                ends.into_iter().find(|&end| text.get(start..end).is_some_and(&is_gone))
            {
                left.extend([&text[copied..start], ERASED]);
                copied = end;
            }
        }
        (copied > 0).then(|| left + &text[copied..])
    }

    fn free_text(&self, text: &str, named: &Named, role: Role) -> Option<String> {
        let left = self.text(text, |part| {
            let is = |kind| self.is_erased(kind, part);
            let is_whole = part.len() == text.len();
            match role {
                Role::Structural => {
                    part.contains(['@', '|']) && is_distinctive(part) && is(Kind::User)
                }
                _ if is_distinctive(part)
                    && (is(Kind::User) || is(Kind::Tenant) || is(Kind::Token)) =>
                {
                    true
                }
                Role::Link => false,
                Role::KeptArgument
                    if is_whole && (is(Kind::User) || is(Kind::Tenant) || is(Kind::Detail)) =>
                {
                    true
                }
                Role::Personal if is_whole && (is(Kind::User) || is(Kind::Detail)) => true,
                Role::OfAccount if is_whole && is(Kind::Tenant) => true,
                _ => named.iter().any(|it| it.1 == part),
            }
        })?;
        // Append a hash to a link, so that two different sessions stay distinct.
        Some(if role == Role::Link {
            format!("{ERASED}{}", &blake3::keyed_hash(&self.key, text.as_bytes()).to_hex()[..12])
        } else {
            left
        })
    }

    fn attributes(&mut self, attributes: &mut Attributes, named: &Named) -> bool {
        let is_of = |kind| named.iter().any(|it| it.0 == kind);
        let (is_tenants, is_persons) =
            (is_of(Kind::Tenant), is_of(Kind::Tenant) || is_of(Kind::User));
        let mut changes = Vec::new();
        for (key, value) in attributes.iter() {
            let left = match self.role(key) {
                Role::Id(kind) if self.is_erased(kind, value) => Some(ERASED.into()),
                Role::Id(Kind::User | Kind::Token) | Role::Personal
                    if is_persons && !uptake_schemas::is_placeholder(Field::UserId, value) =>
                {
                    Some(ERASED.into())
                }
                Role::OfAccount if is_tenants => Some(ERASED.into()),
                Role::KeptArgument if is_persons => Some(ERASED.into()),
                Role::Id(_) => None,
                role => self.free_text(value, named, role),
            };
            changes.extend(left.filter(|left| left != value).map(|left| (key, left)));
        }
        let has_changed = !changes.is_empty();
        if has_changed {
            let changed = changes.iter().map(|(key, value)| (*key, value.as_str()));
            *attributes = changed.chain(attributes.iter()).collect();
        }
        has_changed
    }

    /// Scrubs a call's kept arguments, and returns whether any changed.
    fn kept_arguments(&self, call: &mut Call) -> bool {
        let stored = call.kept_arguments.as_deref().and_then(|it| serde_json::from_str(it).ok());
        let Some::<Attributes>(stored) = stored else { return false };
        let is_subjects = has_erased_caller(call) || self.traces.contains(&call.trace_id);
        let left = |value: &str| match is_subjects {
            true => ERASED.into(),
            false => {
                self.free_text(value, &Named::new(), Role::KeptArgument).unwrap_or(value.into())
            }
        };
        let left = Attributes::from_iter(stored.iter().map(|(path, value)| (path, left(value))));
        call.kept_arguments = serde_json::to_string(&left).ok().map(Into::into);
        left != stored
    }

    fn optional(&self, text: &mut Option<CompactString>, named: &Named) -> bool {
        text.as_deref()
            .and_then(|it| self.free_text(it, named, Role::Other))
            .is_some_and(|left| text.replace(left.into()) != *text)
    }

    fn link(&self, id: &mut Option<CompactString>) -> bool {
        id.as_deref()
            .and_then(|it| self.free_text(it, &Named::new(), Role::Link))
            .map(|left| id.replace(left.into()))
            .is_some()
    }

    /// Scrubs each item of a JSON list of events or links, and returns whether any changed.
    fn list<T: serde::Serialize + serde::de::DeserializeOwned>(
        json: &mut Option<CompactString>,
        mut scrub: impl FnMut(&mut T) -> bool,
    ) -> bool {
        let mut items: Vec<T> =
            json.as_deref().and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let has_changed = items.iter_mut().fold(false, |so_far, item| scrub(item) | so_far);
        if has_changed {
            *json = serde_json::to_string(&items).ok().map(Into::into);
        }
        has_changed
    }

    fn ids(&self, ids: [(Kind, &mut Option<CompactString>); 3]) -> Named {
        let erased = ids.iter().filter_map(|(kind, id)| {
            Some((*kind, id.as_ref().filter(|id| self.is_erased(*kind, id))?.to_string()))
        });
        let named: Named = erased.collect();
        for (kind, id) in ids {
            let goes = |it: &(Kind, String)| {
                it.0 == kind || it.0 == Kind::Tenant || (it.0, kind) == (Kind::User, Kind::Token)
            };
            if id.is_some() && named.iter().any(goes) {
                *id = Some(ERASED.into());
            }
        }
        named
    }
}

pub(super) fn has_erased_caller(call: &Call) -> bool {
    [&call.user_id, &call.tenant_id].into_iter().any(|id| id.as_deref() == Some(ERASED))
}

/// Erases every kept argument among the attributes, and returns whether any changed.
fn erase_kept_arguments(attributes: &mut Attributes) -> bool {
    let left = attributes
        .iter()
        .map(|(key, it)| (key, if key.starts_with(KEPT_PREFIX) { ERASED } else { it }));
    let left = Attributes::from_iter(left);
    std::mem::replace(attributes, left) != *attributes
}

impl RowEditor for Scrubber {
    fn span(&mut self, span: &mut Span) -> bool {
        if !self.resources.contains_key(&span.resource) {
            let mut attributes: Attributes =
                serde_json::from_str(&span.resource).unwrap_or_default();
            let named = self.named_in(&attributes);
            let left = self
                .attributes(&mut attributes, &named)
                .then(|| serde_json::to_string(&attributes).unwrap_or_default().into());
            self.resources
                .insert(span.resource.clone(), (left.unwrap_or(span.resource.clone()), named));
        }
        let ((mut resource, mut named), own) =
            (self.resources[&span.resource].clone(), self.named_in(&span.attributes));
        if !own.is_empty() {
            let mut attributes: Attributes = serde_json::from_str(&resource).unwrap_or_default();
            if self.attributes(&mut attributes, &own) {
                resource = serde_json::to_string(&attributes).unwrap_or_default().into();
            }
        }
        named.extend(own);
        let role = if span.name.starts_with("tools/") { Role::Structural } else { Role::Other };
        let name = self.free_text(&span.name, &named, role);
        (std::mem::replace(&mut span.resource, resource) != span.resource)
            | name.is_some_and(|name| std::mem::replace(&mut span.name, name.into()) != span.name)
            | self.attributes(&mut span.attributes, &named)
            | (self.traces.contains(&span.trace_id) && erase_kept_arguments(&mut span.attributes))
            | self.optional(&mut span.status_message, &named)
            | Self::list(&mut span.links, |link: &mut Link| {
                self.attributes(&mut link.attributes, &named)
            })
            | Self::list(&mut span.events, |event: &mut Event| {
                let name = self.free_text(&event.name, &named, Role::Other);
                name.map(|name| event.name = name).is_some()
                    | self.attributes(&mut event.attributes, &named)
            })
    }

    fn call(&mut self, call: &mut Call) -> bool {
        let named = self.ids([
            (Kind::User, &mut call.user_id),
            (Kind::Tenant, &mut call.tenant_id),
            (Kind::Token, &mut call.token_id),
        ]);
        let have_arguments_changed = self.kept_arguments(call);
        let texts = [
            &mut call.target,
            &mut call.error_message,
            &mut call.failed_dependency,
            &mut call.failing_dependency,
        ];
        let hosts = call
            .dependencies
            .iter()
            .map(|(name, ms)| {
                (self.free_text(name, &named, Role::Other).unwrap_or(name.into()), ms.to_owned())
            })
            .collect();
        texts
            .into_iter()
            .fold(!named.is_empty(), |so_far, text| self.optional(text, &named) | so_far)
            | have_arguments_changed
            | self.link(&mut call.session_id)
            | self.link(&mut call.request_id)
            | (std::mem::replace(&mut call.dependencies, hosts) != call.dependencies)
            | self.attributes(&mut call.attributes, &named)
    }

    fn context(&mut self, context: &mut Context) -> bool {
        let named = self.ids([
            (Kind::User, &mut context.user_id),
            (Kind::Tenant, &mut context.tenant_id),
            (Kind::Token, &mut None),
        ]);
        self.free_text(&context.session_id, &named, Role::Link)
            .map(|id| context.session_id = id.into())
            .is_some()
            | !named.is_empty()
    }
}
