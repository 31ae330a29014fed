//! Compares each tenant with its own past.

use std::collections::BTreeMap;

use chrono::{Datelike, Days, NaiveDate};
use foldhash::HashMap;
use itertools::Itertools;
use serde::Serialize;
use uptake_schemas::{Calendar, DAY, Timestamp};

use crate::statistics::median;

/// The fewest days with calls that make a history steady.
const STEADY_DAYS: usize = 5;
/// The share of its weekdays, or of its weekend days, on which a tenant must have called to be missed.
const STEADY_SHARE: f64 = 0.8;
/// A tenant is new for this long after its first call.
const NEW_DAYS: u32 = 14;
/// The least change from one week to the next that is called growing or fading.
const MIN_CHANGE: f64 = 0.25;

/// One tenant's calls on one day, weighted by sampling.
#[derive(Clone, Copy, Debug, Default)]
pub struct TenantDay {
    pub day: NaiveDate,
    pub first: Timestamp,
    pub last: Timestamp,
    pub calls: f64,
    pub errors: f64,
    /// As in [`Sums`](crate::Sums).
    pub timed: f64,
    pub log_ms: f64,
}

impl TenantDay {
    fn absorb(&mut self, other: &Self) {
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
        self.calls += other.calls;
        self.errors += other.errors;
        self.timed += other.timed;
        self.log_ms += other.log_ms;
    }
}

/// How a tenant compares with its own past. The states are in order of how much attention they need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CustomerState {
    Failing,
    Silent,
    Fading,
    New,
    Growing,
    Steady,
}

/// A time in which a steady tenant made no call.
#[derive(Clone, Copy, Debug)]
pub struct Silence {
    /// Its last call before it.
    pub since: Timestamp,
    /// Its first call after it.
    pub until: Option<Timestamp>,
    /// Its share of the server's calls before, and its calls on a usual day.
    pub share: f64,
    pub daily_calls: f64,
}

pub struct Standing {
    pub state: CustomerState,
    /// Its calls in the last 7 whole days, and in the 7 before if the history covers those.
    pub last_week: f64,
    pub week_before: Option<f64>,
}

/// Every tenant's calls by day.
pub struct Customers {
    calendar: Calendar,
    calls_per_session: f64,
    /// Each tenant's days, in order.
    tenants: HashMap<String, Vec<TenantDay>>,
    /// The days of all the calls that name a tenant.
    totals: BTreeMap<NaiveDate, TenantDay>,
}

fn is_weekend(day: NaiveDate) -> bool {
    day.weekday().number_from_monday() > 5
}

impl Customers {
    pub fn new(calendar: Calendar, calls_per_session: f64) -> Self {
        Self { calendar, calls_per_session, tenants: <_>::default(), totals: <_>::default() }
    }

    /// Adds some of a tenant's calls of one day.
    pub fn add(&mut self, tenant: &str, calls: TenantDay) {
        self.totals.entry(calls.day).and_modify(|day| day.absorb(&calls)).or_insert(calls);
        let Some(days) = self.tenants.get_mut(tenant) else {
            return drop(self.tenants.insert(tenant.into(), vec![calls]));
        };
        match days.binary_search_by_key(&calls.day, |it| it.day) {
            Ok(place) => days[place].absorb(&calls),
            Err(place) => days.insert(place, calls),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &[TenantDay])> {
        self.tenants.iter().map(|(tenant, days)| (&**tenant, &**days))
    }

    pub fn days_of(&self, tenant: &str) -> Option<&[TenantDay]> {
        self.tenants.get(tenant).map(Vec::as_slice)
    }

    /// How many days have calls.
    pub(crate) fn days(&self) -> usize {
        self.totals.len()
    }

    pub(crate) fn total_on(&self, day: NaiveDate) -> TenantDay {
        self.totals.get(&day).copied().unwrap_or_default()
    }

    /// A tenant's latest silence, if it goes on or ended at `ended_since` or later.
    pub fn silence(&self, days: &[TenantDay], ended_since: Timestamp) -> Option<Silence> {
        // While no call names a tenant, nobody knows who is silent.
        let now = self.totals.values().next_back()?.last;
        let ended = (1..days.len()).rev().take_while(|&place| days[place].first >= ended_since);
        (self.silence_after(days, now)).or_else(|| {
            let silence = |place: usize| {
                let until = days[place].first;
                Some(Silence { until: Some(until), ..self.silence_after(&days[..place], until)? })
            };
            ended.into_iter().find_map(silence)
        })
    }

    /// The silence from the last of these days to `end`, if the tenant would not be so quiet by habit or by
    /// chance.
    fn silence_after(&self, days: &[TenantDay], end: Timestamp) -> Option<Silence> {
        let last = days.last().filter(|last| last.last + DAY <= end)?;
        let past = &days[days.partition_point(|it| it.day + Days::new(21) <= last.day)..];
        let longest_pause = past.windows(2).map(|pair| pair[1].first.0 - pair[0].last.0).max()?;
        if past.len() < STEADY_DAYS || end.0 - last.last.0 < longest_pause + longest_pause / 4 {
            return None;
        }
        // Weekdays and weekends each have their own habit. A day with no call at all counts for neither.
        let usual_share = |on_weekend: bool| {
            let alike = self
                .totals
                .range(past[0].day..=last.day)
                .filter(|(day, _)| is_weekend(**day) == on_weekend);
            let own = past.iter().filter(|it| is_weekend(it.day) == on_weekend).collect_vec();
            let of_others =
                |it: &&TenantDay| it.calls / (self.total_on(it.day).calls - it.calls).max(1.0);
            let is_steady = own.len() as f64 >= STEADY_SHARE * alike.count() as f64;
            median(own.iter().map(of_others).collect()).filter(|_| is_steady)
        };
        let shares = [false, true].map(usual_share);
        let daily_calls = median(past.iter().map(|it| it.calls).collect())?;
        // The other tenants' calls show how busy a day was, so that a holiday is not a silence.
        let missed = (self.totals.range(last.day + Days::new(1)..).map(|(_, all)| all))
            .take_while(|all| self.calendar.start_of(all.day + Days::new(1)) <= end + DAY / 24)
            .filter_map(|all| {
                Some((shares[usize::from(is_weekend(all.day))]? * all.calls).min(daily_calls))
            })
            .collect_vec();
        let sessions = missed.iter().sum::<f64>() / self.calls_per_session;
        let needed = 10.0 + (self.tenants.len() as f64).ln();
        // One day may be a holiday of its own, unless it is a very busy tenant.
        let is_silent = sessions >= if missed.len() > 1 { needed } else { 10.0 * needed };
        let all: f64 = self.totals.range(past[0].day..=last.day).map(|(_, it)| it.calls).sum();
        let share = past.iter().map(|it| it.calls).sum::<f64>() / all;
        is_silent.then_some(Silence { since: last.last, until: None, share, daily_calls })
    }

    /// A tenant's standing at `now`. `first_call` is its first in all stored time, if that is known to be
    /// later than the server's.
    pub fn standing(
        &self,
        days: &[TenantDay],
        first_call: Option<Timestamp>,
        is_failing: bool,
        now: Timestamp,
    ) -> Standing {
        let today = self.calendar.day_of(now);
        let week = |weeks_ago: u64| {
            let dates = today - Days::new(7 * weeks_ago)..today - Days::new(7 * (weeks_ago - 1));
            days.iter().filter(|it| dates.contains(&it.day)).map(|it| it.calls).sum::<f64>()
        };
        let is_covered =
            self.totals.keys().next().is_some_and(|first| *first + Days::new(14) <= today);
        let (last_week, week_before) = (week(1), is_covered.then(|| week(2)));
        let change = |before: f64| {
            // Calls come in sessions, which makes their number vary more than chance alone would.
            let noise = 3.0 * (2.0 * self.calls_per_session * (last_week + before)).sqrt();
            Some(last_week - before).filter(|it| it.abs() > noise.max(MIN_CHANGE * before))
        };
        let has_stopped = days.last().is_none_or(|day| day.last + DAY * NEW_DAYS < now);
        let state = match week_before.and_then(change) {
            _ if is_failing => CustomerState::Failing,
            _ if self.silence(days, now).is_some_and(|it| it.until.is_none()) => {
                CustomerState::Silent
            }
            _ if has_stopped => CustomerState::Fading,
            _ if first_call.is_some_and(|first| now < first + DAY * NEW_DAYS) => CustomerState::New,
            Some(..0.0) => CustomerState::Fading,
            Some(_) => CustomerState::Growing,
            None => CustomerState::Steady,
        };
        Standing { state, last_week, week_before }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The state of a tenant with these calls on each day from a Monday, beside a steady one.
    fn state_after(calls: &[u32], of_other: impl Fn(usize) -> u32) -> CustomerState {
        let calendar = Calendar("UTC".parse().unwrap());
        let mut customers = Customers::new(calendar, 5.0);
        let monday = "2026-03-02".parse::<NaiveDate>().unwrap();
        for (number, day) in monday.iter_days().enumerate().take(calls.len()) {
            let (first, last) = (calendar.whole(day).first, calendar.whole(day).last);
            for (tenant, calls) in [("it", calls[number]), ("other", of_other(number))] {
                let sums =
                    TenantDay { day, first, last, calls: calls.into(), ..TenantDay::default() };
                (calls > 0).then(|| customers.add(tenant, sums));
            }
        }
        let now = calendar.start_of(monday + Days::new(calls.len() as u64));
        customers.standing(&customers.tenants["it"], None, false, now).state
    }

    #[test]
    fn a_tenant_is_compared_with_its_own_habits() {
        use CustomerState::*;
        let week = [100, 100, 100, 100, 100, 0, 0];
        let state = |weeks: &[&[u32]]| state_after(&weeks.concat(), |_| 500);
        assert_eq!(state(&[&week]), Steady, "a weekend");
        assert_eq!(state(&[&week, &[0]]), Steady, "one day off");
        assert_eq!(state(&[&week, &[0, 0]]), Silent);
        assert_eq!(state(&[&week[1..], &[0; 6]]), Steady, "four days are no habit");
        assert_eq!(state(&[&[3; 7], &[0; 6]]), Steady, "too few sessions");
        assert_eq!(state(&[&week, &[300; 7]]), Growing);
        assert_eq!(state(&[&week.map(|it| 3 * it), &week]), Fading);
        assert_eq!(state(&[&week, &[110, 120, 130, 120, 120, 0, 0]]), Steady);
        let holidays = |day| if day < 7 { 500 } else { 20 };
        assert_eq!(state_after(&[&week[..], &[0; 3]].concat(), holidays), Steady);
    }
}
