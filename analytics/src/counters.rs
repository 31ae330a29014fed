//! The counts of calls that `/metrics` gives to Prometheus.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Deserialize;
use uptake_query::{Filter, QueryError, Snapshot};
use uptake_schemas::{CallCounters, Status, ToolCounts};

/// The most tools of a project that have series of their own. The others share one.
const MAX_TOOLS: usize = 200;
/// A name that no plan or listing has and that never succeeded gets series only while there are fewer tools
/// than this, so that agents' guesses cannot crowd out the real ones.
const MAX_TOOLS_WITH_GUESSES: usize = 50;

const COUNTS: &str = "
SELECT server, plan_tool AS tool, status, latency_band AS band, sum(weight) AS calls, sum(total_ms) AS total_ms
FROM selected GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4";

/// The stored and the expired calls, by server and tool.
async fn all_calls(snapshot: &Snapshot) -> Result<CallCounters, QueryError> {
    #[derive(Deserialize)]
    struct Row {
        server: Option<String>,
        tool: Option<String>,
        status: Status,
        band: Option<usize>,
        calls: f64,
        total_ms: Option<f64>,
    }
    let (stored, mut all) = (snapshot.select(Filter::default())?, CallCounters::default());
    for Row { server, tool, status, band, calls, total_ms } in
        stored.fetch(stored.call_rollups()?, COUNTS).await?
    {
        let [server, tool] =
            [&server, &tool].map(|name| name.as_deref().unwrap_or(CallCounters::OTHER));
        all.add(server, tool, &ToolCounts::of(status, band, calls, total_ms.unwrap_or(0.0)));
    }
    for (server, tool, counts) in snapshot.tables.retention_state().expired_calls.iter() {
        all.add(server, snapshot.tools.planned_name(Some(server), tool), counts);
    }
    Ok(all)
}

/// The counts as they are now, with bounded labels. A tool that has series keeps them.
pub async fn call_counters(snapshot: &Snapshot) -> Result<CallCounters, QueryError> {
    let (all, earlier) = (all_calls(snapshot).await?, &snapshot.metadata.call_counters);
    let known = BTreeSet::from_iter(snapshot.tools.known(None));
    let is_guess = |tool: &str, counts: &ToolCounts| {
        counts.by_status[Status::Ok as usize] == 0.0 && !known.contains(tool)
    };
    let mut counters = CallCounters::default();
    earlier.iter().for_each(|(server, tool, _)| counters.add(server, tool, &ToolCounts::default()));
    let rank = |(_, tool, counts): &(&str, &str, &ToolCounts)| {
        (is_guess(tool, counts), Reverse(counts.by_status.iter().sum::<f64>() as u64))
    };
    for (server, tool, counts) in all.iter().sorted_by_key(rank) {
        let most = if is_guess(tool, counts) { MAX_TOOLS_WITH_GUESSES } else { MAX_TOOLS };
        // Sums of durations differ in their last digits with the order of the rows, which is no rise.
        counters.add_up_to(
            most,
            server,
            tool,
            &ToolCounts { total_ms: counts.total_ms.round(), ..*counts },
        );
    }
    Ok(counters)
}
