use std::num::NonZeroU32;

use serde::Deserialize;
use uptake_store::Project;

use crate::{Pseudonyms, Refusal};

/// The `[collector]` table of the configuration file.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Applies before and after decompression.
    pub max_request_mib: std::num::NonZeroU8,
    /// For each project.
    pub max_spans_per_second: NonZeroU32,
    pub max_backlog_spans: NonZeroU32,
    pub error_text: ErrorText,
    /// Attributes to store as sent, though they look like a payload, a header or a credential.
    pub keep_attributes: Vec<String>,
    /// More attributes to treat as payloads.
    pub redact_attributes: Vec<String>,
    /// More attributes that hold a user's id.
    pub user_attributes: Vec<String>,
    #[serde(skip)]
    pub pseudonyms: Option<Pseudonyms>,
}

impl Settings {
    /// With another key, or none, each user would count twice, and their real ids might be stored.
    pub async fn check_key(&self, project: &Project) -> Result<(), Refusal> {
        let used = project.records().await.map_err(Refusal::unavailable)?.pseudonym_check.clone();
        if used.is_some() && used != self.pseudonyms.as_ref().map(Pseudonyms::check) {
            return Err(Refusal::OtherKey(project.id().clone()));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorText {
    /// Keep the first line, with values masked.
    Mask,
    Drop,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_request_mib: std::num::NonZeroU8::new(64).expect("not zero"),
            max_spans_per_second: NonZeroU32::new(500_000).expect("not zero"),
            max_backlog_spans: NonZeroU32::new(20_000_000).expect("not zero"),
            user_attributes: Vec::new(),
            pseudonyms: None,
            error_text: ErrorText::Mask,
            keep_attributes: Vec::new(),
            redact_attributes: Vec::new(),
        }
    }
}
