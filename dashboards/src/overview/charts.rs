//! The figures over time.

use std::collections::BTreeMap;

use chrono::{Days, NaiveDate};
use uptake_analytics::{
    Calendar, Figures, Filter, Key, QueryError, Selection, count, exact_percent, percent, plural,
};
use uptake_schemas::Timestamp;

use super::tiles::share;
use crate::chart::{Chart, Period, Series};

/// With more days than this the charts go by week, and with more weeks they show the last.
const MOST_BARS: usize = 220;
const FEWEST_DAYS: u64 = 14;

const CALLS: [Series; 2] =
    [Series { name: "Succeeded", class: "ok" }, Series { name: "Failed", class: "bad" }];
const ERRORS: [Series; 1] = [Series { name: "", class: "bad" }];
const USERS: [Series; 1] = [Series { name: "", class: "ok" }];
const WRITES: [Series; 2] =
    [Series { name: "Writes", class: "write" }, Series { name: "Unclassified", class: "unknown" }];

async fn by_date(
    selection: &Selection<'_>,
    key: Key,
) -> Result<BTreeMap<NaiveDate, Figures>, QueryError> {
    let rows = selection.by(&[key]).await?.into_iter();
    Ok(rows.filter_map(|row| Some((row.key(key)?.parse().ok()?, row.figures))).collect())
}

pub(super) async fn of(
    selection: &Selection<'_>,
    filter: &Filter,
    calendar: Calendar,
    today: NaiveDate,
    limit: f64,
) -> Result<Vec<Chart>, QueryError> {
    let mut figures = by_date(selection, Key::Day).await?;
    let (Some(&first_call), Some(&last_call)) = (figures.keys().next(), figures.keys().last())
    else {
        return Ok(Vec::new());
    };
    // Quiet days up to today are shown, since a silence is news. Long-ended data fills the chart.
    let is_recent = last_call + Days::new(28) >= today || filter.from.is_some();
    let open_end = if is_recent { today.max(last_call) } else { last_call };
    let last = filter.to.map_or(open_end, |to| calendar.day_of(Timestamp(to.0 - 1)));
    let first = filter
        .from
        .map_or(first_call.min(last - Days::new(FEWEST_DAYS - 1)), |from| calendar.day_of(from));
    let is_weekly = (last - first).num_days() >= MOST_BARS as i64;
    let (unit, step, first, last) = match is_weekly {
        true => ("week", 7, Calendar::monday_of(first), Calendar::monday_of(last)),
        false => ("day", 1, first, last),
    };
    if is_weekly {
        figures = by_date(selection, Key::Week).await?;
    }
    let backward = std::iter::successors(Some(last), |&date| Some(date - Days::new(step)));
    let mut dates: Vec<_> = backward.take_while(|&date| date >= first).take(MOST_BARS).collect();
    dates.reverse();

    let none = Figures::default();
    let periods = |describe: &dyn Fn(&Figures) -> (Vec<f64>, String)| {
        let period = |date: &NaiveDate| {
            let (values, text) = describe(figures.get(date).unwrap_or(&none));
            let label = date.format("%-d %b %Y").to_string();
            Period { tooltip: format!("{label}: {text}"), label, values }
        };
        dates.iter().map(period).collect()
    };
    let (whole, rate) = (|value: f64| count(value as u64), |value| percent(value, None));
    let calls = periods(&|it| {
        let values = vec![(it.calls - it.errors) as f64, it.errors as f64];
        (values, format!("{}, {}", plural(it.calls, "call"), plural(it.errors, "error")))
    });
    let errors = periods(&|it| {
        let text = it.error_rate.map_or("no calls".into(), |rate| percent(rate, Some(limit)));
        (Vec::from_iter(it.error_rate), text)
    });
    let mut charts = vec![
        Chart::new(format!("Calls per {unit}"), &CALLS, calls, (2.0, None), whole),
        Chart::new(
            format!("Error rate, against {}", exact_percent(limit)),
            &ERRORS,
            errors,
            (limit, Some(limit)),
            rate,
        ),
    ];
    if figures.values().any(|it| it.users > 0) {
        let users = periods(&|it| (vec![it.users as f64], plural(it.users, "user")));
        charts.push(Chart::new(
            format!("Active users per {unit}"),
            &USERS,
            users,
            (2.0, None),
            whole,
        ));
    }
    let writes = periods(&|it| {
        let unclassified = it.unclassified as f64 / it.calls.max(1) as f64;
        let text = format!(
            "{} writes, {} unclassified",
            share(it.write_share),
            plural(it.unclassified, "call")
        );
        (vec![it.write_share.unwrap_or(0.0), unclassified], text)
    });
    charts.push(Chart::new("Write share".into(), &WRITES, writes, (0.1, None), rate));
    Ok(charts)
}
