//! Log-likelihood ratios. Each is the evidence for a rise, in nats: chance alone gives `x` or more with a
//! probability of about `exp(-x)` at most.

use std::ops::Range;

/// `hits` among `trials`. Either may be fractional.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Share {
    pub hits: f64,
    pub trials: f64,
}

impl Share {
    /// The share, or 0 if there are no trials.
    pub fn rate(self) -> f64 {
        if self.trials > 0.0 { (self.hits / self.trials).clamp(0.0, 1.0) } else { 0.0 }
    }

    /// The share, had there been `trials` more at the rate `prior`. That steadies a share of few trials.
    pub fn rate_near(self, prior: f64, trials: f64) -> f64 {
        (self.hits + prior * trials) / (self.trials + trials)
    }

    /// The evidence that its true rate is not `rate`.
    pub fn against(self, rate: f64) -> f64 {
        let (own, rate) = (self.rate(), rate.clamp(1e-9, 1.0 - 1e-9));
        let term = |own: f64, other: f64| if own > 0.0 { own * (own / other).ln() } else { 0.0 };
        self.trials * (term(own, rate) + term(1.0 - own, 1.0 - rate))
    }

    /// The evidence that its true rate is above `rate`.
    pub fn above_rate(self, rate: f64) -> f64 {
        if self.rate() > rate { self.against(rate) } else { 0.0 }
    }

    /// The evidence that its true rate is above that of `other`, which is itself only a sample.
    pub fn above(self, other: Self) -> f64 {
        let pooled = (self + other).rate();
        if self.rate() > other.rate() { self.against(pooled) + other.against(pooled) } else { 0.0 }
    }
}

impl std::ops::Add for Share {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { hits: self.hits + other.hits, trials: self.trials + other.trials }
    }
}

impl std::ops::AddAssign for Share {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl std::iter::Sum for Share {
    fn sum<I: Iterator<Item = Self>>(shares: I) -> Self {
        shares.fold(Self::default(), |sum, share| sum + share)
    }
}

/// The evidence that events came more often than expected.
pub(crate) fn count_above(count: f64, expected: f64) -> f64 {
    if count > expected {
        count * (count / expected.max(1e-9)).ln() - count + expected
    } else {
        0.0
    }
}

/// The run of periods whose scores have the greatest sum, and that sum. The periods are in order.
pub(crate) fn best_run(scores: impl Iterator<Item = (usize, f64)>) -> Option<(Range<usize>, f64)> {
    let (mut best, mut start, mut sum) = (None::<(Range<usize>, f64)>, 0, 0.0);
    for (period, score) in scores {
        if sum <= 0.0 {
            (start, sum) = (period, 0.0);
        }
        sum += score;
        if sum > best.as_ref().map_or(0.0, |(_, most)| *most) {
            best = Some((start..period + 1, sum));
        }
    }
    best
}

/// The run of periods in which the rate is most likely to have been `high`, and not `low`.
pub(crate) fn likeliest_run(
    series: impl Iterator<Item = (usize, Share)>,
    low: f64,
    high: f64,
) -> Option<(Range<usize>, f64)> {
    let (low, high) = (low.clamp(1e-5, 0.95), high.clamp(1e-5, 0.98));
    let (of_hit, of_miss) = ((high / low).ln(), ((1.0 - high) / (1.0 - low)).ln());
    let score = |it: Share| it.hits * of_hit + (it.trials - it.hits).max(0.0) * of_miss;
    (low < high).then(|| best_run(series.map(|(period, share)| (period, score(share)))))?
}

/// The middle value. Of two, it is the lower.
pub(crate) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len().checked_sub(1)? / 2).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_evidence_is_half_of_the_g_statistic() {
        let (one, other) = (Share { hits: 10.0, trials: 10.0 }, Share { hits: 0.0, trials: 10.0 });
        assert!((one.above(other) - 20.0 * 2_f64.ln()).abs() < 1e-9);
        assert!((one.above_rate(0.1) - 10.0 * 10_f64.ln()).abs() < 1e-9);
        assert_eq!(other.above(one), 0.0);
    }

    #[test]
    fn a_run_reaches_over_a_small_dip() {
        let scores = [1.0, -3.0, 2.0, -1.0, 2.0, -5.0, 1.0];
        assert_eq!(best_run(scores.into_iter().enumerate()), Some((2..5, 3.0)));
    }
}
