//! The calls that a figure is about.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Operator, binary_expr};
use datafusion::prelude::*;
use serde::de::DeserializeOwned;
use uptake_schemas::{Audience, CallKind, Interval, Plan, Timestamp, Vantage};
use uptake_store::DataFile;

use crate::engine::with_aggregates;
use crate::one_caller::Caller;
use crate::paging::{PagedRows, RowRange};
use crate::snapshot::is_kept;
use crate::sql::collect;
use crate::{Condition, Dimension, QueryError, Snapshot};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Inclusive.
    pub from: Option<Timestamp>,
    /// Exclusive.
    pub to: Option<Timestamp>,
    pub server: Option<String>,
    /// `""` stands for calls that name none.
    pub environment: Option<String>,
    /// Like `environment`, for any of several. Empty for all.
    pub environments: Vec<String>,
    pub exclude_test: bool,
    /// Also count the calls that only the asking side saw.
    pub include_client_side: bool,
    pub conditions: Vec<Condition>,
}

impl Filter {
    /// The server and the environments that gates judge.
    pub fn of_plan(plan: &Plan) -> Self {
        Self {
            server: Some(plan.server.clone()),
            environments: plan.environments.clone(),
            ..Self::default()
        }
    }

    /// For choosing files, so it includes its end.
    pub(crate) fn time(&self) -> Interval {
        Interval {
            first: self.from.unwrap_or(Interval::ALL.first),
            last: self.to.unwrap_or(Interval::ALL.last),
        }
    }

    pub(crate) fn holds(&self, time: Timestamp) -> bool {
        self.from.is_none_or(|from| from <= time) && self.to.is_none_or(|to| time < to)
    }

    pub(crate) fn allows_tool(&self, tool: &str) -> bool {
        let is_other = |it: &_| matches!(it, Condition::Is(Dimension::Tool, name) if name.as_deref() != Some(tool));
        !self.conditions.iter().any(is_other)
    }
}

pub struct Selection<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) filter: Filter,
    /// Rows of every kind that match the filter.
    pub(crate) rows: DataFrame,
    is_wanted: fn(&DataFile) -> bool,
}

pub(crate) fn time_literal(time: Timestamp) -> Expr {
    lit(ScalarValue::TimestampNanosecond(Some(time.0), Some("UTC".into())))
}

pub(crate) fn is_in(environment: impl AsRef<str>) -> Expr {
    match environment.as_ref() {
        "" => col("environment").is_null(),
        named => col("environment").eq(lit(named)),
    }
}

/// For a column that is computed. After a plain `=`, DataFusion takes it for a constant and leaves it
/// out of a sort. It may then lose track of that, and refuse its own plan.
pub(crate) fn is_value(computed: Expr, value: &str) -> Expr {
    binary_expr(computed, Operator::IsNotDistinctFrom, lit(value))
}

/// By their names in the plan.
pub(crate) fn is_one_of(tools: &[&str]) -> Expr {
    tools.iter().map(|tool| is_value(col("plan_tool"), tool)).fold(lit(false), Expr::or)
}

impl Snapshot {
    pub fn select(&self, filter: Filter) -> Result<Selection<'_>, QueryError> {
        self.select_from(filter, |_| true)
    }

    /// The files that are not wanted may be skipped.
    pub(crate) fn select_from(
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
        let (time, caller) = (filter.time(), Caller::of(&filter.conditions));
        let rows = self.rows_of(caller, |file| file.time.overlaps(time) && is_wanted(file))?;
        Selection { snapshot: self, filter, rows, is_wanted }.narrowed()
    }
}

impl<'a> Selection<'a> {
    /// Leaves the rows that match the filter.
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

    /// The same filter over other rows.
    pub(crate) fn among(&self, rows: DataFrame) -> Result<Self, QueryError> {
        Self { rows, filter: self.filter.clone(), ..*self }.narrowed()
    }

    /// Whether a file of calls may hold any of its rows.
    pub(crate) fn reads(&self, file: &DataFile) -> bool {
        file.time.overlaps(self.filter.time()) && (self.is_wanted)(file)
    }

    pub(crate) fn calls(&self) -> Result<DataFrame, QueryError> {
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

    pub(crate) fn without(
        &self,
        is_dropped: fn(&Condition) -> bool,
    ) -> Result<Selection<'a>, QueryError> {
        let mut filter = self.filter.clone();
        filter.conditions.retain(|it| !is_dropped(it));
        self.snapshot.select(filter)
    }

    /// Plans one of our own queries, in which `selected` stands for `table`.
    pub(crate) async fn query(&self, table: DataFrame, sql: &str) -> Result<DataFrame, QueryError> {
        let context = with_aggregates(self.snapshot.context());
        context.register_table("selected", table.into_view())?;
        Ok(context.sql(sql).await?)
    }

    /// Runs a [`query`](Self::query) whose columns are the fields of `T`.
    pub(crate) async fn fetch<T: DeserializeOwned>(
        &self,
        table: DataFrame,
        sql: &str,
    ) -> Result<Vec<T>, QueryError> {
        collect(self.query(table, sql).await?).await
    }

    /// Like [`Self::fetch`], for a query that gives one row.
    pub(crate) async fn fetch_one<T: DeserializeOwned + Default>(
        &self,
        table: DataFrame,
        sql: &str,
    ) -> Result<T, QueryError> {
        Ok(self.fetch(table, sql).await?.pop().unwrap_or_default())
    }

    /// Like [`Self::fetch`], for some of the rows.
    pub(crate) async fn fetch_page<T: DeserializeOwned>(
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
