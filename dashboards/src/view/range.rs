//! The time that a page covers, and the periods of its charts.

use std::time::Duration;

use chrono::{Days, NaiveDateTime};
use uptake_query::{Dimension, Period, QueryError};
use uptake_schemas::{Calendar, DAY, Interval, Length, Moment, Timestamp};

use super::params::QueryParams;
use super::request::{Layout, PageRequest, mistake};

pub(super) const USUAL_DAYS: u64 = 28;
/// How a browser sends a time of day, with or without seconds.
pub(super) const TIME_OF_DAY: [&str; 2] = ["%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"];
/// The longest range whose charts go by each unit. A longer one goes by week.
const UNITS: [(Dimension, Duration); 2] =
    [(Dimension::Minute, Duration::from_hours(3)), (Dimension::Hour, DAY.saturating_mul(3))];
const MAX_DAYS: i64 = 100;
const MAX_BARS: usize = 260;
/// The most periods in a chart's own table.
const MAX_PERIODS: usize = 100_000;

/// One end of a range: a date or a time of day in the plan's zone, or a time with its own zone.
fn bound(
    params: &QueryParams,
    name: &str,
    calendar: Calendar,
) -> Result<Option<Timestamp>, QueryError> {
    let Some(text) = params.get(name) else { return Ok(None) };
    let shown = TIME_OF_DAY
        .iter()
        .find_map(|form| NaiveDateTime::parse_from_str(&text.replace(' ', "T"), form).ok());
    let instant = match shown {
        Some(shown) => Ok(calendar.when_clocks_show(shown)),
        None => text.parse::<Moment>().map(|moment| calendar.instant(moment)),
    };
    instant.map(Some).map_err(|why| mistake(format!("`{name}`: {why}")))
}

/// The time range. By default it is the last 28 days, or if those are empty, the 28 that end with
/// the last call.
pub(super) fn range(
    params: &QueryParams,
    calendar: Calendar,
    now: Timestamp,
    extent: Option<Interval>,
) -> Result<[Option<Timestamp>; 2], QueryError> {
    let (today, mut bounds) =
        (calendar.day_of(now), [bound(params, "from", calendar)?, bound(params, "to", calendar)?]);
    // A link or a form may add a start to a page that has `last`, and then means that start.
    if let Some(last) = params.get("last").filter(|_| bounds[0].is_none()) {
        let Length(length) = last.parse().map_err(|why| mistake(format!("`last`: {why}")))?;
        // With an end that is further back than that, the length is counted from the end.
        bounds[0] = Some(bounds[1].filter(|&to| to < now - length).unwrap_or(now) - length);
    }
    let (last, days) = match (bounds, params.get("days")) {
        ([None, None], None) => {
            let newest = extent.map(|it| calendar.day_of(it.last));
            (
                newest.filter(|&day| day + Days::new(USUAL_DAYS) <= today).unwrap_or(today),
                USUAL_DAYS,
            )
        }
        ([None, None], Some(days)) if days != "all" => {
            let days = days.parse::<std::num::NonZeroU16>();
            (today, days.map_err(|_| mistake("`days` is a number of days, or `all`"))?.get().into())
        }
        (bounds, _) => return Ok(bounds),
    };
    let end = last + Days::new(1);
    Ok([end - Days::new(days), end].map(|day| Some(calendar.start_of(day))))
}

/// The unit that `by` asks for.
pub(super) fn chosen_unit(params: &QueryParams) -> Result<Option<Dimension>, QueryError> {
    let unit = |text: &str| text.parse().ok().filter(|it: &Dimension| it.is_time());
    let wrong = || mistake("`by` is minute, hour, day or week");
    params.get("by").map(|text| unit(text).ok_or_else(wrong)).transpose()
}

impl PageRequest<'_> {
    /// The time that charts cover. It does not reach into the future by the hour.
    fn charted_time(&self, is_by_day: bool) -> Interval {
        let (calendar, (first, last)) = (self.snapshot.calendar, self.days());
        let days = calendar.whole(first).hull(calendar.whole(last));
        if is_by_day {
            return days;
        }
        let last = self.filter.to.map_or(days.last, |to| Timestamp(to.0 - 1));
        let first = self.filter.from.unwrap_or(days.first);
        Interval { first, last: last.min(self.now).max(first) }
    }

    /// The length of a chart's periods, which suits the range unless `by` chooses it. Programs read a
    /// column named after it, so they get hours or minutes only with `by` or `last`.
    pub fn unit(&self) -> Dimension {
        let may_be_short = self.layout == Layout::Html || self.params.get("last").is_some();
        let (Interval { first, last }, days) = (self.charted_time(false), self.days());
        let short = UNITS.into_iter().find(|(_, longest)| may_be_short && last <= first + *longest);
        let long =
            if (days.1 - days.0).num_days() < MAX_DAYS { Dimension::Day } else { Dimension::Week };
        self.chosen_unit.or(short.map(|(unit, _)| unit)).unwrap_or(long)
    }

    /// The periods of a chart, in order. If there are too many, they are the latest.
    pub fn periods(&self) -> Vec<Period> {
        let unit = self.unit();
        let time = self.charted_time(!unit.is_below_a_day());
        let holding = |time| Period::of(unit, time, self.snapshot.calendar);
        let before =
            |it: &Period| (it.start > time.first).then(|| holding(Timestamp(it.start.0 - 1)));
        let most = if self.params.get("table").is_some() { MAX_PERIODS } else { MAX_BARS };
        let mut periods =
            Vec::from_iter(std::iter::successors(Some(holding(time.last)), before).take(most));
        periods.reverse();
        periods
    }

    /// Whether the range, or the present, cuts the period.
    pub fn is_partial(&self, period: &Period) -> bool {
        self.filter.from > Some(period.start)
            || self.filter.to.map_or(self.now, |end| end.min(self.now)) < period.end
    }
}
