//! Simulates sessions: which calls are made, how long they take and whether they fail.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::world::{CLIENTS, TOOLS, UNKNOWN_TOOL};
use crate::{Emitted, Emitter, Truth};

pub(crate) const SECOND: u64 = 1_000_000_000;

/// One session. Times are nanoseconds since 1970.
#[derive(Clone, Debug)]
pub struct Visit {
    pub start: u64,
    pub user: u32,
    pub tenant: u32,
    pub client: &'static str,
    pub calls: u32,
    /// The mean time from one call to the next.
    pub pause: u64,
    /// Calls that would start later are not made.
    pub until: u64,
    pub may_write: bool,
    /// The chance that the billing API fails a request.
    pub outage: f64,
    /// The session calls one tool repeatedly. That tool is a write if `may_write` is set.
    pub is_looping: bool,
    /// The session lists its tools, and its calls have every field that an audit trail requires.
    pub is_audited: bool,
    /// Its calls name no caller.
    pub is_anonymous: bool,
    pub version: &'static str,
    pub emitter: Emitter,
    pub trouble: Option<Trouble>,
    /// Its searches take three times as long.
    pub is_search_slow: bool,
}

/// Something that goes wrong in one session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// Every call is refused.
    ExpiredToken,
    /// It gets one argument's name wrong, and the server lets that pass.
    MisnamedArgument,
    /// It lists the same invoices over and over.
    ReadLoop,
    /// Its first write times out, and it sends that write again.
    RetriedWrite,
}

impl Visit {
    pub fn new(start: u64, user: u32, calls: u32) -> Self {
        Self {
            start,
            user,
            tenant: user / 6,
            client: CLIENTS[user as usize % CLIENTS.len()],
            calls,
            pause: 20 * SECOND,
            until: u64::MAX,
            may_write: true,
            outage: 0.005,
            is_looping: false,
            is_audited: false,
            is_anonymous: false,
            version: "1.0.0",
            emitter: Emitter::Sdk,
            trouble: None,
            is_search_slow: false,
        }
    }

    pub(crate) fn user_id(&self) -> String {
        format!("user-{}", self.user)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    UnknownTool,
    InvalidArguments,
    Returned,
    Downstream,
    ExpiredToken,
    Timeout,
}

pub(crate) struct Call<'a> {
    pub visit: &'a Visit,
    pub session: u64,
    pub number: u32,
    pub start: u64,
    pub duration: u64,
    pub downstream: u64,
    pub tool: &'static str,
    pub writes: bool,
    pub fault: Option<Fault>,
}

/// Generates the spans of sessions from a seed, and records their true counts.
pub struct Simulator {
    pub(crate) random: ChaCha8Rng,
    pub truth: Truth,
}

impl Simulator {
    pub fn new(seed: u64) -> Self {
        Self { random: ChaCha8Rng::seed_from_u64(seed), truth: Truth::default() }
    }

    /// The spans of a session, each child before its parent, as an SDK ends them.
    pub fn visit(&mut self, visit: &Visit) -> Vec<Emitted> {
        // Each visit has its own random generator, so that cutting one short changes no other.
        let random = &mut ChaCha8Rng::seed_from_u64(self.random.random());
        let mut spans = Vec::new();
        if visit.start > visit.until {
            return spans;
        }
        let session = random.random();
        crate::emitter::connect(visit, session, random, &mut spans);
        let mut start = visit.start;
        for number in 1..=visit.calls {
            start += random.random_range(visit.pause / 2..=visit.pause * 3 / 2);
            if start > visit.until {
                break;
            }
            let call = decide(visit, session, number, start, random);
            self.truth.record(&call);
            crate::emitter::emit(&call, random, &mut spans);
        }
        if visit.is_audited && visit.calls > 0 && start < visit.until {
            spans.extend(crate::emitter::read(visit, session));
        }
        spans
    }
}

fn decide<'a>(
    visit: &'a Visit,
    session: u64,
    number: u32,
    start: u64,
    random: &mut impl Rng,
) -> Call<'a> {
    let chance =
        |tool: &crate::world::Tool| u32::from(visit.may_write || !tool.writes()) * tool.popularity;
    let tool = TOOLS
        .choose_weighted(random, chance)
        .ok()
        .filter(|_| !visit.is_looping)
        .unwrap_or(&TOOLS[if visit.may_write { 5 } else { 0 }]);
    let tool = match visit.trouble {
        Some(Trouble::ReadLoop) => &TOOLS[0],
        Some(Trouble::RetriedWrite) => &TOOLS[6],
        _ => tool,
    };
    let fault = match random.random_range(0..1000) {
        _ if visit.trouble == Some(Trouble::ExpiredToken) => Some(Fault::ExpiredToken),
        _ if visit.trouble == Some(Trouble::RetriedWrite) => {
            (number == 1).then_some(Fault::Timeout)
        }
        0 => Some(Fault::UnknownTool),
        1..4 => Some(Fault::InvalidArguments),
        4..7 => Some(Fault::Returned),
        _ => {
            (tool.downstream > 0.0 && random.random_bool(visit.outage)).then_some(Fault::Downstream)
        }
    };
    let is_unknown = fault == Some(Fault::UnknownTool);
    let is_refused =
        is_unknown || matches!(fault, Some(Fault::InvalidArguments | Fault::ExpiredToken));
    // The sum of three uniform draws is near enough to normal for a log-normal latency.
    let spread: f64 = (0..3).map(|_| random.random_range(-0.6..0.6)).sum();
    let slowness = if visit.is_search_slow && tool.name.contains("search") { 3.0 } else { 1.0 };
    let duration = if is_refused { 2e6 } else { slowness * tool.typical_ms * 1e6 } * spread.exp();
    Call {
        visit,
        session,
        number,
        start,
        duration: duration as u64,
        downstream: if is_refused { 0 } else { (duration * tool.downstream) as u64 },
        tool: if is_unknown { UNKNOWN_TOOL } else { tool.name },
        writes: tool.writes() && !is_unknown,
        fault,
    }
}
