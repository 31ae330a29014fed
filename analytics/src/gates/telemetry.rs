//! `telemetry`: the data is fresh, and has at most two gaps.

use std::collections::BTreeMap;

use chrono::{Datelike, Days, NaiveDate};
use itertools::Itertools;
use uptake_schemas::{Date, Plan};

use super::evidence::Evidence;
use super::{Basis, Check, CheckId, Verdict};
use crate::plural;

const MOST_GAPS: usize = 2;
/// On a weekday with fewer, silence may be chance.
const USUAL_CALLS: f64 = 20.0;

pub(super) fn check(evidence: &Evidence, plan: &Plan) -> Check {
    let window = evidence.window;
    let gaps = gaps(evidence, plan);
    let days = window.days().count() as u64;
    let counted = format!("{} in {}", plural(gaps.len() as u64, "gap"), plural(days, "day"));
    let stale = evidence.staleness(|_| true);
    // The window must move past all but the last few gaps.
    let oldest_too_many = gaps.iter().rev().nth(MOST_GAPS);
    let past_gaps =
        oldest_too_many.map(|&gap| gap + Days::new(u64::from(plan.thresholds.window_days) + 1));
    let earliest_pass = past_gaps.or(stale.as_ref().map(|_| window.to + Days::new(1)));
    let reason = match (stale, oldest_too_many) {
        (Some(stale), _) => stale,
        (None, Some(_)) => format!(
            "{counted}, and {MOST_GAPS} are allowed: no span arrived on {}. If the silence is \
             explained, list those days in the plan's telemetry.excused_days.",
            ranges(&gaps)
        ),
        (None, None) => format!("The data is fresh, with {counted}."),
    };
    let has_evidence = evidence.tallies.iter().any(|tally| window.contains(tally.day));
    Check {
        id: CheckId::Telemetry,
        verdict: if earliest_pass.is_some() { Verdict::Inconclusive } else { Verdict::Pass },
        observed: has_evidence.then_some(gaps.len() as f64),
        limit: MOST_GAPS as f64,
        reason,
        basis: Basis::Measured,
        numerator: gaps.len() as u64,
        denominator: days,
        earliest_pass,
        warnings: evidence.elsewhere.iter().cloned().collect(),
    }
}

/// What is usual is the median of that weekday's days with calls. Counting the silent ones too
/// would let a long outage make itself the norm.
fn gaps(evidence: &Evidence, plan: &Plan) -> Vec<NaiveDate> {
    let mut calls = BTreeMap::<NaiveDate, f64>::new();
    for tally in evidence.tallies.iter().filter(|tally| tally.day < evidence.window.to) {
        *calls.entry(tally.day).or_default() += tally.calls;
    }
    let median = |days: Vec<f64>| {
        let sorted: Vec<_> = days.into_iter().sorted_by(f64::total_cmp).collect();
        Some((sorted.get(sorted.len() / 2)? + sorted[(sorted.len() - 1) / 2]) / 2.0)
    };
    // With under a week of data, a weekday that has not come round yet is taken to be like the rest.
    let is_young =
        calls.keys().next().is_some_and(|&first| first + Days::new(7) > evidence.window.to);
    let is_gap = |day: &&NaiveDate| {
        let alike = calls.iter().filter(|(other, _)| other.weekday() == day.weekday());
        let usual = median(alike.map(|(_, &calls)| calls).collect())
            .or_else(|| median(calls.values().copied().collect()).filter(|_| is_young));
        usual >= Some(USUAL_CALLS) && !plan.telemetry.excused_days.contains(&Date(**day))
    };
    evidence.silent_days.iter().filter(is_gap).copied().collect()
}

fn ranges(days: &[NaiveDate]) -> String {
    let describe = |run: &[NaiveDate]| match run {
        [first, .., last] => format!("{first} to {last}"),
        _ => run.iter().join(""),
    };
    days.chunk_by(|day, next| *day + Days::new(1) == *next).map(describe).join(", ")
}
