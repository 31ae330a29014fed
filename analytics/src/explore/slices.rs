//! Divides a long range, for the questions that must look at every single call in it.

use chrono::{DateTime, Utc};
use datafusion::prelude::{DataFrame, Expr};
use serde::Deserialize;
use uptake_query::expr::is_during;
use uptake_query::{QueryError, Selection};
use uptake_schemas::Timestamp;

/// Days are joined up to this many calls. One day is never divided.
const CALLS_IN_A_SLICE: usize = 2_000_000;

/// One or more whole days.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    /// The time of the first call.
    pub from: Timestamp,
    /// The time just after the last call.
    pub to: Timestamp,
    pub calls: usize,
}

impl Slice {
    pub fn test(self) -> Expr {
        is_during(Some(self.from), Some(self.to))
    }
}

/// The slices that hold the calls of these rollups, in order of time.
pub(super) async fn slices_of(
    selection: &Selection<'_>,
    rollups: DataFrame,
) -> Result<Vec<Slice>, QueryError> {
    #[derive(Deserialize)]
    struct Day {
        first: DateTime<Utc>,
        last: DateTime<Utc>,
        calls: usize,
    }
    let sql = "SELECT min(time) AS first, max(last_time) AS last, sum(seen) AS calls
               FROM selected GROUP BY local_day(time) ORDER BY 1";
    let mut slices: Vec<Slice> = Vec::new();
    for Day { first, last, calls } in selection.fetch(rollups, sql).await? {
        let to = Timestamp(Timestamp::from(last).0.saturating_add(1));
        match slices.last_mut().filter(|slice| slice.calls + calls <= CALLS_IN_A_SLICE) {
            Some(slice) => (slice.to, slice.calls) = (to, slice.calls + calls),
            None => slices.push(Slice { from: first.into(), to, calls }),
        }
    }
    Ok(slices)
}
