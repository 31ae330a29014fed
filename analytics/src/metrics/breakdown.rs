//! Figures of a selection, in total and by dimension.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use datafusion::prelude::*;
use itertools::Itertools;
use serde::Deserialize;
use uptake_query::expr::is_kept;
use uptake_query::{Dimension, QueryError, Selection};
use uptake_schemas::CallKind;

use super::attempts::mark_attempts;
use super::figures::Figures;
use super::measure::Measure;
use super::measure_set::MeasureSet;
use super::merged::MergedRollups;
use super::row::BreakdownRow;
use super::sums::Sums;

/// The most rows in a breakdown.
const MAX_GROUPS: usize = 500_000;
/// The most values of a dimension that callers can make up, such as a tool's name. The rest share a row.
const MAX_NAMES: usize = 10_000;
const OTHER_NAMES: &str = "(other names)";

/// The figures of all selected calls. Distinct counts and percentiles are computed only if they are
/// among `measures`.
pub async fn total_figures(
    selection: &Selection<'_>,
    measures: &[Measure],
) -> Result<Figures, QueryError> {
    Aggregator { selection, merged: None }.totals(measures).await
}

/// Like [`total_figures`], for each value of the dimensions. The rows are in order of time, and then
/// with the most calls first.
pub async fn figures_by(
    selection: &Selection<'_>,
    dimensions: &[Dimension],
    measures: &[Measure],
) -> Result<Vec<BreakdownRow>, QueryError> {
    Aggregator { selection, merged: None }.by(dimensions, measures).await
}

/// Computes a selection's figures, from its merged rollups where those have enough detail.
pub struct Aggregator<'a> {
    pub selection: &'a Selection<'a>,
    pub merged: Option<&'a MergedRollups>,
}

/// One row of the query behind a breakdown.
#[derive(Deserialize)]
struct Group {
    #[serde(flatten)]
    sums: Sums,
    /// The value of each dimension, under the name `by_DIMENSION`.
    #[serde(flatten)]
    keys: HashMap<String, Option<String>>,
}

impl Aggregator<'_> {
    /// See [`total_figures`].
    pub async fn totals(&self, measures: &[Measure]) -> Result<Figures, QueryError> {
        let measures = MeasureSet::of(measures);
        let sql = format!("SELECT {} FROM selected", measures.select_sql());
        let sums: Sums = self.selection.fetch_one(self.source(&[], measures)?, &sql).await?;
        Ok(sums.figures(sums.calls()))
    }

    /// See [`figures_by`]. By tool alone, the known tools with no calls get a row too.
    pub async fn by(
        &self,
        dimensions: &[Dimension],
        measures: &[Measure],
    ) -> Result<Vec<BreakdownRow>, QueryError> {
        let dimensions = dimensions.iter().copied().unique().collect_vec();
        if dimensions.is_empty() {
            return Ok(Vec::new());
        }
        let measures = MeasureSet::of(measures);
        let groups = self.groups(&dimensions, measures).await?;
        let all_calls = groups.iter().map(|group| group.sums.calls()).sum();
        let row = |mut group: Group| {
            let with_value =
                |&dimension| (dimension, group.keys.remove(&format!("by_{dimension}")).flatten());
            BreakdownRow {
                keys: dimensions.iter().map(with_value).collect(),
                figures: group.sums.figures(all_calls),
                attempt: None,
            }
        };
        let mut rows = groups.into_iter().map(row).collect_vec();
        if dimensions == [Dimension::Tool] {
            rows.extend(self.uncalled_tools(&rows, Sums::of_no_call(measures).figures(all_calls)));
        }
        if dimensions.contains(&Dimension::Tool) {
            mark_attempts(self.selection, &mut rows).await?;
        }
        rows.sort_by_cached_key(|row| {
            let values = |is_time| {
                row.keys
                    .iter()
                    .filter(|key| key.0.is_time() == is_time)
                    .map(|key| key.1.clone())
                    .collect_vec()
            };
            (values(true), Reverse(row.figures.calls), values(false))
        });
        Ok(rows)
    }

    /// The fewest rows that have these dimensions and measures, with the columns of rollups.
    fn source(
        &self,
        dimensions: &[Dimension],
        measures: MeasureSet,
    ) -> Result<DataFrame, QueryError> {
        if !dimensions.iter().all(|dimension| dimension.is_in_rollups()) {
            return Ok(self.selection.as_single_rollups()?.filter(is_kept(CallKind::Call))?);
        }
        match self.merged.filter(|merged| merged.can_answer(dimensions, measures)) {
            Some(merged) => merged.rows(self.selection),
            None => self.selection.call_rollups(),
        }
    }

    async fn groups(
        &self,
        dimensions: &[Dimension],
        measures: MeasureSet,
    ) -> Result<Vec<Group>, QueryError> {
        let columns = dimensions
            .iter()
            .map(|dimension| format!("{} AS by_{dimension}", dimension.sql()))
            .join(", ");
        let keys = dimensions.iter().map(|dimension| dimension.sql()).join(", ");
        let sql =
            format!("SELECT {columns}, {} FROM selected GROUP BY {keys}", measures.select_sql());
        let fetch = async |calls, most: usize| {
            self.selection.fetch::<Group>(calls, &format!("{sql} LIMIT {}", most + 1)).await
        };

        let mut calls = self.source(dimensions, measures)?;
        let names = dimensions.iter().filter(|dimension| dimension.is_name()).collect_vec();
        if !names.is_empty() {
            let groups = fetch(calls.clone(), MAX_NAMES).await?;
            if groups.len() <= MAX_NAMES {
                return Ok(groups);
            }
            for name in names {
                calls = self.with_rare_names_merged(calls, &name.sql())?;
            }
        }
        let groups = fetch(calls, MAX_GROUPS).await?;
        if groups.len() > MAX_GROUPS {
            return Err(QueryError::InvalidRequest(format!(
                "the breakdown has over {MAX_GROUPS} rows; choose a shorter range, or fewer keys"
            )));
        }
        Ok(groups)
    }

    /// The calls, with [`OTHER_NAMES`] in this column for all but its commonest values.
    fn with_rare_names_merged(
        &self,
        calls: DataFrame,
        column: &str,
    ) -> Result<DataFrame, QueryError> {
        let commonest = self.selection.top(col(column), MAX_NAMES)?;
        let joined = calls.join(commonest, JoinType::Left, &[column], &["top"], None)?;
        let name = when(col(column).is_not_null().and(col("top").is_null()), lit(OTHER_NAMES))
            .otherwise(col(column))?;
        Ok(joined.with_column(column, name)?.drop_columns(&["top"])?)
    }

    /// A row with `no_calls` for each planned or listed tool that `rows` lack.
    fn uncalled_tools(&self, rows: &[BreakdownRow], no_calls: Figures) -> Vec<BreakdownRow> {
        let Selection { snapshot, filter, .. } = self.selection;
        let called: BTreeSet<_> = rows.iter().filter_map(|row| row.key(Dimension::Tool)).collect();
        let row = |&tool: &&str| BreakdownRow {
            keys: vec![(Dimension::Tool, Some(tool.to_owned()))],
            figures: no_calls.clone(),
            attempt: None,
        };
        let known = snapshot.tools.known(filter.server.as_deref());
        known.difference(&called).filter(|tool| filter.allows_tool(tool)).map(row).collect()
    }
}
