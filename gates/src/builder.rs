//! What a check notes while it runs: its figures, its warnings, and the problems that it finds. It has
//! no verdict until it is given the [`Outcome`] that the check returns.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use itertools::Itertools;
use uptake_schemas::{Statement, Timestamp};

use crate::check::{Basis, Check, Confidence, Example, Plot, Verdict};
use crate::context::CheckContext;
use crate::inputs::CallGroup;
use crate::outcome::Outcome;
use crate::window::Window;

const MAX_EXAMPLES: usize = 5;

/// A call that may be shown as a counter-example.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ExampleCall<'a> {
    pub day: NaiveDate,
    pub tool: &'a Option<String>,
    pub trace_id: &'a str,
}

impl<'a> From<&'a CallGroup> for ExampleCall<'a> {
    fn from(calls: &'a CallGroup) -> Self {
        Self { day: calls.day, tool: &calls.tool, trace_id: &calls.trace_id }
    }
}

/// A check that is being run. [`Check`] describes the public fields.
pub(crate) struct CheckBuilder {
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
    /// The worst problem found so far, for a check that looks for several kinds.
    problems: Option<Outcome>,
}

impl CheckBuilder {
    pub fn new(id: &str, context: &CheckContext) -> Self {
        Self {
            id: id.into(),
            observed: None,
            limit: None,
            basis: Basis::Measured,
            numerator: None,
            denominator: None,
            confidence: None,
            window: context.window,
            counter_examples: Vec::new(),
            warnings: Vec::new(),
            plot: None,
            excluded: BTreeMap::new(),
            problems: None,
        }
    }

    pub fn finish(self, outcome: Outcome, context: &CheckContext, now: Timestamp) -> Check {
        let newest_span = context.inputs.newest_span;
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
            timezone: context.plan.timezone,
            excluded: self.excluded,
            newest_span,
            newest_span_age_seconds: newest_span.map(|it| (now.to_utc() - it).num_seconds().max(0)),
            counter_examples: self.counter_examples,
            earliest_pass: (verdict == Verdict::Inconclusive)
                .then(|| earliest_pass.unwrap_or(context.today())),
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

    pub fn mark_inconclusive(&mut self, reason: impl Into<String>, next: &str) {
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
        self.warnings.push(format!(
            "Without the waiver, the verdict would be {}. {}",
            outcome.verdict, outcome.reason
        ));
        self.basis = Basis::Waived;
        Outcome::pass(reason)
    }

    pub fn rely_on_statement(&mut self, Statement { author, date, text, .. }: &Statement) {
        self.basis = Basis::Stated;
        self.warnings.push(format!("{author} stated on {}: {text}", date.0));
    }

    /// Relies on the plan's statement for this check. Without a current one the check is inconclusive.
    /// `saying` completes the words "a statement".
    pub fn require_statement(&mut self, context: &CheckContext, saying: &str) {
        self.basis = Basis::Stated;
        if let Some(statement) = context.plan.statement(&self.id, context.today()) {
            return self.rely_on_statement(statement);
        }
        let own =
            context.plan.statements.iter().filter(|it| it.check.eq_ignore_ascii_case(&self.id));
        let reason = match own.map(|it| it.expires.0).filter(|&day| day < context.today()).max() {
            Some(day) => format!("The statement {saying} expired on {day}."),
            None => format!("The plan has no statement {saying}."),
        };
        self.mark_inconclusive(reason, &format!("Add a statement for {} to the plan.", self.id));
    }

    /// Keeps the latest few of these calls as the check's counter-examples.
    pub fn set_examples<'e>(
        &mut self,
        context: &CheckContext,
        calls: impl Iterator<Item = impl Into<ExampleCall<'e>>>,
    ) {
        let example = |call: ExampleCall| Example {
            day: call.day,
            tool: call.tool.clone(),
            link: context.plan.link_to(context.project, call.trace_id, call.day),
            trace_id: call.trace_id.into(),
        };
        let latest_first = calls.map_into().sorted().rev().dedup();
        self.counter_examples = latest_first.take(MAX_EXAMPLES).map(example).collect();
    }

    /// Records the check's figures: the numerator, the denominator, the observed value and its
    /// limit.
    pub fn measure(&mut self, part: u64, whole: u64, observed: Option<f64>, limit: f64) {
        (self.numerator, self.denominator) = (Some(part), Some(whole));
        (self.observed, self.limit) = (observed, Some(limit));
    }

    /// Like [`Self::measure`], for a check that allows no fault.
    pub fn count_faults(&mut self, faults: u64, whole: u64) {
        self.measure(faults, whole, (whole > 0).then_some(faults as f64), 0.0);
    }

    /// Records how many things of one kind the check left out.
    pub fn exclude(&mut self, what: &'static str, count: u64) {
        self.excluded.extend((count > 0).then(|| (what.into(), count)));
    }

    /// Adds a chart by day. Each part is a day, a count of what was fine, and a count of what was
    /// not.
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
