//! The findings that need single calls. The latest calls are read once for both of them.

use datafusion::prelude::*;
use uptake_findings::Finding;
use uptake_query::{QueryError, for_each_batch};

use super::duplicate_writes::{self, WriteTimes};
use super::runaways::{self, CallsByHour};
use super::watched::Watched;

/// Roughly what the two searches hold of a call.
const BYTES_OF_A_CALL: usize = 64;

/// The runaway agents, and then the writes that may have run twice.
pub(super) async fn find(watched: &Watched<'_>) -> Result<Vec<Finding>, QueryError> {
    let latest = watched.latest()?;
    let is_named = col("caller_hash").is_not_null().and(col("plan_tool").is_not_null());
    let calls = latest.calls()?.filter(is_named)?;
    let mut columns = Vec::from(["time", "caller_hash", "plan_tool"].map(col));
    columns.extend(CallsByHour::columns(&latest)?);
    columns.extend(WriteTimes::columns(&calls)?);

    let (mut by_hour, mut writes) = (CallsByHour::default(), WriteTimes::default());
    let memory = latest.snapshot.reservation("the latest calls");
    for_each_batch(calls.clone().select(columns)?, |batch| {
        by_hour.add(batch);
        writes.add(batch);
        Ok(memory.try_grow(BYTES_OF_A_CALL * batch.num_rows())?)
    })
    .await?;
    let (runaways, duplicates) = futures::try_join!(
        runaways::find(watched, calls.clone(), by_hour),
        duplicate_writes::find(watched, calls, writes),
    )?;
    Ok(runaways.into_iter().chain(duplicates).collect())
}
