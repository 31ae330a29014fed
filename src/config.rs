//! The file that `--config` names. It holds no secret, only where each one is.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use serde::Deserialize;
use uptake_schemas::Principal;
use url::Url;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    collector: uptake_collector::Settings,
    privacy: Privacy,
    pub queries: uptake_analytics::Limits,
    pub cluster: Cluster,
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
pub struct Cluster {
    workers: Vec<Url>,
    secret: Option<Secret>,
    partition_kib: NonZeroU32,
    pub takeover_seconds: NonZeroU16,
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            workers: Vec::new(),
            secret: None,
            partition_kib: NonZeroU32::new(16 << 10).expect("not zero"),
            takeover_seconds: NonZeroU16::new(15).expect("not zero"),
        }
    }
}

impl Cluster {
    pub fn secret(&self) -> Result<String> {
        let advice = "workers need cluster.secret in the configuration, the same on every node";
        self.secret.as_ref().context(advice)?.read_key().context("cluster.secret")
    }

    fn join(&self) -> Result<()> {
        for url in &self.workers {
            let is_plain = ["http", "https"].contains(&url.scheme())
                && url.as_str() == format!("{}/", url.origin().ascii_serialization());
            ensure!(is_plain, "write each of cluster.workers as in http://10.0.0.5:4319");
        }
        if !self.workers.is_empty() {
            let workers = self.workers.iter().unique().cloned().collect();
            uptake_analytics::Cluster::join(workers, &self.secret()?, self.partition_kib);
        }
        Ok(())
    }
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
    pub admin_token: Option<Secret>,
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
            admin_token: None,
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

    /// For one that must not be guessed.
    pub fn read_key(&self) -> Result<String> {
        let key = self.read()?;
        ensure!(key.len() >= 16, "it must have 16 characters or more");
        Ok(key)
    }
}

impl Config {
    pub fn apply_to_queries(&self, data_dir: Option<&Path>) -> Result<()> {
        self.queries.apply(data_dir);
        self.cluster.join()
    }

    pub fn collector(&self) -> Result<uptake_collector::Settings> {
        let key = self
            .privacy
            .pseudonym_key
            .as_ref()
            .map(Secret::read_key)
            .transpose()
            .context("privacy.pseudonym_key")?;
        Ok(uptake_collector::Settings {
            pseudonyms: key.as_deref().map(uptake_otlp::Pseudonyms::new),
            ..self.collector.clone()
        })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)?;
        // The line itself is not shown, in case someone wrote a secret there.
        toml::from_str(&text).map_err(|error| {
            let line = text[..error.span().unwrap_or_default().start].matches('\n').count() + 1;
            match text.lines().nth(line - 1).is_some_and(|it| it.contains('\u{a0}')) {
                true => anyhow!(
                    "line {line}: {}. It has a non-breaking space; type a plain one",
                    error.message()
                ),
                false => anyhow!("line {line}: {}", error.message()),
            }
        })
    }
}
