//! New and returning users.

use chrono::{DateTime, NaiveDate, Utc};
use foldhash::HashSet;
use serde::Deserialize;
use uptake_query::{Condition, Dimension, QueryError, Selection};

use super::ByPeriod;
use crate::users::{first_calls, period_of, users_by};

#[derive(Default)]
pub struct NewAndReturning {
    pub new_users: u64,
    pub returning_users: u64,
}

impl NewAndReturning {
    fn of(users: &HashSet<u64>, is_new: impl Fn(&u64) -> bool) -> Self {
        let new_users = users.iter().filter(|user| is_new(user)).count();
        Self { new_users: new_users as u64, returning_users: (users.len() - new_users) as u64 }
    }
}

/// The users of a range, and of each of its days or weeks.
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
    let (from, calendar) = (selection.filter.from, selection.snapshot.calendar);
    let ever = selection.without(Condition::is_of_time)?.during(None, None)?;
    let (firsts, periods) = futures::try_join!(
        first_calls(&ever, from),
        users_by(selection.call_rollups()?, period, calendar)
    )?;
    let first_in_range =
        |(user, first)| (Some(first) >= from).then(|| (user, period_of(first, period, calendar)));
    let first_periods: foldhash::HashMap<u64, NaiveDate> =
        firsts.into_iter().filter_map(first_in_range).collect();

    let everyone = periods.values().flatten().copied().collect();
    let of_period = |(&period, users)| ByPeriod {
        period,
        values: NewAndReturning::of(users, |user| first_periods.get(user) == Some(&period)),
    };
    Ok(Arrivals {
        total: NewAndReturning::of(&everyone, |user| first_periods.contains_key(user)),
        by_period: periods.iter().map(of_period).collect(),
    })
}

/// The first and last call under the selection's filters, whatever its range.
pub async fn lifetime(selection: &Selection<'_>) -> Result<Lifetime, QueryError> {
    let sql = "SELECT min(time) AS first_call, max(last_time) AS last_call FROM selected";
    selection.fetch_one(selection.during(None, None)?.call_rollups()?, sql).await
}
