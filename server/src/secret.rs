//! Secrets, which the configuration names but never holds.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// Where a secret is: in an environment variable, or in a file.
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
    /// Reads the secret in the environment variable `name`, or in the file that `NAME_FILE` names.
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

    /// Like [`Self::read`], for a secret that must be long enough not to be guessed.
    pub fn read_key(&self) -> Result<String> {
        let key = self.read()?;
        ensure!(key.len() >= 16, "it must have 16 characters or more");
        Ok(key)
    }
}
