//! The search for the slices of traffic in which errors or latency rose.
//!
//! Every slice of up to two values is examined for the run of periods in which it did worst. Of those
//! that hold up, the one that explains the most is taken, and its calls are set aside. The search then
//! repeats on what is left, so that one cause gives one finding.

mod errors;
mod evidence;
mod latency;
mod past;
mod remainder;
mod scope;
mod totals;

use std::ops::Range;

use itertools::Itertools;
use uptake_schemas::Timestamp;

use crate::periods::HOUR;
use crate::{Slice, Traffic};
pub use errors::error_rises;
pub(crate) use evidence::LEVELS;
pub use latency::{SessionLatency, Slowdown, slowdowns};
use remainder::Remainder;
use scope::Scope;

/// The most rises of one kind that are looked for.
const MAX_RISES: usize = 12;
/// The fewest sessions that a rise must affect.
pub(crate) const MIN_SESSIONS: usize = 4;
/// The evidence that a rise in all the traffic needs. That of a slice needs more.
pub(crate) const EVIDENCE: f64 = 13.0;

/// A time in which one slice's error rate or latency was higher than usual.
#[derive(Clone, Debug)]
pub struct Rise {
    pub slice: Slice,
    pub since: Timestamp,
    /// When it was last seen.
    pub last: Timestamp,
    /// When it ended, if enough calls have gone well since.
    pub until: Option<Timestamp>,
    /// Whether the same slice had an earlier rise, which ended.
    pub is_back: bool,
    /// Whether the same slice has had a later rise.
    pub is_superseded: bool,
    /// The slice's calls in that time.
    pub calls: f64,
    /// Their error rate, or their typical duration in milliseconds.
    pub observed: f64,
    /// What that is for the same mix of calls at other times.
    pub usual: f64,
    /// Whether there are earlier calls enough to know `usual`. If not, that is only assumed.
    pub has_past: bool,
    /// For errors, the number of callers who met one.
    pub callers: u64,
    /// For errors, the dependency that most of them name.
    pub blamed: Option<String>,
}

/// A rise in one scope, before it is compared with those of the others.
struct Candidate<T> {
    scope: Scope,
    periods: Range<usize>,
    /// How much of the change it explains, less a penalty for each value that it names.
    score: f64,
    found: T,
}

/// What examining one scope gave.
enum Examined<T> {
    /// Nothing stands out, so it need not be examined again.
    Quiet,
    /// Something stands out, but does not hold up.
    Unproven,
    Risen(Candidate<T>),
}

/// What `work` gives for each item, in order. Neighbours take about as long, so the threads take turns.
fn on_two_threads<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    let every_other = |first| items.iter().skip(first).step_by(2).map(&work).collect_vec();
    std::thread::scope(|threads| {
        let odd = threads.spawn(|| every_other(1));
        let even = every_other(0);
        let odd = odd.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        even.into_iter().interleave(odd).collect()
    })
}

/// Takes the best candidate, and looks again without its calls, until none is left. `prepare` makes what the
/// scopes of one round share. `choose` gets the candidates with the best first, and gives the place of the
/// one to take.
fn explain<T: Send, Shared: Sync>(
    remainder: &mut Remainder,
    prepare: impl Fn(&Remainder) -> Shared,
    examine: impl Fn(&Remainder, &Shared, Scope) -> Examined<T> + Sync,
    choose: impl Fn(&Remainder, &[Candidate<T>]) -> usize,
) -> Vec<Candidate<T>> {
    let (mut scopes, mut taken) = (remainder.scopes(), Vec::new());
    while taken.len() < MAX_RISES {
        let (shared, mut candidates) = (prepare(remainder), Vec::new());
        let examined = on_two_threads(&scopes, |&scope| examine(remainder, &shared, scope));
        let mut examined = examined.into_iter();
        scopes.retain(|_| match examined.next().expect("one for each scope") {
            Examined::Quiet => false,
            Examined::Unproven => true,
            Examined::Risen(candidate) => {
                candidates.push(candidate);
                true
            }
        });
        if candidates.is_empty() {
            break;
        }
        candidates.sort_by(|one, other| {
            other.score.total_cmp(&one.score).then(one.scope.cmp(&other.scope))
        });
        let best = candidates.swap_remove(choose(remainder, &candidates));
        remainder.set_aside(best.scope, best.periods.clone());
        taken.push(best);
    }
    taken
}

/// Joins the rises of one slice that nearly touch, and marks the others as earlier and later ones.
fn as_episodes<T>(mut found: Vec<T>, rise_of: fn(&mut T) -> &mut Rise) -> Vec<T> {
    let mut latest = Vec::<T>::new();
    while let Some(earliest) = found.iter_mut().map(|it| rise_of(it).since).position_min() {
        let mut next = found.remove(earliest);
        let rise = rise_of(&mut next);
        if let Some(place) = latest.iter_mut().rposition(|it| rise_of(it).slice == rise.slice) {
            let earlier = rise_of(&mut latest[place]);
            if earlier.until.is_some_and(|until| until + HOUR < rise.since) {
                (earlier.is_superseded, rise.is_back) = (true, true);
            } else {
                rise.absorb(earlier);
                latest.remove(place);
            }
        }
        latest.push(next);
    }
    latest
}

impl Rise {
    fn new(traffic: &Traffic, scope: Scope, periods: &Range<usize>) -> Self {
        Self {
            slice: scope.slice(traffic),
            since: traffic.periods.start_of(periods.start),
            last: traffic.periods.start_of(periods.end),
            has_past: true,
            until: None,
            is_back: false,
            is_superseded: false,
            calls: 0.0,
            observed: 0.0,
            usual: 0.0,
            callers: 0,
            blamed: None,
        }
    }

    /// Extends it back over a rise of the same slice that came just before.
    fn absorb(&mut self, earlier: &Self) {
        if earlier.until.is_some() {
            let calls = self.calls + earlier.calls;
            self.observed = (self.observed * self.calls + earlier.observed * earlier.calls) / calls;
            self.calls = calls;
        } else {
            // The figures of a rise that has not ended already reach to the present.
            (self.calls, self.observed) = (earlier.calls, earlier.observed);
        }
        (self.since, self.usual, self.is_back) = (earlier.since, earlier.usual, earlier.is_back);
        self.has_past = earlier.has_past;
        self.callers = self.callers.max(earlier.callers);
    }
}
