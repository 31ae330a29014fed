//! What a check concludes: a verdict, its reason and the next step.

use chrono::NaiveDate;
use itertools::Itertools;

use crate::check::Verdict;

#[must_use]
#[derive(Debug)]
pub(crate) struct Outcome {
    pub verdict: Verdict,
    pub reason: String,
    /// What the team should do.
    pub next: Option<String>,
    pub earliest_pass: Option<NaiveDate>,
}

impl Outcome {
    fn new(verdict: Verdict, reason: impl Into<String>, next: Option<&str>) -> Self {
        Self { verdict, reason: reason.into(), next: next.map(Into::into), earliest_pass: None }
    }

    pub fn pass(reason: impl Into<String>) -> Self {
        Self::new(Verdict::Pass, reason, None)
    }

    pub fn not_applicable(reason: &str) -> Self {
        Self::new(Verdict::NotApplicable, reason, None)
    }

    pub fn fail(reason: String, next: &str) -> Self {
        Self::new(Verdict::Fail, reason, Some(next))
    }

    /// For what the team could settle today.
    pub fn inconclusive(reason: impl Into<String>, next: &str) -> Self {
        Self::new(Verdict::Inconclusive, reason, Some(next))
    }

    /// For what only time can settle.
    pub fn inconclusive_until(day: NaiveDate, reason: impl Into<String>, next: &str) -> Self {
        Self { earliest_pass: Some(day), ..Self::inconclusive(reason, next) }
    }

    /// Like [`Self::and`], if there is another outcome.
    pub fn and_maybe(self, other: Option<Self>) -> Self {
        other.into_iter().fold(self, Self::and)
    }

    /// The worse of the two. If they are equally bad, it has the reasons and next steps of both.
    pub fn and(self, other: Self) -> Self {
        if self.verdict != other.verdict {
            return std::cmp::max_by_key(self, other, |outcome| outcome.verdict);
        }
        let steps = self.next.iter().chain(&other.next).join(" ");
        // A step that both give goes last, since it is the one that follows the others.
        let sentences = steps.split_inclusive(". ").map(str::trim).collect_vec();
        let last_first = sentences.into_iter().rev().unique().collect_vec();
        Self {
            verdict: self.verdict,
            reason: format!("{} {}", self.reason, other.reason),
            next: (!steps.is_empty()).then(|| last_first.iter().rev().join(" ")),
            earliest_pass: self.earliest_pass.max(other.earliest_pass),
        }
    }
}
