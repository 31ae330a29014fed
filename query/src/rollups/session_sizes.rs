//! The sizes of each day's sessions, which the check `error_rate` rests on.
//!
//! Sums of squared sizes cannot be merged or filtered as other rollups can. So they are stored for a
//! whole day, as the plan judges it, and are used only while that day has the very same files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use chrono::{Days, NaiveDate};
use datafusion::prelude::*;
use itertools::Itertools;
use uptake_schemas::{Interval, Plan, Table, Timestamp};
use uptake_store::{DataFile, RollupSource, RollupWriter, Transaction};

use crate::expr::is_excluded;
use crate::tables::scan::Files;
use crate::{Filter, QueryError, Snapshot};

pub(super) const KIND: &str = "session_sizes";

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
fn basis_of(snapshot: &Snapshot, judged: &Plan) -> String {
    let joined = snapshot.plan.as_ref().map(|it| (&it.server, &it.clients, &it.test, &it.causes));
    let own = (&judged.server, &judged.environments, &judged.error_rate);
    // A release may know more test clients.
    let all = format!("{:?}", (env!("CARGO_PKG_VERSION"), &snapshot.files.basis.hash, joined, own));
    blake3::hash(all.as_bytes()).to_hex()[..16].into()
}

/// One day in the plan's time zone, and the files that may hold its calls.
pub(super) struct Day {
    pub time: Interval,
    pub calls: Vec<Arc<DataFile>>,
    /// The file of its session sizes, if that is up to date.
    pub stored: Option<Arc<DataFile>>,
}

/// The days that may have calls in this time, in order.
pub(super) fn days_in(snapshot: &Snapshot, judged: &Plan, time: Interval) -> Vec<Day> {
    let (calendar, basis) = (snapshot.calendar, basis_of(snapshot, judged));
    let days_of = |file: &Arc<DataFile>| {
        let last = calendar.day_of(file.time.last);
        calendar.day_of(file.time.first).iter_days().take_while(move |day| *day <= last)
    };
    let files = snapshot.files.calls.iter().filter(|file| file.time.overlaps(time));
    let by_day =
        files.flat_map(|file| days_of(file).map(|day| (day, file.clone()))).into_group_map();
    let stored = snapshot.tables.files(Table::Rollups);
    let stored = stored.filter_map(|file| Some((file, file.summary.rollups.as_ref()?)));
    let stored = stored.filter(|(_, source)| source.basis == basis).collect_vec();
    let day = |(day, mut calls): (NaiveDate, Vec<Arc<DataFile>>)| {
        let end = calendar.start_of(day + Days::new(1));
        let time = Interval { first: calendar.start_of(day), last: Timestamp(end.0 - 1) };
        calls.sort_by_key(|file| file.id);
        let found = stored.iter().find(|(file, source)| {
            file.time == time && source.of.iter().eq(calls.iter().map(|file| &file.id))
        });
        Day { time, stored: found.map(|(file, _)| Arc::clone(file)), calls }
    };
    let days = by_day.into_iter().map(day).filter(|day| day.time.overlaps(time));
    days.sorted_by_key(|day| day.time).collect()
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
    /// Days are computed together up to this many calls, which bounds a query's memory.
    const CALLS_AT_ONCE: usize = 2_000_000;
    let first = from.map_or(Interval::ALL.first, |day| snapshot.calendar.start_of(day));
    let time =
        Interval { first, last: Timestamp(snapshot.calendar.start_of(to).0.saturating_sub(1)) };
    if time.first > time.last {
        return Ok(Vec::new());
    }
    // A damaged file is in no day's list, and only a scan of its time reports it.
    if snapshot.tables.damaged.iter().any(|it| it.file.time.overlaps(time)) {
        return Ok(vec![from_calls(snapshot, judged, time).await?]);
    }
    let (mut stored, mut missing) = (Vec::new(), Vec::<(Interval, usize)>::new());
    let mut follows_missing = false;
    for day in days_in(snapshot, judged, time) {
        let file = day.stored.filter(|_| snapshot.end.is_none_or(|end| day.time.last < end));
        let rows: usize = day.calls.iter().map(|file| file.rows).sum();
        match (&file, missing.last_mut()) {
            (Some(file), _) => stored.push(file.clone()),
            (None, Some((run, so_far))) if follows_missing && *so_far + rows <= CALLS_AT_ONCE => {
                (*run, *so_far) = (run.hull(day.time), *so_far + rows);
            }
            (None, _) => missing.push((day.time, rows)),
        }
        follows_missing = file.is_none();
    }
    let (context, mut queries) = (snapshot.context(), Vec::new());
    if !stored.is_empty() {
        let files = Files::new(&context.runtime_env(), &snapshot.tables, schema(), &stored)?;
        queries.push(context.read_table(Arc::new(files))?);
    }
    for (time, _) in missing {
        queries.push(from_calls(snapshot, judged, time).await?);
    }
    Ok(queries)
}

/// Adds a day's session sizes to the transaction, in place of any earlier ones.
pub(super) async fn store(
    snapshot: &Snapshot,
    transaction: &mut Transaction,
    judged: &Plan,
    day: &Day,
) -> Result<(), QueryError> {
    let mut writer = RollupWriter::new(schema(), &[])?;
    for batch in from_calls(snapshot, judged, day.time).await?.collect().await? {
        writer.write(&RecordBatch::try_new(schema(), batch.columns().into())?)?;
    }
    for file in snapshot.tables.files(Table::Rollups).filter(|it| it.time.contains(day.time.first))
    {
        if file.summary.rollups.as_ref().is_some_and(|it| it.kind == KIND) {
            transaction.remove(file).await?;
        }
    }
    let source = RollupSource {
        of: day.calls.iter().map(|file| file.id).collect(),
        kind: KIND.into(),
        basis: basis_of(snapshot, judged),
        pins_files: false,
    };
    Ok(transaction.add_rollups(writer, day.time, source).await.map(drop)?)
}
