//! Weekly volume, and whether it rises steadily.

use std::collections::BTreeSet;

use chrono::{Days, NaiveDate};
use itertools::Itertools;

use crate::freshness::{BUSY_DAY_CALLS, usual_calls, weekday_of};
use crate::inputs::CallsByDay;
use crate::statistics::trend::{Trend, median};

pub const GROWTH_WEEKS: u64 = 13;
pub(super) const MIN_WEEKS: usize = 8;

/// One week's calls.
pub(super) struct Period {
    pub start: NaiveDate,
    pub calls: f64,
    /// The calls, less those of the three callers who rose most.
    pub without_top_risers: f64,
}

/// The seven-day periods before `end`, none earlier than the first call, each scaled up for its
/// gaps. One that lost over half its usual calls to gaps is left out.
pub(super) fn periods(
    calls: &CallsByDay,
    risers: &CallsByDay,
    silent: &BTreeSet<NaiveDate>,
    end: NaiveDate,
) -> Vec<Period> {
    let quarter = end - Days::new(7 * GROWTH_WEEKS)..end;
    let usual = usual_calls(&calls.range(quarter).map(|(&day, &it)| (day, it)).collect(), end)
        .map(Option::unwrap_or_default);
    let period = |back: u64| {
        let start = end - Days::new(7 * back);
        calls.keys().next().filter(|&&first| first <= start)?;
        let week = start..start + Days::new(7);
        let gaps = silent.range(week.clone()).map(|&day| usual[weekday_of(day)]);
        let lost = gaps.filter(|&usual| usual >= BUSY_DAY_CALLS).sum::<f64>()
            / usual.iter().sum::<f64>().max(1.0);
        let sum = |daily: &CallsByDay| {
            daily.range(week.clone()).map(|(_, it)| it).sum::<f64>() / (1.0 - lost)
        };
        (lost <= 0.5).then(|| Period {
            start,
            calls: sum(calls),
            without_top_risers: (sum(calls) - sum(risers)).max(0.0),
        })
    };
    (1..=GROWTH_WEEKS).rev().filter_map(period).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Growth {
    Steady,
    Flat,
    TooShort,
    Unsteady,
    BySpike,
    ByFewCallers,
    Sagging,
}

pub(super) fn trend<'a>(
    periods: impl IntoIterator<Item = &'a Period>,
    volume: fn(&Period) -> f64,
) -> Trend {
    let point = |it: &Period| {
        ((it.start - NaiveDate::default()).num_days() as f64 / 7.0, volume(it).ln_1p())
    };
    Trend::of(&periods.into_iter().map(point).collect_vec())
}

/// Classifies the weekly volumes. `least` is the required rise in a week, as a fraction.
pub(super) fn judge(periods: &[Period], least: f64) -> Growth {
    if periods.len() < MIN_WEEKS {
        return Growth::TooShort;
    }
    let rises = |trend: Trend| trend.p < 0.05 && trend.slope >= least.ln_1p();
    let without_three =
        |from: usize| trend(periods[..from].iter().chain(&periods[from + 3..]), |it| it.calls);
    if trend(periods, |it| it.calls).upper < least.ln_1p() {
        Growth::Flat
    } else if !rises(trend(periods, |it| it.calls)) {
        Growth::Unsteady
    } else if !(0..=periods.len() - 3).map(without_three).all(rises) {
        Growth::BySpike
    } else if !rises(trend(periods, |it| it.without_top_risers)) {
        Growth::ByFewCallers
    } else if periods.last().map(|it| it.calls)
        < median(periods.iter().map(|it| it.calls).collect())
    {
        Growth::Sagging
    } else {
        Growth::Steady
    }
}
