//! Exact (Clopper-Pearson) one-sided 95% bounds on a rate.

use statrs::function::beta::beta_reg;

const ALPHA: f64 = 0.05;

/// A number of failures among a number of trials. Neither need be whole: `total` is an effective
/// sample size, and `failures` is the rate times that.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trials {
    pub failures: f64,
    pub total: f64,
}

impl Trials {
    pub fn upper(self) -> f64 {
        let successes = self.total - self.failures;
        if successes <= 0.0 {
            1.0
        } else {
            beta_quantile(self.failures + 1.0, successes, 1.0 - ALPHA)
        }
    }

    pub fn lower(self) -> f64 {
        let successes = self.total - self.failures;
        if self.failures <= 0.0 {
            0.0
        } else {
            beta_quantile(self.failures, successes + 1.0, ALPHA)
        }
    }

    /// Whether [`Self::upper`] is under the limit, without the search for it.
    pub fn is_under(self, limit: f64) -> bool {
        let successes = self.total - self.failures;
        successes > 0.0 && beta_reg(self.failures + 1.0, successes, limit) > 1.0 - ALPHA
    }

    /// Whether [`Self::lower`] is at or over the limit.
    pub fn is_over(self, limit: f64) -> bool {
        let successes = (self.total - self.failures).max(0.0);
        self.failures > 0.0 && beta_reg(self.failures, successes + 1.0, limit) <= ALPHA
    }

    /// How many more trials, none of them failing, bring the upper bound under the limit.
    pub fn successes_to_pass(self, limit: f64) -> u64 {
        least(1 << 32, |more| Self { total: self.total + more as f64, ..self }.is_under(limit))
    }

    /// How many fewer errors among the same trials would do so, if any number would. Each error is
    /// `worth` that much of a failure.
    pub fn fewer_errors_to_pass(self, limit: f64, worth: f64) -> Option<u64> {
        let passes = |fewer: u64| {
            Self { failures: (self.failures - fewer as f64 * worth).max(0.0), ..self }
                .is_under(limit)
        };
        let all = (self.failures / worth).ceil() as u64;
        passes(all).then(|| least(all, passes))
    }

    /// The fewest trials that show this rate to be under the limit.
    pub fn needed_to_pass(rate: f64, limit: f64) -> u64 {
        least(1 << 32, |total| {
            Self { failures: rate * total as f64, total: total as f64 }.is_under(limit)
        })
    }
}

/// The least number up to `most` for which a test holds that, once true, stays true.
fn least(most: u64, holds: impl Fn(u64) -> bool) -> u64 {
    let mut low = 0;
    let mut high = most;
    while low < high {
        let middle = low + (high - low) / 2;
        if holds(middle) { high = middle } else { low = middle + 1 }
    }
    low
}

fn beta_quantile(a: f64, b: f64, probability: f64) -> f64 {
    const STEPS: u64 = 1 << 52;
    let fraction = |step: u64| step as f64 / STEPS as f64;
    fraction(least(STEPS, |step| beta_reg(a, b, fraction(step)) >= probability))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_149_calls_to_show_under_2_percent() {
        assert_eq!(Trials { failures: 0.0, total: 0.0 }.successes_to_pass(0.02), 149);
        assert_eq!(Trials { failures: 0.0, total: 3.0 }.fewer_errors_to_pass(0.02, 1.0), None);
    }

    /// The expected values are `scipy.stats.beta.ppf`.
    #[test]
    fn bounds_agree_with_scipy() {
        for (failures, total, lower, upper) in [
            (1.0, 10.0, 0.005116196892, 0.394163302437),
            (3.0, 3.0, 0.368403149864, 1.000000000000),
            (11.0, 1000.0, 0.006180874058, 0.018141892240),
            (2.5, 300.0, 0.001912086892, 0.023268658844),
            (19960.0, 1000000.0, 0.019730473669, 0.020191583690),
            (2799000.0, 140000000.0, 0.019973402134, 0.020012326810),
        ] {
            let trials = Trials { failures, total };
            assert!((trials.lower() - lower).abs() < 1e-9, "{trials:?}: {}", trials.lower());
            assert!((trials.upper() - upper).abs() < 1e-9, "{trials:?}: {}", trials.upper());
            assert!(trials.is_over(lower - 1e-8) && !trials.is_over(lower + 1e-8), "{trials:?}");
            assert!(
                !trials.is_under(upper - 1e-8) && (upper == 1.0 || trials.is_under(upper + 1e-8))
            );
        }
    }
}
