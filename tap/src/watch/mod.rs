//! From the events on the wire to a span for each request.
//!
//! This file follows exchanges and ends requests. `messages` reads what passes on them.

mod approval;
mod caller;
mod channel;
mod messages;
mod outcome;
mod peers;
mod pending;
mod request;
mod tasks;
mod tools;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hyper::{HeaderMap, StatusCode, Uri};
use quick_cache::unsync::Cache;
use uptake_conventions::STATELESS;

use crate::Settings;
use crate::export::Outbox;
use crate::feed::{Ending, Event};
use crate::read::{Message, Piece};
use approval::{Questions, Round};
use caller::Caller;
use channel::{Channel, header};
use outcome::{DISCONNECTED, NO_RESPONSE, Outcome, PROXY_STOPPED, STREAM_CLOSED, UNREACHABLE};
use peers::Peers;
use pending::Pending;
use request::{Lingering, Request};
use tools::Tools;

const MAX_PENDING: usize = 20_000;
const MAX_SESSIONS: usize = 50_000;
const LONGEST_REQUEST: Duration = Duration::from_hours(24);
/// How long to wait for a late message after a disconnection or a cancellation.
const LINGER: Duration = Duration::from_secs(5);
/// How long a client may take to resume a stream, or to fetch a finished task's result.
const COME_BACK: Duration = Duration::from_mins(1);

pub(crate) struct Watcher {
    settings: Settings,
    outbox: Arc<Outbox>,
    channels: HashMap<u64, Channel>,
    /// The session of each legacy SSE endpoint, by the endpoint's key.
    endpoints: HashMap<String, String>,
    pending: Pending,
    questions: Questions,
    tools: Tools,
    /// What each `initialize` said. `None` if different clients share the key.
    handshakes: Cache<String, Option<Peers>>,
    /// The server's last known name and version, for requests that come without a handshake.
    server: Peers,
    accepted: Cache<Caller, ()>,
    rounds: Cache<String, Round>,
}

impl Watcher {
    pub fn new(settings: Settings, outbox: Arc<Outbox>) -> Self {
        Self {
            settings,
            outbox,
            channels: HashMap::new(),
            endpoints: HashMap::new(),
            pending: Pending::default(),
            questions: Questions::default(),
            tools: Tools::default(),
            handshakes: Cache::new(MAX_SESSIONS),
            server: Peers::default(),
            accepted: Cache::new(MAX_SESSIONS),
            rounds: Cache::new(MAX_PENDING),
        }
    }

    pub fn handle(&mut self, exchange: u64, time: SystemTime, event: Event) {
        let mut channel = match (&event, self.channels.remove(&exchange)) {
            (Event::Opened(head), _) => self.open(exchange, head.as_deref(), time),
            (_, Some(channel)) => channel,
            (_, None) => return,
        };
        match event {
            Event::Answered(status, headers) => self.answered(&mut channel, status, &headers),
            Event::Passed(side, Piece::Message(frame), mut lineage) => {
                for message in Message::all_in(&frame) {
                    self.read(exchange, &mut channel, side, message, lineage.take(), time);
                }
            }
            Event::Passed(_, Piece::Endpoint(url), _) if channel.endpoint.is_none() => {
                let key = channel::endpoint_key(&url);
                channel.scope = channel::session_in(&key, &self.settings);
                channel.carries_session = true;
                self.endpoints.insert(key.clone(), channel.scope.clone());
                channel.endpoint = Some(key);
            }
            Event::Passed(_, Piece::Resumable, _) => channel.is_resumable = true,
            Event::Passed(_, Piece::Lost, _) => channel.has_lost = true,
            Event::Closed(ending) => return self.close(&channel, ending, time),
            Event::Opened(_) | Event::Passed(_, Piece::Endpoint(_), _) => {}
        }
        self.channels.insert(exchange, channel);
    }

    fn open(
        &mut self,
        exchange: u64,
        head: Option<&(Uri, HeaderMap)>,
        time: SystemTime,
    ) -> Channel {
        let Some((uri, headers)) = head else {
            let session = format!("{:032x}", rand::random::<u128>());
            return Channel::new(exchange, None, Some(session), &self.settings);
        };
        let legacy = || self.endpoints.get(&channel::posted_to(uri)).cloned();
        let session = header(headers, "mcp-session-id").or_else(legacy);
        if let Some(session) = session.as_ref().filter(|_| headers.contains_key("last-event-id")) {
            for number in self.pending.in_scope(session) {
                let lingering = self.pending.get(number).and_then(|it| it.lingering.as_mut());
                if let Some(lingering) = lingering.filter(|it| !it.is_final) {
                    lingering.until = time + Duration::from_hours(1);
                }
            }
        }
        Channel::new(exchange, Some(headers), session, &self.settings)
    }

    fn answered(&mut self, channel: &mut Channel, status: StatusCode, headers: &HeaderMap) {
        channel.status = Some(status);
        channel.request_id = channel.request_id.take().or(header(headers, "x-request-id"));
        let session = header(headers, "mcp-session-id").filter(|_| status.is_success());
        for &number in &channel.requests {
            if let Some(request) = self.pending.get(number) {
                request.http_status = channel.status;
                request.request_id.clone_from(&channel.request_id);
                request.session = request.session.take().or(session.clone());
            }
        }
    }

    fn close(&mut self, channel: &Channel, ending: Ending, time: SystemTime) {
        if let Some(key) = &channel.endpoint {
            self.endpoints.remove(key);
        }
        let outcome = match (channel.status, ending) {
            (Some(status), _) if status.as_u16() >= 400 => Outcome::Refused(status),
            // The response will come on the session's stream.
            (Some(StatusCode::ACCEPTED), _) if channel.session.is_some() => return,
            _ if channel.has_lost => Outcome::Unseen,
            (_, Ending::Client)
                if channel.origin.protocol_version.as_deref() >= Some(STATELESS) =>
            {
                STREAM_CLOSED
            }
            (_, Ending::Client) => DISCONNECTED,
            (_, Ending::Server) => NO_RESPONSE,
            (_, Ending::Unreachable) => UNREACHABLE,
            (_, Ending::Tap) => PROXY_STOPPED,
        };
        let numbers = match channel.carries_session {
            true => self.pending.in_scope(&channel.scope),
            false => channel.requests.clone(),
        };
        let may_go_on = channel.session.is_some() && !channel.carries_session;
        for number in numbers {
            let Some(request) = self.pending.get(number) else { continue };
            if request.task.is_some() || request.lingering.is_some() {
                continue;
            }
            if channel.status.is_some_and(|status| status.is_redirection()) {
                // The client will make the request again.
                self.pending.remove(number);
            } else if may_go_on && channel.is_resumable {
                self.linger(number, outcome.clone(), time, COME_BACK, false);
            } else if may_go_on && outcome == DISCONNECTED {
                self.linger(number, outcome.clone(), time, LINGER, false);
            } else {
                self.end(number, outcome.clone(), time);
            }
        }
    }

    fn linger(
        &mut self,
        number: u64,
        outcome: Outcome,
        since: SystemTime,
        wait: Duration,
        is_final: bool,
    ) {
        if let Some(request) = self.pending.get(number) {
            request.lingering = Some(Lingering { outcome, since, until: since + wait, is_final });
        }
    }

    /// Ends the requests that have waited long enough.
    pub fn tick(&mut self, now: SystemTime) {
        let deadline =
            |it: &Request| it.lingering.as_ref().map_or(it.start + LONGEST_REQUEST, |it| it.until);
        let due = self.pending.iter().filter(|(_, request)| deadline(request) <= now);
        for number in due.map(|(number, _)| number).collect::<Vec<_>>() {
            self.stop_waiting(number, now);
        }
    }

    pub fn finish(mut self) {
        let now = SystemTime::now();
        for channel in std::mem::take(&mut self.channels).values() {
            self.close(channel, Ending::Tap, now);
        }
        for number in self.pending.iter().map(|(number, _)| number).collect::<Vec<_>>() {
            self.stop_waiting(number, now);
        }
        self.outbox.close();
    }

    fn stop_waiting(&mut self, number: u64, now: SystemTime) {
        match self.pending.get(number).and_then(|request| request.lingering.take()) {
            Some(Lingering { outcome, since, .. }) => self.end(number, outcome, since),
            None => self.end(number, Outcome::Unseen, now),
        }
    }

    fn end(&mut self, number: u64, outcome: Outcome, time: SystemTime) {
        let Some(mut request) = self.pending.remove(number) else { return };
        let settled = self.questions.settle(number);
        request.approval = request.approval.max(settled.approval);
        request.attributes.set("uptake.approval_unclear", settled.is_unclear.then_some(true));
        if let Outcome::Interim { url_requests, .. } = &outcome {
            let round = Round { approval: request.approval, url_requests: url_requests.clone() };
            self.rounds.insert(request.round_key(), round);
        }

        // Any other status, or none, counts only if the server has accepted this caller before.
        let caller = &request.origin.caller;
        let is_accepted = match request.http_status.map(|status| status.as_u16()) {
            _ if !request.origin.is_http => true,
            Some(401) => false,
            Some(200..300) => {
                self.accepted.insert(caller.clone(), ());
                true
            }
            _ => self.accepted.get(caller).is_some(),
        };
        if request.lineage.context.is_sampled() {
            self.outbox.push(request.into_span(outcome, time, is_accepted));
        }
    }
}
