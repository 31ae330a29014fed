//! How often `error_rate` passes or fails servers whose true rate is known, when their failures cluster.
//! `cargo test clustered_failures -- --nocapture` prints the table of the manual.

use std::collections::BTreeMap;

use chrono::{Days, NaiveDate};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Bounds, RECENT_DAYS, bounds};
use crate::sessions::{SessionSizes, SessionsByDay};
use crate::window::Window;

const SERVERS: u64 = 500;
const LIMIT: f64 = 0.02;
const WINDOW_DAYS: u64 = 28;
/// The gate is asked on this many days in a row.
const LOOKS: u64 = 28;

struct Traffic {
    sessions: SessionsByDay,
    errors: BTreeMap<NaiveDate, f64>,
}

/// Sessions have 1 to 19 calls, and half of all errors come from sessions that fail throughout.
fn traffic(rate: f64, sessions_a_day: u64, days: u64, seed: u64) -> Traffic {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let mut traffic = Traffic { sessions: SessionsByDay::default(), errors: BTreeMap::new() };
    let single = rate / 2.0 / (1.0 - rate / 2.0);
    for day in NaiveDate::default().iter_days().take(days as usize) {
        let mut sizes = SessionSizes { sessions: sessions_a_day, ..SessionSizes::default() };
        let mut errors = 0;
        for _ in 0..sessions_a_day {
            let calls = random.random_range(1..=19_u32);
            let is_doomed = random.random_bool(rate / 2.0);
            errors += (0..calls).filter(|_| is_doomed || random.random_bool(single)).count();
            sizes.calls += f64::from(calls);
            sizes.squares += f64::from(calls * calls);
        }
        traffic.sessions.0.insert(day, sizes);
        traffic.errors.insert(day, errors as f64);
    }
    traffic
}

fn look(Traffic { sessions, errors }: &Traffic, day: u64) -> Bounds {
    let to = NaiveDate::default() + Days::new(day);
    let window = sessions.lengthen(Window { from: to - Days::new(WINDOW_DAYS), to }, None, LIMIT);
    let trials = |window: Window| {
        let sizes = sessions.within(window);
        let errors = errors.range(window.from..window.to);
        sizes.trials(errors.map(|it| it.1).sum::<f64>() / sizes.calls)
    };
    bounds(trials(window), trials(window.last(RECENT_DAYS)), LIMIT)
}

/// The percentages of servers that pass on the first look, fail on it, and pass on any look.
fn shares(rate: f64, sessions_a_day: u64, history_days: u64) -> [f64; 3] {
    let mut counts = [0_u32; 3];
    for seed in 0..SERVERS {
        let traffic = traffic(rate, sessions_a_day, history_days + LOOKS, seed);
        let first = look(&traffic, history_days);
        counts[0] += u32::from(first == Bounds::Under);
        counts[1] += u32::from(matches!(first, Bounds::Over | Bounds::RecentlyOver));
        counts[2] +=
            u32::from((0..LOOKS).any(|it| look(&traffic, history_days + it) == Bounds::Under));
    }
    let shares = counts.map(|count| 100.0 * f64::from(count) / SERVERS as f64);
    println!("{rate} errors, {sessions_a_day} sessions a day, {history_days} days: {shares:?} %");
    shares
}

#[test]
fn clustered_failures_give_few_wrong_verdicts_on_a_quiet_server() {
    for history_days in [WINDOW_DAYS, 120] {
        let [passes, _, ever_passes] = shares(0.025, 3, history_days);
        assert!(passes <= 5.0 && ever_passes <= 10.0);
        assert!(shares(0.015, 3, history_days)[1] <= 5.0);
    }
    assert!(shares(0.004, 3, 120)[0] >= 40.0, "the longer window lets a good server pass");
}

#[test]
fn clustered_failures_still_give_verdicts_on_a_busier_server() {
    assert!(shares(0.004, 30, WINDOW_DAYS)[0] >= 90.0);
    assert!(shares(0.015, 30, WINDOW_DAYS)[1] <= 5.0);
    assert!(shares(0.025, 30, WINDOW_DAYS)[2] <= 10.0);
    assert!(shares(0.05, 30, WINDOW_DAYS)[1] >= 90.0);
}
