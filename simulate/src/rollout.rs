//! The demo's scenario: six months in which a server reaches stage 2, has setbacks, and becomes
//! ready for stage 3.

use std::ops::Range;

use chrono::{DateTime, Datelike, Days, NaiveDate, NaiveTime, Utc};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::simulator::SECOND;
use crate::world::{SCANNERS, SERVER, TOOLS};
use crate::{Emitted, Simulator, Trouble, Visit};

const HOUR: u64 = 3600 * SECOND;

// In days since the launch.
const LENGTH: u64 = 182;
const DEMO_SPIKE: Range<u64> = 44..46;
const BAD_RELEASE: Range<u64> = 87..90;
const STAGE_2: u64 = 119;
const UNATTRIBUTED: Range<u64> = STAGE_2..STAGE_2 + 9;
const SECURITY_REVIEW: u64 = 104;
/// Version 2.0.1 serves a third of the sessions, and is rolled back.
const BAD_CANARY: Range<u64> = 137..139;
/// Version 2.0.2 serves half of them, and then all.
const GOOD_CANARY: Range<u64> = 142..162;
const RUNAWAY_AGENT: u64 = 163;
const NEW_DESCRIPTION: u64 = 172;
/// Two customers join. One later falls silent, and the other's token expires.
const NEW_CUSTOMERS: u64 = 163;
/// From this day on there is something of each kind to find.
const TROUBLES: u64 = 179;
/// The first user of each of those two customers.
const SILENT_USER: u32 = 600;
const REFUSED_USER: u32 = 660;

/// The demo's rollout. A day's traffic depends only on the launch date and that day, so sending the
/// same rollout again later repeats the old spans exactly and adds the new ones.
pub struct Rollout {
    pub launch: NaiveDate,
}

impl Rollout {
    /// A rollout that ends about today. It always starts on the same weekday, so that no event
    /// falls on a quiet weekend by chance.
    pub fn ending_on(today: NaiveDate) -> Self {
        Self { launch: (today - Days::new(LENGTH)).week(chrono::Weekday::Sat).first_day() }
    }

    pub fn days(&self, now: DateTime<Utc>) -> Range<u64> {
        0..(now.date_naive() - self.launch).num_days().max(0) as u64 + 1
    }

    /// Days that show how the gate's verdict changes over the rollout.
    pub fn milestones(&self) -> [NaiveDate; 5] {
        [40, BAD_RELEASE.end - 1, STAGE_2 - 2, STAGE_2 + 7, LENGTH - 2]
            .map(|day| self.launch + Days::new(day))
    }

    /// The tenant whose gateway's log the demo reconciles, and the day that the log covers.
    pub fn gateway_log(&self) -> (&'static str, NaiveDate) {
        ("tenant-0", self.launch + Days::new(TROUBLES - 1))
    }

    /// The text of the demo's `rollout.toml`.
    pub fn plan(&self) -> String {
        let date = |day| (self.launch + Days::new(day)).to_string();
        let mut plan = include_str!("rollout.toml").replace("SERVER", SERVER);
        for (name, day) in [
            ("LAUNCH", 0),
            ("STAGE_2", STAGE_2),
            ("BAD_FROM", BAD_RELEASE.start),
            ("BAD_TO", BAD_RELEASE.end - 1),
            ("REVIEWED", SECURITY_REVIEW),
            ("EXPIRES", SECURITY_REVIEW + 365),
            ("MENDED", UNATTRIBUTED.end - 1),
        ] {
            plan = plan.replace(name, &date(day));
        }
        for tool in &TOOLS {
            plan += &format!("\n[tools.{}]\ntier = \"{}\"\n", tool.name, tool.tier);
            if tool.name == "demo_send_reminder" {
                plan += &format!("deprecated = {}\n", date(NEW_DESCRIPTION));
            }
            plan += match tool.tier {
                "minimal" => "safeguards = ['scoped_credentials', 'idempotency']\n",
                "contained" => "safeguards = ['scoped_credentials', 'policy_gate']\n",
                "critical" => {
                    "safeguards = ['scoped_credentials', 'approval']\nirreversible = true\noff_by_default = true\n"
                }
                _ => "",
            };
        }
        plan
    }

    /// The spans of one day, up to `now`.
    pub fn day(&self, day: u64, now: DateTime<Utc>, simulator: &mut Simulator) -> Vec<Emitted> {
        let date = self.launch + Days::new(day);
        let midnight = date.and_time(NaiveTime::MIN).and_utc().timestamp() as u64 * SECOND;
        let seed = day;
        simulator.random = ChaCha8Rng::seed_from_u64(seed);
        let random = &mut ChaCha8Rng::seed_from_u64(!seed);
        let is_bad = BAD_RELEASE.contains(&day);
        let today = Visit {
            until: now.timestamp() as u64 * SECOND,
            may_write: day >= STAGE_2,
            outage: if is_bad { 0.3 } else { 0.005 },
            version: match day {
                NEW_DESCRIPTION.. => "2.1.0",
                _ if day >= GOOD_CANARY.end => "2.0.2",
                STAGE_2.. => "2.0.0",
                _ if is_bad => "1.3.0",
                _ if day >= BAD_RELEASE.end => "1.3.1",
                _ => "1.2.0",
            },
            ..Visit::new(midnight, 0, 0)
        };
        let on_this_day = |start: u64, user, calls| {
            let Visit { until, may_write, .. } = today;
            let lot = start / SECOND % 6;
            let (version, outage) = match lot {
                0..2 if BAD_CANARY.contains(&day) => ("2.0.1", 0.3),
                0..3 if GOOD_CANARY.contains(&day) => ("2.0.2", today.outage),
                _ => (today.version, today.outage),
            };
            // When writes launch, one client's sessions briefly lack a caller.
            let is_anonymous = UNATTRIBUTED.contains(&day) && user % 13 == 1;
            let visit = Visit::new(midnight + start, user, calls);
            Visit { until, may_write, outage, version, is_anonymous, is_audited: true, ..visit }
        };

        let growth = 1.07_f64.powf(day.min(LENGTH + 28) as f64 / 7.0);
        let weekend = if date.weekday().number_from_monday() > 5 { 0.35 } else { 1.0 };
        let spike = if DEMO_SPIKE.contains(&day) { 70.0 } else { 0.0 };
        let sessions = (20.0 * growth * weekend + spike) * random.random_range(0.92..1.08);
        let population = 35.0 * growth + 3.0 * spike;
        let mut visits = Vec::new();
        for _ in 0..sessions as u32 {
            let start = random.random_range(0..12 * HOUR) + random.random_range(HOUR..11 * HOUR);
            // The earliest users come back the most.
            let user = (population * random.random::<f64>().powf(1.6)) as u32;
            // Some try it for a week or two, and leave.
            let on_trial = start.is_multiple_of(5).then_some((1000 + day + start / 5 % 12) as u32);
            let (user, tenant) = on_trial.map_or((user, user / 6), |user| (user, 200 + user % 5));
            visits.push(Visit { tenant, ..on_this_day(start, user, random.random_range(1..7)) });
            // Some users connect without calling a tool.
            visits.extend((start % 4 == 1).then(|| on_this_day(start / 2, user, 0)));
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
                pause: 30 * SECOND,
                ..on_this_day(2 * HOUR, 12, 700)
            });
        }
        if day >= TROUBLES {
            for visit in &mut visits {
                visit.is_search_slow = true;
                visit.trouble =
                    (visit.client == "claude-code").then_some(Trouble::MisnamedArgument);
            }
        }
        let troubled = |(start, user, calls, trouble)| {
            let pause = if trouble == Some(Trouble::ReadLoop) { 90 } else { 20 } * SECOND;
            Visit { trouble, pause, ..on_this_day(start, user, calls) }
        };
        visits.extend(troubled_sessions(day, weekend).into_iter().map(troubled));
        visits.iter().flat_map(|visit| simulator.visit(visit)).collect()
    }
}

/// The sessions that the demo's findings need: each one's time of day, user, calls and trouble. `weekend`
/// says how busy the day is.
fn troubled_sessions(day: u64, weekend: f64) -> Vec<(u64, u32, u32, Option<Trouble>)> {
    let mut sessions = Vec::new();
    if (NEW_CUSTOMERS..TROUBLES).contains(&day) {
        let session =
            |number: u32| ((8 + u64::from(number)) * HOUR, SILENT_USER + number % 6, 4, None);
        sessions.extend((0..(9.0 * weekend) as u32).map(session));
    }
    if day >= NEW_CUSTOMERS {
        let trouble = (day >= TROUBLES).then_some(Trouble::ExpiredToken);
        sessions.extend((0..3).map(|number: u32| {
            ((6 + 5 * u64::from(number)) * HOUR, REFUSED_USER + number, 1, trouble)
        }));
    }
    if day > TROUBLES {
        sessions.push((0, 20 + day as u32 % 50, 120, Some(Trouble::ReadLoop)));
        sessions.extend(day.is_multiple_of(2).then_some((
            9 * HOUR,
            7,
            2,
            Some(Trouble::RetriedWrite),
        )));
    }
    sessions
}
