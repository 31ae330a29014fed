//! Gathers the sizes of the sessions that `error_rate` rests on.

use chrono::NaiveDate;
use serde::Deserialize;
use uptake_gates::{Evaluation, SessionSizes, SessionsByDay};
use uptake_query::{QueryError, Snapshot, collect, session_sizes};
use uptake_schemas::Plan;

/// The sessions of the window. If they are too few, also those before it, as far back as is allowed.
pub(super) async fn gather(
    snapshot: &Snapshot,
    evaluation: &Evaluation<'_>,
) -> Result<SessionsByDay, QueryError> {
    let Evaluation { plan, window, .. } = *evaluation;
    let earliest = evaluation.earliest_day();
    let mut sessions = between(snapshot, plan, Some(window.from), window.to).await?;
    if !sessions.are_enough(window, plan.thresholds.error_rate) && earliest < Some(window.from) {
        sessions.0.extend(between(snapshot, plan, earliest, window.from).await?.0);
    }
    Ok(sessions)
}

async fn between(
    snapshot: &Snapshot,
    plan: &Plan,
    from: Option<NaiveDate>,
    to: NaiveDate,
) -> Result<SessionsByDay, QueryError> {
    #[derive(Deserialize)]
    struct Day {
        day: NaiveDate,
        #[serde(flatten)]
        sizes: SessionSizes,
    }
    let mut days: Vec<Day> = Vec::new();
    for query in session_sizes(snapshot, plan, from, to).await? {
        days.extend(collect(query).await?);
    }
    Ok(SessionsByDay(days.into_iter().map(|row| (row.day, row.sizes)).collect()))
}
