//! The tools of a `tools/list` result, as they are stored.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::ArgumentSchema;

/// One tool of a `tools/list` result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListedTool {
    pub name: String,
    pub description: String,
    /// A hash of its input and output schemas.
    pub schema: String,
    /// What its input schema asks for. It is unknown in a listing that format 1 sealed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<ArgumentSchema>,
    pub read_only: Option<bool>,
    pub destructive: Option<bool>,
    pub has_ui: bool,
    /// Whether only the tool's MCP App calls it, which is often by polling.
    pub is_app_only: bool,
    /// The size of the name, description and input schema, which is what a model reads.
    pub bytes: usize,
}

impl ListedTool {
    /// A hash of what a model reads of these tools: their names, descriptions and schemas.
    pub fn hash_of(tools: &[Self]) -> String {
        let read =
            Value::from_iter(tools.iter().map(|it| json!([it.name, it.description, it.schema])));
        blake3::hash(read.to_string().as_bytes()).to_hex()[..16].to_owned()
    }

    /// Reads the tools of a listing, and sorts them by name.
    pub fn all_in(tools: &[Value]) -> Vec<Self> {
        let read = |tool: &Value| {
            let mut schemas = json!([tool["inputSchema"], tool["outputSchema"]]);
            schemas.sort_all_objects();
            let ui = &tool["_meta"]["ui"];
            Some(Self {
                name: tool["name"].as_str()?.to_owned(),
                description: tool["description"].as_str().unwrap_or_default().replace("\r\n", "\n"),
                schema: blake3::hash(schemas.to_string().as_bytes()).to_hex()[..16].to_owned(),
                input: tool.get("inputSchema").map(ArgumentSchema::of),
                read_only: tool["annotations"]["readOnlyHint"].as_bool(),
                destructive: tool["annotations"]["destructiveHint"].as_bool(),
                has_ui: ui["resourceUri"].is_string()
                    || tool["_meta"]["ui/resourceUri"].is_string(),
                is_app_only: ui["visibility"] == json!(["app"]),
                bytes: json!([tool["name"], tool["description"], tool["inputSchema"]])
                    .to_string()
                    .len(),
            })
        };
        let mut tools: Vec<_> = tools.iter().filter_map(read).collect();
        tools.sort_by(|one, other| one.name.cmp(&other.name));
        tools
    }
}
