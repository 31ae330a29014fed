//! What client and server say about themselves.

use std::sync::Arc;

use opentelemetry::{Array, StringValue};
use serde_json::Value;

use super::request::Attributes;
use crate::read::short;

const MAX_CAPABILITIES: usize = 32;
const APPS: &str = "io.modelcontextprotocol/ui";
const CONVERSATION_KEYS: [&str; 5] = [
    "openai/session",
    "com.anthropic/session",
    "sessionId",
    "vscode.conversationId",
    "gen_ai.conversation.id",
];

/// The client's and the server's details, from `initialize` or from each message of the stateless
/// protocol.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Peers {
    pub client_name: Option<String>,
    client_version: Option<String>,
    /// The names of the client's capabilities, including the ids of its extensions.
    capabilities: Option<Arc<[String]>>,
    protocol_version: Option<String>,
    pub server_name: Option<String>,
    server_version: Option<String>,
}

/// A member of `initialize`, or its counterpart in `_meta`.
fn stated<'a>(body: &'a Value, is_handshake: bool, member: &str, in_meta: &str) -> &'a Value {
    let direct = body.get(member).filter(|_| is_handshake);
    let meta = || body.get("_meta")?.get(format!("io.modelcontextprotocol/{in_meta}"));
    direct.or_else(meta).unwrap_or(&Value::Null)
}

impl Peers {
    /// Updates the details from a request's `params` or a response's `result`.
    pub fn learn(&mut self, method: &str, body: &Value) {
        let is_handshake = ["initialize", "server/discover"].contains(&method);
        let get = |member, in_meta| stated(body, is_handshake, member, in_meta);
        let (client, server) = (get("clientInfo", "clientInfo"), get("serverInfo", "serverInfo"));
        if client.is_object() {
            (self.client_name, self.client_version) =
                (short(&client["name"]), short(&client["version"]));
        }
        if server.is_object() {
            (self.server_name, self.server_version) =
                (short(&server["name"]), short(&server["version"]));
        }
        self.protocol_version =
            short(get("protocolVersion", "protocolVersion")).or(self.protocol_version.take());
        // In a result, `capabilities` are the server's.
        let is_greeting = body.get("clientInfo").is_some();
        if let Some(all) =
            stated(body, is_greeting, "capabilities", "clientCapabilities").as_object()
        {
            let extensions = all.get("extensions").and_then(Value::as_object).into_iter().flatten();
            let names = all.iter().chain(extensions).map(|(name, _)| name);
            let names = names.filter(|name| *name != "extensions" && name.len() <= 64);
            let mut names: Vec<_> = names.take(MAX_CAPABILITIES).cloned().collect();
            names.sort_unstable();
            self.capabilities = Some(names.into());
        }
    }

    pub fn server_alone(&self) -> Self {
        let Self { server_name, server_version, .. } = self.clone();
        Self { server_name, server_version, ..Self::default() }
    }

    pub fn with_protocol_version(mut self, header: Option<String>) -> Self {
        self.protocol_version = header.or(self.protocol_version);
        self
    }

    pub fn describe(self, attributes: &mut Attributes) {
        attributes.set("mcp.client.name", self.client_name);
        attributes.set("mcp.client.version", self.client_version);
        attributes.set("mcp.protocol.version", self.protocol_version);
        attributes.set("mcp.server.name", self.server_name);
        attributes.set("mcp.server.version", self.server_version);
        if let Some(names) = self.capabilities {
            attributes.set("uptake.client.ui", Some(names.iter().any(|name| name == APPS)));
            let names = names.iter().cloned().map(StringValue::from).collect();
            attributes.set(
                "uptake.client.capabilities",
                Some(opentelemetry::Value::Array(Array::String(names))),
            );
        }
    }
}

pub(super) fn conversation(params: &Value) -> Option<String> {
    CONVERSATION_KEYS.iter().find_map(|key| short(&params["_meta"][key]))
}
