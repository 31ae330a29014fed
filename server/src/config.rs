//! The file that `--config` names. It holds no secret, only where each one is.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use serde::Deserialize;
use uptake_query::QueryEngine;
use uptake_schemas::{Principal, ProjectId};
use url::Url;

use crate::message::Format;
use crate::secret::Secret;
use crate::webhook::Webhook;

/// The whole configuration file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    collector: uptake_collector::Settings,
    privacy: Privacy,
    pub queries: uptake_query::Limits,
    pub cluster: Cluster,
    pub alerts: Alerts,
    pub server: Hosting,
    pub tls: Option<Tls>,
    pub sign_in: Option<SignIn>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Privacy {
    pseudonym_key: Option<Secret>,
}

/// The `[cluster]` table.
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

    fn connect(&self) -> Result<Option<uptake_query::Cluster>> {
        for url in &self.workers {
            let is_plain = ["http", "https"].contains(&url.scheme())
                && url.as_str() == format!("{}/", url.origin().ascii_serialization());
            ensure!(is_plain, "write each of cluster.workers as in http://10.0.0.5:4319");
        }
        if self.workers.is_empty() {
            return Ok(None);
        }
        let workers = self.workers.iter().unique().cloned().collect();
        Ok(Some(uptake_query::Cluster::new(workers, &self.secret()?, self.partition_kib)))
    }
}

/// The `[server]` table.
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

/// The `[tls]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// The `[sign_in]` table, for OpenID Connect.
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

/// The `[alerts]` table of the configuration file.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    every_seconds: std::num::NonZeroU16,
    /// A webhook's URL is a secret, and is never logged.
    webhooks: BTreeMap<ProjectId, Secret>,
    /// The webhooks that take another format than Slack's.
    formats: BTreeMap<ProjectId, Format>,
    /// The projects whose webhooks get the weekly digest.
    digests: Vec<ProjectId>,
}

impl Default for Alerts {
    fn default() -> Self {
        let every_seconds = std::num::NonZeroU16::new(60).expect("not zero");
        Self {
            every_seconds,
            webhooks: BTreeMap::new(),
            formats: BTreeMap::new(),
            digests: Vec::new(),
        }
    }
}

impl Alerts {
    pub fn pause(&self) -> Duration {
        Duration::from_secs(self.every_seconds.get().into())
    }

    /// The webhook of each project. `UPTAKE_WEBHOOK_URL` applies to the home project alone, so
    /// that no team gets another's alerts.
    pub fn webhooks(&self, home: &ProjectId) -> Result<BTreeMap<ProjectId, Webhook>> {
        let of_home = Secret::of_variable("UPTAKE_WEBHOOK_URL")?.map(|url| Ok((home.clone(), url)));
        let listed = self.webhooks.iter().map(|(project, secret)| {
            Ok((
                project.clone(),
                secret.read().with_context(|| format!("alerts.webhooks.{project}"))?,
            ))
        });
        let webhooks: BTreeMap<_, String> =
            of_home.into_iter().chain(listed).collect::<Result<_>>()?;
        for (project, url) in &webhooks {
            ensure!(url::Url::parse(url).is_ok(), "the webhook of `{project}` is not a URL");
        }
        for project in self.formats.keys().chain(&self.digests) {
            ensure!(
                webhooks.contains_key(project),
                "alerts.formats or alerts.digests names `{project}`, which has no webhook; set UPTAKE_WEBHOOK_URL or alerts.webhooks"
            );
        }
        let webhook = |(project, url): (ProjectId, String)| {
            let format = self.formats.get(&project).copied().unwrap_or_default();
            (project.clone(), Webhook { url, format, gets_digest: self.digests.contains(&project) })
        };
        Ok(webhooks.into_iter().map(webhook).collect())
    }
}

impl Config {
    /// An engine with the configured limits and workers. `data_dir` is `None` for a bucket.
    pub fn query_engine(&self, data_dir: Option<&Path>) -> Result<QueryEngine> {
        Ok(QueryEngine::new(self.queries.clone(), data_dir, self.cluster.connect()?))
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
