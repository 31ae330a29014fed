//! A team's own check: one number from SQL, against a limit.

use uptake_schemas::{Direction, OwnCheck};

use super::{CheckBuilder, Outcome};
use crate::{Filter, QueryError, Rows, Snapshot};

pub(super) async fn check(
    snapshot: &Snapshot,
    own: &OwnCheck,
    filter: Filter,
    check: &mut CheckBuilder,
) -> Result<Outcome, QueryError> {
    let broken =
        |reason: String| QueryError::Unanswerable(format!("the check `{}`: {reason}", own.id));
    let Rows { columns, rows } =
        snapshot.sql_within(&own.sql, filter).await.map_err(|it| broken(it.to_string()))?;
    let value = rows.first().and_then(|row| row.values().next()).filter(|value| !value.is_null());
    if columns.len() != 1 || rows.len() > 1 || value.is_some_and(|value| !value.is_number()) {
        return Err(broken("its query must give one number".into()));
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
