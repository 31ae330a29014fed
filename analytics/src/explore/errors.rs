//! Failures that are alike, across tools.

use super::{Record, tally};
use crate::{QueryError, Selection};

impl Selection<'_> {
    /// The commonest first.
    pub async fn error_groups(&self) -> Result<Vec<Record>, QueryError> {
        let sql = format!(
            "SELECT cause, error_type, error_code, error_message, {} AS errors,
                    array_sort(array_agg(DISTINCT coalesce(plan_tool, '(unknown)'))) AS tools,
                    nullif(count_ids(one_user, user_ids), 0) AS users, min(time) AS first_seen, max(last_time) AS last_seen
             FROM selected WHERE status <> 'ok' GROUP BY 1, 2, 3, 4 ORDER BY errors DESC, 1, 2, 3, 4",
            tally("true")
        );
        self.records(self.call_rollups()?, &sql).await
    }

    /// The errors of each cause, in all or for each day or week.
    pub async fn errors_by_cause(
        &self,
        period: Option<crate::Dimension>,
    ) -> Result<Vec<Record>, QueryError> {
        let causes = ["caller", "denied", "server", "downstream", "unknown"]
            .map(|cause| format!("{} AS \"{cause}\"", tally(&format!("cause = '{cause}'"))))
            .join(", ");
        let sql = match period {
            Some(key) => {
                format!("SELECT {} AS {key}, {causes} FROM selected GROUP BY 1", key.sql())
            }
            None => format!("SELECT {causes} FROM selected"),
        };
        self.records(self.call_rollups()?, &sql).await
    }
}
