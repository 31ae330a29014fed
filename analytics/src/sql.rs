//! Users' own SQL, and query results as plain values.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::json::writer::{JsonArray, WriterBuilder};
use datafusion::error::DataFusionError;
use datafusion::prelude::*;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use futures::TryStreamExt;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uptake_schemas::{CallKind, Table};

use crate::scan::scan;
use crate::selection::time_literal;
use crate::snapshot::is_kept;
use crate::{Filter, QueryError, Snapshot};

const MOST_ROWS: usize = 2_000_000;
/// Of a result in memory, where each value takes about `VALUE_BYTES` beside its text.
const MOST_BYTES: usize = 1 << 30;
const VALUE_BYTES: usize = 128;
/// A chain of operators is a tree as deep as it is long, and planning recurses over it.
const MOST_WORDS: usize = 2000;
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

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Rows {
    /// No two are the same.
    pub columns: Vec<String>,
    pub rows: Vec<Map<String, Value>>,
}

impl Snapshot {
    /// Runs one query that can only read, over `spans`, `calls`, `requests` and saved correlations.
    pub async fn sql(&self, query: &str) -> Result<Rows, QueryError> {
        self.sql_within(query, Filter { include_client_side: true, ..Filter::default() }).await
    }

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
        let spans = scan(&self.context(), &self.draft, Table::Spans, |file| {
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

    pub async fn sql_within(&self, query: &str, filter: Filter) -> Result<Rows, QueryError> {
        refuse_if_long(query)?;
        let context = self.context();
        for (name, table) in self.tables(filter)? {
            context.register_table(name, table.into_view())?;
        }
        for (name, run) in &self.records.correlations {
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
            return Err(QueryError::Unanswerable(reason.into()));
        }
        let result = context.execute_logical_plan(plan).await.map_err(blame)?;
        let mut columns: Vec<String> = Vec::new();
        for field in result.schema().fields() {
            let names = (1..).map(|copy| match copy {
                1 => field.name().clone(),
                copy => format!("{}_{copy}", field.name()),
            });
            columns
                .extend(names.filter(|name| !columns.contains(name)).take(1).collect::<Vec<_>>());
        }
        let (mut rows, mut bytes) = (Vec::new(), 0);
        let mut batches = result.execute_stream().await.map_err(blame)?;
        while let Some(batch) = batches.try_next().await.map_err(blame)? {
            let sizes = batch.columns().iter().map(|it| {
                it.to_data().get_slice_memory_size().unwrap_or(0) + VALUE_BYTES * it.len()
            });
            bytes += sizes.sum::<usize>();
            if rows.len() + batch.num_rows() > MOST_ROWS || bytes > MOST_BYTES {
                let reason = format!(
                    "the result has over {MOST_ROWS} rows, or 1 GiB; narrow it, add a LIMIT, or use `uptake export`"
                );
                return Err(QueryError::Unanswerable(reason));
            }
            let fields = batch.schema_ref().fields().iter().zip(&columns);
            let fields: Vec<_> =
                fields.map(|(field, name)| (**field).clone().with_name(name)).collect();
            let renamed =
                RecordBatch::try_new(Arc::new(Schema::new(fields)), batch.columns().to_vec())?;
            rows.extend(deserialize(&renamed)?);
        }
        Ok(Rows { columns, rows })
    }
}

/// Values in a list are not counted.
fn refuse_if_long(query: &str) -> Result<(), QueryError> {
    let tokens = Tokenizer::new(&GenericDialect, query).tokenize();
    let tokens = tokens.map_err(|error| QueryError::Unanswerable(error.to_string()))?;
    let is_free = |token: &&Token| {
        matches!(
            token,
            Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_)
        )
    };
    if tokens.iter().filter(|token| !is_free(token)).count() > MOST_WORDS {
        let advice = format!(
            "the query is too long: it may have {MOST_WORDS} words and operators. Use IN for a long OR"
        );
        return Err(QueryError::Unanswerable(advice));
    }
    Ok(())
}

/// In a user's own SQL, all but a fault of the storage is the query's.
fn blame(error: DataFusionError) -> QueryError {
    use DataFusionError::{External, IoError, ObjectStore, ParquetError, ResourcesExhausted};
    match error.find_root() {
        External(_) | IoError(_) | ObjectStore(_) | ParquetError(_) | ResourcesExhausted(_) => {
            error.into()
        }
        _ => QueryError::Unanswerable(error.strip_backtrace()),
    }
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
