//! What two sides' calls say about one yes-or-no property, such as having failed or being slow.

use super::Side;
use crate::statistics::sequential::Rate;

/// How many times as often the candidate may have the property. The test for a rise averages over them.
const RISES: [f64; 8] = [1.1, 1.25, 1.5, 2.0, 3.0, 5.0, 10.0, 30.0];

/// One call.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    pub side: Side,
    pub session: u64,
    /// A small number. Calls are compared only with those that share it.
    pub stratum: u32,
    pub weight: f64,
    /// 1 if the call has the property, 0 if it does not, and a half for a tie.
    pub value: f64,
}

/// One side's calls in one stratum.
#[derive(Clone, Copy, Default)]
struct Cell {
    calls: f64,
    hits: f64,
    /// Like `calls` and `hits`, where the calls of each session together count as one.
    sessions: f64,
    session_hits: f64,
}

/// Sums for a weighted rate over sessions.
#[derive(Clone, Copy, Default)]
struct Sums {
    calls: f64,
    hits: f64,
    /// The sum of each session's calls, squared.
    squares: f64,
}

/// A session's calls and hits, given each call's weight and value.
fn totals(session: impl Iterator<Item = (f64, f64)>) -> (f64, f64) {
    session
        .fold((0.0, 0.0), |(calls, hits), (weight, value)| (calls + weight, hits + weight * value))
}

impl Sums {
    /// Adds a session, given its [`totals`].
    fn add(&mut self, (calls, hits): (f64, f64)) {
        self.hits += hits;
        self.calls += calls;
        self.squares += calls * calls;
    }

    /// The sample size is Kish's effective number of sessions, which is right even if each session
    /// either has the property throughout or not at all.
    fn rate(self) -> Rate {
        match self.calls > 0.0 {
            true => Rate {
                value: (self.hits / self.calls).min(1.0),
                trials: self.calls * self.calls / self.squares,
            },
            false => Rate::default(),
        }
    }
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

impl Evidence {
    /// The observations must be in order of side and session.
    pub fn of(observations: &[Observation]) -> Self {
        let sessions = || {
            observations.chunk_by(|one, next| (one.side, one.session) == (next.side, next.session))
        };
        let strata = observations.iter().map(|it| it.stratum as usize + 1).max().unwrap_or(0);
        let mut cells = vec![[Cell::default(); 2]; strata];
        let (mut plain, mut counts, mut affected_sessions) = ([Sums::default(); 2], [0; 2], 0);
        for session in sessions() {
            let side = session[0].side as usize;
            let (size, hits) = totals(session.iter().map(|it| (it.weight, it.value)));
            for &Observation { stratum, weight, value, .. } in session {
                let cell = &mut cells[stratum as usize][side];
                cell.calls += weight;
                cell.hits += weight * value;
                let part = weight / size;
                cell.sessions += part;
                cell.session_hits += part * value;
            }
            plain[side].add((size, hits));
            counts[side] += 1;
            affected_sessions += u64::from(session[0].side == Side::Candidate && hits > 0.0);
        }

        let is_shared =
            |[baseline, candidate]: &[Cell; 2]| baseline.calls > 0.0 && candidate.calls > 0.0;
        let factors_of = |pair: &[Cell; 2]| match is_shared(pair) {
            true => [pair[1].calls / pair[0].calls, 1.0],
            false => [0.0; 2],
        };
        let factors = Vec::from_iter(cells.iter().map(factors_of));
        let reweighted = |it: &Observation| {
            (it.weight * factors[it.stratum as usize][it.side as usize], it.value)
        };
        let mut alike = [Sums::default(); 2];
        for session in sessions() {
            alike[session[0].side as usize].add(totals(session.iter().map(reweighted)));
        }
        cells.retain(is_shared);
        Self {
            shared: cells,
            plain: plain.map(Sums::rate),
            alike: alike.map(Sums::rate),
            sessions: counts,
            affected_sessions,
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
                let sessions = [0, 1].map(|side| pair[side].sessions * scale[side]);
                let hits = [0, 1].map(|side| pair[side].session_hits * scale[side]);
                let share = sessions[1] / (sessions[0] + sessions[1]);
                hits[1] * rise.ln() - (hits[0] + hits[1]) * (share * (rise - 1.0)).ln_1p()
            };
            self.shared.iter().map(of_stratum).sum()
        };
        let evidence: f64 = RISES.into_iter().map(|rise| log_likelihood_ratio(rise).exp()).sum();
        evidence / RISES.len() as f64 >= 1.0 / alpha
    }
}
