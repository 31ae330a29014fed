//! The collector's configuration.

use std::num::NonZeroU32;

use serde::Deserialize;
use uptake_otlp::{DEFAULT_MAX_REQUEST_MIB, ErrorText, Pseudonyms, RedactionSettings};
use uptake_store::Project;

use crate::IngestError;

/// The `[collector]` table of the configuration file.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The size limit of one request, both before and after decompression.
    pub max_request_mib: std::num::NonZeroU8,
    /// The rate limit of each project.
    pub max_spans_per_second: NonZeroU32,
    /// Requests are refused while a project has more spans than this waiting to be refined.
    pub max_backlog_spans: NonZeroU32,
    pub error_text: ErrorText,
    /// Attributes to store as sent, though they look like a payload, a header or a credential.
    pub keep_attributes: Vec<String>,
    /// Single arguments of single tools whose values are stored, for the write audit.
    pub keep_arguments: Vec<uptake_schemas::KeptArgument>,
    /// More attributes to treat as payloads.
    pub redact_attributes: Vec<String>,
    /// More attributes that hold a user's id.
    pub user_attributes: Vec<String>,
    #[serde(skip)]
    pub pseudonyms: Option<Pseudonyms>,
}

impl Settings {
    pub(crate) fn redaction(&self) -> RedactionSettings {
        RedactionSettings {
            error_text: self.error_text,
            keep_attributes: self.keep_attributes.clone(),
            keep_arguments: self.keep_arguments.clone(),
            redact_attributes: self.redact_attributes.clone(),
            user_attributes: self.user_attributes.clone(),
            pseudonyms: self.pseudonyms.clone(),
        }
    }

    /// Fails if the project's user ids were pseudonymised with another key than this one. Each user
    /// would then count twice, or their real id would be stored.
    pub async fn check_key(&self, project: &Project) -> Result<(), IngestError> {
        let used =
            project.metadata().await.map_err(IngestError::unavailable)?.pseudonym_check.clone();
        if used.is_some() && used != self.pseudonyms.as_ref().map(Pseudonyms::check) {
            return Err(IngestError::WrongPseudonymKey(project.id().clone()));
        }
        Ok(())
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_request_mib: std::num::NonZeroU8::new(DEFAULT_MAX_REQUEST_MIB).expect("not zero"),
            max_spans_per_second: NonZeroU32::new(500_000).expect("not zero"),
            max_backlog_spans: NonZeroU32::new(20_000_000).expect("not zero"),
            user_attributes: Vec::new(),
            pseudonyms: None,
            error_text: ErrorText::Mask,
            keep_attributes: Vec::new(),
            keep_arguments: Vec::new(),
            redact_attributes: Vec::new(),
        }
    }
}
