//! The demo's sessions at a steady rate. They overlap, and their spans come in the order in which they end.

use std::collections::BTreeMap;

use prost::Message;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use uptake_simulate::{Emitted, Simulator, Visit, request};

pub const SECOND: u64 = 1_000_000_000;
const USERS: u32 = 50_000;
const CALLS_IN_A_SESSION: u32 = 6;

pub struct Traffic {
    simulator: Simulator,
    random: ChaCha8Rng,
    pub now: u64,
    between_sessions: u64,
    open: BTreeMap<(u64, Vec<u8>), Emitted>,
    /// Those whose handler's span has been given out.
    pub calls: u64,
}

impl Traffic {
    pub fn new(start: u64, calls_a_second: f64) -> Self {
        let between_sessions =
            (SECOND as f64 * f64::from(CALLS_IN_A_SESSION) / calls_a_second) as u64;
        Self {
            simulator: Simulator::new(start),
            random: ChaCha8Rng::seed_from_u64(start),
            now: start,
            between_sessions,
            open: BTreeMap::new(),
            calls: 0,
        }
    }

    /// An OTLP request of so many spans.
    pub fn batch(&mut self, size: usize) -> Vec<u8> {
        let mut spans = Vec::new();
        while spans.len() < size {
            if let Some(next) = self.open.first_entry().filter(|next| next.key().0 <= self.now) {
                let span = next.remove();
                self.calls += u64::from(span.span.name.starts_with("tools/call"));
                spans.push(span);
                continue;
            }
            self.now += self.between_sessions;
            let user = self.random.random_range(0..USERS);
            let visit =
                Visit { is_audited: true, ..Visit::new(self.now, user, CALLS_IN_A_SESSION) };
            let key = |it: &Emitted| (it.span.end_time_unix_nano, it.span.span_id.clone());
            self.open.extend(self.simulator.visit(&visit).into_iter().map(|it| (key(&it), it)));
        }
        request(spans).encode_to_vec()
    }
}
