//! What looks like a call and is not counted as one, and what may be counted twice.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_query::{Filter, QueryError, Selection};

use crate::rounds::unanswered_rounds;

const COUNTS: &str = "
    SELECT coalesce(sum(seen) FILTER (WHERE kind = 'call' AND set_aside), 0) AS set_aside,
           coalesce(sum(seen) FILTER (WHERE kind = 'call' AND vantage = 'client'), 0) AS client_side,
           coalesce(sum(seen) FILTER (WHERE kind = 'in_process'), 0) AS in_process,
           coalesce(sum(seen) FILTER (WHERE kind = 'interim' AND NOT set_aside), 0) AS interim,
           count(DISTINCT emitter) FILTER (WHERE kind = 'call' AND NOT set_aside) AS emitters
    FROM selected";

const NO_SERVER: &str = "SELECT coalesce(sum(seen), 0) AS seen FROM selected WHERE server IS NULL";

/// Finds calls that two sources may both have reported. Only sealed calls of format 1 can be like
/// that, since later ones are paired as twins.
const LOOK_ALIKE: &str = "
    SELECT 1 FROM (
        SELECT time, emitter, jsonrpc_id, lag(time) OVER turn AS other_time,
               lag(emitter) OVER turn AS other_emitter, lag(jsonrpc_id) OVER turn AS other_id
        FROM selected WHERE sources IS NULL AND vantage = 'server'
        WINDOW turn AS (PARTITION BY server, environment, tool ORDER BY time, emitter)
    )
    WHERE emitter <> other_emitter AND coalesce(jsonrpc_id = other_id, true)
      AND time - INTERVAL '20 milliseconds' <= other_time";

/// The numbers of reports that are not counted as calls. They are not weighted by sampling.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Apart")]
pub struct ExcludedCounts {
    /// Second reports of calls that two sources saw. Their facts are pooled in the call.
    pub set_aside: u64,
    /// Calls that only the asking side saw.
    pub client_side: u64,
    /// Calls of the asking side that name no server, and so are in no one server's figures.
    #[serde(default)]
    pub no_server: u64,
    /// Tools that other tools ran.
    pub in_process: u64,
    /// Rounds that stopped to ask for input.
    pub interim: u64,
    /// Interim rounds that no round of the same server, tool and caller followed in 15 minutes.
    #[serde(default)]
    pub unanswered: u64,
    /// Calls that an earlier release may have counted twice, and whose spans have expired.
    #[serde(default)]
    pub look_alike: u64,
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    emitters: u64,
}

pub async fn excluded_counts(selection: &Selection<'_>) -> Result<ExcludedCounts, QueryError> {
    #[derive(Default, Deserialize)]
    struct Count {
        seen: u64,
    }
    let both_sides = Filter { include_client_side: true, ..selection.filter.clone() };
    let rows = selection.snapshot.select(both_sides.clone())?.rollups()?;
    let unnamed =
        selection.snapshot.select(Filter { server: None, ..both_sides })?.call_rollups()?;
    let (mut counts, Count { seen }) = futures::try_join!(
        selection.fetch_one::<ExcludedCounts>(rows, COUNTS),
        selection.fetch_one(unnamed, NO_SERVER),
    )?;
    counts.no_server = seen;
    if counts.emitters > 1 && selection.snapshot.tables.retention_state().sealed.is_some() {
        counts.look_alike =
            selection.query(selection.calls()?, LOOK_ALIKE).await?.count().await? as u64;
    }
    if counts.interim > 0 {
        counts.unanswered = unanswered_rounds(selection).await?.count().await? as u64;
    }
    Ok(counts)
}
