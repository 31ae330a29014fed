//! What a check notes while it runs: its figures, its warnings, and the problems that it finds. It has
//! no verdict until it is given the [`Outcome`] that the check returns.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, Utc};
use uptake_schemas::{Statement, Timestamp};

use super::check::{Confidence, Example};
use super::{Basis, Case, Check, Outcome, Plot, Verdict, Window};

/// [`Check`] describes the public fields.
pub(super) struct CheckBuilder {
    pub id: String,
    pub observed: Option<f64>,
    pub limit: Option<f64>,
    pub basis: Basis,
    pub numerator: Option<u64>,
    pub denominator: Option<u64>,
    pub confidence: Option<Confidence>,
    pub window: Window,
    pub counter_examples: Vec<Example>,
    pub warnings: Vec<String>,
    pub plot: Option<Plot>,
    excluded: BTreeMap<String, u64>,
    /// The worst so far, for a check that looks for several kinds.
    problems: Option<Outcome>,
}

impl CheckBuilder {
    pub fn new(id: &str, case: &Case) -> Self {
        Self {
            id: id.into(),
            observed: None,
            limit: None,
            basis: Basis::Measured,
            numerator: None,
            denominator: None,
            confidence: None,
            window: case.window,
            counter_examples: Vec::new(),
            warnings: Vec::new(),
            plot: None,
            excluded: BTreeMap::new(),
            problems: None,
        }
    }

    pub fn finish(
        self,
        outcome: Outcome,
        case: &Case,
        newest_span: Option<DateTime<Utc>>,
        now: Timestamp,
    ) -> Check {
        let Outcome { verdict, reason, next, earliest_pass } =
            self.problems.into_iter().fold(outcome, Outcome::and);
        Check {
            id: self.id,
            verdict,
            observed: self.observed,
            limit: self.limit,
            reason,
            next,
            basis: self.basis,
            numerator: self.numerator,
            denominator: self.denominator,
            confidence: self.confidence,
            window: self.window,
            timezone: case.plan.timezone,
            excluded: self.excluded,
            newest_span,
            newest_span_age_seconds: newest_span.map(|it| (now.to_utc() - it).num_seconds().max(0)),
            counter_examples: self.counter_examples,
            earliest_pass: (verdict == Verdict::Inconclusive)
                .then(|| earliest_pass.unwrap_or(case.today())),
            warnings: self.warnings,
            plot: self.plot,
        }
    }

    pub fn add_problem(&mut self, problem: Outcome) {
        self.problems = self.problems.take().into_iter().chain([problem]).reduce(Outcome::and);
    }

    pub fn fail(&mut self, reason: String, next: &str) {
        self.add_problem(Outcome::fail(reason, next));
    }

    pub fn doubt(&mut self, reason: impl Into<String>, next: &str) {
        self.add_problem(Outcome::inconclusive(reason, next));
    }

    pub fn has_failed(&self) -> bool {
        self.problems.as_ref().is_some_and(|it| it.verdict == Verdict::Fail)
    }

    /// The outcome of a check that has looked for every problem that it knows.
    pub fn pass_unless_problems(&mut self, reason: String) -> Outcome {
        self.problems.take().unwrap_or_else(|| Outcome::pass(reason))
    }

    /// Turns any outcome that would hold the gate back into a pass, and says what was measured.
    pub fn waive(&mut self, outcome: Outcome, reason: String) -> Outcome {
        if outcome.verdict <= Verdict::Pass {
            return outcome;
        }
        self.warnings.push(format!("As measured, it is {}: {}", outcome.verdict, outcome.reason));
        self.basis = Basis::Waived;
        Outcome::pass(reason)
    }

    pub fn rest_on(&mut self, Statement { author, date, text, .. }: &Statement) {
        self.basis = Basis::Stated;
        self.warnings.push(format!("{author} stated on {}: {text}", date.0));
    }

    pub fn measure(&mut self, part: u64, whole: u64, observed: Option<f64>, limit: f64) {
        (self.numerator, self.denominator) = (Some(part), Some(whole));
        (self.observed, self.limit) = (observed, Some(limit));
    }

    /// For a check that allows no fault.
    pub fn count_faults(&mut self, faults: u64, whole: u64) {
        self.measure(faults, whole, (whole > 0).then_some(faults as f64), 0.0);
    }

    pub fn exclude(&mut self, what: &'static str, count: u64) {
        self.excluded.extend((count > 0).then(|| (what.into(), count)));
    }

    pub fn plot(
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
