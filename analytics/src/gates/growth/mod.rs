//! `growth`: volume rises steadily, and no spike or handful of callers carries the rise.

mod series;
#[cfg(test)]
mod simulation;

use chrono::{Days, NaiveDate};
use datafusion::prelude::DataFrame;
use serde::Deserialize;

use super::check::Plot;
use super::{Case, CheckBuilder, Outcome, Window};
use crate::selection::is_one_of;
use crate::sql::collect;
use crate::{QueryError, Selection, count, exact_percent, percent, plural};
use series::{Daily, FEWEST_PERIODS, Growth, PERIODS, judge, periods, trend};

const UNKNOWN: &str = "
    SELECT local_day(time) AS day, sum(weight) AS calls
    FROM selected WHERE NOT has_user AND NOT has_token GROUP BY 1";

/// The daily calls of the three callers who rose most, and all those of unknown callers.
#[derive(Default)]
pub(super) struct Callers {
    risers: Daily,
    unknown: f64,
}

impl Callers {
    /// `cases` are all that the check will be run on.
    pub async fn gather(judged: &Selection<'_>, cases: [Case<'_>; 2]) -> Result<Self, QueryError> {
        #[derive(Deserialize)]
        struct Row {
            day: NaiveDate,
            calls: f64,
        }
        let today = cases[0].today();
        let [from, to] = [today - Days::new(7 * PERIODS), today]
            .map(|it| Some(judged.snapshot.calendar.start_of(it)));
        let real = judged.snapshot.select(crate::Filter {
            from,
            to,
            exclude_test: true,
            ..judged.filter.clone()
        })?;
        let polled =
            real.snapshot.tools.listed_as(real.filter.server.as_deref(), |it| it.is_app_only);
        let by_day = async |calls: DataFrame, sql| {
            let calls = calls.filter(is_one_of(&polled).is_not_true())?;
            let rows: Vec<Row> = collect(real.query(calls, sql).await?).await?;
            Ok::<Daily, QueryError>(rows.into_iter().map(|it| (it.day, it.calls)).collect())
        };
        let unknown = by_day(real.tallied_calls()?, UNKNOWN).await?.values().sum();
        // Finding them reads every call, and they can only take a rise away.
        let risers = match cases.iter().any(has_rise) {
            true => by_day(real.calls()?, include_str!("risers.sql")).await?,
            false => Daily::new(),
        };
        Ok(Self { risers, unknown })
    }
}

/// Before asking who carries it.
fn has_rise(case: &Case) -> bool {
    let periods = periods(&daily(case), &Daily::new(), &case.evidence.silent_days, case.today());
    matches!(judge(&periods, case.plan.thresholds.weekly_growth), Growth::Steady | Growth::Sagging)
}

fn daily(case: &Case) -> Daily {
    let mut calls = Daily::new();
    for tally in case.evidence.tallies.iter().filter(|it| {
        !it.is_test && !it.is_polled && Some(it.day) >= case.restart.max(case.stored_from)
    }) {
        *calls.entry(tally.day).or_default() += tally.calls;
    }
    calls
}

/// Each of the last two quarters is whole, and shown to be flat.
pub(super) fn has_stalled(case: &Case) -> bool {
    [0, 7 * PERIODS].into_iter().all(|back| {
        let periods = periods(
            &daily(case),
            &Daily::new(),
            &case.evidence.silent_days,
            case.today() - Days::new(back),
        );
        periods.len() as u64 + 1 >= PERIODS
            && judge(&periods, case.plan.thresholds.weekly_growth) == Growth::Flat
    })
}

pub(super) fn check(case: &Case, callers: &Callers, check: &mut CheckBuilder) -> Outcome {
    let (today, least, calls) = (case.today(), case.plan.thresholds.weekly_growth, daily(case));
    let periods = periods(&calls, &callers.risers, &case.evidence.silent_days, today);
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
    let test = case.evidence.tallies.iter().filter(|it| it.is_test && window.contains(it.day));
    check.exclude("test calls", test.map(|it| it.seen).sum());

    let polled = case.evidence.tallies.iter().filter(|it| it.is_polled && window.contains(it.day));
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
        Growth::Steady if callers.unknown > 0.0 => {
            Outcome::pass(format!("{observed}, steadily, and no spike carries the rise."))
        }
        Growth::Steady => Outcome::pass(format!(
            "{observed}, steadily, and neither a spike nor three callers carry the rise."
        )),
        Growth::Flat => {
            let upper = percent(slope.map_or(0.0, |trend| trend.upper.exp_m1()), Some(least));
            let reason = format!(
                "{observed}: at most {upper} with 95% confidence, and it takes {}.",
                exact_percent(least)
            );
            Outcome::fail(reason, "Find out why use does not grow before you add writes.")
        }
        Growth::TooShort => {
            let first_call = calls.keys().next().map_or(today, |&first| first.min(today));
            let day = (first_call + Days::new(7 * FEWEST_PERIODS as u64)).max(today + Days::new(1));
            let reason = format!(
                "There are {} whole weeks of calls, and it takes {FEWEST_PERIODS}.",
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
    let stale = case.evidence.staleness(last_week, |it| !it.is_test);
    let stale =
        stale.map(|it| Outcome::inconclusive_until(today + Days::new(1), it, super::SEND_CALLS));
    let outcome = stale.into_iter().fold(outcome, Outcome::and);

    if callers.unknown > 0.0 {
        let unknown = plural(callers.unknown.round() as u64, "call");
        check.warnings.push(format!(
            "No caller is named on {unknown}, so a few could carry the rise unseen. Set user.id."
        ));
    }
    if let Some(day) = case.stored_from.filter(|&day| day + Days::new(7 * PERIODS) > today) {
        check.warnings.push(format!(
            "The calls before {day} have expired. To judge all {PERIODS} weeks, keep calls for longer."
        ));
    }
    match &case.plan.procurement {
        Some(demand) => check
            .waive(outcome, format!("Waived by a procurement requirement: {}", demand.requirement)),
        None => outcome,
    }
}
