//! Traffic with the long tails of a public server: a few of its users, tenants, tools and client
//! versions make most calls, and there are very many of the others. Each call is one span.

use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use prost::Message;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::otlp::{add_field, attribute, encoded_request};
use crate::simulator::SECOND;
use crate::world::CLIENTS;

const USERS: u32 = 200_000;
const TENANTS: u32 = 5000;
const TOOLS: u32 = 40;
const SYSTEMS: [&str; 4] = ["darwin arm64", "win32 x64", "linux x64", "linux arm64"];
const PLANS: [&str; 3] = ["free", "team", "enterprise"];
const FAILURES: [&str; 6] = [
    "no such record",
    "the upstream timed out",
    "over quota",
    "a field is missing",
    "locked",
    "changed meanwhile",
];
/// The server and every client have a release each week.
const WEEK: u64 = 7 * 24 * 3600 * SECOND;
const CALLS_IN_A_SESSION: u32 = 6;
const MEAN_PAUSE: u64 = 40 * SECOND;
/// The chance that a call fails. As many again fail in sessions that fail throughout.
const FAILURE_RATE: f64 = 0.0075;

/// A number below `limit`, whose chance falls with its size as in Zipf's law.
fn popular(random: &mut impl Rng, limit: u32) -> u32 {
    (random.random_range(0.0..f64::from(limit + 1).ln()).exp() as u32).clamp(1, limit) - 1
}

struct Session {
    /// The attributes that all its spans have, encoded as a span of their own.
    attributes: Vec<u8>,
    always_fails: bool,
}

impl Session {
    fn start(random: &mut impl Rng, time: u64) -> Self {
        let user = popular(random, USERS);
        // A user keeps to one tenant and one client, and is always as many releases behind.
        let habits = &mut ChaCha8Rng::seed_from_u64(user.into());
        let (user_id, tenant) = (habits.random::<u64>(), popular(habits, TENANTS));
        let client = CLIENTS[habits.random_range(0..CLIENTS.len())];
        let version =
            format!("1.{}.{}", time / WEEK - u64::from(popular(habits, 9)), popular(habits, 4));
        let attributes = [
            ("mcp.method.name", "tools/call".into()),
            ("mcp.protocol.version", "2025-11-25".into()),
            ("network.transport", "tcp".into()),
            ("mcp.session.id", format!("{:032x}", random.random::<u128>())),
            ("user.id", format!("user_{user_id:016x}")),
            ("tenant.id", format!("tenant-{tenant}")),
            ("account.plan", PLANS[tenant as usize % PLANS.len()].into()),
            ("mcp.client.name", client.into()),
            (
                "user_agent.original",
                format!("{client}/{version} ({})", SYSTEMS[popular(habits, 4) as usize]),
            ),
            ("mcp.client.version", version),
        ];
        let attributes = attributes.map(|(key, value)| attribute(key, value)).into();
        Self {
            attributes: Span { attributes, ..Span::default() }.encode_to_vec(),
            always_fails: random.random_bool(FAILURE_RATE),
        }
    }
}

/// Makes calls at an even rate, in order of time. Times are nanoseconds since 1970.
pub struct LongTails {
    random: ChaCha8Rng,
    /// The sessions under way.
    sessions: Vec<Option<Session>>,
    between_calls: u64,
    /// When the next call starts, at the earliest.
    pub now: u64,
    /// How many of the calls so far have failed.
    pub errors: u64,
}

impl LongTails {
    pub const SERVER: &str = "demo-records-mcp";

    /// `start` is also the seed.
    pub fn new(start: u64, between_calls: u64) -> Self {
        let between_calls = between_calls.max(1);
        let at_once = (MEAN_PAUSE / between_calls).max(1);
        let sessions = (0..at_once).map(|_| None).collect();
        Self {
            random: ChaCha8Rng::seed_from_u64(start),
            sessions,
            between_calls,
            now: start,
            errors: 0,
        }
    }

    /// A plan for this traffic, in which every fourth tool writes.
    pub fn plan() -> String {
        let tier = |tool| if tool % 4 == 3 { "contained" } else { "read_only" };
        let tools =
            (0..TOOLS).map(|tool| format!("tools.demo_tool_{tool}.tier = '{}'\n", tier(tool)));
        let head = format!(
            "server = '{}'\nstage = 2\nenvironments = ['production']\nsegments.plan.attribute = 'account.plan'\n",
            Self::SERVER
        );
        tools.fold(head, |plan, line| plan + &line)
    }

    /// The next calls, as an OTLP request in protobuf.
    pub fn request(&mut self, calls: usize) -> Vec<u8> {
        let version = format!("3.{}.0", self.now / WEEK);
        let mut spans = Vec::new();
        for _ in 0..calls {
            self.add_call(&mut spans);
        }
        encoded_request(Self::SERVER, &version, &spans)
    }

    /// Appends one span to an encoded `ScopeSpans`.
    fn add_call(&mut self, spans: &mut Vec<u8>) {
        let random = &mut self.random;
        let start = self.now + random.random_range(0..self.between_calls);
        self.now += self.between_calls;
        let place = random.random_range(0..self.sessions.len());
        if random.random_ratio(1, CALLS_IN_A_SESSION) {
            self.sessions[place] = None;
        }
        let session = self.sessions[place].get_or_insert_with(|| Session::start(random, start));

        let tool = format!("demo_tool_{}", popular(random, TOOLS));
        let milliseconds =
            2.0 * (random.random_range(0.0..3.0) + random.random_range(0.0..3.0_f64)).exp();
        let arguments =
            u64::from(random.random_range(0..200_u32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut span = Span {
            trace_id: random.random::<[u8; 16]>().into(),
            span_id: random.random::<[u8; 8]>().into(),
            name: format!("tools/call {tool}"),
            kind: SpanKind::Server.into(),
            start_time_unix_nano: start,
            end_time_unix_nano: start + (milliseconds * 1e6) as u64,
            attributes: vec![
                attribute("gen_ai.tool.name", tool),
                attribute("uptake.arguments_hash", format!("{arguments:016x}")),
            ],
            ..Span::default()
        };
        if session.always_fails || random.random_bool(FAILURE_RATE) {
            let message = FAILURES[popular(random, FAILURES.len() as u32) as usize].into();
            span.status = Some(Status { message, code: StatusCode::Error.into() });
            span.attributes.push(attribute("error.type", "tool_error".into()));
            self.errors += 1;
        }
        // In protobuf, two encoded messages in a row are one with the fields of both.
        add_field(spans, 2, &[&span.encode_to_vec(), &session.attributes]);
    }
}
