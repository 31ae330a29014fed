//! `telemetry`: the data is fresh, and has at most two gaps.

use chrono::{Days, NaiveDate};
use itertools::Itertools;
use uptake_schemas::{Date, plural};

use super::{CheckBuilder, CheckContext, Outcome};
use crate::freshness::{gaps, staleness};

const MAX_GAPS: usize = 2;
pub(super) fn check(context: &CheckContext, check: &mut CheckBuilder) -> Outcome {
    let CheckContext { inputs, plan, window, .. } = *context;
    let silent = gaps(inputs, window.to).into_iter().filter(|&day| window.contains(day));
    let (excused, gaps): (Vec<_>, Vec<_>) =
        silent.partition(|&day| plan.telemetry.excused_days.contains(&Date(day)));
    let days = window.days().count() as u64;
    let counted = format!("{} in {}", plural(gaps.len() as u64, "gap"), plural(days, "day"));
    let has_evidence = inputs.daily_counts.iter().any(|counts| window.contains(counts.day));
    check.measure(
        gaps.len() as u64,
        days,
        has_evidence.then_some(gaps.len() as f64),
        MAX_GAPS as f64,
    );
    check.exclude("excused days", excused.len() as u64);
    check.plot("Calls a day", window, inputs.daily_counts.iter().map(|it| (it.day, it.calls, 0.0)));

    if let Some(stale) = staleness(inputs, window, |_| true) {
        stale
    } else if let Some(&gap) = gaps.iter().rev().nth(MAX_GAPS) {
        // The window must move past all but the last few gaps.
        Outcome::inconclusive_until(
            gap + Days::new(u64::from(plan.thresholds.window_days) + 1),
            format!(
                "The data has {counted}, and at most {MAX_GAPS} are allowed: no span arrived on {}.",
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

#[cfg(test)]
mod tests {

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn two_gaps_pass_and_a_third_does_not_unless_it_is_excused() {
        let mut server = Scenario::healthy("");
        server.inputs.silent_days.extend([10, 11].map(days_ago));
        assert_eq!(server.verdict("telemetry"), Pass);
        server.inputs.silent_days.insert(days_ago(12));
        assert_eq!(server.verdict("telemetry"), Inconclusive);
        server.plan.telemetry.excused_days.push(uptake_schemas::Date(days_ago(12)));
        assert_eq!(server.verdict("telemetry"), Pass);
    }

    #[test]
    fn three_days_without_a_call_are_stale() {
        let mut server = Scenario::without_calls("");
        server.add_reads(4, 100, 0);
        assert_eq!(server.verdict("telemetry"), Inconclusive);
        server.add_reads(3, 100, 0);
        assert_eq!(server.verdict("telemetry"), Pass);
    }
}
