//! Days and weeks in the plan's time zone.

use std::str::FromStr;

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, TimeZone, Utc, Weekday};
use chrono_tz::Tz;
use uptake_schemas::{Date, Timestamp};

#[derive(Clone, Copy, Debug)]
pub struct Calendar(pub Tz);

impl Calendar {
    pub fn day_of(self, time: Timestamp) -> NaiveDate {
        time.to_utc().with_timezone(&self.0).date_naive()
    }

    /// Where a clock change skips midnight, the day starts with the first time that exists.
    pub fn start_of(self, day: NaiveDate) -> Timestamp {
        let midnight = day.and_time(NaiveTime::MIN);
        let candidates = (0..=96).map(|quarters| midnight + TimeDelta::minutes(15 * quarters));
        let start =
            candidates.filter_map(|time| self.0.from_local_datetime(&time).earliest()).next();
        start.map_or(midnight.and_utc(), |start| start.to_utc()).into()
    }

    pub fn monday_of(day: NaiveDate) -> NaiveDate {
        day.week(Weekday::Mon).first_day()
    }

    pub fn instant(self, bound: Bound) -> Timestamp {
        match bound {
            Bound::Day(day) => self.start_of(day),
            Bound::Time(time) => time.into(),
        }
    }
}

/// One end of a range, as typed.
#[derive(Clone, Copy, Debug)]
pub enum Bound {
    Day(NaiveDate),
    Time(DateTime<Utc>),
}

impl FromStr for Bound {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = DateTime::parse_from_rfc3339(text.trim()).map(|time| Self::Time(time.to_utc()));
        time.ok().or(text.parse().ok().map(|Date(day)| Self::Day(day))).ok_or_else(|| {
            format!("`{text}` is neither a date (2026-03-09) nor a time with its zone (2026-03-09T14:00:00Z)")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_without_a_midnight_starts_when_the_clock_jumps() {
        let start = Calendar(Tz::America__Santiago).start_of("2026-09-06".parse().unwrap());
        assert_eq!(start.to_utc().to_rfc3339(), "2026-09-06T04:00:00+00:00");
    }
}
