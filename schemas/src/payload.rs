//! What redaction stores in place of arguments, results and messages.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The summary that replaces arguments, a result or a whole message in an attribute, stored as
/// JSON.
#[derive(Debug, Serialize, Deserialize)]
pub struct Payload {
    pub bytes: usize,
    /// A hash with the project's key, so equal values can be matched but not looked up.
    pub hash: String,
    /// The keys, with a type name in place of each value.
    pub shape: Value,
    #[serde(default, skip_serializing_if = "Kept::is_empty")]
    pub kept: Kept,
    /// No rule names the attribute. Its value was treated as a payload because it is long, or is
    /// JSON.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspected: bool,
}

impl Payload {
    /// Whether a stored value is a payload with [`Self::suspected`] set.
    pub fn is_suspected(stored: &str) -> bool {
        stored.ends_with(r#","suspected":true}"#)
    }
}

/// The protocol's own fields of a message, which hold no user data.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jsonrpc_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments_hash: Option<String>,
    /// The shape of the arguments, without their values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_error: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_type: Option<String>,
    /// The code of a JSON-RPC error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rpc_code: Option<String>,
    /// The tool's own code in a failed result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_code: Option<String>,
    /// The tools of a listing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<Value>>,
}

impl Kept {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
