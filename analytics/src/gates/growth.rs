//! Gathers what `growth` needs to know of who makes the calls.

use chrono::{Days, NaiveDate};
use serde::Deserialize;
use uptake_gates::{CallsByDay, Evaluation, GROWTH_WEEKS};
use uptake_query::expr::is_one_of;
use uptake_query::{Filter, QueryError, Snapshot};

const WITHOUT_CALLER: &str = "
    SELECT local_day(time) AS day, sum(weight) AS calls
    FROM selected WHERE NOT has_user AND NOT has_token GROUP BY 1";

#[derive(Deserialize)]
struct Day {
    day: NaiveDate,
    calls: f64,
}

/// Runs a query of calls by day on the weeks that `growth` judges, without the calls of apps' views.
async fn by_day(
    snapshot: &Snapshot,
    evaluation: &Evaluation<'_>,
    sql: &str,
) -> Result<CallsByDay, QueryError> {
    let today = evaluation.window.to;
    let real = snapshot.select(Filter {
        from: Some(snapshot.calendar.start_of(today - Days::new(7 * GROWTH_WEEKS))),
        to: Some(snapshot.calendar.start_of(today)),
        exclude_test: true,
        ..Filter::of_plan(evaluation.plan)
    })?;
    let polled = snapshot.tools.listed_as(Some(&evaluation.plan.server), |tool| tool.is_app_only);
    let calls = real.call_rollups()?.filter(is_one_of(&polled).is_not_true())?;
    let days: Vec<Day> = real.fetch(calls, sql).await?;
    Ok(days.into_iter().map(|row| (row.day, row.calls)).collect())
}

pub(super) async fn calls_without_caller(
    snapshot: &Snapshot,
    evaluation: &Evaluation<'_>,
) -> Result<f64, QueryError> {
    Ok(by_day(snapshot, evaluation, WITHOUT_CALLER).await?.values().sum())
}

pub(super) async fn top_risers(
    snapshot: &Snapshot,
    evaluation: &Evaluation<'_>,
) -> Result<CallsByDay, QueryError> {
    by_day(snapshot, evaluation, include_str!("top_risers.sql")).await
}
