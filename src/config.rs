//! The file that `--config` names. It holds no secret, only where each one is.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use uptake_schemas::Principal;
use url::Url;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    collector: uptake_collector::Settings,
    privacy: Privacy,
    pub queries: uptake_analytics::Limits,
    pub alerts: crate::server::Alerts,
    pub server: Hosting,
    pub tls: Option<Tls>,
    pub sign_in: Option<SignIn>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Privacy {
    pseudonym_key: Option<Secret>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hosting {
    pub public_url: Option<Url>,
    /// Where exporters reach OTLP/HTTP, for the page that tells them.
    pub public_otlp_url: Option<Url>,
    /// Names by which a loopback port may be reached, beside its own and the public URL's.
    pub allowed_hosts: Vec<String>,
    pub session_seconds: NonZeroU32,
    pub metrics_token: Option<Secret>,
}

impl Default for Hosting {
    fn default() -> Self {
        let session_seconds = NonZeroU32::new(12 * 3600).expect("not zero");
        Self {
            public_url: None,
            public_otlp_url: None,
            allowed_hosts: Vec::new(),
            session_seconds,
            metrics_token: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<Secret>,
    pub scopes: Option<Vec<String>>,
    pub groups_claim: Option<String>,
    #[serde(default)]
    pub trust_unverified_email: bool,
    #[serde(default)]
    pub admins: Vec<Principal>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a secret is { env = \"NAME\" } or { file = \"PATH\" }"
)]
pub enum Secret {
    Env { env: String },
    File { file: PathBuf },
}

impl Secret {
    /// From the variable of this name, or from the file that `NAME_FILE` names.
    pub fn of_variable(name: &str) -> Result<Option<String>> {
        let given = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
        let file = given(&format!("{name}_FILE")).map(|file| Self::File { file: file.into() });
        given(name).map(|_| Self::Env { env: name.into() }).or(file).map(|it| it.read()).transpose()
    }

    pub fn read(&self) -> Result<String> {
        let (place, text) = match self {
            Self::Env { env } => (format!("${env}"), std::env::var(env).unwrap_or_default()),
            Self::File { file } => {
                let place = file.display().to_string();
                let text = std::fs::read_to_string(file)
                    .with_context(|| format!("cannot read {place}"))?;
                (place, text)
            }
        };
        let secret = text.trim_start_matches('\u{feff}').trim();
        ensure!(!secret.is_empty(), "{place} is empty or not set");
        Ok(secret.into())
    }
}

impl Config {
    pub fn collector(&self) -> Result<uptake_collector::Settings> {
        let key = self
            .privacy
            .pseudonym_key
            .as_ref()
            .map(Secret::read)
            .transpose()
            .context("privacy.pseudonym_key")?;
        ensure!(
            key.as_ref().is_none_or(|it| it.len() >= 16),
            "privacy.pseudonym_key must have 16 characters or more"
        );
        Ok(uptake_collector::Settings {
            pseudonyms: key.as_deref().map(uptake_collector::Pseudonyms::new),
            ..self.collector.clone()
        })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)?;
        // The line itself is not shown, in case someone wrote a secret there.
        toml::from_str(&text).map_err(|error| {
            let line = text[..error.span().unwrap_or_default().start].matches('\n').count() + 1;
            anyhow!("line {line}: {}", error.message())
        })
    }
}
