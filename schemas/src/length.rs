//! A length of time as people type it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Calendar, DAY, Moment, Timestamp};

const LONGEST: Duration = DAY.saturating_mul(36_525);

/// A length of time, such as `90m`, `1h30m` or `7d`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Length(pub Duration);

impl Length {
    /// The start of a range, which is given either as `from` or as its length up to now.
    pub fn start(
        from: Option<Moment>,
        last: Option<Self>,
        calendar: Calendar,
    ) -> Result<Option<Timestamp>, String> {
        match (from, last) {
            (Some(_), Some(_)) => Err("give `from` or `last`, and not both".into()),
            (from, None) => Ok(from.map(|from| calendar.instant(from))),
            (None, Some(last)) => Ok(Some(Timestamp::now() - last.0)),
        }
    }
}

impl FromStr for Length {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // In capitals, 90M would be 90 months.
        let length = humantime::parse_duration(&text.trim().to_lowercase()).ok();
        length.filter(|it| !it.is_zero() && *it <= LONGEST).map(Self).ok_or_else(|| {
            format!("`{text}` is not a length of time; write one such as 90m, 24h or 7d")
        })
    }
}

impl TryFrom<String> for Length {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Length {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(formatter)
    }
}

impl From<Length> for String {
    fn from(length: Length) -> Self {
        length.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_is_read_as_people_type_it_and_as_it_is_written() {
        for text in ["90m", "90M", " 90 min ", "1h30m", "1 hour 30 minutes", "5400s"] {
            let length: Length = text.parse().unwrap();
            assert_eq!((length.0.as_secs(), length.to_string().parse()), (5400, Ok(length)));
        }
        for text in ["90", "0m", "-1h", "soon", "", "999999d"] {
            assert!(text.parse::<Length>().is_err(), "{text}");
        }
    }
}
