//! When each user was active. A user is the hash of their id, as rollups hold it.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use datafusion::prelude::DataFrame;
use foldhash::{HashMap, HashSet};
use uptake_query::{Dimension, QueryError, Selection, for_each_id};
use uptake_schemas::{Calendar, Timestamp};

/// The day of a time, or the Monday of its week.
pub(crate) fn period_of(time: Timestamp, period: Dimension, calendar: Calendar) -> NaiveDate {
    let day = calendar.day_of(time);
    if period == Dimension::Week { Calendar::monday_of(day) } else { day }
}

/// For each user, a time that is on the day of their first selected call, and on its side of `cut`.
pub(crate) async fn first_calls(
    selection: &Selection<'_>,
    cut: Option<Timestamp>,
) -> Result<HashMap<u64, Timestamp>, QueryError> {
    let mut firsts = HashMap::<u64, Timestamp>::default();
    for_each_id(selection.call_rollups_cut_at(cut.as_slice())?, "user_ids", |time, user| {
        firsts.entry(user).and_modify(|first| *first = time.min(*first)).or_insert(time);
    })
    .await?;
    Ok(firsts)
}

/// The users of each day or week that has any in these rollups.
pub(crate) async fn users_by(
    rollups: DataFrame,
    period: Dimension,
    calendar: Calendar,
) -> Result<BTreeMap<NaiveDate, HashSet<u64>>, QueryError> {
    let (mut periods, mut latest) = (BTreeMap::<_, HashSet<_>>::new(), (None, NaiveDate::MIN));
    for_each_id(rollups, "user_ids", |time, user| {
        // A rollup's users come together, so its period is worked out once.
        if latest.0 != Some(time) {
            latest = (Some(time), period_of(time, period, calendar));
        }
        periods.entry(latest.1).or_default().insert(user);
    })
    .await?;
    Ok(periods)
}
