//! New and returning users.

use datafusion::functions_aggregate::expr_fn::min;
use datafusion::prelude::*;

use super::Record;
use crate::selection::time_literal;
use crate::{Condition, Dimension, QueryError, Selection};

const COUNTS: &str = "count(DISTINCT user_id) FILTER (WHERE is_new) AS new_users,
                      count(DISTINCT user_id) FILTER (WHERE NOT is_new) AS returning_users";

impl Selection<'_> {
    /// The rows that name a user, with the time of that user's first call under these filters.
    pub(crate) fn with_first_call(&self, rows: DataFrame) -> Result<DataFrame, QueryError> {
        let firsts = (self.without(Condition::is_of_time)?.during(None, None)?.calls()?)
            .aggregate(
                vec![col("user_id").alias("first_user")],
                vec![min(col("time")).alias("first_call")],
            )?;
        let joined = rows.join(firsts, JoinType::Inner, &["user_id"], &["first_user"], None)?;
        Ok(joined.drop_columns(&["first_user"])?)
    }

    /// Of a call with its `first_call`: the user's first call was not before the range.
    fn is_first_in_range(&self) -> Expr {
        self.filter.from.map_or(lit(true), |from| col("first_call").gt_eq(time_literal(from)))
    }

    /// For each day or week: a user is new in the one that holds their first call, if the range does too.
    pub async fn newcomers_by(&self, period: Dimension) -> Result<Vec<Record>, QueryError> {
        let sql = format!(
            "SELECT {period}, {COUNTS}
             FROM (SELECT user_id, local_{period}(time) AS {period},
                          is_in_range AND local_{period}(time) = local_{period}(first_call) AS is_new
                   FROM selected)
             GROUP BY 1"
        );
        let calls = self.with_first_call(self.calls()?)?;
        self.records(calls.with_column("is_in_range", self.is_first_in_range())?, &sql).await
    }

    /// For the whole range.
    pub async fn newcomers(&self) -> Result<Record, QueryError> {
        let calls =
            self.with_first_call(self.calls()?)?.with_column("is_new", self.is_first_in_range())?;
        let sql = format!("SELECT {COUNTS} FROM selected");
        Ok(self.records(calls, &sql).await?.pop().unwrap_or_default())
    }

    /// The times of the first call and the last, whatever the range.
    pub async fn lifetime(&self) -> Result<Record, QueryError> {
        let sql = "SELECT min(time) AS first_call, max(time) AS last_call FROM selected";
        Ok(self.records(self.during(None, None)?.calls()?, sql).await?.pop().unwrap_or_default())
    }
}
