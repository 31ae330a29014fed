//! The minutes, hours, days and weeks that figures are broken down by, in the plan's time zone.

use chrono::{DateTime, Days, FixedOffset, NaiveDate, SecondsFormat, TimeDelta, Timelike};
use uptake_schemas::{Calendar, Timestamp};

use crate::Dimension;

/// One minute, hour, day or week.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period {
    pub start: Timestamp,
    /// The start of the next one.
    pub end: Timestamp,
    /// Its value in a breakdown. A day is its date and a week is its Monday. An hour or a minute is its
    /// start with the zone's offset, which tells apart the two hours that clocks show twice.
    pub key: String,
}

/// The start of the hour or minute that holds a time, at that time's own offset.
fn clock_start(unit: Dimension, time: Timestamp, calendar: Calendar) -> DateTime<FixedOffset> {
    let shown = time.to_utc().with_timezone(&calendar.0).fixed_offset();
    let minutes = if unit == Dimension::Hour { shown.minute() } else { 0 };
    let past = TimeDelta::new((60 * minutes + shown.second()).into(), shown.nanosecond());
    shown - past.unwrap_or_default()
}

fn first_day(unit: Dimension, time: Timestamp, calendar: Calendar) -> NaiveDate {
    let day = calendar.day_of(time);
    if unit == Dimension::Week { Calendar::monday_of(day) } else { day }
}

impl Period {
    /// The period that holds a time. `unit` is a dimension of time.
    pub fn of(unit: Dimension, time: Timestamp, calendar: Calendar) -> Self {
        if unit.is_below_a_day() {
            let start = clock_start(unit, time, calendar);
            let end = start + TimeDelta::minutes(if unit == Dimension::Hour { 60 } else { 1 });
            let key = start.to_rfc3339_opts(SecondsFormat::Secs, true);
            return Self { start: start.to_utc().into(), end: end.to_utc().into(), key };
        }
        let first = first_day(unit, time, calendar);
        let next = first + Days::new(if unit == Dimension::Week { 7 } else { 1 });
        Self {
            start: calendar.start_of(first),
            end: calendar.start_of(next),
            key: first.to_string(),
        }
    }

    /// The `start` of [`Self::of`], which is quicker to find alone.
    pub fn start_of(unit: Dimension, time: Timestamp, calendar: Calendar) -> Timestamp {
        match unit.is_below_a_day() {
            true => clock_start(unit, time, calendar).to_utc().into(),
            false => calendar.start_of(first_day(unit, time, calendar)),
        }
    }

    /// When the period with this key starts.
    pub fn start_of_key(key: &str, calendar: Calendar) -> Option<Timestamp> {
        Some(calendar.instant(key.parse().ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hours_of(zone: &str, day: &str) -> Vec<Period> {
        let calendar = Calendar(zone.parse().unwrap());
        let day = calendar.whole(day.parse().unwrap());
        let hour = |time| Period::of(Dimension::Hour, time, calendar);
        let hours = std::iter::successors(Some(hour(day.first)), |it| Some(hour(it.end)));
        hours.take_while(|it| it.start < day.last).collect()
    }

    #[test]
    fn hours_follow_the_clock_through_its_changes() {
        let autumn = hours_of("Europe/Berlin", "2026-10-25");
        assert_eq!((autumn.len(), hours_of("Europe/Berlin", "2026-03-29").len()), (25, 23));
        let twice = ["2026-10-25T02:00:00+02:00", "2026-10-25T02:00:00+01:00"];
        assert_eq!([&autumn[2].key, &autumn[3].key], twice);
        let first = &hours_of("Asia/Kathmandu", "2026-03-02")[0];
        assert_eq!(first.start.to_utc().to_rfc3339(), "2026-03-01T18:15:00+00:00");
        // Its clocks go back by half an hour.
        let half = hours_of("Australia/Lord_Howe", "2026-04-05");
        assert_eq!((half.len(), &*half[2].key), (25, "2026-04-05T01:00:00+10:30"));
    }
}
