//! Whether a figure has changed by more than noise from one range of time to the next.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};
use statrs::statistics::{Data, Median, Statistics};

/// A smaller change does not matter, however sure it is.
const MIN_CHANGE: f64 = 0.02;
/// The chance that noise alone passes for a change.
const FALSE_ALARMS: f64 = 0.01;
const MIN_PAIRS: usize = 3;

/// One figure in an earlier time and in a later one.
#[derive(Clone, Copy, Debug)]
pub struct Movement {
    pub before: f64,
    pub now: f64,
}

impl Movement {
    fn difference(&self) -> f64 {
        self.now - self.before
    }

    fn is_large(self) -> bool {
        self.difference().abs() > MIN_CHANGE * self.before
    }

    /// Whether it is more than noise, going by the same figure in each pair of matching periods, such as
    /// the two first days. One wild day does not make a change.
    pub fn is_clear_in(self, periods: &[Self]) -> bool {
        periods.len() >= MIN_PAIRS
            && self.is_large()
            && (self.passes_t_test(periods) || self.passes_sign_test(periods))
    }

    /// Whether nearly every pair moved the same way, and by enough to explain a third of the change.
    fn passes_sign_test(self, periods: &[Self]) -> bool {
        let differences = Vec::from_iter(periods.iter().map(Self::difference));
        if differences.iter().mean().abs() > 3.0 * Data::new(differences).median().abs() {
            return false;
        }
        let agrees = |it: &&Self| it.is_large() && it.difference() * self.difference() > 0.0;
        let others = periods.len() - periods.iter().filter(agrees).count();
        Binomial::new(0.5, periods.len() as u64)
            .is_ok_and(|by_chance| by_chance.cdf(others as u64) < FALSE_ALARMS / 2.0)
    }

    fn passes_t_test(self, periods: &[Self]) -> bool {
        let (differences, pairs) = (periods.iter().map(Self::difference), periods.len() as f64);
        let needed = StudentsT::new(0.0, 1.0, pairs - 1.0)
            .map_or(f64::INFINITY, |t| t.inverse_cdf(1.0 - FALSE_ALARMS / 2.0));
        let error = differences.clone().std_dev() / pairs.sqrt();
        differences.mean() * self.difference().signum() > needed * error
    }

    /// Whether a count of independent things, such as users, has changed by over three standard deviations.
    /// A count of calls needs [`Self::is_clear_in`] too, since calls come in bursts.
    pub fn is_clear_as_a_count(self) -> bool {
        self.is_large() && self.difference().abs() > 3.0 * (self.before + self.now).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_clear(days: impl Fn(usize) -> (f64, f64)) -> bool {
        let days = Vec::from_iter((0..28).map(days).map(|(before, now)| Movement { before, now }));
        let sum = |value: fn(&Movement) -> f64| days.iter().map(value).sum();
        Movement { before: sum(|it| it.before), now: sum(|it| it.now) }.is_clear_in(&days)
    }

    #[test]
    fn steady_growth_is_clear_but_one_wild_day_or_a_tiny_change_is_not() {
        let usual = |day: usize| if day % 7 < 5 { 1000.0 } else { 200.0 };
        let wobble = |day: usize| [-30.0, 10.0, 40.0, -20.0][day % 4];
        assert!(is_clear(|day| (usual(day), 1.1 * usual(day) + wobble(day))));
        assert!(!is_clear(|day| (
            usual(day),
            usual(day) + if day == 9 { 50_000.0 } else { wobble(day) }
        )));
        let with_a_loop = |calls: f64| {
            move |day| (usual(day), 1.1 * usual(day) + if day == 9 { calls } else { 0.0 })
        };
        assert!(is_clear(with_a_loop(4000.0)) && !is_clear(with_a_loop(50_000.0)));
        assert!(!is_clear(|day| (usual(day), 1.001 * usual(day))));
    }

    #[test]
    fn a_few_more_users_are_noise() {
        assert!(!Movement { before: 5.0, now: 10.0 }.is_clear_as_a_count());
        assert!(Movement { before: 500.0, now: 700.0 }.is_clear_as_a_count());
    }
}
