//! Days and weeks in the plan's time zone.

use chrono::{Days, NaiveDate, NaiveTime, TimeDelta, TimeZone, Weekday};
use chrono_tz::Tz;

use crate::{Moment, Timestamp};

/// Converts between timestamps and days in one time zone.
#[derive(Clone, Copy, Debug)]
pub struct Calendar(pub Tz);

impl Calendar {
    pub fn day_of(self, time: Timestamp) -> NaiveDate {
        time.to_utc().with_timezone(&self.0).date_naive()
    }

    /// The first instant of a day. If a clock change skips midnight, this is the first time that
    /// exists.
    pub fn start_of(self, day: NaiveDate) -> Timestamp {
        let midnight = day.and_time(NaiveTime::MIN);
        let candidates = (0..=96).map(|quarters| midnight + TimeDelta::minutes(15 * quarters));
        let start =
            candidates.filter_map(|time| self.0.from_local_datetime(&time).earliest()).next();
        start.map_or(midnight.and_utc(), |start| start.to_utc()).into()
    }

    /// The first day that starts at this time or later.
    pub fn first_whole_day_from(self, time: Timestamp) -> NaiveDate {
        self.day_of(Timestamp(time.0.saturating_sub(1))) + Days::new(1)
    }

    pub fn monday_of(day: NaiveDate) -> NaiveDate {
        day.week(Weekday::Mon).first_day()
    }

    pub fn instant(self, bound: Moment) -> Timestamp {
        match bound {
            Moment::Day(day) => self.start_of(day),
            Moment::Time(time) => time.into(),
        }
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
