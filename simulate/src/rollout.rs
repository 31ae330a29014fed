//! The demo's story: six months of a server that earns stage 2.

use std::ops::Range;

use chrono::{DateTime, Datelike, Days, NaiveDate, NaiveTime, Utc};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::simulator::SECOND;
use crate::world::{SCANNERS, SERVER, TOOLS};
use crate::{Emitted, Simulator, Visit};

const HOUR: u64 = 3600 * SECOND;

// In days since the launch.
const LENGTH: u64 = 182;
const DEMO_SPIKE: Range<u64> = 44..46;
const BAD_RELEASE: Range<u64> = 87..90;
const STAGE_2: u64 = 119;
const RUNAWAY_AGENT: u64 = 141;

/// A day's traffic depends on the launch date and that day alone. So the same rollout, sent again
/// later, repeats the old spans exactly and adds the time since.
pub struct Rollout {
    pub launch: NaiveDate,
}

impl Rollout {
    pub fn ending_on(today: NaiveDate) -> Self {
        Self { launch: today - Days::new(LENGTH) }
    }

    pub fn days(&self, now: DateTime<Utc>) -> Range<u64> {
        0..(now.date_naive() - self.launch).num_days().max(0) as u64 + 1
    }

    pub fn plan(&self) -> String {
        let (launch, stage_2) = (self.launch, self.launch + Days::new(STAGE_2));
        let mut plan = format!(
            "server = \"{SERVER}\"\nstage = 2\nenvironments = [\"production\"]\n\n\
             [stage_started]\n1 = {launch}\n2 = {stage_2}\n"
        );
        for tool in &TOOLS {
            plan += &format!("\n[tools.{}]\ntier = \"{}\"\n", tool.name, tool.tier);
        }
        plan
    }

    /// The spans of one day, as far as it has come by `now`.
    pub fn day(&self, day: u64, now: DateTime<Utc>, simulator: &mut Simulator) -> Vec<Emitted> {
        let date = self.launch + Days::new(day);
        let midnight = date.and_time(NaiveTime::MIN).and_utc().timestamp() as u64 * SECOND;
        let seed = date.num_days_from_ce() as u64;
        simulator.random = ChaCha8Rng::seed_from_u64(seed);
        let random = &mut ChaCha8Rng::seed_from_u64(!seed);
        let is_bad = BAD_RELEASE.contains(&day);
        let today = Visit {
            until: now.timestamp() as u64 * SECOND,
            may_write: day >= STAGE_2,
            outage: if is_bad { 0.3 } else { 0.005 },
            version: match day {
                STAGE_2.. => "2.0.0",
                _ if is_bad => "1.3.0",
                _ if day >= BAD_RELEASE.end => "1.3.1",
                _ => "1.2.0",
            },
            ..Visit::new(midnight, 0, 0)
        };
        let on_this_day = |start, user, calls| {
            let Visit { until, may_write, outage, version, .. } = today;
            Visit { until, may_write, outage, version, ..Visit::new(midnight + start, user, calls) }
        };

        let growth = 1.07_f64.powf(day.min(LENGTH + 28) as f64 / 7.0);
        let weekend = if date.weekday().number_from_monday() > 5 { 0.35 } else { 1.0 };
        let spike = if DEMO_SPIKE.contains(&day) { 70.0 } else { 0.0 };
        let sessions = (13.0 * growth * weekend + spike) * random.random_range(0.88..1.12);
        let population = 35.0 * growth + 3.0 * spike;
        let mut visits = Vec::new();
        for _ in 0..sessions as u32 {
            let start = random.random_range(0..12 * HOUR) + random.random_range(HOUR..11 * HOUR);
            // The earliest users come back the most.
            let user = (population * random.random::<f64>().powf(1.6)) as u32;
            visits.push(on_this_day(start, user, random.random_range(1..12)));
        }
        for _ in 0..4 {
            let client = SCANNERS.choose(random).copied().unwrap_or_default();
            visits.push(Visit { client, ..on_this_day(random.random_range(0..23 * HOUR), 0, 0) });
        }
        if day.is_multiple_of(7) {
            visits.push(Visit { client: "mcp-inspector", ..on_this_day(10 * HOUR, 9000, 6) });
        }
        if day == RUNAWAY_AGENT {
            visits.push(Visit {
                is_looping: true,
                pause: 4 * SECOND,
                ..on_this_day(2 * HOUR, 12, 700)
            });
        }
        visits.iter().flat_map(|visit| simulator.visit(visit)).collect()
    }
}
