//! The previous period: which time it is, and which of its days or hours match those of the range.

use chrono::Days;
use uptake_analytics::covers_start;
use uptake_query::{Condition, Filter, Period, QueryError, Selection};
use uptake_schemas::{DAY, Timestamp};

use super::range::USUAL_DAYS;
use super::request::{Layout, PageRequest};

impl<'a> PageRequest<'a> {
    /// The range moved back by its own length. A range that is not over yet is compared with as much
    /// of the earlier one. `None` unless the data covers all of it.
    pub async fn previous(&self) -> Result<Option<[Timestamp; 2]>, QueryError> {
        let covered = async || {
            let Some([start, end]) = self.period_before() else { return Ok(None) };
            let weeks_around = Filter {
                from: Some(start - DAY * USUAL_DAYS as u32),
                to: Some(start + DAY * USUAL_DAYS as u32),
                server: self.filter.server.clone(),
                environment: self.filter.environment.clone(),
                ..Filter::default()
            };
            let is_covered = covers_start(&self.snapshot.select(weeks_around)?, start).await?;
            Ok(is_covered.then_some([start, end]))
        };
        self.previous.get_or_try_init(covered).await.copied()
    }

    /// What [`Self::previous`] gave, if the page has asked for it.
    pub fn compared_with(&self) -> Option<[Timestamp; 2]> {
        self.previous.get().copied().flatten()
    }

    fn period_before(&self) -> Option<[Timestamp; 2]> {
        let calendar = self.snapshot.calendar;
        let from = self
            .filter
            .from
            .filter(|_| !self.filter.conditions.iter().any(Condition::is_of_time))?;
        let to = self.filter.to.unwrap_or(self.end());
        let [first, end] = [from, to].map(|time| calendar.day_of(time));
        let start = match [first, end].map(|day| calendar.start_of(day)) == [from, to] {
            true => calendar.start_of(first - Days::new((end - first).num_days().unsigned_abs())),
            false => Timestamp(from.0.checked_sub(to.0.checked_sub(from.0)?)?),
        };
        let end = match to <= self.end() {
            true => from,
            false => {
                Timestamp(start.0.saturating_add(self.end().0.saturating_sub(from.0))).min(from)
            }
        };
        (start < end).then_some([start, end])
    }

    /// The match of a chart's period in the previous range, if both are whole.
    pub fn earlier_period(&self, period: &Period) -> Option<Period> {
        let ([start, end], from) = (self.compared_with()?, self.filter.from?);
        // The middle stays in the right day when the clocks change.
        let middle = period.start.0.midpoint(period.end.0) - (from.0 - start.0);
        let earlier = Period::of(self.unit(), Timestamp(middle), self.snapshot.calendar);
        (!self.is_partial(period) && start <= earlier.start && earlier.end <= end)
            .then_some(earlier)
    }

    /// Each period of the charts that has a match, after that match. Only a page draws or colours changes,
    /// so a program gets none.
    pub async fn matched_periods(&self) -> Result<Vec<[Period; 2]>, QueryError> {
        if self.layout != Layout::Html || self.previous().await?.is_none() {
            return Ok(Vec::new());
        }
        Ok(self
            .periods()
            .into_iter()
            .filter_map(|now| Some([self.earlier_period(&now)?, now]))
            .collect())
    }

    /// The calls of the earlier of [`Self::matched_periods`].
    pub async fn earlier_calls(&self) -> Result<Option<Selection<'a>>, QueryError> {
        let pairs = self.matched_periods().await?;
        let during = |([first, _], [last, _]): (&[Period; 2], &[Period; 2])| {
            self.selection.during(Some(first.start), Some(last.end))
        };
        pairs.first().zip(pairs.last()).map(during).transpose()
    }
}
