//! Tokens for programs. A token names its project, and only its hash is stored.

use chrono::{DateTime, SubsecRound, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::{ProjectId, Scope};

use crate::metadata::Edit;
use crate::{Project, Store, StoreError};

/// The prefix of every token. It lets secret scanners find a token, and lets a server tell an
/// Uptake token from another backend's.
pub const TOKEN_PREFIX: &str = "uptake_";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    pub scope: Scope,
    /// A description of what the token is for.
    pub name: Option<String>,
    /// For an ingest token: the environment of spans that name none.
    pub environment: Option<String>,
}

impl TokenRequest {
    /// Validates the request and trims its texts. A blank text becomes `None`.
    pub fn checked(self) -> Result<Self, &'static str> {
        let [name, environment] = [self.name, self.environment]
            .map(|text| Some(text?.trim().to_owned()).filter(|text| !text.is_empty()));
        if name.iter().chain(&environment).any(|text| text.chars().count() > 100) {
            return Err("a token's name and environment have at most 100 characters");
        }
        if environment.is_some() && self.scope != Scope::Ingest {
            return Err("only an ingest token has an environment");
        }
        Ok(Self { scope: self.scope, name, environment })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    /// The token's id, which is not secret.
    pub id: String,
    pub scope: Scope,
    pub name: Option<String>,
    pub environment: Option<String>,
    pub created: DateTime<Utc>,
    pub revoked: Option<DateTime<Utc>>,
}

impl Token {
    /// The id of the token with this secret. Text that is not a secret is treated as an id already.
    pub fn id_of(text: &str) -> String {
        let text = text.trim();
        if text.starts_with(TOKEN_PREFIX) {
            hash_of(text)[..12].into()
        } else {
            text.to_lowercase()
        }
    }
}

/// Generates a secret: 256 random bits, in hexadecimal.
pub fn new_secret() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

/// Hashes a secret for storage. A secret has 256 random bits, so a fast hash is enough.
pub(crate) fn hash_of(secret: &str) -> String {
    blake3::hash(secret.as_bytes()).to_hex().to_string()
}

impl Project {
    /// Creates a token and returns it with its secret, which cannot be read again.
    pub async fn create_token(
        &self,
        request: TokenRequest,
        author: &str,
    ) -> Result<(Token, String), StoreError> {
        self.add_token(request, author, &new_secret()).await
    }

    /// Like [`Self::create_token`], but the same request with the same nonce gives the same token and
    /// secret again, so that a form can be sent twice. The nonce must be as hard to guess as a secret.
    pub async fn create_token_once(
        &self,
        request: TokenRequest,
        author: &str,
        nonce: &str,
    ) -> Result<(Token, String), StoreError> {
        let seed = serde_json::json!(["token", nonce, author, request]).to_string();
        let random = blake3::keyed_hash(&self.hash_key().await?, seed.as_bytes());
        self.add_token(request, author, &random.to_hex()).await
    }

    async fn add_token(
        &self,
        TokenRequest { scope, name, environment }: TokenRequest,
        author: &str,
        random: &str,
    ) -> Result<(Token, String), StoreError> {
        let secret = format!("{TOKEN_PREFIX}{}_{random}", self.id());
        let hash = hash_of(&secret);
        let (id, created) = (Token::id_of(&secret), Utc::now().trunc_subsecs(0));
        let change = format!("created the {scope} token {id}");
        let token = Token { id, scope, name, environment, created, revoked: None };
        let edit = Edit::AddToken { hash: hash.clone(), token: token.clone() };
        self.edit(author, &change, edit, |it| !it.tokens.contains_key(&hash)).await?;
        Ok((self.metadata().await?.tokens.get(&hash).cloned().unwrap_or(token), secret))
    }

    /// Revokes a token and returns it, or `None` if there is no such token.
    pub async fn revoke_token(&self, id: &str, author: &str) -> Result<Option<Token>, StoreError> {
        let (change, edit) = (format!("revoked the token {id}"), Edit::RevokeToken(id.into()));
        self.edit(author, &change, edit, |it| it.live_token(id).is_some()).await?;
        Ok(self.metadata().await?.tokens().into_iter().find(|token| token.id == id))
    }
}

impl Store {
    /// Finds the project and token of a secret. Returns `None` if the token is unknown or revoked.
    pub async fn authenticate(&self, secret: &str) -> Result<Option<(Project, Token)>, StoreError> {
        let Some(id) = project_of_token(secret) else { return Ok(None) };
        let Some(project) = self.find(&id).await? else { return Ok(None) };
        let token = project.metadata().await?.tokens.get(&hash_of(secret)).cloned();
        Ok(token.filter(|token| token.revoked.is_none()).map(|token| (project, token)))
    }
}

/// Extracts the bearer token from the value of an `Authorization` header.
pub fn bearer_token(header: &str) -> Option<&str> {
    let (scheme, token) = header.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// The project that a token claims to belong to. This does not authenticate the token.
pub fn project_of_token(secret: &str) -> Option<ProjectId> {
    secret.strip_prefix(TOKEN_PREFIX)?.rsplit_once('_')?.0.parse().ok()
}
