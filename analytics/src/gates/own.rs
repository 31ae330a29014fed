//! A team's own check: one number from SQL, against a limit.

use uptake_schemas::{Direction, OwnCheck, Plan};
use uptake_store::Project;

use super::{CheckBuilder, Outcome};
use crate::sql::check_syntax;
use crate::{Filter, QueryError, Rows, Snapshot};

/// A fault of the storage stays what it is.
fn naming(own: &OwnCheck, error: QueryError) -> QueryError {
    match error {
        QueryError::Unanswerable(reason) => {
            QueryError::Unanswerable(format!("the check `{}`: {reason}", own.id))
        }
        other => other,
    }
}

fn not_one_number(own: &OwnCheck) -> QueryError {
    naming(own, QueryError::Unanswerable("its query must give one number".into()))
}

/// Plans the SQL of each of the plan's own checks over empty tables, so that a mistake shows before
/// the plan is stored.
pub async fn validate_own_checks(plan: &Plan) -> Result<(), QueryError> {
    let empty = Snapshot::committed(&Project::in_memory(), Some(plan.clone())).await?;
    for own in &plan.checks {
        // A saved correlation's table may be made later.
        if own.sql.to_lowercase().contains("correlation_") {
            check_syntax(&own.sql).map_err(|error| naming(own, error))?;
            continue;
        }
        let result = empty.start_sql(&own.sql, None).await.map_err(|error| naming(own, error))?;
        match &result.schema.fields()[..] {
            [only] if only.data_type().is_numeric() || only.data_type().is_null() => {}
            _ => return Err(not_one_number(own)),
        }
    }
    Ok(())
}

pub(super) async fn check(
    snapshot: &Snapshot,
    own: &OwnCheck,
    filter: Filter,
    check: &mut CheckBuilder,
) -> Result<Outcome, QueryError> {
    let answer = async { snapshot.start_sql(&own.sql, Some(filter)).await?.first(2).await };
    let (Rows { columns, rows }, _) = answer.await.map_err(|error| naming(own, error))?;
    let value = rows.first().and_then(|row| row.values().next()).filter(|value| !value.is_null());
    if columns.len() != 1 || rows.len() > 1 || value.is_some_and(|value| !value.is_number()) {
        return Err(not_one_number(own));
    }
    (check.observed, check.limit) = (value.and_then(|value| value.as_f64()), Some(own.limit));
    let Some(observed) = check.observed else {
        return Ok(Outcome::inconclusive(
            "The query gave no number.",
            "Wait for the calls that it needs.",
        ));
    };
    let (holds, bound) = match own.direction {
        Some(Direction::AtLeast) => (observed >= own.limit, "at least"),
        _ => (observed <= own.limit, "at most"),
    };
    let reason = format!("The query gives {observed}, and must give {bound} {}.", own.limit);
    Ok(match holds {
        true => Outcome::pass(reason),
        false => Outcome::fail(reason, "Run the check's query with `uptake sql` to see why."),
    })
}
