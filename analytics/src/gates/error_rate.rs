//! `error_rate`: with 95% confidence, the rate is under the limit.

use std::collections::BTreeMap;

use chrono::Days;
use itertools::Itertools;
use uptake_schemas::Plan;

use super::binomial::Trials;
use super::evidence::{Evidence, Tally};
use super::{Basis, Check, CheckId, Verdict, Window};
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

pub(super) fn check(evidence: &Evidence, plan: &Plan) -> Check {
    let (window, limit) = (evidence.window, plan.thresholds.error_rate);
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
    let mut earliest_pass = None;
    let (verdict, reason) = if lower >= limit {
        (
            Verdict::Fail,
            format!(
                "{observed}: at least {} with 95% confidence, and the limit is {limit_text}.",
                shown(lower)
            ),
        )
    } else if recent.trials().lower() >= limit {
        let reason = format!(
            "{observed}, but {} in the last {RECENT_DAYS} days: at least {} with 95% confidence, and the limit is {limit_text}.",
            recent.describe(limit),
            shown(recent.trials().lower())
        );
        (Verdict::Fail, reason)
    } else if let Some(stale) = evidence.staleness(|it| !it.is_test && !is_excluded(it, plan)) {
        earliest_pass = Some(window.to + Days::new(1));
        let provisional = with_today
            .value()
            .map(|_| format!(" So far the error rate is {}.", with_today.describe(limit)));
        (Verdict::Inconclusive, stale + &provisional.unwrap_or_default())
    } else if upper >= limit {
        earliest_pass = Some(window.to + Days::new(1));
        let more = plural(rate.trials().successes_to_pass(limit), "more call");
        let fewer = rate
            .trials()
            .fewer_failures_to_pass(limit)
            .map(|it| format!(", or {}", plural(it, "fewer error")));
        let reason = format!(
            "{observed}, but could be as high as {}, and the limit is {limit_text}. To pass it needs {more} with no error{}.",
            shown(upper),
            fewer.unwrap_or_default()
        );
        (Verdict::Inconclusive, reason)
    } else if rate.upper_with(missed) >= limit {
        let reason = format!(
            "{observed}, but a source that was set aside reports {}. To pass it needs one source \
             that sees every call.",
            plural(missed.ceil() as u64, "more failure")
        );
        (Verdict::Inconclusive, reason)
    } else if needs_word && statement.is_none() {
        earliest_pass = Some(window.to);
        let reason = format!(
            "{observed}, but that is a lower bound: {blind} would not show every result returned with isError. \
             To pass it needs a dated statement for error_rate in the plan, saying that every failure is reported."
        );
        (Verdict::Inconclusive, reason)
    } else {
        (
            Verdict::Pass,
            format!(
                "{observed}: at most {} with 95% confidence, under the limit of {limit_text}.",
                shown(upper)
            ),
        )
    };

    let in_window = || evidence.tallies.iter().filter(|tally| window.contains(tally.day));
    let mut warnings = tools_over(judged(window), limit);
    if in_window().any(|tally| !tally.is_test && is_excluded(tally, plan)) {
        let all: Rate = in_window().filter(|tally| !tally.is_test).collect();
        warnings.push(format!(
            "With the errors that the plan excludes, the rate is {}.",
            all.describe(limit)
        ));
    }
    if let Some(statement) = statement {
        let (author, date, text) = (&statement.author, statement.date.0, &statement.text);
        warnings.push(format!(
            "{blind} does not report a returned isError. {author} stated on {date}: {text}"
        ));
    }
    for emitter in judged(window).map(|tally| &tally.emitter).unique().sorted() {
        if !evidence.tallies.iter().any(|tally| tally.failed && tally.emitter == *emitter) {
            let emitter = if emitter.is_empty() { "The instrumentation" } else { emitter };
            warnings.push(format!("{emitter} has reported no failure in 12 weeks. Make one call fail, to see that it can."));
        }
    }
    let test_calls: u64 = evidence
        .tallies
        .iter()
        .filter(|it| it.is_test && it.day >= window.from)
        .map(|it| it.seen)
        .sum();
    if with_today.seen == 0 && test_calls > 0 {
        warnings.push(format!("Test traffic is left out: {}.", plural(test_calls, "call")));
    }
    warnings.extend(evidence.elsewhere.clone());

    let reported = if rate.seen == 0 { with_today } else { rate };
    Check {
        id: CheckId::ErrorRate,
        verdict,
        observed: reported.value(),
        limit,
        reason,
        basis: if statement.is_some() { Basis::Stated } else { Basis::Measured },
        numerator: reported.errors.round() as u64,
        denominator: reported.calls.round() as u64,
        earliest_pass,
        warnings,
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
