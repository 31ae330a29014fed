//! The two checks of a release, in words.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::{count, duration, exact_percent, percent, plural};

use super::evidence::Evidence;
use super::measure::Measured;
use super::scope::{Scope, median};
use super::{Estimate, Release, SideFigures};
use crate::check::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ReleaseCheckId {
    ErrorRate,
    Latency,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseCheck {
    pub id: ReleaseCheckId,
    /// It is null in the two overall checks.
    pub tool: Option<String>,
    pub verdict: Verdict,
    pub reason: String,
    /// What would decide an overall check that is inconclusive.
    pub next: Option<String>,
    /// About how many more of the candidate's sessions that takes, if the figures stay as they are.
    pub more_sessions: Option<u64>,
    /// How much worse the candidate is, comparing like with like. For `error_rate` it is the difference
    /// of the rates. For `latency`, 0.25 means that calls take 25% longer.
    pub change: Option<f64>,
    pub margin: f64,
    pub baseline: SideFigures,
    pub candidate: SideFigures,
}

/// A difference of rates, such as `1.5 points`.
fn points(difference: f64) -> String {
    let number = percent(difference.abs(), None).replace('%', "");
    format!("{number} point{}", if number == "1" { "" } else { "s" })
}

/// The figures of the baseline, which is side 0, or of the candidate.
fn figures_of(scope: &Scope, errors: &Evidence, side: usize) -> SideFigures {
    let (calls, rate) = (scope.sides[side], errors.plain[side]);
    let total: f64 = calls.iter().map(|call| call.weight).sum();
    let durations = calls.iter().filter_map(|call| call.outcome.duration_ms());
    SideFigures {
        sessions: errors.sessions[side],
        calls: total.round() as u64,
        errors: (rate.value * total).round() as u64,
        error_rate: Estimate::of(rate),
        median_ms: median(durations.collect()).map(f64::from),
    }
}

/// The checks of the error rate and of the latency.
pub(super) fn checks_of(release: &Release, scope: &Scope) -> [ReleaseCheck; 2] {
    let errors = scope.error_rate(release.margins.error_margin);
    let [baseline, candidate] = [0, 1].map(|side| figures_of(scope, &errors.evidence, side));
    let blank = |id, margin| ReleaseCheck {
        id,
        tool: scope.tool.map(Into::into),
        verdict: Verdict::Inconclusive,
        reason: String::new(),
        next: None,
        more_sessions: None,
        change: None,
        margin,
        baseline: baseline.clone(),
        candidate: candidate.clone(),
    };
    let latency_margin = release.margins.latency_margin;
    let latency = scope.slowdown().map(|change| scope.latency(change, latency_margin));
    [
        blank(ReleaseCheckId::ErrorRate, errors.margin).of_errors(&errors, release.run_together),
        blank(ReleaseCheckId::Latency, latency_margin).of_latency(latency, release.run_together),
    ]
}

impl ReleaseCheck {
    /// The words ` of TOOL` for one tool's check, and nothing for an overall check.
    fn of_tool(&self) -> String {
        self.tool.as_ref().map(|tool| format!(" of {tool}")).unwrap_or_default()
    }

    fn undecided(self, reason: String, next: &str) -> Self {
        Self { reason, next: self.tool.is_none().then(|| next.into()), ..self }
    }

    fn of_errors(self, measured: &Measured, run_together: bool) -> Self {
        let [before, now] = measured.evidence.plain.map(|rate| percent(rate.value, None));
        let rate = format!("The error rate{} is {now}", self.of_tool());
        if !measured.evidence.is_comparable() {
            let reason = format!("{rate}. The baseline has no call of the same tool and client.");
            return self.undecided(reason, "Give both versions the same traffic.");
        }
        let difference = match measured.change {
            change if change.abs() < 1e-9 => "the same".into(),
            change @ ..0.0 => format!("{} lower", points(change)),
            change => format!("{} higher", points(change)),
        };
        let facts =
            format!("{rate}, against {before}. Comparing like with like, it is {difference}.");
        self.decide(measured, &facts, &points(measured.margin), run_together)
    }

    fn of_latency(self, measured: Option<Measured>, run_together: bool) -> Self {
        let Some(measured) = measured else {
            let is_untimed =
                |side: &SideFigures| side.median_ms.is_none() && side.errors < side.calls;
            let next = match is_untimed(&self.baseline) || is_untimed(&self.candidate) {
                true => {
                    "Put a span around the tool's handler, or run the server behind `uptake wrap` or `uptake proxy`."
                }
                false => "Wait until both versions have successful calls of the same tools.",
            };
            let reason = format!(
                "No successful call{} has a duration and a counterpart on the other side.",
                self.of_tool()
            );
            return self.undecided(reason, next);
        };
        let [before, now] =
            [&self.baseline, &self.candidate].map(|it| duration(it.median_ms.unwrap_or_default()));
        let difference = match (100.0 * measured.change).round() {
            0.0 => "as long".into(),
            less @ ..0.0 => format!("{}% less time", -less),
            more => format!("{more}% longer"),
        };
        let facts = format!(
            "The median latency{} is {now}, against {before}. Comparing like with like, calls take {difference}.",
            self.of_tool()
        );
        self.decide(&measured, &facts, &exact_percent(measured.margin), run_together)
    }

    /// `facts` says what was measured, and `margin` is the margin in words.
    fn decide(
        mut self,
        measured: &Measured,
        facts: &str,
        margin: &str,
        run_together: bool,
    ) -> Self {
        (self.verdict, self.change) = (measured.verdict([1.0; 2]), Some(measured.change));
        if measured.is_held_by_new_traffic() {
            let reason = format!(
                "{facts} But with the tools or clients that only the candidate has, it is beyond the margin of {margin}."
            );
            return self
                .undecided(reason, "Look at those calls, or give the baseline the same traffic.");
        }
        let sessions = plural(self.candidate.sessions, "session");
        self.reason = match self.verdict {
            Verdict::Fail => {
                format!("{facts} That is more than chance, and beyond the margin of {margin}.")
            }
            Verdict::Pass => format!("{facts} It is shown to be within the margin of {margin}."),
            _ if measured.change > measured.margin => {
                format!(
                    "{facts} That is beyond the margin of {margin}, but in {sessions} it may still be chance."
                )
            }
            _ => format!(
                "{facts} In {sessions}, it is not yet shown to be within the margin of {margin}."
            ),
        };
        if self.verdict == Verdict::Inconclusive && self.tool.is_none() {
            self.next = Some(match measured.decided_by(run_together) {
                Some((factor, verdict)) => {
                    let more = ((factor - 1.0) * self.candidate.sessions as f64).ceil() as u64;
                    self.more_sessions = Some(more);
                    let more = plural(more, "more session");
                    format!("If the figures stay as they are, it would {verdict} after about {more} of the candidate.")
                }
                None if run_together => "More sessions are unlikely to decide it, because the change is close to the margin.".into(),
                None => format!(
                    "More sessions are unlikely to decide it against the baseline's {}. Run the two versions together, or widen the margin.",
                    count(self.baseline.sessions)
                ),
            });
        }
        self
    }
}
