//! Judges whether a release, the candidate, is worse than another, its baseline.
//!
//! - The unit of evidence is the session, because failures cluster in sessions.
//! - Like is compared with like: the calls of one tool from one client.
//! - Every test holds however often it is repeated as more calls arrive.

mod checks;
mod choice;
mod evidence;
mod measure;
#[cfg(test)]
mod simulation;

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::Margins;

use crate::check::Verdict;
use crate::statistics::sequential::Rate;
use checks::checks_of;
pub use checks::{ReleaseCheck, ReleaseCheckId};
pub use choice::{Direction, ToolChoice, tool_choice};
use measure::{Scope, by_number};

/// The chance that an unchanged release ever fails is at most 5%. These are its shares for the overall
/// error rate, the overall latency, all tools' error rates and all tools' latencies.
const FALSE_FAILURES: [f64; 4] = [0.02, 0.01, 0.01, 0.01];
/// The chance that a release which is beyond a margin ever passes.
const FALSE_PASSES: f64 = 0.05;
/// The chance that the true value is ever beyond one end of an interval.
const BEYOND_ONE_END: f64 = 0.025;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Baseline,
    Candidate,
}

/// One call of either side.
#[derive(Clone, Copy, Debug)]
pub struct ReleaseCall {
    pub side: Side,
    /// Any number that the calls of one session share.
    pub session: u64,
    /// The tool's place among the names.
    pub tool: u32,
    /// A small number that the calls of one tool from one client share.
    pub stratum: u32,
    /// A small number that the calls of one client share.
    pub client: u32,
    pub weight: f64,
    pub has_failed: bool,
    pub duration_ms: Option<f32>,
}

/// A share, with an interval that holds the true one at all looks with a chance of 95%.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    pub value: f64,
    pub lower: f64,
    pub upper: f64,
}

impl Estimate {
    /// `None` if there were no trials.
    fn of(rate: Rate) -> Option<Self> {
        (rate.trials > 0.0).then(|| Self {
            value: rate.value,
            lower: rate.lower(BEYOND_ONE_END),
            upper: rate.upper(BEYOND_ONE_END),
        })
    }
}

/// The figures of the calls that were judged on one side.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SideFigures {
    pub sessions: u64,
    pub calls: u64,
    pub errors: u64,
    pub error_rate: Option<Estimate>,
    /// Of the calls that succeeded.
    pub median_ms: Option<f64>,
}

/// The calls of both sides, and how to judge them.
pub struct Release<'a> {
    /// In order of side and session.
    pub calls: &'a [ReleaseCall],
    pub tools: &'a [String],
    pub margins: &'a Margins,
    /// Whether the baseline gains sessions as the candidate does.
    pub run_together: bool,
}

/// What a release's checks found.
#[derive(Clone)]
pub struct ReleaseJudgement {
    pub verdict: Verdict,
    /// The two overall checks, and then each tool's, with the worst first.
    pub checks: Vec<ReleaseCheck>,
    /// The baseline's, and then the candidate's.
    pub sides: [SideFigures; 2],
}

impl Release<'_> {
    /// What `judge` gives for all calls, and then for the calls of each of the candidate's tools.
    fn for_each_scope<T>(&self, judge: impl Fn(&Scope) -> T) -> Vec<T> {
        let by_tool = by_number(self.calls.iter().map(|call| (call.tool, *call)));
        let mut by_tool = Vec::from_iter(self.tools.iter().zip(by_tool));
        let has = |calls: &[ReleaseCall], side| calls.iter().any(|call| call.side == side);
        by_tool.retain(|(_, calls)| has(calls, Side::Candidate));
        let on_both_sides = by_tool.iter().filter(|(_, calls)| has(calls, Side::Baseline)).count();

        let [of_errors, of_latency, of_tools @ ..] = FALSE_FAILURES;
        let overall = Scope { calls: self.calls, tool: None, alphas: [of_errors, of_latency] };
        let alphas = of_tools.map(|alpha| alpha / on_both_sides.max(1) as f64);
        let tools = by_tool.iter().map(|(tool, calls)| Scope { calls, tool: Some(tool), alphas });
        [overall].into_iter().chain(tools).map(|scope| judge(&scope)).collect()
    }

    /// The verdict of [`Self::judge`], without the intervals and the words, which take most of its time.
    pub fn verdict(&self) -> Verdict {
        let Margins { error_margin, latency_margin } = *self.margins;
        let verdicts = self.for_each_scope(|scope| {
            let errors = scope.error_rate(error_margin);
            if scope.tool.is_none() {
                let latency = scope.latency(latency_margin).map(|it| it.verdict([1.0; 2]));
                return errors.verdict([1.0; 2]).max(latency.unwrap_or(Verdict::Inconclusive));
            }
            // A tool counts only if it fails.
            let latency = scope.latency_if(latency_margin, |change| change > latency_margin);
            let fails = latency.iter().chain([&errors]).any(|it| it.fails([1.0; 2]));
            if fails { Verdict::Fail } else { Verdict::Pass }
        });
        verdicts.into_iter().fold(Verdict::Pass, Verdict::max)
    }

    /// It fails if any check does. It passes if none does, and both overall checks pass.
    pub fn judge(&self) -> ReleaseJudgement {
        let mut checks = self.for_each_scope(|scope| checks_of(self, scope)).into_flattened();
        checks[2..].sort_by_key(|check| (Reverse(check.verdict), check.tool.clone()));
        let counts = |check: &&ReleaseCheck| check.tool.is_none() || check.verdict == Verdict::Fail;
        let verdict = checks
            .iter()
            .filter(counts)
            .map(|check| check.verdict)
            .fold(Verdict::Pass, Verdict::max);
        let sides = [checks[0].baseline.clone(), checks[0].candidate.clone()];
        ReleaseJudgement { verdict, checks, sides }
    }
}
