//! Runs users' own SQL, read-only and within limits.

mod result;
mod size;
mod tables;

use arrow::datatypes::SchemaRef;
use datafusion::datasource::empty::EmptyTable;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::*;
use datafusion::sql::parser::Statement;
use std::sync::Arc;
use uptake_schemas::{CallKind, Table, correlation_schema};
use uptake_store::SavedRun;

use crate::expr::{is_kept, time_literal};
use crate::tables::scan::{scan, scan_one};
use crate::{Filter, QueryError, Snapshot};
use result::blame;
pub use result::{JsonText, Rows, SqlResult};
pub use tables::{UserTable, describe_tables, plain_type};

/// What the name of a saved correlation's table starts with.
const CORRELATION_PREFIX: &str = "correlation_";
/// The tables as users see them. `spans` follows only the filter's time and server.
pub fn user_tables(
    snapshot: &Snapshot,
    filter: Filter,
) -> Result<[(&'static str, DataFrame); 3], QueryError> {
    let conditions = [
        filter.from.map(|from| col("time").gt_eq(time_literal(from))),
        filter.to.map(|to| col("time").lt(time_literal(to))),
        filter.server.as_ref().map(|server| col("service").eq(lit(server))),
    ];
    let is_wanted = conditions.into_iter().flatten().fold(not(col("superseded")), Expr::and);
    let spans = scan(&snapshot.context(), &snapshot.tables, Table::Spans, |file| {
        file.time.overlaps(filter.time())
    })?
    .filter(is_wanted)?
    .drop_columns(&["superseded"])?
    .with_column("resource", snapshot.functions.resource_map.call(vec![col("resource")]))?;
    // A user's own tests may fail or be slow, so they must not run on more rows than they ask for.
    let rows = snapshot.without_shared_reads().select(filter)?.rows()?;
    let [calls, requests, _] = describe_tables();
    let of_kind = |kind, table: UserTable| {
        let shown = table.columns.into_iter().map(|(name, _)| ident(name));
        Ok::<_, QueryError>((table.name, rows.clone().filter(is_kept(kind))?.select(shown)?))
    };
    Ok([of_kind(CallKind::Call, calls)?, of_kind(CallKind::Request, requests)?, ("spans", spans)])
}

/// The rows of a saved correlation.
pub fn saved_rows(
    snapshot: &Snapshot,
    context: &SessionContext,
    run: &SavedRun,
) -> Result<DataFrame, QueryError> {
    Ok(scan_one(context, correlation_schema(), snapshot.handle.rows_of_run(run), run.bytes)?)
}

/// A session that has the tables which users may query.
fn user_session(snapshot: &Snapshot, filter: Option<Filter>) -> Result<SessionContext, QueryError> {
    let filter = filter.unwrap_or(Filter { include_client_side: true, ..Filter::default() });
    let context = snapshot.context();
    for (name, table) in user_tables(snapshot, filter)? {
        context.register_table(name, table.into_view())?;
    }
    for (name, run) in &snapshot.metadata.correlations {
        let rows = saved_rows(snapshot, &context, run)?;
        context.register_table(format!("{CORRELATION_PREFIX}{name}"), rows.into_view())?;
    }
    Ok(context)
}

fn not_read_only() -> QueryError {
    QueryError::InvalidRequest(
        "SQL is read-only: it cannot create, change, copy or set anything".into(),
    )
}

/// Parses a user's query, and refuses one that is too large to plan.
fn parse(context: &SessionContext, query: &str) -> Result<Statement, QueryError> {
    size::refuse_if_long(query)?;
    let state = context.state();
    let statement =
        state.sql_to_statement(query, &state.config_options().sql_parser.dialect).map_err(blame)?;
    let mut inner = &statement;
    while let Statement::Explain(explain) = inner {
        inner = &explain.statement;
    }
    let Statement::Statement(plain) = inner else { return Err(not_read_only()) };
    size::refuse_if_complex(plain)?;
    Ok(statement)
}

/// Plans a user's query, and refuses one that would change anything.
async fn plan_read_only(
    context: &SessionContext,
    statement: Statement,
) -> Result<LogicalPlan, QueryError> {
    let plan = context.state().statement_to_plan(statement).await.map_err(blame)?;
    let read_only =
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    read_only.verify_plan(&plan).map_err(|_| not_read_only())?;
    size::refuse_if_expressions_explode(&plan)?;
    Ok(plan)
}

/// Starts one read-only query over `spans`, `calls`, `requests` and saved correlations. Without a
/// filter, the tables are whole.
pub async fn start_sql<'a>(
    snapshot: &'a Snapshot,
    query: &str,
    filter: Option<Filter>,
) -> Result<SqlResult<'a>, QueryError> {
    let context = user_session(snapshot, filter)?;
    let plan = plan_read_only(&context, parse(&context, query)?).await?;
    let result = context.execute_logical_plan(plan).await.map_err(blame)?;
    Ok(SqlResult::new(snapshot, result.execute_stream().await.map_err(blame)?))
}

/// The columns that a query would give, without running it. The query may name a saved correlation
/// that does not exist yet.
pub async fn result_columns(snapshot: &Snapshot, query: &str) -> Result<SchemaRef, QueryError> {
    let context = user_session(snapshot, None)?;
    let statement = parse(&context, query)?;
    for table in context.state().resolve_table_references(&statement).map_err(blame)? {
        if table.table().starts_with(CORRELATION_PREFIX)
            && !context.table_exist(table.clone()).map_err(blame)?
        {
            context
                .register_table(table, Arc::new(EmptyTable::new(correlation_schema())))
                .map_err(blame)?;
        }
    }
    let plan = plan_read_only(&context, statement).await?;
    let checked = context.state().optimize(&plan).map_err(blame)?;
    Ok(checked.schema().inner().clone())
}
