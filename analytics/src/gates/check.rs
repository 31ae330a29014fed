//! The result of one check, and how findings add up to its verdict.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, Utc};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::{CheckId, Statement, Timestamp};

use super::{Case, Window};
use crate::count;

/// From best to worst. A gate has the worst verdict of its checks.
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Basis {
    Measured,
    Probed,
    /// It rests, at least in part, on the plan's word.
    Stated,
    Waived,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub id: String,
    pub verdict: Verdict,
    /// Provisional when the verdict is inconclusive.
    pub observed: Option<f64>,
    pub limit: Option<f64>,
    pub reason: String,
    pub next: Option<String>,
    pub basis: Basis,
    pub numerator: Option<u64>,
    pub denominator: Option<u64>,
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

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Example {
    pub day: NaiveDate,
    pub tool: Option<String>,
    pub trace_id: String,
    pub link: String,
}

#[derive(Debug)]
pub struct Plot {
    pub title: &'static str,
    /// What was in order, and what was not.
    pub bars: BTreeMap<NaiveDate, [f64; 2]>,
    /// With one, what matters is the share that was not in order.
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
            CheckId::Curation | CheckId::SafetyCoverage | CheckId::WriteControls => {
                ["faulty", "tools"]
            }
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

    /// It passes until something is found.
    pub(super) fn new(
        id: &str,
        case: &Case,
        newest_span: Option<DateTime<Utc>>,
        now: Timestamp,
    ) -> Self {
        Self {
            id: id.into(),
            verdict: Verdict::Pass,
            observed: None,
            limit: None,
            reason: String::new(),
            next: None,
            basis: Basis::Measured,
            numerator: None,
            denominator: None,
            window: case.window,
            timezone: case.plan.timezone,
            excluded: BTreeMap::new(),
            newest_span,
            newest_span_age_seconds: newest_span.map(|it| (now.to_utc() - it).num_seconds().max(0)),
            counter_examples: Vec::new(),
            earliest_pass: None,
            warnings: Vec::new(),
            plot: None,
        }
    }

    /// A worse finding replaces the milder ones, and one as bad is added to them.
    fn find(&mut self, verdict: Verdict, reason: String, next: &str) {
        if verdict > self.verdict {
            (self.verdict, self.reason, self.next) = (verdict, reason, Some(next.into()));
        } else if verdict == self.verdict {
            self.reason += &format!(" {reason}");
            let steps = format!("{} {next}", self.next.take().unwrap_or_default());
            let last_first = steps.split_inclusive(". ").map(str::trim).collect_vec();
            let once = last_first.into_iter().rev().unique().collect_vec();
            self.next = Some(once.iter().rev().join(" "));
        }
    }

    pub(super) fn fail(&mut self, reason: String, next: &str) {
        self.find(Verdict::Fail, reason, next);
        self.earliest_pass = None;
    }

    /// For what the team could settle today.
    pub(super) fn doubt(&mut self, reason: impl Into<String>, next: &str) {
        self.find(Verdict::Inconclusive, reason.into(), next);
    }

    pub(super) fn doubt_until(&mut self, day: NaiveDate, reason: String, next: &str) {
        self.doubt(reason, next);
        if self.verdict == Verdict::Inconclusive {
            self.earliest_pass = self.earliest_pass.max(Some(day));
        }
    }

    /// The reason, unless something was found.
    pub(super) fn pass(&mut self, reason: String) {
        if self.verdict == Verdict::Pass {
            self.reason = reason;
        }
    }

    pub(super) fn skip(&mut self, reason: &str) {
        (self.verdict, self.reason) = (Verdict::NotApplicable, reason.into());
    }

    pub(super) fn rest_on(&mut self, Statement { author, date, text, .. }: &Statement) {
        self.basis = Basis::Stated;
        self.warnings.push(format!("{author} stated on {}: {text}", date.0));
    }

    pub(super) fn measure(&mut self, part: u64, whole: u64, observed: Option<f64>, limit: f64) {
        (self.numerator, self.denominator) = (Some(part), Some(whole));
        (self.observed, self.limit) = (observed, Some(limit));
    }

    /// For a check that allows no fault.
    pub(super) fn count_faults(&mut self, faults: u64, whole: u64) {
        self.measure(faults, whole, (whole > 0).then_some(faults as f64), 0.0);
    }

    pub(super) fn exclude(&mut self, what: &'static str, count: u64) {
        self.excluded.extend((count > 0).then(|| (what.into(), count)));
    }

    pub(super) fn plot(
        &mut self,
        title: &'static str,
        window: Window,
        parts: impl Iterator<Item = (NaiveDate, f64, f64)>,
    ) {
        let mut bars: BTreeMap<_, _> = window.days().map(|day| (day, [0.0; 2])).collect();
        for (day, good, bad) in parts {
            bars.entry(day).and_modify(|bar| *bar = [bar[0] + good, bar[1] + bad]);
        }
        self.plot = Some(Plot { title, bars, rate_limit: None });
    }
}
