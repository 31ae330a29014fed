//! What two sides' calls say about one yes-or-no property, such as having failed or being slow.

use itertools::Itertools;

use crate::statistics::sequential::Rate;

/// How many times as often the candidate may have the property. The test for a rise averages over them.
const RISES: [f64; 8] = [1.1, 1.25, 1.5, 2.0, 3.0, 5.0, 10.0, 30.0];

/// One call.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    /// A small number that the calls of one session share.
    pub session: u32,
    /// A small number. Calls are compared only with those that share it.
    pub stratum: u32,
    pub weight: f64,
    /// 1 if the call has the property, 0 if it does not, and a half for a tie.
    pub value: f64,
}

/// How many sessions each side has, and how many strata there are. Every observation's numbers are lower.
#[derive(Clone, Copy, Default)]
pub(super) struct Sizes {
    pub sessions: [usize; 2],
    pub strata: usize,
}

/// Some calls, and those of them that have the property, weighted by sampling.
#[derive(Clone, Copy, Default)]
struct Totals {
    calls: f64,
    hits: f64,
}

impl Totals {
    fn add(&mut self, weight: f64, value: f64) {
        self.calls += weight;
        self.hits += weight * value;
    }

    /// The rate of these calls, given how many each of their sessions has. The sample size is Kish's
    /// effective number of sessions, which is right even if each session either has the property
    /// throughout or not at all.
    fn rate(self, of_sessions: impl Iterator<Item = f64>) -> Rate {
        match self.calls > 0.0 {
            true => Rate {
                value: (self.hits / self.calls).min(1.0),
                trials: self.calls * self.calls / of_sessions.map(|it| it * it).sum::<f64>(),
            },
            false => Rate::default(),
        }
    }

    /// The totals of some strata, each times its factor. The result does not depend on their order.
    fn of_strata(strata: impl Iterator<Item = (Self, f64)> + Clone) -> Self {
        let sum = |part: fn(Self) -> f64| {
            strata.clone().map(|(it, factor)| factor * part(it)).sorted_by(f64::total_cmp).sum()
        };
        Self { calls: sum(|it| it.calls), hits: sum(|it| it.hits) }
    }
}

/// One side's calls in one stratum.
#[derive(Clone, Copy, Default)]
struct Cell {
    of_calls: Totals,
    /// The same, where the calls of each session together count as one.
    of_sessions: Totals,
}

/// Arrays of two are for the baseline and then the candidate.
pub(super) struct Evidence {
    /// The strata that have calls on both sides.
    shared: Vec<[Cell; 2]>,
    /// Each side's own rate.
    pub plain: [Rate; 2],
    /// Each side's rate in the shared strata, with those weighted as the candidate's traffic is.
    pub alike: [Rate; 2],
    pub sessions: [u64; 2],
    /// The candidate's sessions in which a call has the property.
    pub affected_sessions: u64,
}

fn is_shared(pair: &[Cell; 2]) -> bool {
    pair.iter().all(|cell| cell.of_calls.calls > 0.0)
}

/// What each side's calls of a stratum are multiplied by, so that both have as many as the candidate.
fn factors_of(pair: &[Cell; 2]) -> [f64; 2] {
    match is_shared(pair) {
        true => [pair[1].of_calls.calls / pair[0].of_calls.calls, 1.0],
        false => [0.0; 2],
    }
}

impl Evidence {
    /// Each side's observations may come in any order.
    pub fn of(sides: [impl Iterator<Item = Observation> + Clone; 2], sizes: Sizes) -> Self {
        let mut cells = vec![[Cell::default(); 2]; sizes.strata];
        let sessions = [0, 1].map(|side| {
            let mut sessions = vec![Totals::default(); sizes.sessions[side]];
            sides[side].clone().for_each(|it| {
                sessions[it.session as usize].add(it.weight, it.value);
                cells[it.stratum as usize][side].of_calls.add(it.weight, it.value);
            });
            sessions
        });

        let factors = cells.iter().map(factors_of).collect_vec();
        let alike = [0, 1].map(|side| {
            let mut reweighted = vec![0.0; sizes.sessions[side]];
            sides[side].clone().for_each(|it| {
                let (session, stratum) = (it.session as usize, it.stratum as usize);
                let part = it.weight / sessions[side][session].calls;
                cells[stratum][side].of_sessions.add(part, it.value);
                reweighted[session] += it.weight * factors[stratum][side];
            });
            let strata = cells.iter().zip(&factors).map(|(it, by)| (it[side].of_calls, by[side]));
            Totals::of_strata(strata).rate(reweighted.into_iter())
        });
        let plain = [0, 1].map(|side| {
            let totals = Totals::of_strata(cells.iter().map(|it| (it[side].of_calls, 1.0)));
            totals.rate(sessions[side].iter().map(|it| it.calls))
        });
        cells.retain(is_shared);
        Self {
            shared: cells,
            plain,
            alike,
            affected_sessions: sessions[1].iter().filter(|it| it.hits > 0.0).count() as u64,
            sessions: sessions.map(|all| all.iter().filter(|it| it.calls > 0.0).count() as u64),
        }
    }

    /// Whether any calls of the two sides are alike.
    pub fn is_comparable(&self) -> bool {
        !self.shared.is_empty()
    }

    /// Whether the candidate is shown to have the property more often, in samples `scale` times as
    /// large. If it does not, this is ever true with a chance of about `alpha` at most.
    ///
    /// With no change, each session that has the property falls on the candidate's side as often as any
    /// other session does. This is the sequential test of that by Lindon and Malek, "Anytime-valid
    /// inference for multinomial count data" (2022). A session with the property in a part of its calls
    /// counts as that part of one, which only makes the test more cautious.
    pub fn shows_a_rise(&self, alpha: f64, scale: [f64; 2]) -> bool {
        let log_likelihood_ratio = |rise: f64| -> f64 {
            let of_stratum = |pair: &[Cell; 2]| {
                let sessions = [0, 1].map(|side| pair[side].of_sessions.calls * scale[side]);
                let hits = [0, 1].map(|side| pair[side].of_sessions.hits * scale[side]);
                let share = sessions[1] / (sessions[0] + sessions[1]);
                hits[1] * rise.ln() - (hits[0] + hits[1]) * (share * (rise - 1.0)).ln_1p()
            };
            self.shared.iter().map(of_stratum).sum()
        };
        let evidence: f64 = RISES.into_iter().map(|rise| log_likelihood_ratio(rise).exp()).sum();
        evidence / RISES.len() as f64 >= 1.0 / alpha
    }
}
