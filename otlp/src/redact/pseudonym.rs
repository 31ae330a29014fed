//! User ids as keyed hashes. The key is never stored with the data.

use uptake_schemas::{Field, is_placeholder};

const PERSON_ATTRIBUTES: [&str; 14] = [
    "user.email",
    "user.name",
    "user.full_name",
    "user.username",
    "enduser.email",
    "jwt.sub",
    "http.request.header.x-user-id",
    "http.request.header.x_user_id",
    "enduser.name",
    "gen_ai.user",
    "gen_ai.request.user",
    "llm.user",
    "langfuse.user.id",
    "traceloop.association.properties.user_id",
];

/// The key that turns user ids into pseudonyms.
#[derive(Clone)]
pub struct Pseudonyms([u8; 32]);

impl std::fmt::Debug for Pseudonyms {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Pseudonyms")
    }
}

impl Pseudonyms {
    pub fn new(secret: &str) -> Self {
        Self(blake3::derive_key("uptake 2026 user pseudonyms", secret.as_bytes()))
    }

    /// The pseudonym of a user id. A placeholder such as `anonymous` stays as it is, so that it
    /// does not count as a user.
    pub fn of(&self, id: &str) -> String {
        if is_placeholder(Field::UserId, id) {
            return id.into();
        }
        format!("u_{}", &blake3::keyed_hash(&self.0, id.as_bytes()).to_hex()[..32])
    }

    /// Whether an id has the form of a pseudonym.
    pub fn is_pseudonym(id: &str) -> bool {
        id.strip_prefix("u_").is_some_and(|hash| hash.len() == 32 && hex::decode(hash).is_ok())
    }

    /// A fingerprint that tells this key from another, without revealing either.
    pub fn check(&self) -> String {
        self.of("which key is this?")
    }

    pub(super) fn attributes() -> impl Iterator<Item = &'static str> {
        Field::UserId.attribute_names().iter().copied().chain(PERSON_ATTRIBUTES)
    }
}
