//! Seeded calls with long tails, a daily and a weekly rhythm, and failures that cluster.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use uptake_schemas::Timestamp;

pub const MINUTE: i64 = 60_000_000_000;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// A Monday.
pub const START: i64 = 20_514 * DAY;
pub const TOOLS: u32 = 12;
pub const CLIENTS: u32 = 6;
pub const TENANTS: u32 = 80;
const SESSIONS_A_DAY: f64 = 1700.0;

#[derive(Clone, Copy)]
pub struct Call {
    pub time: Timestamp,
    pub tool: u32,
    pub client: u32,
    pub tenant: u32,
    pub version: u32,
    pub user: u32,
    pub session: u64,
    pub has_failed: bool,
    pub blames_its_dependency: bool,
    pub duration_ms: f64,
}

/// Each of three dependencies serves three of the tools.
pub fn dependency_of(tool: u32) -> Option<u32> {
    Some(tool % 4).filter(|it| *it < 3)
}

/// A number below `limit`, whose chance falls with its size as in Zipf's law.
fn popular(random: &mut impl Rng, limit: u32) -> u32 {
    (random.random_range(0.0..f64::from(limit + 1).ln()).exp() as u32).clamp(1, limit) - 1
}

fn normal(random: &mut impl Rng) -> f64 {
    (0..3).map(|_| random.random_range(-1.0..1.0)).sum()
}

/// How busy a time is, from 0 to 1.
fn rhythm(time: i64) -> f64 {
    let of_day = (time % DAY) as f64 / DAY as f64;
    let weekend = if (time - START) / DAY % 7 >= 5 { 0.4 } else { 1.0 };
    weekend * (0.55 - 0.45 * (std::f64::consts::TAU * of_day).cos())
}

/// One session of about six calls. Some fail throughout, and one tool and one tenant always fail often.
pub fn session(random: &mut impl Rng, mut time: i64, tenant: u32, length: u32) -> Vec<Call> {
    let user = tenant * 100 + popular(random, 12);
    // At night, most sessions are those of a fleet of agents, which fail more.
    let client = if rhythm(time) < 0.2 && random.random_bool(0.5) {
        5
    } else {
        (user * 7 + user / 100) % CLIENTS
    };
    let (session, always_fails) = (random.random(), random.random_bool(0.0075));
    let slowness = 0.3 * normal(random) + 0.25 * rhythm(time);
    let call = |_| {
        time += random.random_range(5..75) * MINUTE / 60;
        let tool = popular(random, TOOLS);
        let chronic = [(tool == 4, 0.08), (tenant == 6, 0.05), (client == 5, 0.02)];
        let rate = chronic.iter().filter(|it| it.0).fold(0.006, |rate, it| rate + it.1);
        let has_failed = always_fails || random.random_bool(rate);
        Call {
            time: Timestamp(time),
            tool,
            client,
            tenant,
            version: 0,
            user,
            session,
            has_failed,
            blames_its_dependency: has_failed && random.random_bool(0.2),
            duration_ms: (3.5 + 0.25 * f64::from(tool) + slowness + 0.7 * normal(random)).exp(),
        }
    };
    (0..length).map(call).collect()
}

/// The calls of so many days from [`START`], in order. Every few days, one agent fails for hours on end.
pub fn quiet(seed: u64, days: i64) -> Vec<Call> {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let mut calls = Vec::new();
    for _ in 0..(SESSIONS_A_DAY / 0.55) as i64 * days {
        let time = START + random.random_range(0..days * DAY);
        if random.random_bool(rhythm(time)) {
            let length = 1 + (random.random::<f64>().ln() * -5.5) as u32;
            let tenant = popular(random, TENANTS);
            calls.extend(session(random, time, tenant, length));
        }
    }
    for _ in 0..days / 3 {
        let (time, tenant) = (START + random.random_range(0..days * DAY), popular(random, TENANTS));
        let stuck = session(random, time, tenant, 300).into_iter();
        let is_slow = random.random_bool(0.5);
        calls.extend(stuck.map(|call| Call {
            has_failed: !is_slow,
            duration_ms: 9e3,
            tool: 2,
            ..call
        }));
    }
    calls.sort_by_key(|call| call.time);
    calls
}
