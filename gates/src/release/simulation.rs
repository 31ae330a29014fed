//! How often releases pass or fail when the truth is known, and someone looks every minute.
//! `cargo test release::simulation -- --include-ignored --nocapture` prints the table of the manual.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use uptake_schemas::Margins;

use super::{CallOutcome, Release, ReleaseCall, Stratum};
use crate::Verdict::{self, Fail, Inconclusive, Pass};

const TOOLS: u32 = 4;
const MEAN_CALLS: u32 = 6;
/// The error rate of the client that always fails more.
const OF_BAD_CLIENT: f64 = 0.10;

/// How one side behaves.
#[derive(Clone, Copy)]
struct Server {
    sessions: u64,
    error_rate: f64,
    error_rate_of_first_tool: Option<f64>,
    slowdown: f64,
    share_of_bad_client: f64,
}

const HEALTHY: Server = Server {
    sessions: 2000,
    error_rate: 0.01,
    error_rate_of_first_tool: None,
    slowdown: 1.0,
    share_of_bad_client: 0.0,
};

impl Server {
    /// A session's length is geometric, and half of all errors come from sessions that fail throughout.
    fn add_session(&self, session: u32, random: &mut SmallRng, calls: &mut Vec<ReleaseCall>) {
        let is_bad_client = random.random_bool(self.share_of_bad_client);
        let (luck, pace) = (random.random::<f64>(), random.random_range(-0.5..0.5));
        loop {
            let tool = random.random_range(0..TOOLS);
            let usual = if is_bad_client { OF_BAD_CLIENT } else { self.error_rate };
            let half = self.error_rate_of_first_tool.filter(|_| tool == 0).unwrap_or(usual) / 2.0;
            let spread = pace + random.random_range(0.0..2.5) + random.random_range(0.0..2.5_f64);
            let duration_ms = Some((f64::from(5 << tool) * spread.exp() * self.slowdown) as f32);
            calls.push(ReleaseCall {
                session,
                stratum: 2 * tool + u32::from(is_bad_client),
                weight: 1.0,
                outcome: match luck < half || random.random_bool(half / (1.0 - half)) {
                    true => CallOutcome::Failed,
                    false => CallOutcome::Succeeded { duration_ms },
                },
            });
            if random.random_ratio(1, MEAN_CALLS) {
                return;
            }
        }
    }
}

/// The verdict at each look, while the sessions of both sides arrive evenly over these minutes.
fn looks(servers: [Server; 2], minutes: u64, seed: u64) -> impl Iterator<Item = Verdict> {
    let mut random = SmallRng::seed_from_u64(seed);
    let tools = Vec::from_iter((0..TOOLS).map(|tool| format!("tool_{tool}")));
    let strata = (0..TOOLS).flat_map(|tool| [0, 1].map(|client| Stratum { tool, client }));
    let strata = Vec::from_iter(strata);
    let mut sides = [Vec::new(), Vec::new()];
    (0..minutes).map(move |minute| {
        for (server, calls) in servers.iter().zip(&mut sides) {
            for session in
                server.sessions * minute / minutes..server.sessions * (minute + 1) / minutes
            {
                server.add_session(session as u32, &mut random, calls);
            }
        }
        let (sides, margins) = (sides.each_ref().map(Vec::as_slice), &Margins::default());
        let release =
            Release { sides, strata: &strata, tools: &tools, margins, run_together: true };
        let verdict = release.verdict();
        assert!(seed > 0 || verdict == release.judge().verdict);
        verdict
    })
}

/// The share of releases for which the test holds.
fn share_of(releases: u64, name: &str, holds: impl Fn(u64) -> bool) -> f64 {
    let share = (0..releases).filter(|&seed| holds(seed)).count() as f64 / releases as f64;
    println!("{name}: {:.1}% of {releases}", 100.0 * share);
    share
}

/// The verdict that ends a wait.
fn first_verdict(servers: [Server; 2], minutes: u64, seed: u64) -> Verdict {
    looks(servers, minutes, seed).find(|verdict| *verdict != Inconclusive).unwrap_or(Inconclusive)
}

#[test]
#[ignore = "it is slow"]
fn an_unchanged_release_seldom_fails_whatever_its_mix_of_clients() {
    let usual = Server { sessions: 600, share_of_bad_client: 0.1, ..HEALTHY };
    let ever_fails = |candidate: Server| {
        move |seed| looks([usual, candidate], 30, seed).any(|verdict| verdict == Fail)
    };
    let canary = Server { sessions: 300, ..usual };
    let unchanged = share_of(1000, "nothing changed, ever fails", ever_fails(canary));
    let shifted = ever_fails(Server { share_of_bad_client: 0.5, ..canary });
    let shifted = share_of(1000, "more of a bad client, ever fails", shifted);
    // The allowance is for chance, in two samples of 1,000.
    assert!(unchanged <= 0.05 && shifted <= unchanged + 0.005);
}

#[test]
#[ignore = "it is slow"]
fn an_unchanged_release_passes_on_6000_sessions() {
    let servers = [Server { sessions: 6000, ..HEALTHY }; 2];
    // Earlier looks could only add passes.
    let passes = |seed| first_verdict(servers, 1, seed) == Pass;
    assert!(share_of(300, "nothing changed, passes at the end", passes) >= 0.9);
}

#[test]
fn five_times_the_errors_fail_within_400_sessions_and_never_pass() {
    let servers = [HEALTHY, Server { sessions: 400, error_rate: 0.05, ..HEALTHY }];
    let verdicts = Vec::from_iter((0..300).map(|seed| first_verdict(servers, 20, seed)));
    assert!(share_of(300, "5% errors, fails", |seed| verdicts[seed as usize] == Fail) >= 0.9);
    assert!(!verdicts.contains(&Pass));
}

#[test]
fn a_broken_tool_and_triple_latency_fail_within_250_sessions() {
    let short = Server { sessions: 250, ..HEALTHY };
    for (name, candidate) in [
        ("one tool at 40%, fails", Server { error_rate_of_first_tool: Some(0.4), ..short }),
        ("triple latency, fails", Server { slowdown: 3.0, ..short }),
    ] {
        assert_eq!(
            share_of(300, name, |seed| first_verdict([short, candidate], 10, seed) == Fail),
            1.0
        );
    }
}

#[test]
#[ignore = "it is slow"]
fn a_release_that_is_at_a_margin_seldom_passes() {
    let usual = Server { sessions: 6000, ..HEALTHY };
    for (name, candidate) in [
        ("2% errors, passes", Server { error_rate: 0.02, ..usual }),
        ("25% slower, passes", Server { slowdown: 1.25, ..usual }),
    ] {
        assert!(
            share_of(100, name, |seed| first_verdict([usual, candidate], 10, seed) == Pass) <= 0.05
        );
    }
}
