//! Failed calls, grouped by how they failed.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::Deserialize;
use strum::VariantArray;
use uptake_query::{Dimension, QueryError, Selection};
use uptake_schemas::Cause;

use super::{ByPeriod, count_all, count_where};

/// The failures that share a cause, a type, a code and a masked message, across all tools.
#[derive(Clone, Deserialize)]
pub struct ErrorGroup {
    pub cause: Option<Cause>,
    pub error_type: Option<String>,
    pub error_code: Option<String>,
    pub error_message: Option<String>,
    pub errors: u64,
    pub tools: Vec<String>,
    /// The users who met the error. It is unknown if no call names one.
    pub users: Option<u64>,
    pub last_seen: DateTime<Utc>,
    /// Its first call under the filters, in all stored time. Only [`dated_error_groups`] gives it.
    #[serde(default)]
    pub first_seen: Option<DateTime<Utc>>,
}

/// The number of errors of each [`Cause`].
#[derive(Default, Deserialize)]
pub struct ErrorsByCause {
    pub caller: u64,
    pub denied: u64,
    pub server: u64,
    pub downstream: u64,
    pub unknown: u64,
}

/// The groups of errors, commonest first.
pub async fn error_groups(selection: &Selection<'_>) -> Result<Vec<ErrorGroup>, QueryError> {
    let sql = format!(
        "SELECT cause, error_type, error_code, error_message, {errors} AS errors,
                array_sort(array_agg(DISTINCT coalesce(plan_tool, '(unknown)'))) AS tools,
                nullif(count_ids(user_ids), 0) AS users, max(last_time) AS last_seen
         FROM selected GROUP BY 1, 2, 3, 4 ORDER BY errors DESC, 1, 2, 3, 4",
        errors = count_all()
    );
    selection.fetch(selection.failure_rollups()?, &sql).await
}

/// Like [`error_groups`], with when each was first seen, which may be before the range.
pub async fn dated_error_groups(selection: &Selection<'_>) -> Result<Vec<ErrorGroup>, QueryError> {
    #[derive(Deserialize)]
    struct First {
        cause: Option<Cause>,
        error_type: Option<String>,
        error_code: Option<String>,
        error_message: Option<String>,
        time: DateTime<Utc>,
    }
    let sql = "SELECT cause, error_type, error_code, error_message, min(time) AS time FROM selected GROUP BY 1, 2, 3, 4";
    // A ranking is of the calls in the range, so it would mean other calls over all time.
    let ever = selection.without(|it| it.is_of_time() || it.is_ranking())?.during(None, None)?;
    let (groups, firsts) =
        futures::join!(error_groups(selection), ever.fetch::<First>(ever.failure_rollups()?, sql));
    let (mut groups, firsts) = match firsts {
        // A damaged file outside the range must not fail the page. The dates are then unknown.
        Err(error) if error.damage().is_some() => {
            selection.snapshot.suspect(&error);
            return groups;
        }
        firsts => (groups?, firsts?),
    };
    let key = |it: First| {
        ((it.cause.map(Cause::as_str), it.error_type, it.error_code, it.error_message), it.time)
    };
    let firsts = HashMap::<_, _>::from_iter(firsts.into_iter().map(key));
    for it in &mut groups {
        let key = (
            it.cause.map(Cause::as_str),
            it.error_type.clone(),
            it.error_code.clone(),
            it.error_message.clone(),
        );
        it.first_seen = firsts.get(&key).copied();
    }
    Ok(groups)
}

/// The select list for [`ErrorsByCause`].
fn counts_by_cause() -> String {
    let column = |cause| format!("{} AS \"{cause}\"", count_where(&format!("cause = '{cause}'")));
    Cause::VARIANTS.iter().map(column).join(", ")
}

pub async fn errors_by_cause(selection: &Selection<'_>) -> Result<ErrorsByCause, QueryError> {
    let sql = format!("SELECT {} FROM selected", counts_by_cause());
    selection.fetch_one(selection.call_rollups()?, &sql).await
}

/// Like [`errors_by_cause`], for each period of this length.
pub async fn errors_by_cause_and(
    selection: &Selection<'_>,
    period: Dimension,
) -> Result<Vec<ByPeriod<ErrorsByCause>>, QueryError> {
    let sql = format!(
        "SELECT {} AS period, {} FROM selected GROUP BY 1",
        period.sql(),
        counts_by_cause()
    );
    selection.fetch(selection.call_rollups_by(&[period])?, &sql).await
}
