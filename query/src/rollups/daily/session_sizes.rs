//! The sizes of each day's sessions, which the check `error_rate` rests on. Sums of squared sizes
//! cannot be merged or filtered, so they are stored for the calls that the plan judges.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use chrono::NaiveDate;
use datafusion::prelude::*;
use uptake_schemas::{Interval, Plan, Timestamp};
use uptake_store::RollupWriter;

use super::{DailyTable, Day, Stored, fingerprint, runs_of};
use crate::expr::is_excluded;
use crate::tables::scan::Files;
use crate::{Filter, QueryError, Snapshot};

/// The columns of `session_sizes.sql`.
fn schema() -> SchemaRef {
    let columns = [
        ("day", DataType::Date32),
        ("calls", DataType::Float64),
        ("sessions", DataType::Int64),
        ("squares", DataType::Float64),
        ("calls_without_session", DataType::Int64),
    ];
    Schema::new(columns.map(|(name, kind)| Field::new(name, kind, true)).to_vec()).into()
}

/// A fingerprint of all that decides which calls are judged.
pub(super) fn basis(snapshot: &Snapshot, judged: &Plan) -> String {
    let joined = snapshot.plan.as_ref().map(|it| (&it.server, &it.clients, &it.test, &it.causes));
    let own = (&judged.server, &judged.environments, &judged.error_rate);
    // A release may know more test clients.
    fingerprint((env!("CARGO_PKG_VERSION"), &snapshot.files.basis.hash, joined, own))
}

async fn from_calls(
    snapshot: &Snapshot,
    judged: &Plan,
    time: Interval,
) -> Result<DataFrame, QueryError> {
    let to = Some(Timestamp(time.last.0.saturating_add(1)));
    let real = snapshot.select(Filter {
        from: Some(time.first),
        to,
        exclude_test: true,
        ..Filter::of_plan(judged)
    })?;
    real.query(real.calls()?.filter(not(is_excluded(judged)))?, include_str!("session_sizes.sql"))
        .await
}

/// Queries that together give a row for each day from `from` to before `to` that has judged calls. The
/// columns are `day`, `calls`, `sessions`, `squares` and `calls_without_session`.
pub async fn session_sizes(
    snapshot: &Snapshot,
    judged: &Plan,
    from: Option<NaiveDate>,
    to: NaiveDate,
) -> Result<Vec<DataFrame>, QueryError> {
    let first = from.map_or(Interval::ALL.first, |day| snapshot.calendar.start_of(day));
    let time =
        Interval { first, last: Timestamp(snapshot.calendar.start_of(to).0.saturating_sub(1)) };
    if time.first > time.last {
        return Ok(Vec::new());
    }
    let mut days = DailyTable::SessionSizes(judged.clone().into()).days_in(snapshot, time);
    for day in &mut days {
        if snapshot.end.is_some_and(|end| end <= day.time.last) {
            day.stored = Stored::Nothing;
        }
    }
    let (context, mut queries) = (snapshot.context(), Vec::new());
    for run in runs_of(snapshot, time, days) {
        if !run.stored.is_empty() {
            let files =
                Files::new(&context.runtime_env(), &snapshot.tables, schema(), &run.stored)?;
            queries.push(context.read_table(Arc::new(files))?);
        }
        for time in run.missing {
            queries.push(from_calls(snapshot, judged, time).await?);
        }
    }
    Ok(queries)
}

pub(super) async fn write(
    snapshot: &Snapshot,
    judged: &Plan,
    day: &Day,
) -> Result<RollupWriter, QueryError> {
    let mut writer = RollupWriter::new(schema(), &[])?;
    for batch in from_calls(snapshot, judged, day.time).await?.collect().await? {
        writer.write(&RecordBatch::try_new(schema(), batch.columns().into())?)?;
    }
    Ok(writer)
}
