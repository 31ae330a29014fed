//! Whether the telemetry is recent and continuous enough to judge by.

use chrono::{Datelike, Days, NaiveDate};

use crate::inputs::{CallsByDay, DailyCounts, GateInputs};
use crate::outcome::Outcome;
use crate::statistics::trend::median;
use crate::window::Window;

/// Data is stale if this many days have no call.
pub(crate) const STALE_AFTER_DAYS: u64 = 3;
/// A silent day is a gap only if its weekday usually has this many calls. With fewer it may be chance.
pub(crate) const BUSY_DAY_CALLS: f64 = 20.0;
/// The next step for data that is stale.
pub(crate) const CHECK_EXPORTER: &str =
    "Run `uptake doctor` to check that the server's spans arrive.";

/// The next step for a window that is still empty.
pub(crate) const WAIT_A_DAY: &str = "Wait until there is a whole day of calls.";

/// From 0 for Monday to 6 for Sunday.
pub(crate) fn weekday_of(day: NaiveDate) -> usize {
    day.weekday().num_days_from_monday() as usize
}

/// The usual number of calls on each weekday, from Monday: the median of its days that had calls.
/// Counting the silent days too would let a long outage become the norm.
pub(crate) fn usual_calls(calls: &CallsByDay, before: NaiveDate) -> [Option<f64>; 7] {
    // With under a week of data, a weekday that has not come round yet is taken to be like the rest.
    let is_young = calls.keys().next().is_some_and(|&first| first + Days::new(7) > before);
    std::array::from_fn(|weekday| {
        let alike = calls.iter().filter(|(day, _)| weekday_of(**day) == weekday);
        median(alike.map(|(_, &calls)| calls).collect())
            .or_else(|| median(calls.values().copied().collect()).filter(|_| is_young))
    })
}

/// The gaps in the telemetry: days with no span, on a weekday that was busy in the 12 weeks up to
/// `before`. Days that the plan excuses are included.
pub(crate) fn gaps(inputs: &GateInputs, before: NaiveDate) -> Vec<NaiveDate> {
    let weeks = before - Days::new(12 * 7)..before;
    let mut calls = CallsByDay::new();
    for counts in inputs.daily_counts.iter().filter(|counts| weeks.contains(&counts.day)) {
        *calls.entry(counts.day).or_default() += counts.calls;
    }
    let usual = usual_calls(&calls, before);
    let is_busy = |day: &NaiveDate| usual[weekday_of(*day)] >= Some(BUSY_DAY_CALLS);
    inputs.silent_days.iter().copied().filter(is_busy).collect()
}

/// An inconclusive outcome if the calls for which `is_judged` holds are too old, or too new, to judge
/// the window by.
pub(crate) fn staleness(
    inputs: &GateInputs,
    window: Window,
    is_judged: impl Fn(&DailyCounts) -> bool,
) -> Option<Outcome> {
    let days =
        inputs.daily_counts.iter().filter(|counts| is_judged(counts)).map(|counts| counts.day);
    let (before, today): (Vec<_>, Vec<_>) = days.partition(|day| *day < window.to);
    let wait_a_day =
        |reason| Some(Outcome::inconclusive_until(window.to + Days::new(1), reason, WAIT_A_DAY));
    let reason = match before.into_iter().max() {
        Some(newest) if window.last(STALE_AFTER_DAYS).contains(newest) => return None,
        _ if window.from == window.to => {
            return wait_a_day("The stage has not had a whole day yet.");
        }
        Some(newest) if window.contains(newest) || today.is_empty() => format!(
            "The data is stale: no call in the window's last 3 days; the last before them was on {newest}."
        ),
        _ if !today.is_empty() => {
            return wait_a_day("Calls began today, and the window holds only whole days.");
        }
        _ => "The window has no calls.".into(),
    };
    Some(Outcome::inconclusive_until(window.to + Days::new(1), reason, CHECK_EXPORTER))
}
