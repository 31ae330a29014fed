//! How often `growth` passes series whose truth is known. `cargo test growth_passes -- --nocapture`.

use std::collections::BTreeSet;

use chrono::{Days, NaiveDate};
use itertools::Itertools;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::series::{Growth, judge, periods};
use crate::freshness::weekday_of;
use crate::inputs::CallsByDay;

const SERIES: u64 = 400;
const DAYS: u64 = 91;
const USERS: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Growing,
    Flat,
    Spiked,
    Collapsing,
    BotDriven,
}

/// Weekends have a third of a weekday's calls, 3% of days are gaps, and a session has 1 to 19 calls.
fn passes(shape: Shape, calls_a_day: f64, seed: u64) -> bool {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let start = NaiveDate::default() + Days::new(seed % 7);
    let spike = random.random_range(0..DAYS);
    let spike = spike..spike + random.random_range(1..=14);
    let collapse = random.random_range(45..80);
    let bots = random.random_range(1..=3);
    let mut callers = vec![CallsByDay::new(); USERS + 3];
    let mut silent = BTreeSet::new();
    for (number, day) in (0..DAYS).zip(start.iter_days()) {
        let growth = 1.05_f64.powf(number as f64 / 7.0);
        let level = match shape {
            Shape::Spiked if spike.contains(&number) => 5.0,
            Shape::Collapsing if number >= collapse => 0.3,
            Shape::Growing | Shape::Collapsing => growth,
            _ => 1.0,
        };
        let mean = calls_a_day / 10.0 * level * if weekday_of(day) > 4 { 1.0 / 3.0 } else { 1.0 };
        let mut time = 0.0;
        let arrives = |_: &u32| {
            time -= random.random::<f64>().ln();
            time < mean
        };
        let sessions = (0..).take_while(arrives).count();
        if sessions == 0 || random.random_bool(0.03) {
            silent.insert(day);
            continue;
        }
        for _ in 0..sessions {
            *callers[random.random_range(0..USERS)].entry(day).or_default() +=
                f64::from(random.random_range(1..20));
        }
        for bot in callers[USERS..][..bots].iter_mut().filter(|_| shape == Shape::BotDriven) {
            bot.insert(day, calls_a_day * number as f64 / DAYS as f64);
        }
    }
    let rise = |daily: &CallsByDay| {
        daily.iter().map(|(&day, it)| it * ((day - start).num_days() - 45) as f64).sum::<f64>()
    };
    callers.sort_by_cached_key(|daily| -rise(daily) as i64);
    let periods =
        periods(&total(&callers), &total(&callers[..3]), &silent, start + Days::new(DAYS));
    judge(&periods, 0.01) == Growth::Steady
}

fn total(callers: &[CallsByDay]) -> CallsByDay {
    callers
        .iter()
        .flatten()
        .map(|(&day, &it)| (day, it))
        .into_grouping_map()
        .sum()
        .into_iter()
        .collect()
}

#[test]
fn growth_passes_real_growth_and_little_else() {
    for shape in [Shape::Growing, Shape::Flat, Shape::Spiked, Shape::Collapsing, Shape::BotDriven] {
        let rates = [20.0, 100.0, 300.0].map(|calls| {
            100.0 * (0..SERIES).filter(|&seed| passes(shape, calls, seed)).count() as f64
                / SERIES as f64
        });
        println!("{shape:?} from 20, 100 and 300 calls a day: {rates:?} %");
        match shape {
            Shape::Growing => assert!(rates[2] >= 90.0),
            _ => assert!(rates.iter().all(|&rate| rate <= 5.0)),
        }
    }
}
