//! Gathers what `growth` needs to know of who makes the calls.

use chrono::{Days, NaiveDate};
use datafusion::prelude::DataFrame;
use serde::Deserialize;
use uptake_gates::{CallsByDay, Evaluation, GROWTH_WEEKS, GateInputs};
use uptake_query::expr::is_one_of;
use uptake_query::{Filter, QueryError, Snapshot, collect};

const WITHOUT_CALLER: &str = "
    SELECT local_day(time) AS day, sum(weight) AS calls
    FROM selected WHERE NOT has_user AND NOT has_token GROUP BY 1";

#[derive(Deserialize)]
struct Day {
    day: NaiveDate,
    calls: f64,
}

/// Call this once `inputs.daily_counts` are there, since they decide whether the top risers matter.
pub(super) async fn gather(
    snapshot: &Snapshot,
    evaluation: &Evaluation<'_>,
    inputs: &mut GateInputs,
) -> Result<(), QueryError> {
    let today = evaluation.window.to;
    let real = snapshot.select(Filter {
        from: Some(snapshot.calendar.start_of(today - Days::new(7 * GROWTH_WEEKS))),
        to: Some(snapshot.calendar.start_of(today)),
        exclude_test: true,
        ..Filter::of_plan(evaluation.plan)
    })?;
    let polled = snapshot.tools.listed_as(Some(&evaluation.plan.server), |tool| tool.is_app_only);
    let by_day = async |calls: DataFrame, sql| {
        let calls = calls.filter(is_one_of(&polled).is_not_true())?;
        let days: Vec<Day> = collect(real.query(calls, sql).await?).await?;
        Ok::<CallsByDay, QueryError>(days.into_iter().map(|row| (row.day, row.calls)).collect())
    };
    inputs.calls_without_caller =
        by_day(real.call_rollups()?, WITHOUT_CALLER).await?.values().sum();
    if evaluation.needs_top_risers(inputs) {
        inputs.top_risers = by_day(real.call_rollups()?, include_str!("top_risers.sql")).await?;
    }
    Ok(())
}
