//! Runs the queries behind a set of figures, and joins their results.

use std::collections::HashMap;

use datafusion::prelude::DataFrame;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use serde::Deserialize;
use uptake_query::{Dimension, QueryError, Selection};

use super::measure_set::{MeasureSet, SESSIONS, SUMS};
use super::sums::Sums;

/// The value of each dimension, in order. An unknown one is `None`.
pub(crate) type Key = Vec<Option<String>>;
pub(super) type Groups = HashMap<Key, Sums>;

/// How many of one table's queries run at once. One can then be planned while another runs.
const QUERIES_AT_ONCE: usize = 2;

/// Some rollups of a selection, grouped by some dimensions. With none, they are one group.
pub(crate) struct Grouping<'a> {
    pub selection: &'a Selection<'a>,
    pub rollups: DataFrame,
    pub dimensions: &'a [Dimension],
}

impl Grouping<'_> {
    /// Runs one query over `rollups`. `rest` ends it, as with an order or a limit.
    pub(super) async fn query(
        &self,
        rollups: DataFrame,
        select_list: &str,
        rest: &str,
    ) -> Result<Vec<(Key, Sums)>, QueryError> {
        #[derive(Deserialize)]
        struct Row {
            #[serde(flatten)]
            sums: Sums,
            /// The value of each dimension, under the name `by_DIMENSION`.
            #[serde(flatten)]
            keys: HashMap<String, Option<String>>,
        }
        let names = self.dimensions.iter().map(|dimension| format!("by_{dimension}")).collect_vec();
        let values = self.dimensions.iter().map(|dimension| dimension.sql()).collect_vec();
        let keys =
            values.iter().zip(&names).map(|(value, name)| format!("{value} AS {name}, ")).join("");
        let group_by = if values.is_empty() { "" } else { "GROUP BY" };
        let sql = format!(
            "SELECT {keys}{select_list} FROM selected {group_by} {} {rest}",
            values.join(", ")
        );
        let rows: Vec<Row> = self.selection.fetch(rollups, &sql).await?;
        let keyed = |mut row: Row| {
            (names.iter().map(|name| row.keys.remove(name).flatten()).collect(), row.sums)
        };
        Ok(rows.into_iter().map(keyed).collect())
    }

    /// The queries that together count the sessions: each one's rollups, and its select list.
    fn session_queries(&self) -> Result<Vec<(DataFrame, &'static str)>, QueryError> {
        let parts = self.selection.session_parts(self.dimensions).into_iter();
        parts.map(|part| Ok((self.rollups.clone().filter(part)?, SESSIONS))).collect()
    }

    /// Runs the queries, and joins the aggregates that they give for each group.
    async fn joined(&self, queries: Vec<(DataFrame, &str)>) -> Result<Groups, QueryError> {
        let results =
            queries.into_iter().map(|(rollups, list)| self.query(rollups, list, "")).collect_vec();
        let mut results = futures::stream::iter(results).buffer_unordered(QUERIES_AT_ONCE);
        let mut groups = Groups::new();
        while let Some(rows) = results.try_next().await? {
            for (key, sums) in rows {
                groups.entry(key).or_default().absorb(sums);
            }
        }
        Ok(groups)
    }

    /// The number of distinct sessions in each group that has any.
    pub async fn sessions(&self) -> Result<HashMap<Key, u64>, QueryError> {
        let groups = self.joined(self.session_queries()?).await?;
        let counts = groups.into_iter().filter_map(|(key, sums)| Some((key, sums.sessions?)));
        Ok(counts.filter(|(_, sessions)| *sessions > 0).collect())
    }

    /// The sums and the measures of each group, or `None` if there are more than `most` groups.
    pub(super) async fn figures(
        &self,
        measures: MeasureSet,
        most: usize,
    ) -> Result<Option<Groups>, QueryError> {
        // Single calls are best read once for everything.
        let is_one_query = !self.selection.has_rollups_by(self.dimensions);
        let lists = measures.select_lists(self.dimensions);
        let expensive =
            lists.iter().map(String::as_str).chain(measures.sessions.then_some(SESSIONS));
        let first = [SUMS].into_iter().chain(expensive.filter(|_| is_one_query)).join(", ");
        let limit = format!("LIMIT {}", most + 1);
        let sums = self.query(self.rollups.clone(), &first, &limit);
        let mut others = Vec::new();
        if !is_one_query {
            others.extend(lists.iter().map(|list| (self.rollups.clone(), list.as_str())));
            if measures.sessions {
                others.extend(self.session_queries()?);
            }
        }
        // The expensive queries wait until the groups are known to be few, unless there is only one.
        let (rows, others) = if self.dimensions.is_empty() {
            futures::try_join!(sums, self.joined(others))?
        } else {
            let rows = sums.await?;
            if rows.len() > most {
                return Ok(None);
            }
            (rows, self.joined(others).await?)
        };
        let mut groups = Groups::from_iter(rows);
        if measures.sessions && !is_one_query {
            groups.values_mut().for_each(|sums| sums.sessions = Some(0));
        }
        for (key, sums) in others {
            groups.entry(key).or_default().absorb(sums);
        }
        Ok(Some(groups))
    }
}
