//! `telemetry`: the data is fresh, and has at most two gaps.

use chrono::{Days, NaiveDate};
use itertools::Itertools;
use uptake_schemas::Date;

use super::evidence::{Evidence, weekday_of};
use super::{Case, CheckBuilder, Outcome};
use crate::plural;

const MOST_GAPS: usize = 2;
/// On a weekday with fewer, silence may be chance.
pub(super) const USUAL_CALLS: f64 = 20.0;

/// Of all the history before this day, excused or not.
pub(super) fn gaps(evidence: &Evidence, before: NaiveDate) -> Vec<NaiveDate> {
    let usual = evidence.usual_calls(before);
    let silent = evidence.silent_days.iter().copied();
    silent.filter(|&day| usual[weekday_of(day)] >= Some(USUAL_CALLS)).collect()
}

pub(super) fn check(case: &Case, check: &mut CheckBuilder) -> Outcome {
    let Case { evidence, plan, window, .. } = *case;
    let silent = gaps(evidence, window.to).into_iter().filter(|&day| window.contains(day));
    let (excused, gaps): (Vec<_>, Vec<_>) =
        silent.partition(|&day| plan.telemetry.excused_days.contains(&Date(day)));
    let days = window.days().count() as u64;
    let counted = format!("{} in {}", plural(gaps.len() as u64, "gap"), plural(days, "day"));
    let has_evidence = evidence.tallies.iter().any(|tally| window.contains(tally.day));
    check.measure(
        gaps.len() as u64,
        days,
        has_evidence.then_some(gaps.len() as f64),
        MOST_GAPS as f64,
    );
    check.exclude("excused days", excused.len() as u64);
    check.plot("Calls a day", window, evidence.tallies.iter().map(|it| (it.day, it.calls, 0.0)));

    if let Some(stale) = evidence.staleness(window, |_| true) {
        Outcome::inconclusive_until(window.to + Days::new(1), stale, super::SEND_CALLS)
    } else if let Some(&gap) = gaps.iter().rev().nth(MOST_GAPS) {
        // The window must move past all but the last few gaps.
        Outcome::inconclusive_until(
            gap + Days::new(u64::from(plan.thresholds.window_days) + 1),
            format!(
                "{counted}, and {MOST_GAPS} are allowed: no span arrived on {}.",
                ranges(&gaps)
            ),
            "Fix the exporter, or list the explained days in the plan's telemetry.excused_days. For \
             days before Uptake was installed, set stage_started.",
        )
    } else {
        Outcome::pass(format!("The data is fresh, with {counted}."))
    }
}

fn ranges(days: &[NaiveDate]) -> String {
    let describe = |run: &[NaiveDate]| match run {
        [first, .., last] => format!("{first} to {last}"),
        _ => run.iter().join(""),
    };
    days.chunk_by(|day, next| *day + Days::new(1) == *next).map(describe).join(", ")
}
