//! Days and weeks in the plan's time zone.

use chrono::{Days, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone, Weekday};
use chrono_tz::Tz;

use crate::{Interval, Moment, Timestamp};

/// Converts between timestamps and days in one time zone.
#[derive(Clone, Copy, Debug)]
pub struct Calendar(pub Tz);

impl Calendar {
    pub fn day_of(self, time: Timestamp) -> NaiveDate {
        time.to_utc().with_timezone(&self.0).date_naive()
    }

    /// A time for people to read, such as `2026-03-02 17:14 Asia/Tokyo`.
    pub fn format_time(self, time: impl Into<Timestamp>) -> String {
        format!("{} {}", time.into().to_utc().with_timezone(&self.0).format("%F %R"), self.0)
    }

    /// The first instant of a day.
    pub fn start_of(self, day: NaiveDate) -> Timestamp {
        self.when_clocks_show(day.and_time(NaiveTime::MIN))
    }

    /// The first instant at which clocks show this time. If a clock change skips it, this is the time
    /// of that change.
    pub fn when_clocks_show(self, shown: NaiveDateTime) -> Timestamp {
        let later =
            (0..=1440).filter_map(|minutes| shown.checked_add_signed(TimeDelta::minutes(minutes)));
        let first = later.filter_map(|time| self.0.from_local_datetime(&time).earliest()).next();
        first.map_or(shown.and_utc(), |first| first.to_utc()).into()
    }

    /// The first and last instant of a day.
    pub fn whole(self, day: NaiveDate) -> Interval {
        Interval {
            first: self.start_of(day),
            last: Timestamp(self.start_of(day + Days::new(1)).0 - 1),
        }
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
