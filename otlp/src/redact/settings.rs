//! What an operator can configure about redaction.

use serde::Deserialize;

use super::Pseudonyms;

/// The configuration's choices about what is stored. The collector's `Settings` describe each field.
#[derive(Clone, Debug, Default)]
pub struct RedactionSettings {
    pub error_text: ErrorText,
    pub keep_attributes: Vec<String>,
    pub keep_arguments: Vec<uptake_schemas::KeptArgument>,
    pub redact_attributes: Vec<String>,
    pub user_attributes: Vec<String>,
    pub pseudonyms: Option<Pseudonyms>,
}

/// What is stored of an error message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorText {
    /// The first line, with values masked.
    #[default]
    Mask,
    /// Nothing.
    Drop,
}
