//! New and returning users.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use uptake_query::{Condition, Dimension, IdSet, Period, QueryError, Selection, compute};
use uptake_schemas::Timestamp;

use super::ByPeriod;
use crate::users::{UserHistory, everyone_in};

#[derive(Default)]
pub struct NewAndReturning {
    pub new_users: u64,
    pub returning_users: u64,
}

impl NewAndReturning {
    fn of(users: &IdSet, newcomers: Option<&IdSet>) -> Self {
        let new_users = newcomers.map_or(0, |new| users.count_shared_with(new));
        Self { new_users, returning_users: users.count() - new_users }
    }
}

/// The users of a range, and of each of its periods.
pub struct Arrivals {
    /// A user is new if their first call is inside the range.
    pub total: NewAndReturning,
    /// Such a user is new in the period of that call.
    pub by_period: Vec<ByPeriod<NewAndReturning>>,
}

/// The times of the first call and the last one.
#[derive(Default, Deserialize)]
pub struct Lifetime {
    pub first_call: Option<DateTime<Utc>>,
    pub last_call: Option<DateTime<Utc>>,
}

/// Tells new users from returning ones, by their first call under the selection's filters.
pub async fn new_and_returning(
    selection: &Selection<'_>,
    period: Dimension,
) -> Result<Arrivals, QueryError> {
    let Selection { snapshot, filter } = selection;
    let ever = selection.without(Condition::is_of_time)?.during(None, None)?;
    let history = UserHistory::of(&ever, filter.from, filter.to, period).await?;
    let own_periods = match filter.conditions.iter().any(|it| it.is_of_time() || it.is_ranking()) {
        true => Some(selection.users_by(selection.call_rollups_by(&[period])?, period).await?),
        false => None,
    };
    let calendar = snapshot.calendar;
    compute(move || {
        let (newcomers, periods) = (history.newcomers(), own_periods.unwrap_or(history.periods));
        let of_period = |(&start, users): (&Timestamp, _)| ByPeriod {
            period: Period::of(period, start, calendar).key,
            values: NewAndReturning::of(users, newcomers.get(&start)),
        };
        Arrivals {
            total: NewAndReturning::of(&everyone_in(&periods), Some(&everyone_in(&newcomers))),
            by_period: periods.iter().map(of_period).collect(),
        }
    })
    .await
}

/// The first and last call under the selection's filters, whatever its range.
pub async fn lifetime(selection: &Selection<'_>) -> Result<Lifetime, QueryError> {
    let sql = "SELECT min(time) AS first_call, max(last_time) AS last_call FROM selected";
    selection.fetch_one(selection.during(None, None)?.call_rollups()?, sql).await
}
