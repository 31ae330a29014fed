//! A finding, as the command line, the pages, the alerts and the digest show it.

use std::cmp::Reverse;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::{Calendar, DAY, Timestamp, plural};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FindingKind {
    Errors,
    Latency,
    Arguments,
    TenantSilent,
    Runaway,
    DuplicateWrite,
    Telemetry,
}

impl FindingKind {
    /// What happened, in a few words.
    pub fn title(self) -> &'static str {
        match self {
            Self::Errors => "More errors",
            Self::Latency => "Slower calls",
            Self::Arguments => "A new argument mistake",
            Self::TenantSilent => "A silent customer",
            Self::Runaway => "A runaway agent",
            Self::DuplicateWrite => "A write that probably ran twice",
            Self::Telemetry => "Broken telemetry",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FindingState {
    /// It began in the last 24 hours.
    New,
    Ongoing,
    Fixed,
    /// It was fixed, and has begun again.
    Back,
}

impl FindingState {
    /// The state at `now` of something that began at `since`, and ended at `until` if it has.
    pub fn of(since: Timestamp, until: Option<Timestamp>, now: Timestamp) -> Self {
        match until {
            Some(_) => Self::Fixed,
            None if now < since + DAY => Self::New,
            None => Self::Ongoing,
        }
    }
}

/// The calls that have these values. With none, it is all of the server's calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Slice {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_dependency: Option<String>,
}

impl Slice {
    /// Each value that is set, with the name of its filter.
    pub fn pairs(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [
            ("tool", &self.tool),
            ("client", &self.client),
            ("tenant", &self.tenant),
            ("user", &self.user),
            ("server_version", &self.server_version),
            ("failed_dependency", &self.failed_dependency),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)))
    }

    /// Its calls in words, as in "calls of search from Claude". It never names the user.
    pub fn calls_in_words(&self) -> String {
        let parts = [
            (&self.tool, "of"),
            (&self.failed_dependency, "that use"),
            (&self.client, "from"),
            (&self.tenant, "by the tenant"),
            (&self.server_version, "on version"),
        ];
        let parts =
            parts.into_iter().filter_map(|(it, word)| Some(format!("{word} {}", it.as_ref()?)));
        ["calls".to_owned()].into_iter().chain(parts).join(" ")
    }
}

/// Something that needs attention, or did until lately.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub kind: FindingKind,
    /// The smallest slice of the traffic that explains it.
    #[serde(rename = "where")]
    pub slice: Slice,
    pub since: DateTime<Utc>,
    /// When it ended, if it is fixed.
    pub until: Option<DateTime<Utc>>,
    pub state: FindingState,
    pub summary: String,
    pub server: String,
    /// How many callers it affected. A caller is a user, else a token, else a session.
    pub callers: u64,
    /// The releases, new descriptions, dependencies and errors that lie beside it, as sentences.
    pub beside: Vec<String>,
    /// What to do about it.
    pub next: String,
    /// The URL of the page that shows it.
    pub link: String,
    /// The URLs of some of its traces.
    pub examples: Vec<String>,
}

impl Finding {
    /// Its time and its callers in words, as in "Since 3 Mar, 14:00 UTC · 12 callers".
    pub fn facts(&self, calendar: Calendar) -> String {
        let time = |time: DateTime<Utc>| time.with_timezone(&calendar.0).format("%-d %b, %R %Z");
        let period = match self.until {
            Some(until) => format!("From {} to {}", time(self.since), time(until)),
            None => format!("Since {}", time(self.since)),
        };
        [period]
            .into_iter()
            .chain((self.callers > 0).then(|| plural(self.callers, "caller")))
            .join(" · ")
    }

    /// Puts the most important first: those that are not fixed, and then by the callers affected.
    pub fn rank(findings: &mut [Self]) {
        findings.sort_by_cached_key(|it| {
            let is_fixed = it.state == FindingState::Fixed;
            (is_fixed, Reverse(it.callers), it.kind, it.since, it.summary.clone())
        });
    }
}
