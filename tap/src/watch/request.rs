//! A pending request, and its conversion to a span.

use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use hyper::StatusCode;
use opentelemetry::trace::SpanKind;
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::trace::SpanData;
use uptake_conventions::Approval;

use super::channel::Origin;
use super::outcome::Outcome;
use super::peers::Peers;
use crate::lineage::Lineage;

static SCOPE: LazyLock<InstrumentationScope> = LazyLock::new(|| {
    InstrumentationScope::builder("uptake.tap").with_version(env!("CARGO_PKG_VERSION")).build()
});

#[derive(Clone, Default)]
pub(super) struct Attributes(pub Vec<KeyValue>);

impl Attributes {
    pub fn set(&mut self, key: &'static str, value: Option<impl Into<opentelemetry::Value>>) {
        self.0.extend(value.map(|value| KeyValue::new(key, value)));
    }
}

pub(super) struct Request {
    pub exchange: u64,
    /// The scope and the JSON-RPC id that its response will have.
    pub key: (String, String),
    pub method: String,
    /// The tool or prompt.
    pub target: Option<String>,
    /// The task that this asks about, or the cursor of a listing.
    pub subject: Option<String>,
    /// The task that runs this call.
    pub task: Option<String>,
    pub arguments_hash: Option<String>,
    pub start: SystemTime,
    pub lineage: Lineage,
    pub attributes: Attributes,
    pub origin: Arc<Origin>,
    pub peers: Peers,
    pub session: Option<String>,
    pub request_id: Option<String>,
    pub http_status: Option<StatusCode>,
    pub approval: Option<Approval>,
    /// The keys of its task's requests to open a URL.
    pub url_requests: Vec<String>,
    /// Set if the request seems to be over, but a response may still come.
    pub lingering: Option<Lingering>,
}

pub(super) struct Lingering {
    pub outcome: Outcome,
    pub since: SystemTime,
    pub until: SystemTime,
    /// The client has given up, so a response would no longer change its outcome.
    pub is_final: bool,
}

impl Request {
    /// Builds the request's span. `is_accepted` says whether the server accepted the caller's
    /// identity.
    pub fn into_span(self, outcome: Outcome, end: SystemTime, is_accepted: bool) -> SpanData {
        let Self { mut attributes, origin, lineage, method, .. } = self;
        let name = self.target.map_or(method.clone(), |target| format!("{method} {target}"));
        attributes.set("mcp.method.name", Some(method));
        self.peers.describe(&mut attributes);
        origin.describe(is_accepted, &mut attributes);
        // A refused request would otherwise inherit the user of the session that it names.
        let is_denied =
            self.http_status.is_some_and(|status| [401, 403].contains(&status.as_u16()));
        attributes.set("mcp.session.id", self.session.filter(|_| is_accepted || !is_denied));
        let request_id = self.request_id.unwrap_or_else(|| lineage.context.span_id().to_string());
        attributes.set("uptake.request.id", Some(request_id));
        attributes
            .set("http.response.status_code", self.http_status.map(|it| i64::from(it.as_u16())));
        attributes.set("uptake.approval", self.approval.map(Approval::as_str));
        let status = outcome.describe(&mut attributes);
        SpanData {
            span_context: lineage.context,
            parent_span_id: lineage.parent,
            parent_span_is_remote: lineage.parent != opentelemetry::SpanId::INVALID,
            span_kind: SpanKind::Server,
            name: name.into(),
            start_time: self.start,
            end_time: end.max(self.start),
            attributes: attributes.0,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status,
            instrumentation_scope: SCOPE.clone(),
        }
    }
}
