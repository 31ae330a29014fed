//! Parses times in the formats that logs and spreadsheets use.

use std::sync::LazyLock;

use chrono::{
    DateTime, FixedOffset, Month, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone,
};
use chrono_tz::Tz;
use regex::Regex;
use uptake_schemas::Timestamp;

const SECOND: i64 = 1_000_000_000;
/// The years 2001 to 2100, in Unix seconds. Any other time is a mistake, and would stretch the
/// log's time range over all the server's calls.
const CENTURY: std::ops::Range<i64> = 978_307_200..4_133_980_800;

static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(?:^|[^\d])(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\b\.?)?")
        .expect("valid")
});

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    DayFirst,
    MonthFirst,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Fault {
    NoZone,
    /// The date is ambiguous between day-first and month-first order.
    NoOrder,
    /// The local time occurred twice or not at all, because the clocks changed.
    ClockChange,
    Unreadable,
}

#[derive(Default)]
pub(crate) struct Clock {
    pub zone: Option<Tz>,
    pub order: Option<Order>,
    /// The date order inferred from a date whose day is over 12.
    pub shown: Option<Order>,
}

/// Converts the digits after a decimal point to nanoseconds. Returns the value and its resolution.
fn fraction(digits: &str, unit: i64) -> Option<(i64, i64)> {
    let digits = &digits[..digits.len().min(12)];
    let scale = 10_i128.pow(digits.len() as u32);
    let value = if digits.is_empty() { 0 } else { digits.parse::<u64>().ok()? };
    Some(((i128::from(value) * i128::from(unit) / scale) as i64, (i128::from(unit) / scale) as i64))
}

impl Clock {
    /// Parses a time. Returns it with its resolution in nanoseconds.
    pub fn read(&mut self, text: &str) -> Result<(Timestamp, i64), Fault> {
        Some(self.of_any(text)?)
            .filter(|it| CENTURY.contains(&(it.0.0 / SECOND)))
            .ok_or(Fault::Unreadable)
    }

    fn of_any(&mut self, text: &str) -> Result<(Timestamp, i64), Fault> {
        if let Ok(time) = DateTime::parse_from_rfc3339(text) {
            let digits = text.bytes().skip(20).take_while(u8::is_ascii_digit).count();
            let digits = if text.as_bytes()[19] == b'.' { digits.min(9) } else { 0 };
            return Ok((time.to_utc().into(), SECOND / 10_i64.pow(digits as u32)));
        }
        let (whole, rest) = text.split_once(['.', ',']).unwrap_or((text, ""));
        match whole.parse::<i64>() {
            Ok(number) if rest.bytes().all(|it| it.is_ascii_digit()) => {
                self.of_number(number, rest)
            }
            _ => self.of_words(text),
        }
    }

    /// Parses a Unix time, in whichever unit puts it between 2001 and 2286, or a spreadsheet's
    /// serial day number.
    fn of_number(&self, whole: i64, digits: &str) -> Result<(Timestamp, i64), Fault> {
        if (36_526..73_051).contains(&whole) && !digits.is_empty() {
            let (nanos, step) = fraction(digits, 86_400 * SECOND).ok_or(Fault::Unreadable)?;
            let local = DateTime::UNIX_EPOCH.naive_utc()
                + TimeDelta::days(whole - 25_569)
                + TimeDelta::nanoseconds(nanos);
            return Ok((in_zone(local, self.zone)?, step));
        }
        let fits =
            |unit: &i64| whole.checked_mul(*unit).is_some_and(|nanos| nanos >= SECOND * SECOND);
        let unit = [SECOND, 1_000_000, 1000, 1].into_iter().find(fits).ok_or(Fault::Unreadable)?;
        let (nanos, step) = fraction(digits, unit).ok_or(Fault::Unreadable)?;
        Ok((Timestamp((whole * unit).saturating_add(nanos)), step))
    }

    fn of_words(&mut self, text: &str) -> Result<(Timestamp, i64), Fault> {
        let clock = CLOCK.captures(text).ok_or(Fault::Unreadable)?;
        let part = |group| clock.get(group).map_or("", |it| it.as_str());
        let [hour, minute, second] = [1, 2, 3].map(|group| part(group).parse().unwrap_or(0));
        let hour = match part(5) {
            "" => hour,
            half => hour % 12 + if half.eq_ignore_ascii_case("p") { 12 } else { 0 },
        };
        let (nanos, step) = fraction(part(4), SECOND).ok_or(Fault::Unreadable)?;
        let time = NaiveTime::from_hms_nano_opt(hour, minute, second, nanos as u32)
            .ok_or(Fault::Unreadable)?;
        let start = clock.get(1).map_or(0, |it| it.start());
        let local = self.date(&text[..start])?.and_time(time);

        let zone = text[clock.get_match().end()..].trim().to_uppercase();
        let offset =
            zone.trim_start_matches("UTC").trim_start_matches("GMT").trim_start_matches('Z');
        let offset = offset.split([' ', '[']).next().unwrap_or_default();
        let time = match (&*zone, offset.as_bytes()) {
            ("", _) => in_zone(local, self.zone)?,
            (_, []) => local.and_utc().into(),
            (_, [b'+' | b'-', digits @ ..]) => {
                let whole = if digits.len() <= 2 {
                    format!("{}{:0>2}00", &offset[..1], &offset[1..])
                } else {
                    offset.into()
                };
                in_zone(local, Some(whole.parse::<FixedOffset>().map_err(|_| Fault::Unreadable)?))?
            }
            // An abbreviation such as CST or IST stands for several zones.
            (name, _) => in_zone(
                local,
                Tz::from_str_insensitive(name).ok().filter(|_| name.contains('/')).or(self.zone),
            )?,
        };
        Ok((time, if part(3).is_empty() { 60 * SECOND } else { step }))
    }

    fn date(&mut self, text: &str) -> Result<NaiveDate, Fault> {
        let words = text.split(|it: char| !it.is_alphabetic());
        let named = words.filter_map(|word| word.get(..3)?.parse::<Month>().ok()).next();
        let numbers: Vec<_> =
            text.split(|it: char| !it.is_ascii_digit()).filter(|it| !it.is_empty()).collect();
        let number = |text: &str| text.parse::<u32>().map_err(|_| Fault::Unreadable);
        let (year, month, day) = match (named, &numbers[..]) {
            (Some(month), &[year, day]) if year.len() == 4 => {
                (year, month.number_from_month(), number(day)?)
            }
            (Some(month), &[day, year]) => (year, month.number_from_month(), number(day)?),
            (None, &[year, month, day]) if year.len() == 4 => (year, number(month)?, number(day)?),
            (None, &[first, second, year]) => {
                let (first, second) = (number(first)?, number(second)?);
                let shown = match (first, second) {
                    (13.., _) => Some(Order::DayFirst),
                    (_, 13..) => Some(Order::MonthFirst),
                    _ => None,
                };
                self.shown = self.shown.or(shown);
                // Nobody puts the month first between dots.
                let is_plain = first == second || text.contains('.');
                match self
                    .order
                    .or(self.shown)
                    .or(is_plain.then_some(Order::DayFirst))
                    .ok_or(Fault::NoOrder)?
                {
                    Order::DayFirst => (year, second, first),
                    Order::MonthFirst => (year, first, second),
                }
            }
            _ => return Err(Fault::Unreadable),
        };
        let year = number(year)? as i32 + if year.len() == 2 { 2000 } else { 0 };
        NaiveDate::from_ymd_opt(year, month, day).ok_or(Fault::Unreadable)
    }
}

fn in_zone(local: NaiveDateTime, zone: Option<impl TimeZone>) -> Result<Timestamp, Fault> {
    let time = zone.ok_or(Fault::NoZone)?.from_local_datetime(&local).single();
    Ok(time.ok_or(Fault::ClockChange)?.to_utc().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_one_time_reads_the_same() {
        for text in [
            "2026-03-14T13:05:09.250Z",
            "2026-03-14 14:05:09,250+01",
            "2026-03-14 13:05:09.25 +0000 UTC",
            "2026/03/14 18:35:09.250 GMT+05:30",
            "14/Mar/2026:08:05:09.250 -0500",
            "Sat, 14 Mar 2026 13:05:09.250 GMT",
            "Mar 14, 2026 @ 14:05:09.250",
            "March 14th 2026, 22:05:09.250 Asia/Tokyo",
            "14.03.26 14:05:09,250",
            "3/14/2026 2:05:09.250 PM",
            "14-03-2026 14:05:09.250 CET",
            "1773493509.25",
            "1773493509,250",
            "1773493509250",
            "1773493509250000000",
        ] {
            let mut clock = Clock { zone: Some(Tz::Europe__Berlin), ..Clock::default() };
            assert_eq!(clock.read(text).map(|it| it.0.0), Ok(1_773_493_509_250_000_000), "{text}");
        }
    }

    #[test]
    fn what_reads_two_ways_is_not_guessed() {
        let read = |zone, text| Clock { zone, ..Clock::default() }.read(text).unwrap_err();
        assert_eq!(read(None, "2026-03-14 13:05:09"), Fault::NoZone);
        assert_eq!(read(None, "2026-03-14 13:05:09 IST"), Fault::NoZone);
        assert_eq!(read(None, "46095.54"), Fault::NoZone);
        assert_eq!(read(None, "03/04/2026 13:05:09Z"), Fault::NoOrder);
        assert_eq!(read(Some(Tz::Europe__Berlin), "2026-10-25 02:30:00"), Fault::ClockChange);
        for slip in ["9999-12-31T23:59:60Z", "0001-01-01 12:00Z", "9223372036854775807"] {
            assert_eq!(read(None, slip), Fault::Unreadable);
        }
        assert_eq!(read(None, "1.77349E+12"), Fault::Unreadable);
    }
}
