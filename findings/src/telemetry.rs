//! Signs that the telemetry itself has broken: calls that stop, and fields that calls stop carrying.

use std::ops::Range;
use std::time::Duration;

use strum::VariantArray;
use uptake_schemas::Timestamp;

use crate::Traffic;
use crate::search::EVIDENCE;
use crate::statistics::{Share, likeliest_run, median};

/// The shortest time that counts.
const MIN_LENGTH: Duration = Duration::from_mins(30);
/// The fewest sessions that must have been missed, or must have lacked a field.
const MIN_SESSIONS: f64 = 20.0;
/// The number of sessions is divided by this when a loss is weighed. A few long or heavily sampled sessions
/// make most of the calls, so the share varies more than it would among sessions of one size.
const UNEVEN_SESSIONS: f64 = 2.0;

/// A field that figures rest on.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum CarriedField {
    Client,
    User,
    Tenant,
    Session,
}

/// The calls of one period, and how many of them lack each field.
#[derive(Clone, Copy, Default)]
pub(crate) struct Coverage {
    pub calls: f64,
    lacking: [f64; CarriedField::VARIANTS.len()],
}

impl Coverage {
    pub fn add(&mut self, calls: f64, has: impl Fn(CarriedField) -> bool) {
        self.calls += calls;
        for &field in CarriedField::VARIANTS.iter().filter(|field| !has(**field)) {
            self.lacking[field as usize] += calls;
        }
    }
}

/// A time in which far fewer calls carried a field than before.
#[derive(Debug)]
pub struct LostField {
    pub field: CarriedField,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
    /// The share of calls that carried it, then and before.
    pub share: f64,
    pub usual: f64,
}

/// The latest time in which no call came, though the same hours were busy on earlier days. It is given
/// as its start, and its end if it has one. One that ended before `ended_since` is left out.
pub fn server_silence(
    traffic: &Traffic,
    ended_since: Timestamp,
) -> Option<(Timestamp, Option<Timestamp>)> {
    let (periods, coverage) = (traffic.periods, &traffic.coverage);
    let busy = Vec::from_iter((0..coverage.len()).filter(|&period| coverage[period].calls > 0.0));
    let first = *busy.first()?;
    let ends = busy.iter().copied().skip(1).chain([coverage.len()]);
    let pauses = Vec::from_iter(busy.iter().zip(ends).map(|(&before, end)| before + 1..end));
    let is_silence = |pause: &&Range<usize>| {
        let calls_in =
            |day: &Range<usize>| coverage[day.clone()].iter().map(|it| it.calls).sum::<f64>();
        let days = periods.on_earlier_days(pause);
        let days = Vec::from_iter(days.iter().filter(|day| day.start >= first).map(calls_in));
        // With a long pause there is no earlier time like it, and then all that came before is compared.
        let is_longest = days.is_empty()
            && periods.start_of(pause.start) + uptake_schemas::DAY * 3
                < periods.start_of(pause.end);
        let usual = match is_longest {
            true => calls_in(&(0..pause.start)) / 4.0,
            false if days.len() < 2 => 0.0,
            // Some days, such as a weekend's, may always be quiet. The same day of last week then decides.
            false => {
                let last_week = periods.a_week_earlier(pause).map_or(0.0, |it| calls_in(&it));
                let on_most_days = median(days.clone()).unwrap_or(0.0);
                days.into_iter().fold(f64::INFINITY, f64::min).max(last_week.min(on_most_days))
            }
        };
        usual >= MIN_SESSIONS * traffic.calls_per_session
    };
    let is_long = |pause: &&Range<usize>| {
        periods.start_of(pause.start) + MIN_LENGTH <= periods.start_of(pause.end)
    };
    let recent = pauses.iter().rev().take_while(|pause| periods.start_of(pause.end) >= ended_since);
    let pause = recent.filter(is_long).find(is_silence)?;
    Some(match pause.end == coverage.len() {
        true => (traffic.last_call?, None),
        false => (periods.start_of(pause.start), Some(periods.start_of(pause.end))),
    })
}

/// The fields that most calls used to carry, and that under half as many carried for a time.
pub fn lost_fields(traffic: &Traffic) -> Vec<LostField> {
    let (periods, coverage) = (traffic.periods, &traffic.coverage);
    let enough = MIN_SESSIONS * traffic.calls_per_session;
    let lost = |&field: &CarriedField| {
        let lacking = |it: &Coverage| Share { hits: it.lacking[field as usize], trials: it.calls };
        let carried = |periods: Range<usize>| {
            let all: Share = coverage[periods].iter().map(lacking).sum();
            (1.0 - all.rate(), all.trials)
        };
        // The time before the field first came is not a loss.
        let start = coverage.iter().position(|it| it.lacking[field as usize] < it.calls / 2.0)?;
        let series = coverage.iter().map(lacking).enumerate().skip(start);
        let (run, _) = likeliest_run(series, 0.25, 0.75)?;
        let ((share, calls), (usual, calls_before)) =
            (carried(run.clone()), carried(start..run.start));
        // Some callers may never name it, and have certain hours to themselves.
        let days =
            periods.on_earlier_days(&run).into_iter().filter(|day| day.start >= start).map(carried);
        let lowest =
            days.filter(|(_, calls)| *calls >= enough / 2.0).fold(usual, |low, day| low.min(day.0));
        let (since, end) = (periods.start_of(run.start), periods.start_of(run.end));
        let has_past =
            periods.start_of(start) + uptake_schemas::DAY <= since && calls_before >= enough;
        // The calls of a session carry a field or lack it together.
        let trials = calls / traffic.calls_per_session / UNEVEN_SESSIONS;
        let evidence = Share { hits: (1.0 - share) * trials, trials }.above_rate(1.0 - usual);
        let is_lost = has_past
            && evidence >= EVIDENCE
            && usual >= 0.7
            && share < lowest / 2.0
            && calls >= enough
            && since + MIN_LENGTH <= end;
        let (share_after, calls_after) = carried(run.end..coverage.len());
        let until = Some(end).filter(|_| calls_after >= enough / 2.0 && share_after > usual / 2.0);
        is_lost.then_some(LostField { field, since, until, share, usual })
    };
    CarriedField::VARIANTS.iter().filter_map(lost).collect()
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use uptake_schemas::DAY;

    use super::*;
    use crate::Periods;

    /// Three days with a session each minute, of which a third are sampled at one in four. `chance`
    /// gives the chance that the session of a minute names its user.
    fn losses(seed: u64, chance: impl Fn(u32) -> f64) -> usize {
        let (mut random, start) = (ChaCha8Rng::seed_from_u64(seed), Timestamp(0));
        let mut traffic = Traffic::new(Periods::new(start, start + DAY * 3));
        traffic.calls_per_session = 6.0;
        for minute in 0..3 * 24 * 60 {
            let weight = if random.random_ratio(1, 3) { 4 } else { 1 };
            let (calls, has_user) =
                (random.random_range(1..=5), random.random_bool(chance(minute)));
            let time = start + Duration::from_mins(minute.into());
            let has = |field| has_user || field != CarriedField::User;
            traffic.add_coverage(time, f64::from(weight * calls), has);
        }
        lost_fields(&traffic).len()
    }

    #[test]
    fn a_field_that_some_sessions_always_lack_is_lost_only_when_that_is_more_than_chance() {
        let in_all =
            |chance: fn(u32) -> f64| (0..100).map(|seed| losses(seed, chance)).sum::<usize>();
        assert_eq!(in_all(|_| 0.75), 0);
        let for_the_last_hour = |minute| if minute < 71 * 60 { 0.75 } else { 0.0 };
        assert!(in_all(for_the_last_hour) >= 95);
    }
}
