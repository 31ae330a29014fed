//! Gives single calls and stored rollups the same columns, so that one query can read both.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::prelude::*;
use uptake_schemas::Table;
use uptake_schemas::rollup::list_of;

use super::RollupBasis;
use crate::QueryError;
use crate::expr::holds;

/// The columns that a single call has in place of a rollup's lists. Each entry is the new name, the
/// column of `calls` and its type.
const SINGLE: [(&str, &str, DataType); 4] = [
    ("one_user", "user_id", DataType::Utf8View),
    ("one_tenant", "tenant_id", DataType::Utf8View),
    ("one_session", "session_id", DataType::Utf8View),
    ("one_duration", "duration_ms", DataType::Float64),
];
const OF_PLAN: [&str; 5] = ["plan_tool", "tier", "is_write", "client", "audience"];

fn null(kind: &DataType) -> Result<Expr, QueryError> {
    Ok(lit(ScalarValue::try_from(kind)?))
}

fn all_of(table: &DataFrame) -> Vec<Expr> {
    table.schema().columns().into_iter().map(Expr::Column).collect()
}

/// Adds the columns that make each call a rollup of one.
pub(crate) fn of_calls(calls: DataFrame, basis: &RollupBasis) -> Result<DataFrame, QueryError> {
    let has = |name| col(name).is_not_null();
    let attribute = |name| get_field(col("attributes"), name);
    let weighted = |name| col("weight") * cast(col(name), DataType::Float64);
    let no_ids = null(&list_of(DataType::Utf8View))?;
    let added = [
        ("call_weight", col("weight")),
        ("client_ui", cast(attribute("uptake.client.ui"), DataType::Utf8View)),
        ("is_dry_by_hearsay", holds(attribute("uptake.dry_run_unconfirmed").eq(lit("true")))),
        ("is_test_caller", basis.is_test_caller.clone().map_or(lit(false), holds)),
        ("has_user", has("user_id")),
        ("has_token", has("token_id")),
        ("has_session", has("session_id")),
        ("has_arguments", has("arguments")),
        ("has_arguments_hash", has("arguments_hash")),
        ("has_request_id", has("request_id")),
        ("has_duration", has("duration_ms")),
        ("has_size", has("result_bytes")),
        ("last_time", col("time")),
        ("seen", lit(1_i64)),
        ("total_ms", weighted("duration_ms")),
        ("total_downstream_ms", weighted("downstream_ms")),
        ("total_bytes", weighted("result_bytes")),
        ("user_ids", no_ids.clone()),
        ("tenant_ids", no_ids.clone()),
        ("session_ids", no_ids),
        ("durations", null(&list_of(DataType::Float64))?),
    ];
    let mut columns = all_of(&calls);
    let single = SINGLE.map(|(name, column, _)| (name, col(column)));
    columns.extend(added.into_iter().chain(single).map(|(name, value)| value.alias(name)));
    Ok(calls.select(columns)?)
}

/// Keeps only the columns that stored rollups have too.
pub(crate) fn shared(calls: DataFrame) -> Result<DataFrame, QueryError> {
    let stored = Table::Rollups.schema();
    let names = stored.fields().iter().map(|field| field.name().as_str());
    Ok(calls
        .select(Vec::from_iter(names.chain(OF_PLAN).chain(SINGLE.map(|it| it.0)).map(ident)))?)
}

/// Adds `more` to stored rollups, along with null values for the columns of a single call.
pub fn of_rollups<const N: usize>(
    rollups: DataFrame,
    more: [Expr; N],
) -> Result<DataFrame, QueryError> {
    let mut columns = all_of(&rollups);
    columns.extend(more);
    for (name, _, kind) in SINGLE {
        columns.push(null(&kind)?.alias(name));
    }
    Ok(rollups.select(columns)?)
}
