//! A team's own check: one number from SQL, against a limit.

use uptake_gates::Window;
use uptake_query::{Filter, QueryEngine, QueryError, Rows, Snapshot, result_columns, start_sql};
use uptake_schemas::{CustomCheck, Plan};
use uptake_store::Project;

/// Adds the check's id to the message of a mistake in its query. Other errors pass unchanged.
fn naming_the_check(check: &CustomCheck, error: QueryError) -> QueryError {
    match error {
        QueryError::InvalidRequest(reason) => {
            QueryError::InvalidRequest(format!("the check `{}`: {reason}", check.id))
        }
        other => other,
    }
}

fn not_one_number(check: &CustomCheck) -> QueryError {
    naming_the_check(check, QueryError::InvalidRequest("its query must give one number".into()))
}

/// Plans the SQL of each of the plan's own checks over empty tables, so that a mistake shows before
/// the plan is stored.
pub async fn validate_custom_checks(plan: &Plan) -> Result<(), QueryError> {
    let empty =
        Snapshot::committed(&QueryEngine::default(), &Project::in_memory(), Some(plan.clone()))
            .await?;
    for check in &plan.checks {
        let columns = result_columns(&empty, &check.sql)
            .await
            .map_err(|error| naming_the_check(check, error))?;
        match &columns.fields()[..] {
            [only] if only.data_type().is_numeric() || only.data_type().is_null() => {}
            _ => return Err(not_one_number(check)),
        }
    }
    Ok(())
}

/// Runs a custom check's query over the days of `window`. Gives `None` if the result is null or empty.
pub(super) async fn value_of(
    snapshot: &Snapshot,
    plan: &Plan,
    check: &CustomCheck,
    window: Window,
) -> Result<Option<f64>, QueryError> {
    let [from, to] = [window.from, window.to].map(|day| Some(snapshot.calendar.start_of(day)));
    let filter = Filter { from, to, ..Filter::of_plan(plan) };
    let answer = async { start_sql(snapshot, &check.sql, Some(filter)).await?.first(2).await };
    let (Rows { columns, rows }, _) =
        answer.await.map_err(|error| naming_the_check(check, error))?;
    let value = rows.first().and_then(|row| row.values().next()).filter(|value| !value.is_null());
    if columns.len() != 1 || rows.len() > 1 || value.is_some_and(|value| !value.is_number()) {
        return Err(not_one_number(check));
    }
    Ok(value.and_then(|value| value.as_f64()))
}
