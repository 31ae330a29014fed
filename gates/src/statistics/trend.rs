//! Sen's slope and the Mann-Kendall test, as SciPy's `theilslopes` and `kendalltau` give them.

use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, Normal};

pub(crate) fn median(values: Vec<f64>) -> Option<f64> {
    let sorted = values.into_iter().sorted_by(f64::total_cmp).collect_vec();
    Some((sorted.get(sorted.len() / 2)? + sorted[(sorted.len() - 1) / 2]) / 2.0)
}

#[derive(Debug)]
pub(crate) struct Trend {
    pub slope: f64,
    /// The one-sided 95% upper bound on the slope.
    pub upper: f64,
    /// The chance of so steady a rise in a series with no trend.
    pub p: f64,
}

impl Trend {
    /// The trend of at least two points, in order of x.
    pub fn of(points: &[(f64, f64)]) -> Self {
        let slope = |(a, b): (&(f64, f64), &(f64, f64))| (b.1 - a.1) / (b.0 - a.0);
        let slopes =
            points.iter().tuple_combinations().map(slope).sorted_by(f64::total_cmp).collect_vec();
        let spread = |size: usize| (size * (size - 1) * (2 * size + 5)) as f64;
        let ties: f64 =
            points.iter().counts_by(|it| it.1.to_bits()).into_values().map(spread).sum();
        let deviation = ((spread(points.len()) - ties) / 18.0).sqrt();
        let normal = Normal::standard();
        let rank =
            ((slopes.len() as f64 + normal.inverse_cdf(0.95) * deviation) / 2.0).round_ties_even();

        let [falls, rises] =
            [-1.0, 1.0].map(|sign| slopes.iter().filter(|&it| it * sign > 0.0).count());
        let p = match ties > 0.0 {
            true if deviation == 0.0 => 1.0,
            true => normal.sf((rises as f64 - falls as f64) / deviation),
            false => chance_of_so_few_inversions(points.len(), falls),
        };
        Self {
            upper: slopes[(rank as usize).min(slopes.len() - 1)],
            slope: median(slopes).unwrap_or(0.0),
            p,
        }
    }
}

/// The chance that a random order of `size` things has at most `most` inversions. The nth thing
/// adds from 0 to n − 1 of them, each as likely.
fn chance_of_so_few_inversions(size: usize, most: usize) -> f64 {
    let mut chances = vec![0.0; most + 1];
    chances[0] = 1.0;
    for nth in 2..=size {
        let after = |total: usize| {
            chances[total.saturating_sub(nth - 1)..=total].iter().sum::<f64>() / nth as f64
        };
        chances = (0..=most).map(after).collect();
    }
    chances.iter().sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of log(1 + volume): `theilslopes(alpha=0.9)` and `kendalltau(alternative="greater")`.
    #[test]
    fn trends_agree_with_scipy() {
        let growing = [310, 352, 340, 398, 385, 420, 470, 455, 520, 508, 560, 610, 590];
        for (volumes, expected) in [
            (&growing[..], [0.054920246871, 0.061391276999, 9.039635775746887e-7]),
            (
                &[100, 104, 98, 101, 97, 103, 99, 102],
                [0.00039032763, 0.010101353659, 0.5475694444444444],
            ),
            (
                &[20, 20, 25, 22, 25, 30, 30, 28, 35, 35],
                [0.059888500081, 0.077892953352, 0.0007317683223925913],
            ),
        ] {
            let points = (0..).zip(volumes).map(|(x, &y)| (f64::from(x), f64::from(y).ln_1p()));
            let Trend { slope, upper, p } = Trend::of(&points.collect_vec());
            for (found, expected) in [slope, upper, p].into_iter().zip(expected) {
                assert!((found - expected).abs() < 1e-9, "{volumes:?}: {found} for {expected}");
            }
        }
    }
}
