//! When each user was active. A user is the hash of their id, as rollups hold it.

use std::collections::BTreeMap;

use datafusion::prelude::DataFrame;
use foldhash::{HashMap, HashSet};
use uptake_query::{Dimension, Period, QueryError, for_each_id};
use uptake_schemas::{Calendar, Timestamp};

/// For each user, the time of the first of these rollups that has them.
pub(crate) async fn first_calls(rollups: DataFrame) -> Result<HashMap<u64, Timestamp>, QueryError> {
    let mut firsts = HashMap::<u64, Timestamp>::default();
    for_each_id(rollups, "user_ids", |time, user| {
        firsts.entry(user).and_modify(|first| *first = time.min(*first)).or_insert(time);
    })
    .await?;
    Ok(firsts)
}

/// The users of each period that has any in these rollups, by its start.
pub(crate) async fn users_by(
    rollups: DataFrame,
    unit: Dimension,
    calendar: Calendar,
) -> Result<BTreeMap<Timestamp, HashSet<u64>>, QueryError> {
    let (mut periods, mut latest) =
        (BTreeMap::<_, HashSet<_>>::new(), (None, Timestamp::default()));
    for_each_id(rollups, "user_ids", |time, user| {
        // A rollup's users come together, so its period is worked out once.
        if latest.0 != Some(time) {
            latest = (Some(time), Period::start_of(unit, time, calendar));
        }
        periods.entry(latest.1).or_default().insert(user);
    })
    .await?;
    Ok(periods)
}
