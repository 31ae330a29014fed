//! A small MCP client that lists a live server's tools and probes its authentication. It never
//! calls a tool.

mod auth;
mod http;
mod stdio;

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use hyper::Uri;
use serde_json::{Value, json};
use uptake_conventions::STATELESS;

use crate::read::Message;
pub use auth::probe_auth;

const PATIENCE: Duration = Duration::from_secs(60);
const MAX_PAGES: u64 = 200;
const SESSION_PROTOCOL: &str = "2025-11-25";

/// The server to connect to: a stdio command or an HTTP URL.
pub enum Target {
    Command(Vec<OsString>),
    Url { url: Uri, token: Option<String> },
}

/// A server's name and the tools that it lists.
pub struct Listing {
    pub server: Option<String>,
    pub tools: Vec<Value>,
}

trait Link {
    /// Sends a message, and returns the response if the message is a request.
    fn send(&mut self, message: &Value) -> io::Result<Option<Message>>;
}

/// The probe's `clientInfo`. Its name makes Uptake count these requests as test traffic.
fn client_info() -> Value {
    json!({"name": "uptake-probe", "version": env!("CARGO_PKG_VERSION")})
}

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn initialize() -> Value {
    request(
        0,
        "initialize",
        json!({"protocolVersion": SESSION_PROTOCOL, "capabilities": {}, "clientInfo": client_info()}),
    )
}

/// Connects to the server and fetches every page of `tools/list`.
pub fn list_tools(target: &Target) -> io::Result<Listing> {
    let link: &mut dyn Link = match target {
        Target::Command(command) => &mut stdio::Child::start(command)?,
        Target::Url { url, token } => &mut http::Http::new(url, token.clone())?,
    };
    let mut ask = |message: Value| -> io::Result<_> {
        Ok(link.send(&message)?.map(|it| (it.result, it.error)).unwrap_or_default())
    };
    let (greeting, _) = ask(initialize())?;
    let mut params = json!({});
    if greeting.is_null() {
        // A server that has no handshake speaks the stateless protocol alone.
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": STATELESS,
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": client_info(),
        });
    } else {
        ask(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
    }
    let mut tools = Vec::new();
    for page in 1..=MAX_PAGES {
        let (result, error) = ask(request(page, "tools/list", params.clone()))?;
        let listed = result["tools"].as_array();
        tools.extend_from_slice(listed.ok_or_else(|| {
            io::Error::other(format!("tools/list gave no list of tools: {error}"))
        })?);
        if result["nextCursor"].as_str().is_none_or(str::is_empty) {
            let server = greeting
                .get("serverInfo")
                .unwrap_or(&result["_meta"]["io.modelcontextprotocol/serverInfo"]);
            return Ok(Listing { server: server["name"].as_str().map(Into::into), tools });
        }
        params["cursor"] = result["nextCursor"].clone();
    }
    Err(io::Error::other(format!("the listing has over {MAX_PAGES} pages")))
}
