//! The result of one check.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::{CheckId, count};

use crate::window::Window;

/// A check's verdict, from best to worst. A gate has the worst verdict of its checks.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::Display,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    NotApplicable,
    Pass,
    Inconclusive,
    Fail,
}

impl Verdict {
    pub fn in_words(self) -> String {
        self.to_string().replace('_', " ")
    }
}

/// What a verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Basis {
    Measured,
    Probed,
    /// The verdict rests, at least in part, on what the plan states.
    Stated,
    Waived,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub id: String,
    pub verdict: Verdict,
    /// The value that was compared with the limit. It is provisional when the verdict is
    /// inconclusive.
    pub observed: Option<f64>,
    pub limit: Option<f64>,
    pub reason: String,
    pub next: Option<String>,
    pub basis: Basis,
    pub numerator: Option<u64>,
    pub denominator: Option<u64>,
    /// The bounds on the rate. Only `error_rate` has them.
    #[serde(default)]
    pub confidence: Option<Confidence>,
    pub window: Window,
    #[schemars(with = "String")]
    pub timezone: chrono_tz::Tz,
    /// How many of each kind of thing the check left out.
    pub excluded: BTreeMap<String, u64>,
    pub newest_span: Option<DateTime<Utc>>,
    pub newest_span_age_seconds: Option<i64>,
    pub counter_examples: Vec<Example>,
    pub earliest_pass: Option<NaiveDate>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub plot: Option<Plot>,
}

/// The one-sided 95% bounds on a rate, and the evidence that they rest on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Confidence {
    pub lower: f64,
    pub upper: f64,
    /// How many sessions of equal length would be as much evidence.
    pub effective_sessions: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Example {
    pub day: NaiveDate,
    pub tool: Option<String>,
    pub trace_id: String,
    pub link: String,
}

#[derive(Clone, Debug)]
pub struct Plot {
    pub title: &'static str,
    /// For each day, the count of what was fine and the count of what was not.
    pub bars: BTreeMap<NaiveDate, [f64; 2]>,
    /// If set, the chart shows the share that was not fine, against this limit.
    pub rate_limit: Option<f64>,
}

impl Check {
    /// Numerator and denominator, unless there was nothing to count.
    pub fn counts(&self) -> Option<String> {
        let (part, whole) = self.numerator.zip(self.denominator.filter(|&whole| whole > 0))?;
        let [of_part, of_whole] = match self.id.parse().ok()? {
            CheckId::Telemetry => ["gaps", "days"],
            CheckId::ErrorRate => ["errors", "calls"],
            CheckId::Growth => ["calls in the last week", "in the first"],
            CheckId::Curation => ["misnamed", "tools"],
            CheckId::SafetyCoverage | CheckId::WriteControls => ["faulty", "tools"],
            CheckId::Auth => ["failed", "probed steps"],
            CheckId::Evidence => ["faulty", "claims"],
            CheckId::ReadOnly => ["writes", "calls"],
            CheckId::Attribution | CheckId::AuditTrail => ["incomplete", "writes"],
            CheckId::Approval => ["faults", "cases"],
            CheckId::Surface => ["faults", "changes"],
            CheckId::Apps => ["unused", "apps"],
        };
        Some(format!("{of_part} / {of_whole}: {} / {}", count(part), count(whole)))
    }
}
