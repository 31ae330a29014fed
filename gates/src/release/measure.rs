//! Measures the error rate and the latency of a release, for all its calls or for one tool's.

use std::cell::LazyCell;

use super::evidence::{Evidence, Observation};
use super::scope::{Scope, judged_ms, median};
use super::{CallOutcome, FALSE_PASSES, ReleaseCall};
use crate::check::Verdict;
use crate::statistics::sequential::Rate;

/// A few unlucky sessions never fail a release, however clean the baseline was.
const MIN_AFFECTED_SESSIONS: f64 = 3.0;
/// An inconclusive check is tried on samples this many times as large, and then this many times again.
const GROWTH_STEP: f64 = 1.2;
/// Such samples grow to about 10,000 times the size.
const GROWTH_STEPS: i32 = 50;

/// What one check has measured.
pub(super) struct Measured {
    /// How much worse the candidate is, comparing like with like.
    pub change: f64,
    pub margin: f64,
    pub evidence: Evidence,
    /// The chance of a false failure.
    alpha: f64,
    /// The check passes if the candidate's rate is shown to be less than this above the baseline's.
    allowed: f64,
}

impl Measured {
    /// The two rates that a pass is judged on. Calls with no counterpart cannot fail a release, but
    /// they can keep it from passing.
    fn rates_for_a_pass(&self) -> [Rate; 2] {
        let Evidence { plain, alike, .. } = self.evidence;
        [alike[0], if plain[1].value > alike[1].value { plain[1] } else { alike[1] }]
    }

    /// Whether only the calls with no counterpart stand in the way of a pass.
    pub fn is_held_by_new_traffic(&self) -> bool {
        let is_over =
            |[baseline, candidate]: [Rate; 2]| candidate.value - baseline.value > self.allowed;
        self.change <= self.margin
            && is_over(self.rates_for_a_pass())
            && !is_over(self.evidence.alike)
    }

    /// Whether it fails on samples `scale` times as large.
    pub fn fails(&self, scale: [f64; 2]) -> bool {
        self.change > self.margin
            && self.evidence.affected_sessions as f64 * scale[1] >= MIN_AFFECTED_SESSIONS
            && self.evidence.shows_a_rise(self.alpha, scale)
    }

    /// The verdict on samples `scale` times as large.
    pub fn verdict(&self, scale: [f64; 2]) -> Verdict {
        let [baseline, candidate] =
            [0, 1].map(|side| self.rates_for_a_pass()[side].scaled(scale[side]));
        if self.fails(scale) {
            Verdict::Fail
        } else if self.change <= self.margin
            && candidate.upper_difference(baseline, FALSE_PASSES) < self.allowed
        {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        }
    }

    /// How many times as many sessions would decide, and which way.
    pub fn decided_by(&self, run_together: bool) -> Option<(f64, Verdict)> {
        let at = |step: i32| {
            let factor = GROWTH_STEP.powi(step);
            (factor, self.verdict([if run_together { factor } else { 1.0 }, factor]))
        };
        let steps = Vec::from_iter(1..=GROWTH_STEPS);
        let undecided = steps.partition_point(|&step| at(step).1 == Verdict::Inconclusive);
        steps.get(undecided).copied().map(at)
    }
}

fn observe(call: &ReleaseCall, value: f64) -> Observation {
    let &ReleaseCall { session, stratum, weight, .. } = call;
    Observation { session, stratum, weight, value }
}

impl Scope<'_> {
    pub fn error_rate(&self, margin: f64) -> Measured {
        let failure =
            |call: &ReleaseCall| observe(call, f64::from(call.outcome == CallOutcome::Failed));
        let evidence = Evidence::of(self.sides.map(|calls| calls.iter().map(failure)), self.sizes);
        let change = evidence.alike[1].value - evidence.alike[0].value;
        Measured { change, margin, evidence, alpha: self.alphas[0], allowed: margin }
    }

    /// How much longer the candidate's calls typically take than the baseline's median for calls like
    /// them. It is `None` if no timed calls are alike.
    pub fn slowdown(&self) -> Option<f64> {
        let ratio = |call: &ReleaseCall| {
            Some(f64::from(judged_ms(call)?) / f64::from(self.usual_ms[call.stratum as usize]?))
        };
        let mut ratios = Vec::with_capacity(self.sides[1].len());
        ratios.extend(self.sides[1].iter().filter_map(ratio));
        Some(median(ratios)? - 1.0)
    }

    /// Weighs the evidence for a [`slowdown`](Self::slowdown). A call is slow if it takes longer than
    /// the baseline's median for calls like it. The candidate's median is higher if more of its calls
    /// are slow. It is within the margin if fewer are, once they have been sped up by that margin.
    pub fn latency(&self, change: f64, margin: f64) -> Measured {
        // Only one of the two tests can decide, and the estimate says which.
        let allowance = if change > margin { 1.0 } else { 1.0 + margin };
        let of_any_call = &LazyCell::new(|| {
            median(self.sides[0].iter().filter_map(judged_ms).collect()).unwrap_or_default()
        });
        let slowness =
            [(self.sides[0], 1.0), (self.sides[1], allowance)].map(|(calls, allowance)| {
                calls.iter().filter_map(move |call| {
                    let duration = f64::from(judged_ms(call)?);
                    let usual =
                        self.usual_ms[call.stratum as usize].unwrap_or_else(|| **of_any_call);
                    let limit = f64::from(usual) * allowance;
                    Some(observe(
                        call,
                        f64::from(duration > limit) + f64::from(duration == limit) / 2.0,
                    ))
                })
            });
        let evidence = Evidence::of(slowness, self.sizes);
        Measured { change, margin, evidence, alpha: self.alphas[1], allowed: 0.0 }
    }
}
