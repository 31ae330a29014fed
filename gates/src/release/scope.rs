//! The calls that a pair of checks is about: all of a release's, or those of one tool.

use itertools::Itertools;

use super::evidence::Sizes;
use super::{FALSE_FAILURES, Release, ReleaseCall};

/// Shorter durations count as this long. Below it, a large ratio is no change that anyone notices.
const SHORTEST_MS: f32 = 1.0;

pub(super) struct Scope<'a> {
    /// The baseline's calls, and then the candidate's.
    pub sides: [&'a [ReleaseCall]; 2],
    pub sizes: Sizes,
    /// The baseline's median duration in each stratum.
    pub usual_ms: &'a [Option<f32>],
    /// `None` if the calls are of all tools.
    pub tool: Option<&'a str>,
    /// The chance of a false failure, for the error rate and for the latency.
    pub alphas: [f64; 2],
}

/// The middle value. Of two, it is the lower.
pub(super) fn median<T: Copy + Into<f64>>(mut values: Vec<T>) -> Option<T> {
    let middle = values.len().checked_sub(1)? / 2;
    let order = |one: &T, other: &T| f64::total_cmp(&(*one).into(), &(*other).into());
    Some(*values.select_nth_unstable_by(middle, order).1)
}

/// The duration that a call's latency is judged on, if it has one.
pub(super) fn judged_ms(call: &ReleaseCall) -> Option<f32> {
    Some(call.outcome.duration_ms()?.max(SHORTEST_MS))
}

/// Sorts values into a list for each number below `count`.
fn by_number<T>(values: impl Iterator<Item = (u32, T)> + Clone, count: usize) -> Vec<Vec<T>> {
    let mut lengths = vec![0; count];
    values.clone().for_each(|(number, _)| lengths[number as usize] += 1);
    let mut lists = lengths.into_iter().map(Vec::with_capacity).collect_vec();
    values.for_each(|(number, value)| lists[number as usize].push(value));
    lists
}

/// Gives the sessions or the strata of one tool numbers from 0, so that judging a rare tool is quick.
struct Renumbering {
    /// The new number of each old one.
    new: Vec<Option<u32>>,
    /// The old number of each new one.
    old: Vec<u32>,
}

impl Renumbering {
    fn of_numbers_below(count: usize) -> Self {
        Self { new: vec![None; count], old: Vec::new() }
    }

    fn number(&mut self, old: u32) -> u32 {
        *self.new[old as usize].get_or_insert_with(|| {
            self.old.push(old);
            self.old.len() as u32 - 1
        })
    }

    /// Gives the old numbers in their new order, and starts again.
    fn finish(&mut self) -> Vec<u32> {
        self.old.iter().for_each(|&old| self.new[old as usize] = None);
        std::mem::take(&mut self.old)
    }
}

impl Release<'_> {
    pub(super) fn sizes(&self) -> Sizes {
        let count = |calls: &[ReleaseCall]| calls.iter().map(|it| it.session as usize + 1).max();
        Sizes { sessions: self.sides.map(|it| count(it).unwrap_or(0)), strata: self.strata.len() }
    }

    /// What `judge` gives for all calls, and then for the calls of each of the candidate's tools.
    pub(super) fn for_each_scope<T>(&self, judge: impl Fn(&Scope) -> T) -> Vec<T> {
        let [of_errors, of_latency, of_tools @ ..] = FALSE_FAILURES;
        let sizes = self.sizes();
        let timed = self.sides[0].iter().filter_map(|call| Some((call.stratum, judged_ms(call)?)));
        let usual_ms = &by_number(timed, sizes.strata).into_iter().map(median).collect_vec();
        let alphas = [of_errors, of_latency];
        let mut judged =
            vec![judge(&Scope { sides: self.sides, sizes, usual_ms, tool: None, alphas })];

        let with_tool = |call: &ReleaseCall| (self.strata[call.stratum as usize].tool, *call);
        let [baseline, candidate] =
            self.sides.map(|calls| by_number(calls.iter().map(with_tool), self.tools.len()));
        let tools = self.tools.iter().zip(baseline.into_iter().zip(candidate));
        let tools = tools.filter(|(_, (_, candidate))| !candidate.is_empty()).collect_vec();
        let on_both_sides = tools.iter().filter(|(_, (baseline, _))| !baseline.is_empty()).count();
        let alphas = of_tools.map(|alpha| alpha / on_both_sides.max(1) as f64);

        let mut sessions = Renumbering::of_numbers_below(sizes.sessions[0].max(sizes.sessions[1]));
        let mut strata = Renumbering::of_numbers_below(sizes.strata);
        for (tool, (mut baseline, mut candidate)) in tools {
            let sessions = [&mut baseline, &mut candidate].map(|calls| {
                for call in calls {
                    call.session = sessions.number(call.session);
                    call.stratum = strata.number(call.stratum);
                }
                sessions.finish().len()
            });
            let usual_ms =
                &strata.finish().into_iter().map(|it| usual_ms[it as usize]).collect_vec();
            judged.push(judge(&Scope {
                sides: [&baseline, &candidate],
                sizes: Sizes { sessions, strata: usual_ms.len() },
                usual_ms,
                tool: Some(tool),
                alphas,
            }));
        }
        judged
    }
}
