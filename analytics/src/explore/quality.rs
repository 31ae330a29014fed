//! How much was merged to count each call once, and how much of it is not real use.

use datafusion::prelude::lit;

use super::{Record, tallies};
use crate::selection::is_in;
use crate::{QueryError, Selection};

const COUNTS: &str = "
    SELECT count(*) FILTER (WHERE reports > 1) AS merged_calls, coalesce(sum(reports - 1), 0) AS merged_spans,
           count(*) FILTER (WHERE weight > 1) AS sampled
    FROM selected";

impl Selection<'_> {
    /// The calls that are `test` traffic, and those made `elsewhere` than in the plan's environments.
    pub async fn unreal(&self) -> Result<Record, QueryError> {
        let planned = self.snapshot.plan.iter().flat_map(|plan| &plan.environments);
        let is_planned = planned.map(is_in).reduce(|one, other| one.or(other)).unwrap_or(lit(true));
        let calls = self.call_rollups()?.with_column("is_planned", is_planned)?;
        let counts =
            tallies(&[("test", "audience = 'test'"), ("elsewhere", "is_planned IS NOT TRUE")]);
        Ok(self
            .records(calls, &format!("SELECT {counts} FROM selected"))
            .await?
            .pop()
            .unwrap_or_default())
    }

    /// Of the calls really received, not weighted.
    pub async fn merges(&self) -> Result<Record, QueryError> {
        Ok(self.records(self.calls()?, COUNTS).await?.pop().unwrap_or_default())
    }
}
