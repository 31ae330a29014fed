//! When users first called.

use std::collections::BTreeMap;

use uptake_query::{Dimension, IdSet, QueryError, Selection};
use uptake_schemas::Timestamp;

/// The users of each period that has any, by its start.
pub(crate) type UsersByPeriod = BTreeMap<Timestamp, IdSet>;

/// The users of some periods, and of all the time before them.
pub(crate) struct UserHistory {
    before: IdSet,
    pub periods: UsersByPeriod,
}

impl UserHistory {
    /// The periods reach from `from` to before `to`. `ever` selects the calls since the data began.
    pub async fn of(
        ever: &Selection<'_>,
        from: Option<Timestamp>,
        to: Option<Timestamp>,
        unit: Dimension,
    ) -> Result<Self, QueryError> {
        let before = async {
            match from {
                Some(_) => ever.users_in(ever.call_rollups_between(None, from, &[])?).await,
                None => Ok(IdSet::default()),
            }
        };
        let periods = ever.users_by(ever.call_rollups_between(from, to, &[unit])?, unit);
        let (before, periods) = futures::try_join!(before, periods)?;
        Ok(Self { before, periods })
    }

    /// The users whose first call was in each period.
    pub fn newcomers(&self) -> UsersByPeriod {
        let mut known = self.before.clone();
        let of_period = |(&start, users): (&Timestamp, &IdSet)| {
            let new = users.without(&known);
            known = known.union(&new);
            (start, new)
        };
        self.periods.iter().map(of_period).collect()
    }
}

/// The users of all the periods together.
pub(crate) fn everyone_in(periods: &UsersByPeriod) -> IdSet {
    periods.values().fold(IdSet::default(), |all, users| all.union(users))
}
