//! Runs users' own SQL, read-only and within limits.

mod result;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::empty::EmptyTable;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::*;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use std::sync::Arc;
use uptake_schemas::{CallKind, Table, correlation_schema};
use uptake_store::SavedRun;

use crate::expr::{is_kept, time_literal};
use crate::tables::scan::{scan, scan_one};
use crate::{Filter, QueryError, Snapshot};
use result::blame;
pub use result::{JsonText, Rows, SqlResult};

/// What the name of a saved correlation's table starts with.
const CORRELATION_PREFIX: &str = "correlation_";
/// The most steps that a query's plan may have. A `WITH` table is planned again for each use, so a
/// short query can double its steps on every line.
const MAX_PLAN_STEPS: usize = 4000;
/// The most words and operators in a query. A chain of operators is a tree as deep as it is long,
/// and planning recurses over it.
const MAX_WORDS: usize = 2000;
/// Columns that only the refine job and our own queries use. Users do not see them.
const BOOKKEEPING: [&str; 16] = [
    "is_write",
    "had_user",
    "had_token",
    "kind",
    "rank",
    "set_aside",
    "session_fields",
    "listing",
    "twin",
    "sources",
    "session_from_wire",
    "jsonrpc_id_from_wire",
    "failing_dependency",
    "tool_exists",
    "sent_write",
    "caller_sampling",
];
const OF_CALLS_ONLY: [&str; 9] = [
    "tool",
    "plan_tool",
    "tier",
    "errors_visible",
    "attributes",
    "approval",
    "dry_run",
    "arguments",
    "arguments_hash",
];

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
    let rows = snapshot.select(filter)?.rows;
    let of_kind = |kind, hidden: &[&str]| {
        rows.clone().filter(is_kept(kind))?.drop_columns(&[&BOOKKEEPING, hidden].concat())
    };
    Ok([
        ("calls", of_kind(CallKind::Call, &["method"])?),
        ("requests", of_kind(CallKind::Request, &OF_CALLS_ONLY)?),
        ("spans", spans),
    ])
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

/// Plans a user's query, and refuses one that is too large or would change anything.
async fn plan_read_only(context: &SessionContext, query: &str) -> Result<LogicalPlan, QueryError> {
    let plan = context.state().create_logical_plan(query).await.map_err(blame)?;
    refuse_if_large(&plan)?;
    let read_only =
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    if read_only.verify_plan(&plan).is_err() {
        let reason = "SQL is read-only: it cannot create, change, copy or set anything";
        return Err(QueryError::InvalidRequest(reason.into()));
    }
    Ok(plan)
}

/// Starts one read-only query over `spans`, `calls`, `requests` and saved correlations. Without a
/// filter, the tables are whole.
pub async fn start_sql<'a>(
    snapshot: &'a Snapshot,
    query: &str,
    filter: Option<Filter>,
) -> Result<SqlResult<'a>, QueryError> {
    refuse_if_long(query)?;
    let context = user_session(snapshot, filter)?;
    let plan = plan_read_only(&context, query).await?;
    let result = context.execute_logical_plan(plan).await.map_err(blame)?;
    Ok(SqlResult::new(snapshot, result.execute_stream().await.map_err(blame)?))
}

/// The columns that a query would give, without running it. The query may name a saved correlation
/// that does not exist yet.
pub async fn result_columns(snapshot: &Snapshot, query: &str) -> Result<SchemaRef, QueryError> {
    refuse_if_long(query)?;
    let context = user_session(snapshot, None)?;
    let state = context.state();
    let statement =
        state.sql_to_statement(query, &state.config_options().sql_parser.dialect).map_err(blame)?;
    for table in state.resolve_table_references(&statement).map_err(blame)? {
        if table.table().starts_with(CORRELATION_PREFIX)
            && !context.table_exist(table.clone()).map_err(blame)?
        {
            context
                .register_table(table, Arc::new(EmptyTable::new(correlation_schema())))
                .map_err(blame)?;
        }
    }
    let plan = plan_read_only(&context, query).await?;
    let checked = context.state().optimize(&plan).map_err(blame)?;
    Ok(checked.schema().inner().clone())
}

fn refuse_if_large(plan: &LogicalPlan) -> Result<(), QueryError> {
    let mut steps = 0;
    plan.apply_with_subqueries(|_| {
        steps += 1;
        Ok(if steps > MAX_PLAN_STEPS {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    })?;
    if steps > MAX_PLAN_STEPS {
        return Err(QueryError::InvalidRequest(format!(
            "the query is too complex: its plan has over {MAX_PLAN_STEPS} steps. A WITH table counts again each time it is used"
        )));
    }
    Ok(())
}

/// Refuses a query with over [`MAX_WORDS`] words. Numbers, strings and commas are not counted.
fn refuse_if_long(query: &str) -> Result<(), QueryError> {
    let tokens = Tokenizer::new(&GenericDialect, query).tokenize();
    let tokens = tokens.map_err(|error| QueryError::InvalidRequest(error.to_string()))?;
    let is_free = |token: &&Token| {
        matches!(
            token,
            Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_)
        )
    };
    if tokens.iter().filter(|token| !is_free(token)).count() > MAX_WORDS {
        let advice = format!(
            "the query is too long: it may have {MAX_WORDS} words and operators. Use IN for a long OR"
        );
        return Err(QueryError::InvalidRequest(advice));
    }
    Ok(())
}
