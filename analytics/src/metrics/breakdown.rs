//! Figures of a selection, in total and by dimension.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use datafusion::prelude::*;
use itertools::Itertools;
use uptake_query::{Dimension, Period, QueryError, Selection};

use super::attempts::mark_attempts;
use super::figures::Figures;
use super::groups::{Grouping, Groups, Key};
use super::measure::Measure;
use super::measure_set::MeasureSet;
use super::row::BreakdownRow;
use super::sums::Sums;

/// The most rows in a breakdown.
pub(super) const MAX_GROUPS: usize = 500_000;
/// The most values of a dimension that callers can make up, such as a tool's name. The rest share a row.
const MAX_NAMES: usize = 10_000;
const OTHER_NAMES: &str = "(other names)";

/// The figures of all selected calls. Distinct counts and percentiles are computed only if they are
/// among `measures`.
pub async fn total_figures(
    selection: &Selection<'_>,
    measures: &[Measure],
) -> Result<Figures, QueryError> {
    let groups = groups_of(selection, &[], MeasureSet::of(measures)).await?;
    let sums = groups.into_values().next().unwrap_or_default();
    Ok(sums.figures(sums.calls()))
}

/// Like [`total_figures`], for each value of the dimensions. The rows are in order of time, and then
/// with the most calls first. By tool alone, the known tools with no calls get a row too.
pub async fn figures_by(
    selection: &Selection<'_>,
    dimensions: &[Dimension],
    measures: &[Measure],
) -> Result<Vec<BreakdownRow>, QueryError> {
    let dimensions = dimensions.iter().copied().unique().collect_vec();
    if dimensions.is_empty() {
        return Ok(Vec::new());
    }
    let measures = MeasureSet::of(measures);
    let groups = groups_of(selection, &dimensions, measures).await?;
    // In a fixed order, so that the sum is rounded the same way every time.
    let all_calls = groups.values().map(Sums::calls).sorted_by(f64::total_cmp).sum();
    let row = |(key, sums): (Key, Sums)| BreakdownRow {
        keys: dimensions.iter().copied().zip(key).collect(),
        figures: sums.figures(all_calls),
        attempt: None,
    };
    let mut rows = groups.into_iter().map(row).collect_vec();
    if dimensions == [Dimension::Tool] {
        rows.extend(uncalled_tools(
            selection,
            &rows,
            Sums::of_no_call(measures).figures(all_calls),
        ));
    }
    if dimensions.contains(&Dimension::Tool) {
        mark_attempts(selection, &mut rows).await?;
    }
    rows.sort_by_cached_key(|row| {
        let (times, names): (Vec<_>, Vec<_>) =
            row.keys.iter().cloned().partition(|key| key.0.is_time());
        // As text, the two hours that clocks show twice can be in the wrong order.
        let start = |key: &str| Period::start_of_key(key, selection.snapshot.calendar);
        let times = times.iter().map(|(_, key)| key.as_deref().and_then(start)).collect_vec();
        (times, Reverse(row.figures.calls), names.into_iter().map(|(_, name)| name).collect_vec())
    });
    Ok(rows)
}

async fn groups_of(
    selection: &Selection<'_>,
    dimensions: &[Dimension],
    measures: MeasureSet,
) -> Result<Groups, QueryError> {
    let mut grouping =
        Grouping { selection, rollups: selection.call_rollups_by(dimensions)?, dimensions };
    let names = dimensions.iter().filter(|dimension| dimension.is_name()).collect_vec();
    if !names.is_empty() {
        if let Some(groups) = grouping.figures(measures, MAX_NAMES).await? {
            return Ok(groups);
        }
        for name in names {
            grouping.rollups = with_rare_names_merged(selection, grouping.rollups, &name.sql())?;
        }
    }
    grouping.figures(measures, MAX_GROUPS).await?.ok_or_else(too_many_groups)
}

pub(super) fn too_many_groups() -> QueryError {
    QueryError::InvalidRequest(format!(
        "the breakdown has over {MAX_GROUPS} rows; choose a shorter range, or fewer keys"
    ))
}

/// The calls, with [`OTHER_NAMES`] in this column for all but its commonest values.
fn with_rare_names_merged(
    selection: &Selection,
    calls: DataFrame,
    column: &str,
) -> Result<DataFrame, QueryError> {
    let commonest = selection.top(col(column), MAX_NAMES)?;
    let joined = calls.join(commonest, JoinType::Left, &[column], &["top"], None)?;
    let name = when(col(column).is_not_null().and(col("top").is_null()), lit(OTHER_NAMES))
        .otherwise(col(column))?;
    Ok(joined.with_column(column, name)?.drop_columns(&["top"])?)
}

/// A row with `no_calls` for each planned or listed tool that `rows` lack.
fn uncalled_tools(
    selection: &Selection,
    rows: &[BreakdownRow],
    no_calls: Figures,
) -> Vec<BreakdownRow> {
    let Selection { snapshot, filter } = selection;
    let called: BTreeSet<_> = rows.iter().filter_map(|row| row.key(Dimension::Tool)).collect();
    let row = |&tool: &&str| BreakdownRow {
        keys: vec![(Dimension::Tool, Some(tool.to_owned()))],
        figures: no_calls.clone(),
        attempt: None,
    };
    let known = snapshot.tools.known(filter.server.as_deref());
    known.difference(&called).filter(|tool| filter.allows_tool(tool)).map(row).collect()
}
