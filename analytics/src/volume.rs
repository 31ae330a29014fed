//! How many calls each day has, which says how much a query of single calls would read.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Deserialize;
use uptake_query::{QueryError, Selection};
use uptake_schemas::Timestamp;

const DAYS: &str = "
SELECT min(time) AS first, max(last_time) AS last, sum(seen) AS calls,
       coalesce(sum(seen) FILTER (WHERE status <> 'ok'), 0) AS failures
FROM selected GROUP BY local_day(time) ORDER BY 1";

/// One day's calls, not weighted by sampling.
#[derive(Deserialize)]
pub(crate) struct DayVolume {
    pub first: DateTime<Utc>,
    pub last: DateTime<Utc>,
    pub calls: u64,
    pub failures: u64,
}

/// The days that have calls, in order.
pub(crate) struct Volume(pub Vec<DayVolume>);

impl Volume {
    pub async fn of(selection: &Selection<'_>) -> Result<Self, QueryError> {
        selection.fetch(selection.call_rollups()?, DAYS).await.map(Self)
    }

    /// About when the latest `most` calls begin, or `None` if there are no more than that. A day's calls
    /// are taken to come evenly.
    pub fn start_of_latest(&self, mut most: u64) -> Option<Timestamp> {
        for day in self.0.iter().rev() {
            if day.calls > most {
                let length = (day.last - day.first).to_std().unwrap_or(Duration::ZERO);
                return Some(
                    Timestamp::from(day.last) - length.mul_f64(most as f64 / day.calls as f64),
                );
            }
            most -= day.calls;
        }
        None
    }
}
