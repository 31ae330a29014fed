//! The figures of several ranges of time at once. A range that starts or ends between two rollups
//! reads single calls there, and one query reads those only once for all the ranges.

use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;
use uptake_query::expr::is_during;
use uptake_query::{Condition, QueryError, Selection};
use uptake_schemas::Timestamp;

use super::figures::Figures;
use super::sums::Sums;

/// The figures of each window, in place of the selection's own range. They are only the calls, the
/// errors, the error rate and the percentiles.
pub(crate) async fn figures_in_windows(
    selection: &Selection<'_>,
    windows: &[Range<Timestamp>],
) -> Result<Vec<Figures>, QueryError> {
    // A ranking is of the calls in the range, so each window needs its own.
    let is_ranked = selection.filter.conditions.iter().any(Condition::is_ranking);
    let mut figures = Vec::new();
    for together in windows.chunks(if is_ranked { 1 } else { usize::MAX }) {
        figures.extend(in_one_query(selection, together).await?);
    }
    Ok(figures)
}

async fn in_one_query(
    selection: &Selection<'_>,
    windows: &[Range<Timestamp>],
) -> Result<Vec<Figures>, QueryError> {
    let ends = windows.iter().flat_map(|it| [it.start, it.end]).sorted().dedup().collect_vec();
    let all = selection.during(ends.first().copied(), ends.last().copied())?;
    let names = (0..windows.len()).map(|number| format!("window_{number}")).collect_vec();
    let mut rollups = all.call_rollups_cut_at(&ends)?;
    for (name, window) in names.iter().zip(windows) {
        rollups = rollups.with_column(name, is_during(Some(window.start), Some(window.end)))?;
    }
    let sums_in = |name: &String| {
        format!(
            "named_struct('calls', sum(weight) FILTER (WHERE {name}),
                          'errors', sum(weight) FILTER (WHERE {name} AND status <> 'ok'),
                          'percentiles', percentiles(durations) FILTER (WHERE {name})) AS in_{name}"
        )
    };
    let sql = format!("SELECT {} FROM selected", names.iter().map(sums_in).join(", "));
    let sums: HashMap<String, Sums> = all.fetch_one(rollups, &sql).await?;
    let figures = names.iter().map(|name| &sums[&format!("in_{name}")]);
    Ok(figures.map(|sums| sums.figures(sums.calls())).collect())
}
