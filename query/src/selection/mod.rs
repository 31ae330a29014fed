//! The calls that a figure is about.

mod conditions;
mod sessions;

use std::sync::Arc;

use datafusion::prelude::*;
use foldhash::HashSet;
use uptake_schemas::{Audience, Interval, Timestamp, Vantage};

use crate::expr::{is_during, is_in, is_within};
use crate::functions::with_aggregates;
use crate::paging::{PagedRows, RowRange};
use crate::records::{FromRow, collect};
use crate::rollups::RowSet;
use crate::tables::calls::{CallFiles, CallsTable, Detail};
use crate::{CallPredicate, Condition, Dimension, Filter, QueryError, Snapshot};

/// The rows of a snapshot that match a [`Filter`].
///
/// A query of rollups must give the same answer however its calls are grouped into rows. It sums
/// `weight` or `seen` and never counts rows, and it uses `time` only as a day or as the earliest time.
#[derive(Clone)]
pub struct Selection<'a> {
    pub snapshot: &'a Snapshot,
    pub filter: Filter,
}

/// The table, less the columns that the SQL does not name. It has over a hundred, and each slows planning.
/// The SQL must write names in lower case, and its `*` stands for the columns that it names elsewhere.
fn with_columns_named_in(sql: &str, table: DataFrame) -> Result<DataFrame, QueryError> {
    let words = HashSet::from_iter(sql.split(|it: char| !it.is_alphanumeric() && it != '_'));
    let mut columns = table.schema().columns();
    columns.retain(|column| words.contains(column.name()));
    Ok(table.select(columns.into_iter().map(Expr::Column))?)
}

impl Snapshot {
    pub fn select(&self, mut filter: Filter) -> Result<Selection<'_>, QueryError> {
        if filter.from.zip(filter.to).is_some_and(|(from, to)| from > to) {
            return Err(QueryError::InvalidRequest("the range ends before it starts".into()));
        }
        for condition in &mut filter.conditions {
            if let Condition::Is(Dimension::Tool, Some(name)) = condition {
                *name = self.tools.planned_name(filter.server.as_deref(), name).to_owned();
            }
        }
        Ok(Selection { snapshot: self, filter })
    }
}

impl<'a> Selection<'a> {
    /// The matching rows of every kind: calls, other requests, interim rounds and duplicates.
    pub fn rows(&self) -> Result<DataFrame, QueryError> {
        self.table(RowSet::All, Detail::SingleCalls)
    }

    /// The rows that count as calls.
    pub fn calls(&self) -> Result<DataFrame, QueryError> {
        self.table(RowSet::Calls, Detail::SingleCalls)
    }

    /// The calls of these times, for which only their files are read. It also has whichever calls between
    /// the times are in those files, so the caller must pick the ones that it wants.
    pub(crate) fn calls_around(&self, times: Vec<Interval>) -> Result<DataFrame, QueryError> {
        let times = Interval::union(times);
        let files = self
            .snapshot
            .files
            .of_single_calls(|file| times.iter().any(|time| time.overlaps(file.time)));
        let is_near = times.into_iter().reduce(Interval::hull).map_or(lit(false), is_within);
        Ok(self.table_of(files.into(), RowSet::Calls, Detail::SingleCalls)?.filter(is_near)?)
    }

    /// Like [`Self::rows`], as rollups.
    pub fn rollups(&self) -> Result<DataFrame, QueryError> {
        self.rollups_cut_at(&[])
    }

    /// Like [`Self::rollups`], where no rollup holds calls from both sides of any of these times.
    pub fn rollups_cut_at(&self, cuts: &[Timestamp]) -> Result<DataFrame, QueryError> {
        self.rollups_of(RowSet::All, cuts, &[])
    }

    /// Like [`Self::calls`], as rollups.
    pub fn call_rollups(&self) -> Result<DataFrame, QueryError> {
        self.call_rollups_cut_at(&[])
    }

    pub fn call_rollups_cut_at(&self, cuts: &[Timestamp]) -> Result<DataFrame, QueryError> {
        self.rollups_of(self.set_of_calls(), cuts, &[])
    }

    /// Like [`Self::call_rollups`], for a query that groups by these dimensions. Hours and minutes need
    /// finer rollups than days do.
    pub fn call_rollups_by(&self, dimensions: &[Dimension]) -> Result<DataFrame, QueryError> {
        self.rollups_of(self.set_of_calls(), &[], dimensions)
    }

    /// Like [`Self::call_rollups_by`], for a part of the range. A ranking, such as the top user, is
    /// still that of the whole range. With [`Self::during`] it would be that of the part.
    pub fn call_rollups_between(
        &self,
        from: Option<Timestamp>,
        to: Option<Timestamp>,
        dimensions: &[Dimension],
    ) -> Result<DataFrame, QueryError> {
        let cuts = Vec::from_iter(from.into_iter().chain(to));
        Ok(self.rollups_of(self.set_of_calls(), &cuts, dimensions)?.filter(is_during(from, to))?)
    }

    /// The rollups of the calls that failed.
    pub fn failure_rollups(&self) -> Result<DataFrame, QueryError> {
        self.rollups_of(RowSet::FailedCalls, &[], &[])
    }

    /// The rollups of the calls that used each `dependency`.
    pub fn dependency_rollups(&self) -> Result<DataFrame, QueryError> {
        self.rollups_of(RowSet::Dependencies, &[], &[])
    }

    /// The rollups of the requests that carry a `listing`.
    pub fn listing_rollups(&self) -> Result<DataFrame, QueryError> {
        self.rollups_of(RowSet::Listings, &[], &[])
    }

    /// The rollups of the requests that read a resource or get a prompt.
    pub fn read_rollups(&self, dimensions: &[Dimension]) -> Result<DataFrame, QueryError> {
        self.rollups_of(RowSet::Reads, &[], dimensions)
    }

    /// The same filter, with one more condition.
    pub fn and(&self, condition: Condition) -> Result<Selection<'a>, QueryError> {
        let mut filter = self.filter.clone();
        filter.conditions.push(condition);
        self.snapshot.select(filter)
    }

    /// Whether stored rollups are likely to answer for this selection, by these dimensions. Several narrow
    /// queries are then quicker than one wide one, since each can read another kind.
    pub fn has_rollups_by(&self, dimensions: &[Dimension]) -> bool {
        let (conditions, mut batches) =
            (&self.filter.conditions, self.snapshot.files.batches.iter());
        batches.any(|batch| batch.time.overlaps(self.filter.time()))
            && conditions.iter().all(Condition::is_in_rollups)
            && dimensions.iter().all(|it| it.is_in_rollups())
            // A tenant's rollups are not kept apart by the client's version.
            && !(self.filter.fixes(Dimension::Tenant) && dimensions.contains(&Dimension::ClientVersion))
    }

    fn set_of_calls(&self) -> RowSet {
        let is_of_failures =
            |it: &Condition| matches!(it, Condition::Matches(CallPredicate::Failed));
        if self.filter.conditions.iter().any(is_of_failures) {
            RowSet::FailedCalls
        } else {
            RowSet::Calls
        }
    }

    fn rollups_of(
        &self,
        rows: RowSet,
        cuts: &[Timestamp],
        by: &[Dimension],
    ) -> Result<DataFrame, QueryError> {
        let ends = [self.filter.from, self.filter.to, self.snapshot.end].into_iter().flatten();
        let cuts = ends.chain(cuts.iter().copied()).collect();
        let uses = |unit: Dimension| by.contains(&unit) || self.filter.fixes(unit);
        let detail = match (uses(Dimension::Minute), uses(Dimension::Hour)) {
            (true, _) => Detail::SingleCalls,
            // Every time zone's hours start at the start of a quarter.
            (false, true) => Detail::QuarterHours { cuts },
            (false, false) => Detail::Rollups { cuts },
        };
        self.table(rows, detail)
    }

    fn table(&self, rows: RowSet, detail: Detail) -> Result<DataFrame, QueryError> {
        self.table_of(self.snapshot.files.clone(), rows, detail)
    }

    fn table_of(
        &self,
        files: Arc<CallFiles>,
        rows: RowSet,
        detail: Detail,
    ) -> Result<DataFrame, QueryError> {
        let table = CallsTable { files, columns: self.snapshot.columns.clone(), rows, detail };
        self.narrow(table.read(&self.snapshot.context())?)
    }

    /// The rows that pass the filter. They must have the columns that it tests.
    pub(crate) fn narrow(&self, rows: DataFrame) -> Result<DataFrame, QueryError> {
        let Self { snapshot, filter } = self;
        let end = filter.to.into_iter().chain(snapshot.end).min();
        let is_client_side = || col("vantage").eq(lit(Vantage::Client.as_str()));
        let tests = [
            filter.server.as_ref().map(|server| col("server").eq(lit(server))),
            filter.environment.as_ref().map(is_in),
            filter.environments.iter().map(is_in).reduce(Expr::or),
            filter.exclude_test.then(|| col("audience").not_eq(lit(Audience::Test.as_str()))),
            (!filter.include_client_side).then(|| not(is_client_side())),
        ];
        let matches = tests.into_iter().flatten().fold(is_during(filter.from, end), Expr::and);
        let rows = rows.filter(matches)?;
        (0..filter.conditions.len()).try_fold(rows, |rows, index| self.meeting(rows, index))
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

    /// Plans one of our own queries, in which `selected` stands for the columns of `table` that the
    /// query names.
    pub async fn query(&self, table: DataFrame, sql: &str) -> Result<DataFrame, QueryError> {
        let context = with_aggregates(self.snapshot.context());
        // Our queries are simple, and further passes would only find that nothing is left to do.
        context.state_ref().write().config_mut().options_mut().optimizer.max_passes = 1;
        context.register_table("selected", with_columns_named_in(sql, table)?.into_view())?;
        Ok(context.sql(sql).await?)
    }

    /// Runs a [`query`](Self::query) whose columns are the fields of `T`.
    pub async fn fetch<T: FromRow>(
        &self,
        table: DataFrame,
        sql: &str,
    ) -> Result<Vec<T>, QueryError> {
        collect(self.query(table, sql).await?).await
    }

    /// Like [`Self::fetch`], for a query that gives one row.
    pub async fn fetch_one<T: FromRow + Default>(
        &self,
        table: DataFrame,
        sql: &str,
    ) -> Result<T, QueryError> {
        Ok(self.fetch(table, sql).await?.pop().unwrap_or_default())
    }

    /// Like [`Self::fetch`], for some of the rows.
    pub async fn fetch_page<T: FromRow>(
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
