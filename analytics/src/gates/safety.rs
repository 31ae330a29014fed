//! Gathers what the safety checks and the checks of the tools need.

use arrow::datatypes::DataType;
use datafusion::prelude::*;
use serde::Deserialize;
use uptake_gates::{CallGroup, Evaluation, GateInputs, Listing, UnansweredRound};
use uptake_query::expr::time_literal;
use uptake_query::{QueryError, Selection, collect};
use uptake_schemas::{CallKind, GoldenRun, Probe, Timestamp};

use crate::listings::listings_in;
use crate::metrics::reached_tool;
use crate::rounds::unanswered_rounds;

const WITH_UI: &str = "
    SELECT DISTINCT plan_tool AS tool FROM selected
    WHERE coalesce(client_ui, '') <> 'false' AND plan_tool IS NOT NULL";

/// Runs a query whose one column is `tool`.
async fn tool_names(
    judged: &Selection<'_>,
    calls: DataFrame,
    sql: &str,
) -> Result<Vec<String>, QueryError> {
    #[derive(Deserialize)]
    struct Named {
        tool: String,
    }
    let rows: Vec<Named> = collect(judged.query(calls, sql).await?).await?;
    Ok(rows.into_iter().map(|row| row.tool).collect())
}

/// The aliases whose last call was refused as an unknown tool, or whose every call was the caller's
/// mistake.
async fn dead_aliases(judged: &Selection<'_>) -> Result<Vec<String>, QueryError> {
    const ALL: &str = "
        SELECT tool, max(last_time) AS last, bool_and(coalesce(cause = 'caller', false)) AS only_mistakes
        FROM selected WHERE tool <> plan_tool GROUP BY tool";
    const REFUSED: &str = "
        SELECT tool AS refused_tool, max(last_time) AS last_refused FROM selected
        WHERE error_message ILIKE '%unknown tool%' OR error_message ILIKE '%tool%not found%' GROUP BY 1";
    let all = judged.query(judged.call_rollups()?, ALL).await?;
    let refused = judged.query(judged.failure_rollups()?, REFUSED).await?;
    let aliases = all.join(refused, JoinType::Left, &["tool"], &["refused_tool"], None)?;
    let both = aliases.select_columns(&["tool", "last", "only_mistakes", "last_refused"])?;
    tool_names(
        judged,
        both,
        "SELECT tool FROM selected WHERE only_mistakes OR last_refused = last ORDER BY 1",
    )
    .await
}

/// The part of [`GateInputs`] that this file gathers, while other queries gather the rest.
#[derive(Default)]
pub(super) struct SafetyInputs {
    call_groups: Vec<CallGroup>,
    unanswered: Vec<UnansweredRound>,
    listings: Vec<Listing>,
    called_with_ui: Vec<String>,
    dead_aliases: Vec<String>,
    probes: Vec<Probe>,
    golden_runs: Vec<GoldenRun>,
}

impl SafetyInputs {
    pub fn added_to(self, others: GateInputs) -> GateInputs {
        GateInputs {
            call_groups: self.call_groups,
            unanswered: self.unanswered,
            listings: self.listings,
            called_with_ui: self.called_with_ui,
            dead_aliases: self.dead_aliases,
            probes: self.probes,
            golden_runs: self.golden_runs,
            ..others
        }
    }
}

/// `judged` is the plan's server and environments, since the window began.
pub(super) async fn gather(
    judged: &Selection<'_>,
    evaluation: &Evaluation<'_>,
) -> Result<SafetyInputs, QueryError> {
    let mut inputs = SafetyInputs::default();
    // Grouping by this number keeps the calls on either side of an incident's end apart.
    let ends = evaluation.incident_ends();
    let has_ended = |&end| cast(col("time").gt_eq(time_literal(end)), DataType::Int32);
    let incidents_before = ends.iter().map(has_ended).fold(lit(0), |sum, one| sum + one);
    let rows = judged
        .rollups_cut_at(&ends)?
        .with_column("incidents_before", incidents_before)?
        .with_column("reached_tool", reached_tool())?;
    inputs.call_groups =
        collect(judged.query(rows, include_str!("call_groups.sql")).await?).await?;
    inputs.listings = listings_in(&judged.during(None, Some(evaluation.until))?).await?;

    if inputs.call_groups.iter().any(|group| group.kind == CallKind::Interim) {
        let rounds = unanswered_rounds(judged)
            .await?
            .filter(col("is_overdue"))?
            .drop_columns(&["is_overdue"])?;
        inputs.unanswered = collect(rounds).await?;
    }
    if inputs.listings.last().is_some_and(|latest| latest.tools.iter().any(|tool| tool.has_ui)) {
        inputs.called_with_ui = tool_names(judged, judged.call_rollups()?, WITH_UI).await?;
    }
    let plan = evaluation.plan;
    if plan.tools.values().any(|tool| !tool.aliases.is_empty()) {
        inputs.dead_aliases = dead_aliases(judged).await?;
    }
    let is_relevant = |probe: &&Probe| {
        probe.server.as_ref().is_none_or(|server| *server == plan.server)
            && probe.time < evaluation.until
    };
    inputs.probes = judged.snapshot.metadata.probes.iter().filter(is_relevant).cloned().collect();
    let runs = judged.snapshot.metadata.golden_runs.iter();
    let runs = runs
        .filter(|run| run.server == plan.server && Timestamp::from(run.time) < evaluation.until);
    inputs.golden_runs = runs.cloned().collect();
    Ok(inputs)
}
