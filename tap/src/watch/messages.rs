//! Applies each JSON-RPC message to the pending requests.

use std::time::SystemTime;

use hyper::StatusCode;
use serde_json::Value;
use uptake_conventions::{Approval, TOOL_CALL};

use super::channel::Channel;
use super::outcome::Outcome;
use super::peers::{self, Peers};
use super::request::{Attributes, Request};
use super::{LINGER, MAX_PENDING, Watcher, approval};
use crate::feed::Side;
use crate::lineage::{Lineage, carried};
use crate::read::{Message, short};

/// The key that matches a response to its request. The ids 1 and "1" have different keys.
fn key(channel: &Channel, id: &Value) -> (String, String) {
    let quote = if id.is_string() { "\"" } else { "" };
    // Some JSON libraries write every number with a fraction, as in 3.0.
    let whole = id.as_f64().filter(|it| id.is_f64() && it.fract() == 0.0).map(|it| it.to_string());
    (channel.scope.clone(), format!("{quote}{}", whole.or_else(|| short(id)).unwrap_or_default()))
}

/// The keys to try for a reply: the id as sent, and then as the other JSON type. The official SDKs
/// accept "3" as a reply to the id 3.
fn keys_of_reply(channel: &Channel, id: &Value) -> [(String, String); 2] {
    let (scope, exact) = key(channel, id);
    let retyped = exact.strip_prefix('"').map_or_else(|| format!("\"{exact}"), str::to_owned);
    [(scope.clone(), exact), (scope, retyped)]
}

/// A URI with all but its scheme masked, as in `file:…`.
fn scheme_of(uri: &Value) -> Option<String> {
    let (scheme, _) = uri.as_str()?.split_once(':')?;
    let is_scheme = scheme.bytes().all(|it| it.is_ascii_alphanumeric() || b"+-.".contains(&it));
    (is_scheme && scheme.len() <= 32).then(|| format!("{scheme}:…"))
}

impl Request {
    /// A key that is the same for every round of one call.
    pub(super) fn round_key(&self) -> String {
        let caller = &self.origin.caller;
        format!(
            "{:?}",
            (&self.target, &self.arguments_hash, &self.session, &caller.user, &caller.token_id)
        )
    }

    /// The key under which the handshake is remembered: the session, or else the token and user
    /// agent. A server without sessions forgets the handshake, but one token is still one client.
    fn handshake_key(&self) -> Option<String> {
        let by_token = || {
            let token = self.origin.caller.fingerprint.as_ref()?;
            Some(format!("\n{token}{}", self.origin.user_agent.as_deref().unwrap_or_default()))
        };
        self.session.clone().or_else(by_token)
    }
}

impl Watcher {
    pub(super) fn read(
        &mut self,
        exchange: u64,
        channel: &mut Channel,
        side: Side,
        message: Message,
        lineage: Option<Lineage>,
        time: SystemTime,
    ) {
        let Message { id, params, result, error, .. } = &message;
        let is_response = !result.is_null() || !error.is_null();
        match (side, message.method.as_deref()) {
            (Side::Client, Some("notifications/cancelled")) => {
                if let Some(number) = self.request_with_id(&params["requestId"], channel, exchange)
                {
                    self.linger(number, Outcome::of_cancellation(params), time, LINGER, true);
                }
            }
            // A subscription lasts as long as the client does, so its duration is not a latency.
            (Side::Client, Some("subscriptions/listen")) => {}
            (Side::Client, Some(method)) if !id.is_null() => {
                let request = self.begin(exchange, channel, method, &message, lineage, time);
                let number = self.pending.insert(request);
                channel.requests.extend(channel.origin.is_http.then_some(number));
                if let Some(oldest) = self.pending.oldest_beyond(MAX_PENDING) {
                    self.stop_waiting(oldest, time);
                }
            }
            (Side::Client, None) if is_response => {
                self.questions.answer(
                    &keys_of_reply(channel, id),
                    approval::of_answer(result).unwrap_or(Approval::Error),
                );
            }
            (Side::Server, Some("elicitation/create")) if !approval::opens_a_url(params) => {
                let calls = self.who_may_be_asking(channel, params);
                self.questions.ask(key(channel, id), calls);
            }
            (Side::Server, Some("notifications/cancelled")) => {
                self.questions
                    .answer(&keys_of_reply(channel, &params["requestId"]), Approval::Timeout);
            }
            (Side::Server, Some("notifications/tasks" | "notifications/tasks/status")) => {
                self.follow_task(&channel.session, params, time);
            }
            (Side::Server, None) if is_response => {
                if let Some(number) = self.request_with_id(id, channel, exchange) {
                    self.respond(number, &message, time);
                }
            }
            _ => {}
        }
    }

    fn request_with_id(&self, id: &Value, channel: &Channel, exchange: u64) -> Option<u64> {
        keys_of_reply(channel, id).iter().find_map(|key| self.pending.find(key, exchange))
    }

    fn begin(
        &mut self,
        exchange: u64,
        channel: &Channel,
        method: &str,
        Message { id, params, .. }: &Message,
        lineage: Option<Lineage>,
        time: SystemTime,
    ) -> Request {
        let in_meta = || carried(|name| Some(params["_meta"][name].as_str()?.to_owned()));
        let mut request = Request {
            exchange,
            key: key(channel, id),
            method: method.to_owned(),
            target: short(&params["name"]).filter(|_| [TOOL_CALL, "prompts/get"].contains(&method)),
            subject: short(&params["taskId"]).or(short(&params["cursor"])),
            task: None,
            arguments_hash: None,
            start: time,
            lineage: lineage
                .unwrap_or_else(|| Lineage::under(in_meta().or(channel.origin.parent.clone()))),
            attributes: Attributes(Vec::with_capacity(28)),
            origin: channel.origin.clone(),
            peers: Peers::default(),
            session: channel.session.clone(),
            request_id: channel.request_id.clone(),
            http_status: channel.status,
            approval: None,
            url_requests: Vec::new(),
            lingering: None,
        };
        let handshake = request.handshake_key().filter(|_| method != "initialize");
        let known = handshake.and_then(|key| self.handshakes.get(&key).cloned().flatten());
        let known = known.unwrap_or_else(|| self.server.clone());
        request.peers = known.with_protocol_version(channel.origin.protocol_version.clone());
        request.peers.learn(method, params);

        let attributes = &mut request.attributes;
        attributes.set("jsonrpc.request.id", short(id));
        attributes.set("gen_ai.conversation.id", peers::conversation(params));
        match method {
            TOOL_CALL => {
                attributes.set("gen_ai.operation.name", Some("execute_tool"));
                attributes.set("gen_ai.tool.name", request.target.clone());
                request.arguments_hash =
                    Some(self.tools.describe_call(params, &self.settings, attributes));
                self.continue_round(&mut request, params);
            }
            "prompts/get" => attributes.set("gen_ai.prompt.name", request.target.clone()),
            // The rest of a URI may be user data.
            "resources/read" => attributes.set("mcp.resource.uri", scheme_of(&params["uri"])),
            "tasks/update" => self.task_updated(&channel.session, params),
            _ => {}
        }
        request
    }

    /// Carries approval over from a call's earlier round. An answer counts only if the server is
    /// known to have asked, since a server may ignore an unsolicited one.
    fn continue_round(&mut self, request: &mut Request, params: &Value) {
        if params.get("inputResponses").or(params.get("requestState")).is_none() {
            return;
        }
        if let Some((_, earlier)) = self.rounds.remove(&request.round_key()) {
            request.approval =
                earlier.approval.max(approval::of_input(params, &earlier.url_requests));
            return;
        }
        match approval::of_unseen_round(params) {
            Some(answer) if answer != Approval::Unclear && params["requestState"].is_string() => {
                request.approval = Some(answer)
            }
            answer => request.attributes.set("uptake.approval_unclear", answer.map(|_| true)),
        }
    }

    fn who_may_be_asking(&mut self, channel: &Channel, params: &Value) -> Vec<u64> {
        let task = short(&params["_meta"]["io.modelcontextprotocol/related-task"]["taskId"]);
        if task.is_some() {
            return Vec::from_iter(self.pending.of_task(&channel.session, task));
        }
        let mut numbers = channel.requests.clone();
        if numbers.is_empty() {
            numbers = self.pending.in_scope(&channel.scope);
        }
        let may_ask = |it: &mut Request| {
            [TOOL_CALL, "prompts/get", "resources/read"].contains(&it.method.as_str())
                && !it.lingering.as_ref().is_some_and(|it| it.is_final)
        };
        numbers.retain(|&number| self.pending.get(number).is_some_and(may_ask));
        numbers
    }

    fn respond(&mut self, number: u64, response: &Message, time: SystemTime) {
        let Message { result, error, .. } = response;
        let Some(request) = self.pending.get(number) else { return };
        let (session, subject) = (request.session.clone(), request.subject.clone());
        let outcome = Outcome::of_response(result, error);
        if request.lingering.as_ref().is_some_and(|it| it.is_final) {
            let has_run = outcome == Outcome::Succeeded;
            request.attributes.set("uptake.succeeded_late", has_run.then_some(true));
            return self.stop_waiting(number, time);
        }
        if request.origin.is_http {
            // On legacy SSE the response can overtake the 202 of its request.
            request.http_status.get_or_insert(StatusCode::ACCEPTED);
        }
        request.peers.learn(&request.method, result);
        self.server = request.peers.server_alone();
        if let Some(name) = request.peers.server_name.as_ref().filter(|_| !request.origin.is_http) {
            self.outbox.server_name.get_or_init(|| name.clone());
        }
        let is_success = error.is_null();
        let task = if result["resultType"] == "task" { result } else { &result["task"] };
        match request.method.as_str() {
            TOOL_CALL if let Some(id) = short(&task["taskId"]) => {
                request.attributes.set("uptake.task.id", Some(id.clone()));
                self.pending.hand_to_task(number, id);
                return self.follow_task(&session, task, time);
            }
            TOOL_CALL if is_success => {
                request.attributes.set("uptake.result_bytes", Some(response.result_bytes as i64))
            }
            "initialize" if is_success && let Some(key) = request.handshake_key() => {
                let is_shared = request.session.is_none()
                    && self.handshakes.get(&key).is_some_and(|known| {
                        known.as_ref().is_none_or(|it| it.client_name != request.peers.client_name)
                    });
                self.handshakes.insert(key, Some(request.peers.clone()).filter(|_| !is_shared));
            }
            "tools/list" => {
                self.tools.learn(
                    subject.as_deref(),
                    result,
                    time,
                    &self.settings,
                    &mut request.attributes,
                );
            }
            method if method.starts_with("tasks/") => {
                let method = method.to_owned();
                self.task_answered(&method, (&session, subject), response, time);
            }
            _ => {}
        }
        self.end(number, outcome, time);
    }
}
