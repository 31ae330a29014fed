//! New and returning users.

use chrono::{DateTime, Utc};
use datafusion::prelude::*;
use serde::Deserialize;
use uptake_query::expr::time_literal;
use uptake_query::{Dimension, QueryError, Selection};

use super::ByPeriod;

const COUNTS: &str = "
    count(DISTINCT user_id) FILTER (WHERE is_new) AS new_users,
    count(DISTINCT user_id) FILTER (WHERE NOT is_new) AS returning_users";

#[derive(Default, Deserialize)]
pub struct NewAndReturning {
    pub new_users: u64,
    pub returning_users: u64,
}

/// The times of the first call and the last one.
#[derive(Default, Deserialize)]
pub struct Lifetime {
    pub first_call: Option<DateTime<Utc>>,
    pub last_call: Option<DateTime<Utc>>,
}

/// The calls that name a user, with `first_call`, and with `is_first_in_range` for whether that is
/// inside the selection's range.
fn calls_with_first_call(selection: &Selection) -> Result<DataFrame, QueryError> {
    let is_in_range =
        selection.filter.from.map_or(lit(true), |from| col("first_call").gt_eq(time_literal(from)));
    Ok(selection
        .with_first_call(selection.call_rollups()?)?
        .with_column("is_first_in_range", is_in_range)?)
}

/// The users of the whole range. A user is new if their first call is inside it.
pub async fn new_and_returning(selection: &Selection<'_>) -> Result<NewAndReturning, QueryError> {
    let sql =
        format!("SELECT {COUNTS} FROM (SELECT user_id, is_first_in_range AS is_new FROM selected)");
    selection.fetch_one(calls_with_first_call(selection)?, &sql).await
}

/// The users of each day or week. A user is new in the period of their first call.
pub async fn new_and_returning_by(
    selection: &Selection<'_>,
    period: Dimension,
) -> Result<Vec<ByPeriod<NewAndReturning>>, QueryError> {
    let sql = format!(
        "SELECT period, {COUNTS}
         FROM (SELECT user_id, local_{period}(time) AS period,
                      is_first_in_range AND local_{period}(time) = local_{period}(first_call) AS is_new
               FROM selected)
         GROUP BY 1"
    );
    selection.fetch(calls_with_first_call(selection)?, &sql).await
}

/// The first and last call under the selection's filters, whatever its range.
pub async fn lifetime(selection: &Selection<'_>) -> Result<Lifetime, QueryError> {
    let sql = "SELECT min(time) AS first_call, max(last_time) AS last_call FROM selected";
    selection.fetch_one(selection.during(None, None)?.call_rollups()?, sql).await
}
