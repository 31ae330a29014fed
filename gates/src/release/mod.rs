//! Judges whether a release, the candidate, is worse than another, its baseline.
//!
//! - The unit of evidence is the session, because failures cluster in sessions.
//! - Like is compared with like: the calls of one tool from one client.
//! - Every test holds however often it is repeated as more calls arrive.

mod checks;
mod choice;
mod evidence;
mod measure;
mod scope;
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

/// The chance that an unchanged release ever fails is at most 5%. These are its shares for the overall
/// error rate, the overall latency, all tools' error rates and all tools' latencies.
const FALSE_FAILURES: [f64; 4] = [0.02, 0.01, 0.01, 0.01];
/// The chance that a release which is beyond a margin ever passes.
const FALSE_PASSES: f64 = 0.05;
/// The chance that the true value is ever beyond one end of an interval.
const BEYOND_ONE_END: f64 = 0.025;

/// The calls of one tool from one client, which are compared with each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stratum {
    /// The tool's place among the names.
    pub tool: u32,
    /// A small number that stands for the client.
    pub client: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallOutcome {
    /// A call that failed may have been quick for that very reason, so its duration is not judged.
    Failed,
    Succeeded {
        duration_ms: Option<f32>,
    },
}

impl CallOutcome {
    fn duration_ms(self) -> Option<f32> {
        match self {
            Self::Failed => None,
            Self::Succeeded { duration_ms } => duration_ms,
        }
    }
}

/// One call of either side.
#[derive(Clone, Copy, Debug)]
pub struct ReleaseCall {
    /// The number of its session. Each side numbers its own from 0.
    pub session: u32,
    /// Its place among the strata.
    pub stratum: u32,
    pub weight: f64,
    pub outcome: CallOutcome,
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
    /// The baseline's calls, and then the candidate's.
    pub sides: [&'a [ReleaseCall]; 2],
    pub strata: &'a [Stratum],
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

/// The verdict on a release, given whether each check is of one tool, and its verdict. It fails if any check
/// does. It passes if none does, and both overall checks pass.
fn combined(checks: impl IntoIterator<Item = (bool, Verdict)>) -> Verdict {
    let counts = |&(is_of_a_tool, verdict): &(bool, _)| !is_of_a_tool || verdict == Verdict::Fail;
    checks.into_iter().filter(counts).map(|(_, verdict)| verdict).fold(Verdict::Pass, Verdict::max)
}

impl Release<'_> {
    /// The verdict of [`Self::judge`], without the intervals and the words, which take most of its time.
    pub fn verdict(&self) -> Verdict {
        let Margins { error_margin, latency_margin } = *self.margins;
        let checks = self.for_each_scope(|scope| {
            // Of a tool's check it only matters whether it fails, which takes a change beyond the margin.
            let matters = |change: f64, margin: f64| scope.tool.is_none() || change > margin;
            let errors = Some(scope.error_rate(error_margin));
            let errors = errors.filter(|it| matters(it.change, error_margin));
            let slowdown = scope.slowdown().filter(|&change| matters(change, latency_margin));
            let latency = slowdown.map(|change| scope.latency(change, latency_margin));
            [errors, latency].map(|measured| {
                let verdict = measured.map_or(Verdict::Inconclusive, |it| it.verdict([1.0; 2]));
                (scope.tool.is_some(), verdict)
            })
        });
        combined(checks.into_flattened())
    }

    pub fn judge(&self) -> ReleaseJudgement {
        let mut checks = self.for_each_scope(|scope| checks_of(self, scope)).into_flattened();
        checks[2..].sort_by_key(|check| (Reverse(check.verdict), check.tool.clone()));
        let verdict = combined(checks.iter().map(|check| (check.tool.is_some(), check.verdict)));
        let sides = [checks[0].baseline.clone(), checks[0].candidate.clone()];
        ReleaseJudgement { verdict, checks, sides }
    }
}
