//! The calls that a figure is about.

mod conditions;
mod rollups;

use datafusion::prelude::*;
use serde::de::DeserializeOwned;
use uptake_schemas::{Audience, CallKind, Timestamp, Vantage};
use uptake_store::DataFile;

use crate::expr::{is_in, is_kept, time_literal};
use crate::functions::with_aggregates;
use crate::paging::{PagedRows, RowRange};
use crate::records::collect;
use crate::tables::one_caller::OneCaller;
use crate::{Condition, Dimension, Filter, QueryError, Snapshot};

/// The rows of a snapshot that match a [`Filter`].
pub struct Selection<'a> {
    pub snapshot: &'a Snapshot,
    pub filter: Filter,
    /// The matching rows of every kind: calls, other requests, interim rounds and duplicates.
    pub rows: DataFrame,
    is_wanted: fn(&DataFile) -> bool,
}

impl Snapshot {
    pub fn select(&self, filter: Filter) -> Result<Selection<'_>, QueryError> {
        self.select_from(filter, |_| true)
    }

    /// Like [`Self::select`], but may skip the files for which `is_wanted` is false.
    pub fn select_from(
        &self,
        mut filter: Filter,
        is_wanted: fn(&DataFile) -> bool,
    ) -> Result<Selection<'_>, QueryError> {
        if filter.from.zip(filter.to).is_some_and(|(from, to)| from > to) {
            return Err(QueryError::InvalidRequest("the range ends before it starts".into()));
        }
        for condition in &mut filter.conditions {
            if let Condition::Is(Dimension::Tool, Some(name)) = condition {
                *name = self.tools.planned_name(filter.server.as_deref(), name).to_owned();
            }
        }
        let time = filter.time();
        let caller = OneCaller::of(&filter.conditions);
        let rows = self.rows_of(caller, |file| file.time.overlaps(time) && is_wanted(file))?;
        Selection { snapshot: self, filter, rows, is_wanted }.narrowed()
    }
}

impl<'a> Selection<'a> {
    /// Applies the filter to the rows.
    fn narrowed(mut self) -> Result<Self, QueryError> {
        let filter = &self.filter;
        let is_client_side = || col("vantage").eq(lit(Vantage::Client.as_str()));
        let conditions = [
            filter.from.map(|from| col("time").gt_eq(time_literal(from))),
            filter.to.map(|to| col("time").lt(time_literal(to))),
            self.snapshot.end.map(|end| col("time").lt(time_literal(end))),
            filter.server.as_ref().map(|server| col("server").eq(lit(server))),
            filter.environment.as_ref().map(is_in),
            filter.environments.iter().map(is_in).reduce(Expr::or),
            filter.exclude_test.then(|| col("audience").not_eq(lit(Audience::Test.as_str()))),
            (!filter.include_client_side).then(|| not(is_client_side())),
        ];
        let matches = conditions.into_iter().flatten().fold(lit(true), Expr::and);
        self.rows = self.rows.filter(matches)?;
        for index in 0..self.filter.conditions.len() {
            self.rows = self.meeting(&self.filter.conditions[index])?;
        }
        Ok(self)
    }

    /// Applies the same filter to other rows.
    fn among(&self, rows: DataFrame) -> Result<Self, QueryError> {
        Self { rows, filter: self.filter.clone(), ..*self }.narrowed()
    }

    /// Whether a file of calls may hold any of the selected rows.
    fn reads(&self, file: &DataFile) -> bool {
        file.time.overlaps(self.filter.time()) && (self.is_wanted)(file)
    }

    /// The rows that count as calls.
    pub fn calls(&self) -> Result<DataFrame, QueryError> {
        Ok(self.rows.clone().filter(is_kept(CallKind::Call))?)
    }

    /// The same filter over another range.
    pub fn during(
        &self,
        from: Option<Timestamp>,
        to: Option<Timestamp>,
    ) -> Result<Selection<'a>, QueryError> {
        self.snapshot.select(Filter { from, to, ..self.filter.clone() })
    }

    /// The same filter, less some of its conditions.
    pub fn without(&self, is_dropped: fn(&Condition) -> bool) -> Result<Selection<'a>, QueryError> {
        let mut filter = self.filter.clone();
        filter.conditions.retain(|it| !is_dropped(it));
        self.snapshot.select(filter)
    }

    /// Plans one of our own queries, in which `selected` stands for `table`.
    pub async fn query(&self, table: DataFrame, sql: &str) -> Result<DataFrame, QueryError> {
        let context = with_aggregates(self.snapshot.context());
        context.register_table("selected", table.into_view())?;
        Ok(context.sql(sql).await?)
    }

    /// Runs a [`query`](Self::query) whose columns are the fields of `T`.
    pub async fn fetch<T: DeserializeOwned>(
        &self,
        table: DataFrame,
        sql: &str,
    ) -> Result<Vec<T>, QueryError> {
        collect(self.query(table, sql).await?).await
    }

    /// Like [`Self::fetch`], for a query that gives one row.
    pub async fn fetch_one<T: DeserializeOwned + Default>(
        &self,
        table: DataFrame,
        sql: &str,
    ) -> Result<T, QueryError> {
        Ok(self.fetch(table, sql).await?.pop().unwrap_or_default())
    }

    /// Like [`Self::fetch`], for some of the rows.
    pub async fn fetch_page<T: DeserializeOwned>(
        &self,
        table: DataFrame,
        sql: &str,
        range: RowRange,
    ) -> Result<PagedRows<T>, QueryError> {
        let query = self.query(table, sql).await?;
        let rows: Vec<T> = collect(query.clone().limit(range.skip, Some(range.most))?).await?;
        let is_whole = range.skip == 0 && rows.len() < range.most;
        Ok(PagedRows { total: if is_whole { rows.len() } else { query.count().await? }, rows })
    }
}
