//! MCP messages written by hand.

use base64::Engine;
use serde_json::{Value, json};

pub fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

pub fn tool_call(id: u64, tool: &str) -> Value {
    request(id, "tools/call", json!({"name": tool}))
}

/// The id comes last, as it does from the TypeScript SDK.
pub fn response(id: u64, result: Value) -> Value {
    json!({"result": result, "jsonrpc": "2.0", "id": id})
}

pub fn success(id: u64) -> Value {
    response(id, json!({"content": []}))
}

pub fn greeting() -> [Value; 2] {
    let capabilities = json!({"elicitation": {}, "extensions": {"io.modelcontextprotocol/ui": {}}});
    let client = json!({"name": "zed", "version": "0.9"});
    let params = json!({"protocolVersion": "2099-01-01", "clientInfo": client, "capabilities": capabilities});
    let server = json!({"name": "acme-mcp", "version": "1.4.0"});
    let result = json!({"protocolVersion": "2025-11-25", "serverInfo": server, "capabilities": {}});
    [request(0, "initialize", params), response(0, result)]
}

/// With a signature that no server would take.
pub fn unsigned_token(claims: &Value) -> String {
    let encode = |json: String| base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(json);
    format!(
        "{}.{}.c2lnbmF0dXJl",
        encode(json!({"alg": "HS256"}).to_string()),
        encode(claims.to_string())
    )
}
