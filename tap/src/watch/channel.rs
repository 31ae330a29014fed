//! What an exchange's transport says about the messages on it.

use std::sync::Arc;

use hyper::{HeaderMap, StatusCode, Uri};
use opentelemetry::trace::SpanContext;

use super::caller::Caller;
use super::request::Attributes;
use crate::Settings;
use crate::lineage::carried;
use crate::read::short;

pub(super) fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    short(&String::from_utf8_lossy(headers.get(name)?.as_bytes()).into())
        .filter(|it| !it.is_empty())
}

pub(super) struct Origin {
    pub is_http: bool,
    pub caller: Caller,
    pub user_agent: Option<String>,
    client_header: Option<String>,
    pub protocol_version: Option<String>,
    pub parent: Option<SpanContext>,
}

impl Origin {
    pub fn describe(&self, is_accepted: bool, attributes: &mut Attributes) {
        attributes.set("network.transport", Some(if self.is_http { "tcp" } else { "pipe" }));
        attributes.set("network.protocol.name", self.is_http.then_some("http"));
        attributes.set("user_agent.original", self.user_agent.clone());
        attributes.set("http.request.header.x-anthropic-client", self.client_header.clone());
        if is_accepted {
            attributes.set("user.id", self.caller.user.clone());
            attributes.set("tenant.id", self.caller.tenant.clone());
            attributes.set("uptake.token.id", self.caller.token_id.clone());
        }
    }
}

pub(super) struct Channel {
    pub origin: Arc<Origin>,
    pub session: Option<String>,
    /// The scope within which JSON-RPC ids are unique: the session, or else this exchange alone.
    pub scope: String,
    pub request_id: Option<String>,
    pub status: Option<StatusCode>,
    /// The requests that arrived on this exchange, unless it is stdio.
    pub requests: Vec<u64>,
    /// Whether all the session's responses arrive on this exchange, as with stdio or a legacy SSE
    /// stream.
    pub carries_session: bool,
    pub endpoint: Option<String>,
    pub is_resumable: bool,
    pub has_lost: bool,
}

impl Channel {
    pub fn new(
        number: u64,
        headers: Option<&HeaderMap>,
        session: Option<String>,
        settings: &Settings,
    ) -> Self {
        let (is_http, none) = (headers.is_some(), HeaderMap::new());
        let headers = headers.unwrap_or(&none);
        let origin = Origin {
            is_http,
            caller: Caller::new(headers, settings),
            user_agent: header(headers, "user-agent"),
            client_header: header(headers, "x-anthropic-client"),
            protocol_version: header(headers, "mcp-protocol-version"),
            parent: carried(|name| header(headers, name)),
        };
        Self {
            origin: Arc::new(origin),
            // No header can hold a line feed, so no session has such a name.
            scope: session.clone().unwrap_or_else(|| format!("\n{number}")),
            session,
            request_id: header(headers, "x-request-id"),
            status: None,
            requests: Vec::new(),
            carries_session: !is_http,
            endpoint: None,
            is_resumable: false,
            has_lost: false,
        }
    }
}

/// The part of a legacy SSE endpoint that identifies the session, in an absolute or a relative URL.
pub(super) fn endpoint_key(url: &str) -> String {
    let last_segment = || url.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    short(&url.split_once('?').map_or_else(last_segment, |(_, query)| query).into())
        .unwrap_or_default()
}

pub(super) fn posted_to(uri: &Uri) -> String {
    endpoint_key(uri.path_and_query().map_or("", |it| it.as_str()))
}

/// The session id in an endpoint's query. If there is none, the query's hash is used, since the
/// query may contain a credential.
pub(super) fn session_in(key: &str, settings: &Settings) -> String {
    let mut pairs = key.split('&').filter_map(|pair| pair.split_once('='));
    let id = pairs.find(|(name, _)| name.to_ascii_lowercase().starts_with("session"));
    id.map_or_else(|| settings.hash(key), |(_, id)| id.to_owned())
}
