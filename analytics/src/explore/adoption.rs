//! New and returning users.

use chrono::{DateTime, Utc};
use foldhash::HashSet;
use serde::Deserialize;
use uptake_query::{Condition, Dimension, Period, QueryError, Selection};
use uptake_schemas::Timestamp;

use super::ByPeriod;
use crate::users::{first_calls, users_by};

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
    let (from, calendar) = (selection.filter.from, selection.snapshot.calendar);
    let ever = selection.without(Condition::is_of_time)?.during(None, None)?;
    let (mut firsts, periods) = futures::try_join!(
        first_calls(ever.call_rollups_cut_at(from.as_slice())?),
        users_by(selection.call_rollups_by(&[period])?, period, calendar)
    )?;
    firsts.retain(|_, first| Some(*first) >= from);
    if period.is_below_a_day() {
        // Daily rollups give only the day of a first call.
        let exact =
            first_calls(ever.during(from, selection.filter.to)?.call_rollups_by(&[period])?)
                .await?;
        firsts.iter_mut().for_each(|(user, first)| *first = *exact.get(user).unwrap_or(first));
    }
    firsts.values_mut().for_each(|first| *first = Period::start_of(period, *first, calendar));

    let everyone = periods.values().flatten().copied().collect();
    let of_period = |(start, users)| ByPeriod {
        period: Period::of(period, Timestamp::clone(start), calendar).key,
        values: NewAndReturning::of(users, |user| firsts.get(user) == Some(start)),
    };
    Ok(Arrivals {
        total: NewAndReturning::of(&everyone, |user| firsts.contains_key(user)),
        by_period: periods.iter().map(of_period).collect(),
    })
}

/// The first and last call under the selection's filters, whatever its range.
pub async fn lifetime(selection: &Selection<'_>) -> Result<Lifetime, QueryError> {
    let sql = "SELECT min(time) AS first_call, max(last_time) AS last_call FROM selected";
    selection.fetch_one(selection.during(None, None)?.call_rollups()?, sql).await
}
