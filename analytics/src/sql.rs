//! Users' own SQL, and query results as plain values.

use arrow::array::RecordBatch;
use arrow::json::writer::{JsonArray, WriterBuilder};
use datafusion::error::DataFusionError;
use datafusion::prelude::*;
use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use serde::de::DeserializeOwned;
use uptake_schemas::{CallKind, Table};

use crate::scan::scan;
use crate::selection::time_literal;
use crate::snapshot::is_kept;
use crate::{Filter, QueryError, Snapshot, SqlResult};

/// One row of a result whose columns are not known in advance, by column name.
pub type Record = serde_json::Map<String, serde_json::Value>;

/// A chain of operators is a tree as deep as it is long, and planning recurses over it.
const MAX_WORDS: usize = 2000;
/// What a thread that runs queries needs for the longest chain.
pub const QUERY_STACK_BYTES: usize = 128 << 20;

/// Stored columns that serve the refine job and our own queries alone.
const BOOKKEEPING: [&str; 15] = [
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

impl Snapshot {
    /// The tables as users know them. Of the filter, `spans` follows the time and the server alone.
    pub(crate) fn tables(
        &self,
        filter: Filter,
    ) -> Result<[(&'static str, DataFrame); 3], QueryError> {
        let conditions = [
            filter.from.map(|from| col("time").gt_eq(time_literal(from))),
            filter.to.map(|to| col("time").lt(time_literal(to))),
            filter.server.as_ref().map(|server| col("service").eq(lit(server))),
        ];
        let is_wanted = conditions.into_iter().flatten().fold(not(col("superseded")), Expr::and);
        let spans = scan(&self.context(), &self.tables, Table::Spans, |file| {
            file.time.overlaps(filter.time())
        })?
        .filter(is_wanted)?
        .drop_columns(&["superseded"])?
        .with_column("resource", self.functions.resource_map.call(vec![col("resource")]))?;
        let rows = self.select(filter)?.rows;
        let of_kind = |kind, hidden: &[&str]| {
            rows.clone().filter(is_kept(kind))?.drop_columns(&[&BOOKKEEPING, hidden].concat())
        };
        Ok([
            ("calls", of_kind(CallKind::Call, &["method"])?),
            ("requests", of_kind(CallKind::Request, &OF_CALLS_ONLY)?),
            ("spans", spans),
        ])
    }

    /// Starts one query that can only read, over `spans`, `calls`, `requests` and saved correlations.
    /// Without a filter the tables are whole.
    pub async fn start_sql(
        &self,
        query: &str,
        filter: Option<Filter>,
    ) -> Result<SqlResult<'_>, QueryError> {
        let filter = filter.unwrap_or(Filter { include_client_side: true, ..Filter::default() });
        refuse_if_long(query)?;
        let context = self.context();
        for (name, table) in self.tables(filter)? {
            context.register_table(name, table.into_view())?;
        }
        for (name, run) in &self.metadata.correlations {
            context.register_table(
                format!("correlation_{name}"),
                self.saved_rows(&context, run)?.into_view(),
            )?;
        }

        let plan = context.state().create_logical_plan(query).await.map_err(blame)?;
        let read_only = SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false);
        if read_only.verify_plan(&plan).is_err() {
            let reason = "SQL is read-only: it cannot create, change, copy or set anything";
            return Err(QueryError::InvalidRequest(reason.into()));
        }
        let result = context.execute_logical_plan(plan).await.map_err(blame)?;
        Ok(SqlResult::new(self, result.execute_stream().await.map_err(blame)?))
    }
}

/// Values in a list are not counted.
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

/// In a user's own SQL, all but a fault of the storage or a limit is the query's.
pub(crate) fn blame(error: DataFusionError) -> QueryError {
    match error.into() {
        QueryError::Engine(reason) => QueryError::InvalidRequest(reason),
        other => other,
    }
}

/// Whether the text is SQL at all, whatever tables it names.
pub(crate) fn check_syntax(query: &str) -> Result<(), QueryError> {
    refuse_if_long(query)?;
    DFParser::parse_sql(query).map(drop).map_err(blame)
}

/// Runs a query whose columns are the fields of `T`.
pub(crate) async fn collect<T: DeserializeOwned>(query: DataFrame) -> Result<Vec<T>, QueryError> {
    let mut rows = Vec::new();
    for batch in query.collect().await? {
        rows.extend(deserialize(&batch)?);
    }
    Ok(rows)
}

pub(crate) fn deserialize<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>, QueryError> {
    let mut writer =
        WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(Vec::new());
    writer.write(batch)?;
    writer.finish()?;
    Ok(serde_json::from_slice(&writer.into_inner())?)
}
