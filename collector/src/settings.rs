use serde::Deserialize;

/// The `[collector]` table of the configuration file.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Applies before and after decompression.
    pub max_request_mib: std::num::NonZeroU8,
    pub error_text: ErrorText,
    /// Attributes to store as sent, though their names suggest a payload, header or credential.
    pub keep_attributes: Vec<String>,
    /// More attributes to treat as payloads.
    pub redact_attributes: Vec<String>,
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
            error_text: ErrorText::Mask,
            keep_attributes: Vec::new(),
            redact_attributes: Vec::new(),
        }
    }
}
