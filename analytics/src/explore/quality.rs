//! How much was merged to count each call once.

use super::Record;
use crate::{QueryError, Selection};

const COUNTS: &str = "
    SELECT count(*) FILTER (WHERE reports > 1) AS merged_calls, coalesce(sum(reports - 1), 0) AS merged_spans,
           count(*) FILTER (WHERE weight > 1) AS sampled
    FROM selected";

impl Selection<'_> {
    /// Of the calls really received, not weighted.
    pub async fn merges(&self) -> Result<Record, QueryError> {
        Ok(self.records(self.calls()?, COUNTS).await?.pop().unwrap_or_default())
    }
}
