//! Telling the server's tools from names that callers only guessed.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::prelude::*;
use serde::Deserialize;
use uptake_query::expr::holds;
use uptake_query::{Dimension, Filter, QueryError, Selection, collect};

use super::row::{Attempt, BreakdownRow};

const NAMES: &str = "
    SELECT plan_tool AS name, bool_or(selected.reached_tool) AS reached_tool,
           bool_or(NOT coalesce(tool_exists, true)) AS was_unknown
    FROM selected WHERE plan_tool IS NOT NULL GROUP BY 1";

/// True of a call that shows its tool exists: it succeeded, or it failed inside the tool.
pub(crate) fn reached_tool() -> Expr {
    let succeeded = col("status").eq(lit("ok")).or(col("server_outcome").eq(lit("succeeded")));
    holds(succeeded.or(col("tool_exists")))
}

/// Every name that is planned, listed or was called on the server, at any time and by anyone.
async fn all_names(selection: &Selection<'_>) -> Result<BTreeMap<String, Attempt>, QueryError> {
    #[derive(Deserialize)]
    struct Called {
        name: String,
        reached_tool: bool,
        was_unknown: bool,
    }
    let Filter { server, include_client_side, .. } = selection.filter.clone();
    let known = selection.snapshot.tools.known(server.as_deref());
    let ever =
        selection.snapshot.select(Filter { server, include_client_side, ..Filter::default() })?;
    let called: Vec<Called> = collect(
        selection
            .query(ever.call_rollups()?.with_column("reached_tool", reached_tool())?, NAMES)
            .await?,
    )
    .await?;
    let called = called.into_iter().map(|it| match (it.reached_tool, it.was_unknown) {
        (true, _) => (it.name, Attempt::No),
        (false, true) => (it.name, Attempt::NoSuchTool),
        (false, false) => (it.name, Attempt::NeverSucceeded),
    });
    Ok(called.chain(known.into_iter().map(|name| (name.to_owned(), Attempt::No))).collect())
}

/// The names that are known to be the server's tools. Every other name that was called is an
/// attempt.
pub(crate) async fn real_tools(selection: &Selection<'_>) -> Result<BTreeSet<String>, QueryError> {
    Ok(all_names(selection)
        .await?
        .into_iter()
        .filter(|it| it.1 == Attempt::No)
        .map(|it| it.0)
        .collect())
}

/// Marks the rows of a breakdown by tool whose names are not the server's tools.
pub(super) async fn mark_attempts(
    selection: &Selection<'_>,
    rows: &mut [BreakdownRow],
) -> Result<(), QueryError> {
    let known = selection.snapshot.tools.known(selection.filter.server.as_deref());
    let is_suspect = |row: &BreakdownRow| {
        row.figures.errors == row.figures.calls
            && row.key(Dimension::Tool).is_some_and(|tool| !known.contains(tool))
    };
    let names =
        if rows.iter().any(is_suspect) { all_names(selection).await? } else { BTreeMap::new() };
    for row in rows {
        // The row that stands for all the rarest names is not among them.
        let of_name =
            || names.get(row.key(Dimension::Tool)?).copied().or(Some(Attempt::NeverSucceeded));
        row.attempt = if is_suspect(row) { of_name() } else { Some(Attempt::No) };
    }
    Ok(())
}
