//! `error_rate`: with 95% confidence, the rate is under the limit.

#[cfg(test)]
mod simulation;

use std::collections::BTreeMap;

use chrono::Days;
use itertools::Itertools;
use uptake_schemas::{count, exact_percent, percent, plural};

use super::{CheckBuilder, CheckContext, Outcome};
use crate::builder::ExampleCall;
use crate::check::{Confidence, Verdict};
use crate::freshness::staleness;
use crate::inputs::DailyCounts;
use crate::sessions::SessionSizes;
use crate::statistics::binomial::Trials;
use crate::window::Window;

const RECENT_DAYS: u64 = 7;
const TOOLS_NAMED: usize = 5;

#[derive(Clone, Copy, Default)]
struct Rate {
    seen: u64,
    errors_seen: u64,
    calls: f64,
    errors: f64,
}

impl<'a> FromIterator<&'a DailyCounts> for Rate {
    fn from_iter<I: IntoIterator<Item = &'a DailyCounts>>(groups: I) -> Self {
        let mut rate = Self::default();
        for counts in groups {
            rate.seen += counts.seen;
            rate.calls += counts.calls;
            if counts.failed {
                rate.errors_seen += counts.seen;
                rate.errors += counts.calls;
            }
        }
        rate
    }
}

impl Rate {
    fn value(self) -> Option<f64> {
        (self.seen > 0).then(|| self.errors / self.calls)
    }

    fn is_estimate(self) -> bool {
        self.calls > self.seen as f64
    }

    fn describe(self, limit: f64) -> String {
        let rate = percent(self.value().unwrap_or(0.0), Some(limit));
        let errors = count(self.errors_seen);
        let calls = plural(self.seen, "call");
        match self.is_estimate() {
            true => format!("an estimated {rate} ({errors} of {calls} sampled)"),
            false => format!("{rate} ({errors} of {calls})"),
        }
    }
}

/// Where the confidence bounds lie against the limit.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Bounds {
    Over,
    RecentlyOver,
    Under,
    Across,
}

/// Compares the bounds with the limit. `recent` are the window's last [`RECENT_DAYS`].
fn bounds(whole: Trials, recent: Trials, limit: f64) -> Bounds {
    if whole.is_over(limit) {
        Bounds::Over
    } else if recent.is_over(limit) {
        Bounds::RecentlyOver
    } else if whole.is_under(limit) {
        Bounds::Under
    } else {
        Bounds::Across
    }
}

fn is_judged(counts: &DailyCounts) -> bool {
    !counts.is_test && !counts.is_excluded
}

fn judged<'a>(
    context: &CheckContext<'a>,
    window: Window,
) -> impl Iterator<Item = &'a DailyCounts> + use<'a> {
    context.inputs.daily_counts.iter().filter(move |it| window.contains(it.day) && is_judged(it))
}

/// A window's rate, and the sessions that it rests on.
#[derive(Clone, Copy)]
struct Sample {
    rate: Rate,
    sizes: SessionSizes,
}

impl Sample {
    fn of(context: &CheckContext, window: Window) -> Self {
        Self {
            rate: judged(context, window).collect(),
            sizes: context.inputs.sessions.within(window),
        }
    }

    fn trials(self) -> Trials {
        self.sizes.trials(self.rate.value().unwrap_or(0.0))
    }

    /// Whether it would pass if this many more of the calls had failed.
    fn is_under_with(self, more_errors: f64, limit: f64) -> bool {
        self.sizes
            .trials(((self.rate.errors + more_errors) / self.rate.calls).min(1.0))
            .is_under(limit)
    }

    /// What it would take to pass, as in "20 more sessions with no error, or 2 fewer errors".
    fn shortfall(self, limit: f64) -> String {
        let trials = self.trials();
        let SessionSizes { sessions, calls_without_session, .. } = self.sizes;
        let more = trials.successes_to_pass(limit) as f64 * sessions as f64 / trials.total;
        let more = plural(
            more.round() as u64,
            if calls_without_session == sessions { "more call" } else { "more session" },
        );
        let fewer = trials.fewer_errors_to_pass(limit, trials.total / self.rate.seen as f64);
        let fewer = fewer.map(|it| format!(", or {}", plural(it, "fewer error")));
        format!("{more} with no error{}", fewer.unwrap_or_default())
    }
}

fn outcome(context: &CheckContext, check: &mut CheckBuilder, sample: Sample) -> Outcome {
    let CheckContext { inputs, plan, window, .. } = *context;
    let limit = plan.thresholds.error_rate;
    let recent = Sample::of(context, window.last(RECENT_DAYS));
    let shown = |bound| percent(bound, Some(limit));
    let limit_text = exact_percent(limit);
    let mut observed = format!("The error rate is {}", sample.rate.describe(limit));
    if sample.sizes.calls_without_session < sample.sizes.sessions {
        observed += &format!(" in {}", plural(sample.sizes.sessions, "session"));
    }
    let over = |sample: Sample| {
        let lower = shown(sample.trials().lower());
        format!("at least {lower} with 95% confidence, and the limit is {limit_text}.")
    };
    let fix = "Fix the failing tools, or record a past outage as an incident in the plan.";
    let upper = shown(sample.trials().upper());
    let tomorrow = window.to + Days::new(1);

    match (bounds(sample.trials(), recent.trials(), limit), staleness(inputs, window, is_judged)) {
        (Bounds::Over, _) => Outcome::fail(format!("{observed}: {}", over(sample)), fix),
        (Bounds::RecentlyOver, _) => {
            let rate = recent.rate.describe(limit);
            Outcome::fail(
                format!("{observed}, but {rate} in the last {RECENT_DAYS} days: {}", over(recent)),
                fix,
            )
        }
        (_, Some(mut stale)) => {
            let so_far: Rate = judged(context, context.with_today()).collect();
            let so_far = so_far
                .value()
                .map(|_| format!(" So far the error rate is {}.", so_far.describe(limit)));
            stale.reason += &so_far.unwrap_or_default();
            stale
        }
        (Bounds::Across, None) => Outcome::inconclusive_until(
            tomorrow,
            format!(
                "{observed}, but could be as high as {upper}, and the limit is {limit_text}. To pass it needs {}.",
                sample.shortfall(limit)
            ),
            "Wait for more calls, and fix the tools that fail most.",
        ),
        (Bounds::Under, None) => match hidden_failures(context, check, sample) {
            Some((why, next)) => Outcome::inconclusive(format!("{observed}, but {why}."), next),
            None => Outcome::pass(format!(
                "{observed}: at most {upper} with 95% confidence, under the limit of {limit_text}."
            )),
        },
    }
}

/// Why the rate may be too low to pass on, and what to do about it.
fn hidden_failures(
    context: &CheckContext,
    check: &mut CheckBuilder,
    sample: Sample,
) -> Option<(String, &'static str)> {
    let CheckContext { inputs, plan, window, .. } = *context;
    let limit = plan.thresholds.error_rate;
    let failures = |groups: &[DailyCounts]| {
        groups.iter().filter(|it| window.contains(it.day)).collect::<Rate>().errors
    };
    let missed = (failures(&inputs.doubtful_duplicates) - failures(&inputs.daily_counts)).max(0.0);
    if !sample.is_under_with(missed, limit) {
        let more = plural(missed.ceil() as u64, "more failure");
        let why = format!("a source that an earlier release dropped as a duplicate reports {more}");
        return Some((why, "Their spans have expired, so wait until those days leave the window."));
    }

    // A few calls of unknown outcome need no one's word if they could all have failed.
    let blind = || judged(context, window).filter(|it| !it.errors_visible);
    let unseen: Rate = blind().filter(|it| !it.failed).collect();
    if sample.is_under_with(unseen.calls, limit) {
        return None;
    }
    if let Some(statement) = plan.statement("error_rate", window.to) {
        check.rely_on_statement(statement);
        return None;
    }
    let emitters = blind().map(|it| &it.emitter).unique().sorted().join(", ");
    Some((
        format!(
            "that is a lower bound: {emitters} would not show every result returned with isError, or every refused call"
        ),
        "Add the tap, or a statement for error_rate that every failure is reported.",
    ))
}

pub(super) fn check(context: &CheckContext, check: &mut CheckBuilder) -> Outcome {
    let CheckContext { inputs, plan, .. } = *context;
    let limit = plan.thresholds.error_rate;
    let window = inputs.sessions.lengthen(context.window, context.earliest_day(), limit);
    if window.from < context.window.from {
        check.warnings.push(format!(
            "The usual window has too few sessions, so this one reaches back to {}.",
            window.from
        ));
    }
    let context = &CheckContext { window, ..*context };
    let sample = Sample::of(context, window);
    let outcome = outcome(context, check, sample);

    check.window = window;
    check.confidence = sample.rate.value().map(|_| Confidence {
        lower: sample.trials().lower(),
        upper: sample.trials().upper(),
        effective_sessions: sample.sizes.effective(),
    });
    if sample.sizes.calls_without_session > 0 {
        check.warnings.push(format!(
            "No session or caller is named on {}, so each counts as evidence of its own. If failures come \
             in runs, the confidence is overstated. Set mcp.session.id or user.id.",
            plural(sample.sizes.calls_without_session, "call")
        ));
    }
    // Until there is a whole day of calls, the provisional figures are today's.
    let reported_days = if sample.rate.seen == 0 { context.with_today() } else { window };
    let reported: Rate = judged(context, reported_days).collect();
    check.measure(
        reported.errors.round() as u64,
        reported.calls.round() as u64,
        reported.value(),
        limit,
    );
    let bars = judged(context, window)
        .map(|it| if it.failed { (it.day, 0.0, it.calls) } else { (it.day, it.calls, 0.0) });
    check.plot("Error rate a day", window, bars);
    check.plot.iter_mut().for_each(|plot| plot.rate_limit = Some(limit));
    if outcome.verdict != Verdict::Pass {
        let failed = judged(context, window).filter_map(|counts| {
            Some(ExampleCall {
                day: counts.day,
                tool: &counts.tool,
                trace_id: counts.trace_id.as_ref()?,
            })
        });
        check.set_examples(context, failed);
    }
    check.warnings.extend(tools_over(judged(context, reported_days), limit));
    note_what_is_left_out(context, check);
    for emitter in judged(context, window).map(|counts| &counts.emitter).unique().sorted() {
        if !inputs.daily_counts.iter().any(|counts| counts.failed && counts.emitter == *emitter) {
            let emitter = if emitter.is_empty() { "The instrumentation" } else { emitter };
            check.warnings.push(format!("{emitter} has reported no failure in 26 weeks. Make one call fail, to see that it can."));
        }
    }
    outcome
}

fn note_what_is_left_out(
    &CheckContext { inputs, plan, window, .. }: &CheckContext,
    check: &mut CheckBuilder,
) {
    let in_window = || inputs.daily_counts.iter().filter(|counts| window.contains(counts.day));
    let real = || in_window().filter(|counts| !counts.is_test);
    let excluded = real().filter(|counts| counts.is_excluded).collect::<Rate>().seen;
    check.exclude("test calls", in_window().filter(|it| it.is_test).collect::<Rate>().seen);
    check.exclude("errors that the plan excludes", excluded);
    let unplaced = inputs.without_environment.iter().filter(|counts| window.contains(counts.day));
    check.exclude("calls that name no environment", unplaced.collect::<Rate>().seen);
    if let attempts @ 1.. = real().filter(|it| it.is_attempt).collect::<Rate>().seen {
        let calls = plural(attempts, "call");
        check.warnings.push(format!(
            "{calls} asked for a name that is in no plan or listing, and has never reached a tool."
        ));
    }
    if excluded > 0 {
        let rate = real().collect::<Rate>().describe(plan.thresholds.error_rate);
        check.warnings.push(format!("With the errors that the plan excludes, the rate is {rate}."));
    }
}

fn tools_over<'a>(groups: impl Iterator<Item = &'a DailyCounts>, limit: f64) -> Vec<String> {
    let mut by_tool = BTreeMap::<_, Vec<_>>::new();
    for counts in groups {
        by_tool.entry(counts.tool.as_deref()).or_default().push(counts);
    }
    let rates =
        by_tool.into_iter().filter_map(|(tool, groups)| Some((tool?, Rate::from_iter(groups))));
    let over = rates.filter(|(_, rate)| rate.value() >= Some(limit));
    let over = over.sorted_by_key(|(_, rate)| std::cmp::Reverse(rate.errors_seen)).collect_vec();
    let name = |(tool, rate): &(&str, Rate)| {
        format!("{tool} is at or over the limit: {}.", rate.describe(limit))
    };
    let rest =
        over.len().checked_sub(TOOLS_NAMED + 1).map(|rest| plural(rest as u64 + 1, "more tool"));
    over.iter()
        .take(TOOLS_NAMED)
        .map(name)
        .chain(rest.map(|rest| format!("Also over the limit: {rest}.")))
        .collect()
}

#[cfg(test)]
mod tests {

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn the_confidence_bounds_decide_and_not_the_rate() {
        for (calls, errors, expected) in [
            (148, 0, Inconclusive),
            (149, 0, Pass),
            (1000, 11, Pass),
            (1000, 19, Inconclusive),
            (1000, 25, Inconclusive),
            (1000, 30, Fail),
        ] {
            let mut server = Scenario::without_calls("");
            server.add_reads(1, calls, errors);
            assert_eq!(server.verdict("error_rate"), expected, "{errors} of {calls}");
        }
    }

    #[test]
    fn a_failing_tool_is_named_on_the_first_day() {
        let mut server = Scenario::without_calls("");
        server.add_reads(0, 20, 4);
        let check = server.check("error_rate");
        assert_eq!(check.verdict, Inconclusive);
        assert!(
            check.warnings[0].contains("acme_get_invoice is at or over the limit: 20% (4 of 20"),
            "{check:?}"
        );
    }

    #[test]
    fn a_bad_last_week_fails_a_good_month() {
        let mut server = Scenario::without_calls("");
        server.add_reads(20, 100_000, 0);
        server.add_reads(1, 1000, 100);
        let check = server.check("error_rate");
        assert_eq!(
            (check.verdict, check.numerator, check.denominator),
            (Fail, Some(100), Some(101_000))
        );
    }

    #[test]
    fn a_few_long_sessions_are_little_evidence() {
        let mut server = Scenario::without_calls("");
        server.add_reads(1, 1000, 0);
        let ten_sessions = crate::SessionSizes {
            sessions: 10,
            calls: 1000.0,
            squares: 100_000.0,
            calls_without_session: 0,
        };
        server.inputs.sessions.0.insert(days_ago(1), ten_sessions);
        assert_eq!(server.verdict("error_rate"), Inconclusive);
    }

    #[test]
    fn instrumentation_that_hides_errors_passes_only_on_a_statement() {
        for (plan, expected) in [
            (String::new(), Inconclusive),
            (statement("error_rate", "Every failure throws."), Pass),
        ] {
            let mut server = Scenario::healthy(&plan);
            server.inputs.daily_counts.iter_mut().for_each(|counts| counts.errors_visible = false);
            assert_eq!(server.verdict("error_rate"), expected);
        }
    }
}
