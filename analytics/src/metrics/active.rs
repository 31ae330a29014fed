//! Active users, tenants and sessions.

use chrono::{Days, NaiveDate};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_query::{QueryError, Selection};
use uptake_schemas::Timestamp;

use super::{Figures, Measure, total_figures};

/// The distinct callers of the `days` days that end with `last_day`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Active {
    pub days: u64,
    pub last_day: NaiveDate,
    #[serde(flatten)]
    pub distinct: Distinct,
}

/// Distinct counts. Each is null if some of the days have expired.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Distinct {
    pub users: Option<u64>,
    pub tenants: Option<u64>,
    pub sessions: Option<u64>,
}

impl Distinct {
    fn of(figures: &Figures) -> Self {
        Self { users: figures.users, tenants: figures.tenants, sessions: figures.sessions }
    }

    fn has_every_count(&self) -> bool {
        self.users.and(self.tenants).and(self.sessions).is_some()
    }
}

/// The active callers of the 1, 7 and 28 days up to the end of the range, wherever the range
/// starts. `totals` are the figures of the whole range, which is often one of the three.
pub async fn active_callers(
    selection: &Selection<'_>,
    totals: &Figures,
    now: Timestamp,
) -> Result<Vec<Active>, QueryError> {
    let calendar = selection.snapshot.calendar;
    let last_day =
        calendar.day_of(selection.filter.to.map_or(now, |to| Timestamp(to.0.saturating_sub(1))));
    let to = selection.filter.to.unwrap_or(calendar.start_of(last_day + Days::new(1)));
    let mut windows = Vec::new();
    for days in [1, 7, 28] {
        let from = calendar.start_of(last_day - Days::new(days - 1));
        if Some(from) < selection.snapshot.calls_expired_before() {
            windows.push(Active { days, last_day, distinct: Distinct::default() });
            continue;
        }
        let is_the_range = (selection.filter.from, selection.filter.to) == (Some(from), Some(to));
        let distinct = if is_the_range && Distinct::of(totals).has_every_count() {
            Distinct::of(totals)
        } else {
            let measures = [Measure::Users, Measure::Tenants, Measure::Sessions];
            let window = selection.during(Some(from), Some(to))?;
            Distinct::of(&total_figures(&window, &measures).await?)
        };
        windows.push(Active { days, last_day, distinct });
    }
    Ok(windows)
}
