//! `growth`: volume rises steadily, and no spike or handful of callers carries the rise.

mod series;
#[cfg(test)]
mod simulation;

use chrono::Days;

pub use series::GROWTH_WEEKS;
use series::{Growth, MIN_WEEKS, judge, periods, trend};
use uptake_schemas::{count, exact_percent, percent, plural};

use super::{CheckBuilder, CheckContext, Outcome};
use crate::check::Plot;
use crate::freshness::staleness;
use crate::inputs::CallsByDay;
use crate::window::Window;

/// Whether volume rises, before asking which callers carry the rise.
pub(crate) fn has_rise(context: &CheckContext) -> bool {
    let periods =
        periods(&daily(context), &CallsByDay::new(), &context.inputs.silent_days, context.today());
    matches!(
        judge(&periods, context.plan.thresholds.weekly_growth),
        Growth::Steady | Growth::Sagging
    )
}

fn daily(context: &CheckContext) -> CallsByDay {
    let mut calls = CallsByDay::new();
    for counts in context.inputs.daily_counts.iter().filter(|it| {
        !it.is_test && !it.is_polled && Some(it.day) >= context.restart.max(context.stored_from)
    }) {
        *calls.entry(counts.day).or_default() += counts.calls;
    }
    calls
}

/// Whether each of the last two quarters is complete, and is shown to be flat.
pub(crate) fn has_stalled(context: &CheckContext) -> bool {
    [0, 7 * GROWTH_WEEKS].into_iter().all(|back| {
        let periods = periods(
            &daily(context),
            &CallsByDay::new(),
            &context.inputs.silent_days,
            context.today() - Days::new(back),
        );
        periods.len() as u64 + 1 >= GROWTH_WEEKS
            && judge(&periods, context.plan.thresholds.weekly_growth) == Growth::Flat
    })
}

pub(super) fn check(context: &CheckContext, check: &mut CheckBuilder) -> Outcome {
    let today = context.today();
    let least = context.plan.thresholds.weekly_growth;
    let calls = daily(context);
    let periods = periods(&calls, &context.inputs.top_risers, &context.inputs.silent_days, today);
    let window = Window { from: periods.first().map_or(today, |it| it.start), to: today };
    let slope = (periods.len() >= 2).then(|| trend(&periods, |it| it.calls));
    let rise = slope.as_ref().map(|trend| trend.slope.exp_m1());
    let [first, last] =
        [periods.first(), periods.last()].map(|it| it.map_or(0, |it| it.calls.round() as u64));
    check.window = window;
    check.measure(last, first, rise, least);
    check.plot = Some(Plot {
        title: "Calls a week",
        bars: periods.iter().map(|it| (it.start, [it.calls, 0.0])).collect(),
        rate_limit: None,
    });
    let test =
        context.inputs.daily_counts.iter().filter(|it| it.is_test && window.contains(it.day));
    check.exclude("test calls", test.map(|it| it.seen).sum());

    let polled =
        context.inputs.daily_counts.iter().filter(|it| it.is_polled && window.contains(it.day));
    check.exclude("calls by an app's view", polled.map(|it| it.seen).sum());

    let weeks = plural(periods.len() as u64, "week");
    let observed = format!(
        "Volume changed by {} a week over {weeks} (from {} to {})",
        percent(rise.unwrap_or(0.0), Some(least)),
        plural(first, "call"),
        count(last)
    );
    let wait = "Wait for more weeks of broad use.";
    let unsure = |why: &str| {
        Outcome::inconclusive_until(today + Days::new(7), format!("{observed}, {why}."), wait)
    };
    let outcome = match judge(&periods, least) {
        Growth::Steady if context.inputs.calls_without_caller > 0.0 => {
            Outcome::pass(format!("{observed}, steadily, and no spike carries the rise."))
        }
        Growth::Steady => Outcome::pass(format!(
            "{observed}, steadily, and neither a spike nor three callers carry the rise."
        )),
        Growth::Flat => {
            let upper = percent(slope.map_or(0.0, |trend| trend.upper.exp_m1()), Some(least));
            let reason = format!(
                "{observed}: at most {upper} with 95% confidence, and passing requires {}.",
                exact_percent(least)
            );
            Outcome::fail(reason, "Find out why use does not grow before you add writes.")
        }
        Growth::TooShort => {
            let first_call = calls.keys().next().map_or(today, |&first| first.min(today));
            let day = (first_call + Days::new(7 * MIN_WEEKS as u64)).max(today + Days::new(1));
            let reason = format!(
                "Judging growth requires {MIN_WEEKS} whole weeks of calls, and the server has {}.",
                periods.len()
            );
            Outcome::inconclusive_until(day, reason, wait)
        }
        Growth::Unsteady => unsure("which shows neither a steady rise nor its absence"),
        Growth::BySpike => unsure("but the rise depends on three adjacent weeks"),
        Growth::ByFewCallers => unsure("but the rise depends on three callers"),
        Growth::Sagging => unsure("but the last week is under the median"),
    };
    let last_week = Window { from: today - Days::new(7), to: today };
    let outcome = outcome.and_maybe(staleness(context.inputs, last_week, |counts| !counts.is_test));
    if context.inputs.calls_without_caller > 0.0 {
        let unknown = plural(context.inputs.calls_without_caller.round() as u64, "call");
        check.warnings.push(format!(
            "No caller is named on {unknown}, so a few could carry the rise unseen. Set user.id."
        ));
    }
    if let Some(day) = context.stored_from.filter(|&day| day + Days::new(7 * GROWTH_WEEKS) > today)
    {
        check.warnings.push(format!(
            "The calls before {day} have expired. To judge all {GROWTH_WEEKS} weeks, keep calls for longer."
        ));
    }
    match &context.plan.procurement {
        Some(demand) => check
            .waive(outcome, format!("Waived by a procurement requirement: {}", demand.requirement)),
        None => outcome,
    }
}

#[cfg(test)]
mod tests {

    use crate::Verdict::*;
    use crate::scenario::*;

    /// A server whose calls change by this factor each week.
    fn growing(weeks: u64, factor: f64) -> Scenario {
        let mut server = Scenario::without_calls("");
        for days in 1..=7 * weeks {
            server.add_reads(days, (1000.0 * factor.powf(days as f64 / -7.0)) as u64, 0);
        }
        server
    }

    #[test]
    fn a_steady_rise_passes_once_it_has_lasted_eight_weeks() {
        assert_eq!(growing(7, 1.05).verdict("growth"), Inconclusive);
        assert_eq!(growing(8, 1.05).verdict("growth"), Pass);
        assert_eq!(growing(13, 1.0).verdict("growth"), Fail);
    }

    #[test]
    fn a_rise_that_three_callers_carry_does_not_pass() {
        let mut server = growing(13, 1.05);
        let risers =
            server.inputs.daily_counts.iter().map(|counts| (counts.day, counts.calls - 500.0));
        server.inputs.top_risers = risers.collect();
        assert_eq!(server.verdict("growth"), Inconclusive);
    }

    #[test]
    fn two_flat_quarters_recommend_parking() {
        assert_eq!(growing(26, 1.0).gate(&[]).recommendation, crate::Recommendation::Park);
        assert_eq!(growing(13, 1.0).gate(&[]).recommendation, crate::Recommendation::Hold);
    }
}
