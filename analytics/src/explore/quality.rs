//! How many spans were merged to count each call once, and how many calls are not real use.

use datafusion::prelude::{Expr, lit};
use serde::Deserialize;
use uptake_query::expr::is_in;
use uptake_query::{QueryError, Selection};

use super::count_where;

const MERGES: &str = "
    SELECT coalesce(sum(merged_spans), 0) AS merged_spans, coalesce(sum(seen) FILTER (WHERE is_sampled), 0) AS sampled
    FROM selected";

/// The calls that gates and the report leave out.
#[derive(Default, Deserialize)]
pub struct UnjudgedCalls {
    /// Test traffic.
    pub test: u64,
    /// Calls from outside the plan's environments.
    pub elsewhere: u64,
}

/// Counts of what was received, not weighted by sampling.
#[derive(Default, Deserialize)]
pub struct Merges {
    /// The spans that reported a call which another span reported too.
    pub merged_spans: u64,
    /// The calls that were sampled.
    pub sampled: u64,
}

pub async fn unjudged_calls(selection: &Selection<'_>) -> Result<UnjudgedCalls, QueryError> {
    let planned = selection.snapshot.plan.iter().flat_map(|plan| &plan.environments);
    let is_planned = planned.map(is_in).reduce(Expr::or).unwrap_or(lit(true));
    let sql = format!(
        "SELECT {test} AS test, {elsewhere} AS elsewhere FROM selected",
        test = count_where("audience = 'test'"),
        elsewhere = count_where("is_planned IS NOT TRUE"),
    );
    selection
        .fetch_one(selection.call_rollups()?.with_column("is_planned", is_planned)?, &sql)
        .await
}

pub async fn merges(selection: &Selection<'_>) -> Result<Merges, QueryError> {
    selection.fetch_one(selection.call_rollups()?, MERGES).await
}
