//! The plan's scalar values, parsed leniently.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, NaiveDate, Utc};
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

string_enum! {
    /// How much harm a tool can do. All but `ReadOnly` are writes.
    Tier { ReadOnly, Minimal, Contained, Critical }
}

/// The `tier` of a call whose tool has no tier in the plan, and no `readOnlyHint` in a listing.
pub const UNCLASSIFIED: &str = "unclassified";

/// The values of a call's `tier` that do not make it a write. Every other value does.
pub const NON_WRITE_TIERS: [&str; 2] = ["read_only", UNCLASSIFIED];

/// Whether a call with this `tier` is a write.
pub fn is_write_tier(tier: &str) -> bool {
    !NON_WRITE_TIERS.contains(&tier)
}

string_enum!(Safeguard {
    PolicyGate,
    Approval,
    ScopedCredentials,
    ReadOnlyIsolation,
    Idempotency,
    DryRun
});

string_enum!(Transport { Http, Stdio });
string_enum!(Direction { AtMost, AtLeast });

string_enum! {
    /// A field that `audit_trail` requires of a write, besides the time, tool and result that every
    /// call has.
    AuditField { ArgumentsHash, Arguments, Caller, TokenId, RequestId }
}

string_enum! {
    /// The built-in checks, in the order of a gate.
    CheckId {
        Telemetry, ErrorRate, Curation, SafetyCoverage, Auth, Evidence, Growth, ReadOnly,
        Attribution, AuditTrail, Approval, WriteControls, Surface, Apps,
    }
}

impl CheckId {
    /// The check's name for a reader.
    pub fn title(self) -> &'static str {
        match self {
            Self::Telemetry => "Telemetry",
            Self::ErrorRate => "Error rate",
            Self::Curation => "Tool curation",
            Self::SafetyCoverage => "Safety coverage",
            Self::Auth => "Authentication",
            Self::Evidence => "Evidence",
            Self::Growth => "Growth",
            Self::ReadOnly => "Read-only",
            Self::Attribution => "Attribution",
            Self::AuditTrail => "Audit trail",
            Self::Approval => "Approval",
            Self::WriteControls => "Write controls",
            Self::Surface => "Tool surface",
            Self::Apps => "MCP Apps",
        }
    }
    /// Whether the plan may waive this check. Waivable checks concern a team's own conventions,
    /// never safety.
    pub fn is_waivable(self) -> bool {
        matches!(self, Self::Curation | Self::Evidence | Self::Surface | Self::Apps)
    }

    /// Whether this check is part of the stage's gate.
    pub fn is_of(self, stage: Stage) -> bool {
        match self {
            Self::Growth | Self::ReadOnly => stage.0 == 1,
            Self::Attribution | Self::AuditTrail | Self::Approval | Self::WriteControls => {
                stage.0 >= 2
            }
            Self::Surface | Self::Apps => stage.0 == 3,
            Self::Telemetry
            | Self::ErrorRate
            | Self::Curation
            | Self::SafetyCoverage
            | Self::Auth
            | Self::Evidence => true,
        }
    }
}

/// A rollout stage: 1 (read-only), 2 (writes) or 3 (differentiate).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Stage(#[schemars(range(min = 1, max = 3))] u8);

impl Stage {
    pub const FIRST: Self = Self(1);

    pub(super) fn previous(self) -> Self {
        Self(self.0.max(2) - 1)
    }

    pub fn number(self) -> u8 {
        self.0
    }
}

impl FromStr for Stage {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse() {
            Ok(number @ 1..=3) => Ok(Self(number)),
            _ => Err(format!("a stage is 1, 2 or 3, not `{text}`")),
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A calendar day, written year first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Date(pub NaiveDate);

impl FromStr for Date {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let dashed = text.trim().replace(['/', '.'], "-");
        // Without four leading digits, 03-04-26 would read as a day in the year 3.
        let year_first = dashed.find('-') == Some(4);
        let date = NaiveDate::parse_from_str(&dashed, "%Y-%m-%d").ok().filter(|_| year_first);
        date.map(Self)
            .ok_or_else(|| format!("`{text}` is not a date; write it year first, as in 2026-03-09"))
    }
}

/// A day, or a time with its zone.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Moment {
    Day(NaiveDate),
    Time(DateTime<Utc>),
}

impl Moment {
    pub fn day(self, zone: chrono_tz::Tz) -> NaiveDate {
        match self {
            Self::Day(day) => day,
            Self::Time(time) => time.with_timezone(&zone).date_naive(),
        }
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = DateTime::parse_from_rfc3339(text.trim()).map(|time| Self::Time(time.to_utc()));
        time.ok().or(text.parse().ok().map(|Date(day)| Self::Day(day))).ok_or_else(|| {
            format!("`{text}` is neither a date (2026-03-09) nor a time with its zone (2026-03-09T14:00:00Z)")
        })
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Day(day) => day.fmt(formatter),
            Self::Time(time) => time.format("%F %R UTC").fmt(formatter),
        }
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        bare_or_quoted(deserializer)
    }
}

impl<'de> Deserialize<'de> for Stage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        bare_or_quoted(deserializer)
    }
}

impl<'de> Deserialize<'de> for Date {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        bare_or_quoted(deserializer)
    }
}

fn text_of(value: toml::Value) -> String {
    match value {
        toml::Value::String(text) => text,
        toml::Value::Datetime(date) => date.to_string(),
        other => other.to_string(),
    }
}

fn bare_or_quoted<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    deserializer: D,
) -> Result<T, D::Error> {
    text_of(toml::Value::deserialize(deserializer)?).parse().map_err(D::Error::custom)
}

/// Deserialises a list of strings, accepting numbers too, since ids and error codes are often
/// unquoted.
pub(super) fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(Vec::deserialize(deserializer)?.into_iter().map(text_of).collect())
}

pub(super) fn fraction<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let value = f64::deserialize(deserializer)?;
    if value > 0.0 && value < 1.0 {
        return Ok(value);
    }
    Err(D::Error::custom("a rate is a fraction between 0 and 1: write 0.02 for 2%"))
}

/// A relative rise. A large one was probably meant as a percentage.
pub(super) fn rise<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let value = f64::deserialize(deserializer)?;
    if value > 0.0 && value < 5.0 {
        return Ok(value);
    }
    Err(D::Error::custom("a rise is a fraction between 0 and 5: write 0.25 for 25%"))
}

pub(super) fn zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<chrono_tz::Tz, D::Error> {
    let name = String::deserialize(deserializer)?;
    chrono_tz::Tz::from_str_insensitive(name.trim()).map_err(|_| {
        D::Error::custom(format!("`{name}` is not a time zone; use a name such as Europe/Berlin"))
    })
}
