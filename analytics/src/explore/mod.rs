//! The questions that only the dashboard asks. An answer is rows of named values, which pages, CSV
//! and the API lay out alike.

mod adoption;
mod calls;
mod changes;
mod clients;
mod errors;
mod quality;
mod sessions;
mod tools;
mod trace;
mod writes;

use datafusion::prelude::*;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::sql::collect;
use crate::{QueryError, Selection};
pub use calls::Kind;

pub type Record = Map<String, Value>;

/// Which rows of a long answer are wanted.
#[derive(Clone, Copy)]
pub struct RowRange {
    pub skip: usize,
    pub most: usize,
}

/// A slice of an answer, and how many rows the whole has.
#[derive(Default)]
pub struct PagedRows {
    pub rows: Vec<Record>,
    pub total: usize,
}

/// The fields of a struct.
pub fn record(value: impl Serialize) -> Record {
    serde_json::to_value(value).and_then(serde_json::from_value).unwrap_or_default()
}

/// SQL for the number of rows for which `test` holds, weighted as every count is.
fn tally(test: &str) -> String {
    format!("CAST(round(coalesce(sum(weight) FILTER (WHERE {test}), 0)) AS BIGINT)")
}

/// SQL for the columns of a query: a name, and the test of the rows that it counts.
fn tallies(columns: &[(&str, &str)]) -> String {
    columns.iter().map(|(name, test)| format!("{} AS {name}", tally(test))).join(", ")
}

impl Selection<'_> {
    async fn records(&self, table: DataFrame, sql: &str) -> Result<Vec<Record>, QueryError> {
        collect(self.query(table, sql).await?).await
    }

    async fn part(
        &self,
        table: DataFrame,
        sql: &str,
        slice: RowRange,
    ) -> Result<PagedRows, QueryError> {
        let query = self.query(table, sql).await?;
        let rows: Vec<Record> = collect(query.clone().limit(slice.skip, Some(slice.most))?).await?;
        let is_whole = slice.skip == 0 && rows.len() < slice.most;
        Ok(PagedRows { total: if is_whole { rows.len() } else { query.count().await? }, rows })
    }
}
