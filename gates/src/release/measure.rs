//! Measures the error rate and the latency of a release, for all its calls or for one tool's.

use super::evidence::{Evidence, Observation};
use super::{FALSE_PASSES, ReleaseCall, Side};
use crate::check::Verdict;
use crate::statistics::sequential::Rate;

/// A few unlucky sessions never fail a release, however clean the baseline was.
const MIN_AFFECTED_SESSIONS: f64 = 3.0;
/// Shorter durations count as this long. Below it, a large ratio is no change that anyone notices.
const SHORTEST_MS: f64 = 1.0;
/// An inconclusive check is tried on samples this many times as large, and then this many times again.
const GROWTH_STEP: f64 = 1.2;
/// Such samples grow to about 10,000 times the size.
const GROWTH_STEPS: i32 = 50;

/// The calls that a pair of checks is about.
pub(super) struct Scope<'a> {
    /// In order of side and session.
    pub calls: &'a [ReleaseCall],
    /// `None` if they are of all tools.
    pub tool: Option<&'a str>,
    /// The chance of a false failure, for the error rate and for the latency.
    pub alphas: [f64; 2],
}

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

pub(super) fn median(mut values: Vec<f64>) -> Option<f64> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// Sorts values into a list for each small number, keeping their order.
pub(super) fn by_number<T>(values: impl Iterator<Item = (u32, T)> + Clone) -> Vec<Vec<T>> {
    let mut lengths = Vec::new();
    for (number, _) in values.clone() {
        lengths.resize(lengths.len().max(number as usize + 1), 0);
        lengths[number as usize] += 1;
    }
    let mut lists = Vec::from_iter(lengths.into_iter().map(Vec::with_capacity));
    values.for_each(|(number, value)| lists[number as usize].push(value));
    lists
}

/// The duration of a call that succeeded. One that failed may have been quick for that very reason.
pub(super) fn duration_of(call: &ReleaseCall) -> Option<f64> {
    call.duration_ms.filter(|_| !call.has_failed).map(f64::from)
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

impl Scope<'_> {
    fn stratum_of(&self, call: &ReleaseCall) -> u32 {
        if self.tool.is_some() { call.client } else { call.stratum }
    }

    fn observe(&self, call: &ReleaseCall, value: f64) -> Observation {
        let &ReleaseCall { side, session, weight, .. } = call;
        Observation { side, session, stratum: self.stratum_of(call), weight, value }
    }

    pub fn error_rate(&self, margin: f64) -> Measured {
        let failures = self.calls.iter().map(|call| self.observe(call, f64::from(call.has_failed)));
        let evidence = Evidence::of(&Vec::from_iter(failures));
        let change = evidence.alike[1].value - evidence.alike[0].value;
        Measured { change, margin, evidence, alpha: self.alphas[0], allowed: margin }
    }

    /// A call is slow if it takes longer than the baseline's median for calls like it. The candidate's
    /// median is higher if more of its calls are slow. It is within the margin if fewer are, once they
    /// have been sped up by that margin. It is `None` if no timed calls are alike.
    pub fn latency(&self, margin: f64) -> Option<Measured> {
        self.latency_if(margin, |_| true)
    }

    /// Like [`Self::latency`], but it weighs no evidence and gives `None` unless the change is wanted.
    pub fn latency_if(&self, margin: f64, is_wanted: impl Fn(f64) -> bool) -> Option<Measured> {
        let with_duration = |call| Some((call, duration_of(call)?.max(SHORTEST_MS)));
        let mut timed = Vec::with_capacity(self.calls.len());
        timed.extend(self.calls.iter().filter_map(with_duration));
        let (baseline, candidate) =
            timed.split_at(timed.partition_point(|it| it.0.side == Side::Baseline));
        let by_stratum = by_number(baseline.iter().map(|&(call, it)| (self.stratum_of(call), it)));
        let medians = Vec::from_iter(by_stratum.into_iter().map(median));
        let usual = |call| *medians.get(self.stratum_of(call) as usize)?;
        let ratios = candidate.iter().filter_map(|&(call, duration)| Some(duration / usual(call)?));
        let change = Some(median(ratios.collect())? - 1.0).filter(|&it| is_wanted(it))?;

        // Only one of the two tests can decide, and the estimate says which.
        let allowance = if change > margin { 1.0 } else { 1.0 + margin };
        let overall = median(baseline.iter().map(|(_, duration)| *duration).collect())?;
        let slowness = timed.iter().map(|&(call, duration)| {
            let limit = usual(call).unwrap_or(overall)
                * if call.side == Side::Candidate { allowance } else { 1.0 };
            self.observe(call, f64::from(duration > limit) + f64::from(duration == limit) / 2.0)
        });
        let evidence = Evidence::of(&Vec::from_iter(slowness));
        Some(Measured { change, margin, evidence, alpha: self.alphas[1], allowed: 0.0 })
    }
}
