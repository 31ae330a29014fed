//! `error_rate`: with 95% confidence, the rate is under the limit.

use std::collections::BTreeMap;

use chrono::Days;
use itertools::Itertools;
use uptake_schemas::Plan;

use super::binomial::Trials;
use super::evidence::Tally;
use super::{Case, Check, Verdict, Window};
use crate::text::{count, exact_percent, percent, plural};

const RECENT_DAYS: u64 = 7;
const TOOLS_NAMED: usize = 5;

#[derive(Clone, Copy, Default)]
struct Rate {
    seen: u64,
    errors_seen: u64,
    calls: f64,
    errors: f64,
    squares: f64,
}

impl<'a> FromIterator<&'a Tally> for Rate {
    fn from_iter<I: IntoIterator<Item = &'a Tally>>(tallies: I) -> Self {
        let mut rate = Self::default();
        for tally in tallies {
            rate.seen += tally.seen;
            rate.calls += tally.calls;
            rate.squares += tally.squares;
            if tally.failed {
                rate.errors_seen += tally.seen;
                rate.errors += tally.calls;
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

    /// Confidence comes from the calls really seen, however many each stands for. Where weights
    /// differ, a few heavy calls carry the rate, so this is Kish's effective sample size.
    fn trials(self) -> Trials {
        let scale = if self.is_estimate() { self.calls / self.squares } else { 1.0 };
        Trials { failures: self.errors * scale, total: self.calls * scale }
    }

    /// The upper bound if this many more of the calls failed.
    fn upper_with(self, more_errors: f64) -> f64 {
        Self { errors: (self.errors + more_errors).min(self.calls), ..self }.trials().upper()
    }

    fn describe(self, limit: f64) -> String {
        let rate = percent(self.value().unwrap_or(0.0), Some(limit));
        let (errors, calls) = (count(self.errors_seen), plural(self.seen, "call"));
        match self.is_estimate() {
            true => format!("an estimated {rate} ({errors} of {calls} sampled)"),
            false => format!("{rate} ({errors} of {calls})"),
        }
    }
}

pub(super) fn check(case: &Case, check: &mut Check) {
    let Case { evidence, plan, window, .. } = *case;
    let limit = plan.thresholds.error_rate;
    let judged = |window: Window| {
        let is_judged =
            move |it: &&Tally| window.contains(it.day) && !it.is_test && !is_excluded(it, plan);
        evidence.tallies.iter().filter(is_judged)
    };
    let rate: Rate = judged(window).collect();
    let recent: Rate = judged(window.last(RECENT_DAYS)).collect();
    let with_today: Rate = judged(Window { to: window.to + Days::new(1), ..window }).collect();
    let blind = judged(window)
        .filter(|it| !it.errors_visible)
        .map(|it| &it.emitter)
        .unique()
        .sorted()
        .join(", ");
    // A few calls of unknown outcome need no one's word if they could all have failed.
    let unseen: Rate = judged(window).filter(|it| !it.errors_visible && !it.failed).collect();
    let needs_word = !blind.is_empty() && rate.upper_with(unseen.calls) >= limit;
    let statement = plan.statement("error_rate", window.to).filter(|_| needs_word);
    // A displaced source reports the same calls, so more failures there were missed here.
    let failures = |tallies: &[Tally]| {
        tallies.iter().filter(|it| window.contains(it.day)).collect::<Rate>().errors
    };
    let missed = (failures(&evidence.set_aside) - failures(&evidence.tallies)).max(0.0);

    let (shown, limit_text) = (|bound| percent(bound, Some(limit)), exact_percent(limit));
    let (lower, upper) = (rate.trials().lower(), rate.trials().upper());
    let observed = format!("The error rate is {}", rate.describe(limit));
    let tomorrow = window.to + Days::new(1);
    let mend = "Mend the failing tools, or record a past outage as an incident in the plan.";
    let over = |bound| {
        format!("at least {} with 95% confidence, and the limit is {limit_text}.", shown(bound))
    };
    if lower >= limit {
        check.fail(format!("{observed}: {}", over(lower)), mend);
    } else if recent.trials().lower() >= limit {
        let (rate, bound) = (recent.describe(limit), over(recent.trials().lower()));
        check.fail(format!("{observed}, but {rate} in the last {RECENT_DAYS} days: {bound}"), mend);
    } else if let Some(stale) =
        evidence.staleness(window, |it| !it.is_test && !is_excluded(it, plan))
    {
        let so_far = with_today
            .value()
            .map(|_| format!(" So far the error rate is {}.", with_today.describe(limit)));
        check.doubt_until(tomorrow, stale + &so_far.unwrap_or_default(), super::SEND_CALLS);
    } else if upper >= limit {
        let more = plural(rate.trials().successes_to_pass(limit), "more call");
        let fewer = rate.trials().fewer_failures_to_pass(limit);
        let fewer =
            fewer.map(|it| format!(", or {}", plural(it, "fewer error"))).unwrap_or_default();
        let reason = format!(
            "{observed}, but could be as high as {}, and the limit is {limit_text}. To pass it needs \
             {more} with no error{fewer}.",
            shown(upper)
        );
        check.doubt_until(
            tomorrow,
            reason,
            "Wait for more calls, and mend the tools that fail most.",
        );
    } else if rate.upper_with(missed) >= limit {
        let more = plural(missed.ceil() as u64, "more failure");
        let reason = format!("{observed}, but a source that was set aside reports {more}.");
        check.doubt_until(tomorrow, reason, "Add the tap, which sees every call.");
    } else if needs_word {
        let reason = format!(
            "{observed}, but that is a lower bound: {blind} would not show every result returned with isError."
        );
        match statement {
            Some(statement) => check.rest_on(statement),
            None => check.doubt(
                reason,
                "Add the tap, or a statement for error_rate that every failure is reported.",
            ),
        }
    }
    check.pass(format!(
        "{observed}: at most {} with 95% confidence, under the limit of {limit_text}.",
        shown(upper)
    ));

    let reported = if rate.seen == 0 { with_today } else { rate };
    check.measure(
        reported.errors.round() as u64,
        reported.calls.round() as u64,
        reported.value(),
        limit,
    );
    let bars = judged(window)
        .map(|it| if it.failed { (it.day, 0.0, it.calls) } else { (it.day, it.calls, 0.0) });
    check.plot("Error rate a day", window, bars);
    check.plot.iter_mut().for_each(|plot| plot.rate_limit = Some(limit));
    if check.verdict != Verdict::Pass {
        case.show(
            check,
            judged(window).filter_map(|it| Some((it.day, &it.tool, it.trace_id.as_ref()?))),
        );
    }
    check.warnings.extend(tools_over(judged(window), limit));
    note_what_is_left_out(case, check);
    for emitter in judged(window).map(|tally| &tally.emitter).unique().sorted() {
        if !evidence.tallies.iter().any(|tally| tally.failed && tally.emitter == *emitter) {
            let emitter = if emitter.is_empty() { "The instrumentation" } else { emitter };
            check.warnings.push(format!("{emitter} has reported no failure in 26 weeks. Make one call fail, to see that it can."));
        }
    }
}

fn note_what_is_left_out(&Case { evidence, plan, window, .. }: &Case, check: &mut Check) {
    let in_window = || evidence.tallies.iter().filter(|tally| window.contains(tally.day));
    let real = || in_window().filter(|tally| !tally.is_test);
    let excluded = real().filter(|tally| is_excluded(tally, plan)).collect::<Rate>().seen;
    check.exclude("test calls", in_window().filter(|it| it.is_test).collect::<Rate>().seen);
    check.exclude("errors that the plan excludes", excluded);
    let unplaced = evidence.unplaced.iter().filter(|tally| window.contains(tally.day));
    check.exclude("calls that name no environment", unplaced.collect::<Rate>().seen);
    if let attempts @ 1.. = real().filter(|it| it.is_attempt).collect::<Rate>().seen {
        let calls = plural(attempts, "call");
        check.warnings.push(format!("{calls} asked for a tool that the server does not have."));
    }
    if excluded > 0 {
        let rate = real().collect::<Rate>().describe(plan.thresholds.error_rate);
        check.warnings.push(format!("With the errors that the plan excludes, the rate is {rate}."));
    }
}

/// An excluded error leaves both sides of the rate, so that it cannot dilute the others.
fn is_excluded(tally: &Tally, plan: &Plan) -> bool {
    let excluded = &plan.error_rate;
    let mut codes = [&tally.error_code, &tally.error_type].into_iter().flatten();
    tally.cause.is_some_and(|cause| excluded.exclude_causes.contains(&cause))
        || codes.any(|code| excluded.exclude_codes.contains(code))
}

fn tools_over<'a>(tallies: impl Iterator<Item = &'a Tally>, limit: f64) -> Vec<String> {
    let mut by_tool = BTreeMap::<_, Vec<_>>::new();
    for tally in tallies {
        by_tool.entry(tally.tool.as_deref()).or_default().push(tally);
    }
    let rates =
        by_tool.into_iter().filter_map(|(tool, tallies)| Some((tool?, Rate::from_iter(tallies))));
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
