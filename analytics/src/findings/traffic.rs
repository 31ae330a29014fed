//! Reads a server's history into the form that the searches take.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Date32Type, Float64Type, Int64Type, TimestampNanosecondType, UInt64Type};
use chrono::Days;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::prelude::*;
use serde::Deserialize;
use uptake_findings::{
    CallKey, CarriedField, Customers, Failure, Name, Periods, Sums, TenantDay, Traffic,
    suspect_tenants,
};
use uptake_query::{
    CallPredicate, Condition, Dimension, QueryError, Selection, fold_batches, for_each_batch,
    map_texts,
};
use uptake_schemas::Timestamp;

use super::watched::Watched;

/// A history with no more calls than this is read call by call, with every tenant told apart.
const FEW_CALLS: u64 = 400_000;
/// The days of each tenant that are read. A silence is judged by the three weeks before it.
const TENANT_DAYS: u64 = 42;

const DEPENDENCIES: &str =
    "SELECT DISTINCT dependency, plan_tool AS tool FROM selected WHERE plan_tool IS NOT NULL";
const SESSIONS_OF_TENANTS: &str = "
SELECT tenant_id AS tenant, sum(weight) AS calls, count_ids(session_ids) AS sessions
FROM selected WHERE tenant_id IS NOT NULL GROUP BY 1";

fn numbers<'a>(batch: &'a RecordBatch, column: &str) -> impl Fn(usize) -> f64 + use<'a> {
    let values = batch[column].as_primitive::<Float64Type>();
    move |row| if values.is_valid(row) { values.value(row) } else { 0.0 }
}

fn times<'a>(batch: &'a RecordBatch, column: &str) -> impl Fn(usize) -> Timestamp + use<'a> {
    let values = batch[column].as_primitive::<TimestampNanosecondType>();
    move |row| Timestamp(values.value(row))
}

fn flags<'a>(batch: &'a RecordBatch, column: &str) -> impl Fn(usize) -> bool + use<'a> {
    let values = batch[column].as_boolean();
    move |row| values.value(row)
}

fn names(batch: &RecordBatch, column: &str, traffic: &mut Traffic) -> Vec<Name> {
    match batch.column_by_name(column) {
        Some(texts) => map_texts([texts.as_string_view()], |[text]| traffic.name(text)),
        None => vec![Name::UNKNOWN; batch.num_rows()],
    }
}

/// Each row's key. Its tenant is unknown unless the batch has that column.
fn keys(batch: &RecordBatch, traffic: &mut Traffic) -> Vec<CallKey> {
    let [tools, clients, versions, tenants] =
        ["plan_tool", "client", "server_version", "tenant_id"]
            .map(|column| names(batch, column, traffic));
    let key = |(tool, client, version, tenant)| CallKey { tool, client, version, tenant };
    itertools::izip!(tools, clients, versions, tenants).map(key).collect()
}

fn is_ok() -> Expr {
    col("status").eq(lit("ok")).alias("is_ok")
}

/// The sums of some calls that all succeeded or all failed.
fn sums_of(
    calls: f64,
    is_ok: bool,
    has_duration: bool,
    [log_ms, log_ms_squared]: [f64; 2],
) -> Sums {
    match (is_ok, has_duration) {
        (true, true) => Sums { calls, errors: 0.0, timed: calls, log_ms, log_ms_squared },
        _ => Sums { calls, errors: if is_ok { 0.0 } else { calls }, ..Sums::default() },
    }
}

/// A selection's calls in rows of which none reaches over two periods.
fn by_period(selection: &Selection, periods: Periods) -> Result<[DataFrame; 2], QueryError> {
    let quarters = selection.during(selection.filter.from, Some(periods.minutes_from))?;
    let minutes = selection.during(Some(periods.minutes_from), Some(periods.end))?;
    Ok([
        quarters.call_rollups_by(&[Dimension::Hour])?,
        minutes.call_rollups_by(&[Dimension::Minute])?,
    ])
}

/// Which calls some rows are.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    All,
    AllByTenant,
    /// Those of one tenant, which have been read already as a part of `All`.
    OneTenant,
}

fn add_calls(batch: &RecordBatch, part: Part, traffic: &mut Traffic) {
    let [weight, logs, squares] =
        ["weight", "total_log_ms", "total_log_ms_squared"].map(|it| numbers(batch, it));
    let [is_ok, has_duration, has_user, has_tenant, has_session] =
        ["is_ok", "has_duration", "has_user", "has_tenant", "has_session"]
            .map(|it| flags(batch, it));
    let time = times(batch, "last_time");
    for (row, key) in keys(batch, traffic).into_iter().enumerate() {
        let sums = sums_of(weight(row), is_ok(row), has_duration(row), [logs(row), squares(row)]);
        if part == Part::OneTenant {
            traffic.set_apart(time(row), key, sums);
            continue;
        }
        traffic.add(time(row), key, sums);
        traffic.add_coverage(time(row), sums.calls, |field| match field {
            CarriedField::Client => key.client != Name::UNKNOWN,
            CarriedField::User => has_user(row),
            CarriedField::Tenant => has_tenant(row),
            CarriedField::Session => has_session(row),
        });
    }
}

async fn read_calls(
    selection: &Selection<'_>,
    part: Part,
    traffic: &mut Traffic,
) -> Result<(), QueryError> {
    const COLUMNS: [&str; 11] = [
        "last_time",
        "plan_tool",
        "client",
        "server_version",
        "weight",
        "total_log_ms",
        "total_log_ms_squared",
        "has_duration",
        "has_user",
        "has_tenant",
        "has_session",
    ];
    let tenant = (part != Part::All).then(|| col("tenant_id"));
    let columns = Vec::from_iter(COLUMNS.map(col).into_iter().chain([is_ok()]).chain(tenant));
    for rows in by_period(selection, traffic.periods)? {
        for_each_batch(rows.select(columns.clone())?, |batch| {
            add_calls(batch, part, traffic);
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn read_failures(watched: &Watched<'_>, traffic: &mut Traffic) -> Result<(), QueryError> {
    const COLUMNS: [&str; 11] = [
        "time",
        "last_time",
        "plan_tool",
        "client",
        "server_version",
        "tenant_id",
        "failed_dependency",
        "cluster_hash",
        "caller_hash",
        "seen",
        "weight",
    ];
    let one_in = watched.sessions_per_sample();
    let is_sampled =
        col("cluster_hash").is_null().or((col("cluster_hash") % lit(one_in)).eq(lit(0_u64)));
    traffic.failures.reserve((watched.failures_seen() / one_in) as usize);
    let failed = watched.history.and(Condition::Matches(CallPredicate::Failed))?;
    for rows in by_period(&failed, traffic.periods)? {
        let rows = if one_in > 1 { rows.filter(is_sampled.clone())? } else { rows };
        for_each_batch(rows.select_columns(&COLUMNS)?, |batch| {
            let [first, last] = ["time", "last_time"].map(|it| times(batch, it));
            let [sessions, callers] =
                ["cluster_hash", "caller_hash"].map(|it| batch[it].as_primitive::<UInt64Type>());
            let (seen, weight) =
                (batch["seen"].as_primitive::<Int64Type>(), numbers(batch, "weight"));
            let (keys, dependencies) =
                (keys(batch, traffic), names(batch, "failed_dependency", traffic));
            let failure = |(row, (session, caller)): (usize, (Option<u64>, _))| Failure {
                first: first(row),
                last: last(row),
                key: keys[row],
                dependency: dependencies[row],
                session,
                caller,
                seen: seen.value(row) as u32,
                weight: weight(row) * session.map_or(1.0, |_| one_in as f64),
            };
            traffic.failures.extend(sessions.iter().zip(callers).enumerate().map(failure));
            Ok(())
        })
        .await?;
    }
    Ok(())
}

fn add_tenant_days(batch: &RecordBatch, customers: &mut Customers) {
    let [first, last] = ["time", "last_time"].map(|it| times(batch, it));
    let [weight, logs] = ["weight", "total_log_ms"].map(|it| numbers(batch, it));
    let [is_ok, has_duration] = ["is_ok", "has_duration"].map(|it| flags(batch, it));
    let days = batch["day"].as_primitive::<Date32Type>();
    let (mut day, mut day_number) = (Default::default(), None);
    for (row, tenant) in batch["tenant_id"].as_string_view().iter().enumerate() {
        if day_number.replace(days.value(row)) != Some(days.value(row)) {
            day = days.value_as_date(row).unwrap_or_default();
        }
        let Sums { calls, errors, timed, log_ms, .. } =
            sums_of(weight(row), is_ok(row), has_duration(row), [logs(row), 0.0]);
        let calls =
            TenantDay { day, first: first(row), last: last(row), calls, errors, timed, log_ms };
        customers.add(tenant.unwrap_or_default(), calls);
    }
}

async fn read_customers(watched: &Watched<'_>) -> Result<Customers, QueryError> {
    let snapshot = watched.history.snapshot;
    let start =
        snapshot.calendar.start_of(snapshot.calendar.day_of(watched.now) - Days::new(TENANT_DAYS));
    let rollups = watched.between(start, watched.now)?.call_rollups()?.filter(col("has_tenant"))?;
    let day = snapshot.functions.local_day.call(vec![col("time")]).alias("day");
    let columns =
        ["tenant_id", "time", "last_time", "weight", "total_log_ms", "has_duration"].map(col);
    let rollups = rollups.select(columns.into_iter().chain([day, is_ok()]))?;
    let customers = Customers::new(snapshot.calendar, watched.calls_per_session().await?);
    fold_batches(rollups, customers, |customers, batch| {
        add_tenant_days(batch, customers);
        Ok(())
    })
    .await
}

/// Records how long the sessions of a selection's tenants are.
async fn read_session_lengths(
    selection: &Selection<'_>,
    traffic: &mut Traffic,
) -> Result<(), QueryError> {
    #[derive(Deserialize)]
    struct Tenant {
        tenant: String,
        calls: f64,
        sessions: f64,
    }
    let tenants: Vec<Tenant> =
        selection.fetch(selection.call_rollups()?, SESSIONS_OF_TENANTS).await?;
    for Tenant { tenant, calls, sessions } in tenants.into_iter().filter(|it| it.sessions > 0.0) {
        let (name, longest) = (traffic.name(Some(&tenant)), 3.0 * traffic.calls_per_session);
        traffic.tenants_calls_per_session.insert(name, (calls / sessions).min(longest));
    }
    Ok(())
}

/// A server's traffic, with the reservation of the memory that a search of it takes.
pub(super) struct ReservedTraffic {
    pub traffic: Traffic,
    _memory: MemoryReservation,
}

/// The history, and the tenants' days. Each search holds its own `Arc`, since it may outlive its request.
pub(super) async fn read(
    watched: &Watched<'_>,
) -> Result<(Arc<ReservedTraffic>, Customers), QueryError> {
    #[derive(Deserialize)]
    struct Use {
        dependency: String,
        tool: String,
    }
    let history = &watched.history;
    let (mut traffic, is_small) =
        (Traffic::new(Periods::new(watched.start, watched.now)), watched.calls_seen() <= FEW_CALLS);
    let calls = async {
        read_calls(history, if is_small { Part::AllByTenant } else { Part::All }, &mut traffic)
            .await?;
        read_failures(watched, &mut traffic).await
    };
    let uses = history.fetch::<Use>(history.dependency_rollups()?, DEPENDENCIES);
    let ((), customers, uses) = futures::try_join!(calls, read_customers(watched), uses)?;
    uses.iter().for_each(|it| traffic.add_dependency(&it.dependency, &it.tool));
    traffic.calls_per_session = watched.calls_per_session().await?;
    traffic.tenants = customers.iter().len();

    let memory = history.snapshot.reservation("the search for findings");
    memory.try_resize(traffic.bytes())?;
    if is_small && traffic.tenants > 0 {
        read_session_lengths(history, &mut traffic).await?;
    } else {
        for tenant in suspect_tenants(&traffic, &customers, watched.lately) {
            let own = history.and(Condition::Is(Dimension::Tenant, Some(tenant)))?;
            read_calls(&own, Part::OneTenant, &mut traffic).await?;
            read_session_lengths(&own, &mut traffic).await?;
        }
    }
    Ok((Arc::new(ReservedTraffic { traffic, _memory: memory }), customers))
}
