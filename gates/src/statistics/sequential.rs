//! Bounds on a rate that hold however often they are looked at, known as a confidence sequence.
//!
//! This is Robbins' beta-binomial mixture, one-sided, as in Howard, Ramdas, McAuliffe and Sekhon,
//! "Time-uniform, nonparametric, nonasymptotic confidence sequences" (2021), proposition 8.

use statrs::function::beta::{beta_reg, ln_beta};

/// The mixture weighs as much as a sample with this many failures. That makes the bounds tightest at
/// about 40 failures, whatever the rate.
const PRIOR_FAILURES: f64 = 5.0;
/// Halving this often finds a bound to within 1e-9.
const HALVINGS: usize = 30;

/// A rate, and the number of independent trials that it is worth. That number need not be whole.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rate {
    pub value: f64,
    pub trials: f64,
}

impl Rate {
    /// The logarithm of the evidence that the true rate is under `limit`. If it is not, the chance that
    /// the evidence ever reaches 1/α is at most α.
    fn log_evidence_under(self, limit: f64) -> f64 {
        let (failures, successes) = (self.value * self.trials, (1.0 - self.value) * self.trials);
        let prior = [PRIOR_FAILURES / (1.0 - limit), PRIOR_FAILURES / limit];
        let log_mass = |a: f64, b: f64| ln_beta(a, b) + beta_reg(a, b, limit).ln();
        log_mass(prior[0] + failures, prior[1] + successes)
            - log_mass(prior[0], prior[1])
            - failures * limit.ln()
            - successes * (-limit).ln_1p()
    }

    /// The true rate is ever over this with a chance of at most `alpha`.
    pub fn upper(self, alpha: f64) -> f64 {
        let (mut low, mut high) = (self.value.min(1.0), 1.0);
        for _ in 0..HALVINGS {
            let middle = f64::midpoint(low, high);
            let is_ruled_out = middle < 1.0 && self.log_evidence_under(middle) >= -alpha.ln();
            *(if is_ruled_out { &mut high } else { &mut low }) = middle;
        }
        high
    }

    pub fn lower(self, alpha: f64) -> f64 {
        1.0 - Self { value: 1.0 - self.value, ..self }.upper(alpha)
    }

    /// An upper bound on how much higher this rate is than another. The two rates' own margins are
    /// added as independent errors are, which is Newcombe's method.
    pub fn upper_difference(self, other: Self, alpha: f64) -> f64 {
        let margin = f64::hypot(self.upper(alpha) - self.value, other.value - other.lower(alpha));
        self.value - other.value + margin
    }

    /// The same rate in a sample this many times as large.
    pub fn scaled(self, factor: f64) -> Self {
        Self { trials: self.trials * factor, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `tests/peers/confidence_sequence.py` prints these.
    #[test]
    fn bounds_agree_with_an_independent_implementation() {
        for line in include_str!("sequential.txt").lines() {
            let numbers = Vec::from_iter(line.split(' ').map(|it| it.parse::<f64>().unwrap()));
            let &[failures, trials, alpha, lower, upper] = &numbers[..] else { panic!("{line}") };
            let rate = Rate { value: failures / trials, trials };
            assert!((rate.lower(alpha) - lower).abs() < 1e-7, "{line}: {}", rate.lower(alpha));
            assert!((rate.upper(alpha) - upper).abs() < 1e-7, "{line}: {}", rate.upper(alpha));
        }
    }

    #[test]
    fn no_trials_rule_nothing_out() {
        assert_eq!([Rate::default().lower(0.05), Rate::default().upper(0.05)], [0.0, 1.0]);
    }
}
